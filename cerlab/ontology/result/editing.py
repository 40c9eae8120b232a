"""A plant's own rules as one text, and the ontology that another such text gives."""

from collections.abc import Iterable

from rdflib import Graph, Literal, URIRef

from cerlab.calculus.language.parser import parse
from cerlab.calculus.language.terms import Clause, arguments, signature
from cerlab.ontology.declaring import Declarations
from cerlab.ontology.owl.files import WASTEWATER, read_files
from cerlab.ontology.owl.schema import Schema
from cerlab.ontology.owl.terms import RULES, WW
from cerlab.ontology.readings.clauses import defined
from cerlab.ontology.readings.knowledge import Knowledge
from cerlab.ontology.readings.patterns import rule_name

_HINT = """\
% Your own events go here, and each rule makes a class. For example:
% roadSalt when conductivity > 1.5 * usual(conductivity, 7d) for 2h.
"""


def own_text(knowledge: Knowledge) -> str:
    """The rules of the event classes that cerlab does not ship, or a comment that shows how to write one."""
    return "\n\n".join(text.strip() for text in _own_rules(knowledge).values()) or _HINT


def with_own_text(knowledge: Knowledge, text: str) -> Knowledge:
    """The ontology with the rules in a `text` in place of its own, and with default parameters.

    A class keeps its place in the hierarchy, and a helper stays a helper. Any other fluent that is true of a barrier
    becomes a new class of complex water events.
    """
    knowledge, clauses = knowledge.original, parse(text)
    own = _own_rules(knowledge)
    classes = {rule_name(iri): URIRef(iri) for iri in own}
    helpers = {defined(clause) for rules in own.values() for clause in parse(rules)} - set(classes)
    names = [name for name in dict.fromkeys(map(_event_of, clauses)) if name and name not in helpers]
    if clauses and not names:
        raise clauses[0].place.error('These rules define no event. Add one, as in "surge when flow > 900."')

    graph = knowledge.schema.graph + Graph()
    for iri in classes.values():
        graph.remove((iri, URIRef(RULES), None))
    declarations = Declarations(knowledge)
    parent = "ComplexWaterEvent" if WW + "ComplexWaterEvent" in knowledge.schema.classes else "Episode"
    for name in names:
        if name not in classes:
            classes[name] = declarations.event(name[0].upper() + name[1:], "", parent, None, None)
    graph += declarations.graph
    # All classes share one set of names, so the first can hold the facts and helpers of all.
    for name in names:
        its = [clause for clause in clauses if (defined(clause) if defined(clause) in names else names[0]) == name]
        graph.set((classes[name], URIRef(RULES), Literal(_in_place(its))))
    return Knowledge(Schema(graph, knowledge.schema.names.prefixes))


def _own_rules(knowledge: Knowledge) -> dict[str, str]:
    shipped, _ = read_files([WASTEWATER])
    triples = knowledge.original.schema.graph.triples((None, URIRef(RULES), None))
    return dict(sorted((str(triple[0]), str(triple[2])) for triple in triples if triple not in shipped))


def _event_of(clause: Clause) -> str | None:
    """The name of the fluent that a clause makes true of one argument, if it does."""
    name = defined(clause)
    if name is None:
        return None
    fluent, value = arguments(arguments(clause.head)[0])
    return name if signature(fluent) == (name, 1) and value == "true" else None


def _in_place(clauses: Iterable[Clause]) -> str:
    """The clauses on the lines and in the columns that they had, so that an error points into the user's text."""
    text = ""
    for clause in clauses:
        text += "\n" * (clause.place.line - 1 - text.count("\n"))
        _, _, last_line = text.rpartition("\n")
        text += " " * (clause.place.column - 1 - len(last_line)) + clause.text
    return text
