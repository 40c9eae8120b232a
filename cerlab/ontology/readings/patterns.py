"""The rules of all event classes as one event description, and what each name in it stands for."""

import re
from collections.abc import Iterator, Mapping
from datetime import timedelta

from rdflib import URIRef

from cerlab.calculus import Rules
from cerlab.calculus.language.parser import parse
from cerlab.calculus.language.terms import Clause, Compound, Term, arguments, signature
from cerlab.core.errors import DataError, did_you_mean, warn
from cerlab.core.time import to_timedelta
from cerlab.ontology.owl.tbox import TBox
from cerlab.ontology.owl.terms import WW, Atom, local_name
from cerlab.ontology.readings.site import Site


def rule_name(iri: str) -> str:
    """`HeavyRainfall` is `heavyRainfall` to a rule."""
    name = re.sub(r"\W", "_", local_name(iri))
    return name[:1].lower() + name[1:]


class Patterns:
    """By their names in the rules: event `classes`, the classes of readings that are `inputs`, and static `facts`."""

    def __init__(self, site: Site, tbox: TBox, classes: set[str], properties: set[str]) -> None:
        written = sorted((str(iri), str(text)) for iri, text in site.graph.subject_objects(URIRef(WW + "rules")))
        sources = [(f"the rules of {local_name(iri)}", text) for iri, text in written]
        clauses = [(iri, c) for (iri, _), (name, text) in zip(written, sources, strict=True) for c in parse(text, name)]
        self.site, self.classes = site, {rule_name(iri): iri for iri, _ in written}
        self.reach = {iri: to_timedelta(t, "evidenceWithin") for iri, t in site.links(WW + "evidenceWithin").items()}
        self._clauses = [clause for _, clause in clauses]
        self.inputs: dict[str, str] = {}
        self.facts: dict[str, Atom] = {}
        asked = {name for clause in self._clauses for name in _fluents(clause.body)} - self._owners(
            clauses, classes
        ).keys()
        called = {signature(term) for clause in self._clauses for term in _within(clause.body)}
        called -= {signature(term) for clause in self._clauses for term in _within(clause.head)} | {
            ("start", 1),
            ("end", 1),
        }
        added = ""
        for iri in sorted(classes | properties):
            name, terms = rule_name(iri), ("?a",) if iri in classes else ("?a", "?b")
            if (name, len(terms)) not in called and not (name in asked and iri in classes):
                continue
            if name in self.inputs | self.facts:
                raise DataError(f"Two terms of the ontology are both {name!r} to the rules; rename one.")
            if name not in asked:
                self.facts[name] = Atom(iri, terms)
                added += f":- dynamic {name}/{len(terms)}.\n"
            elif parts := [part for part, sub in self.classes.items() if sub in tbox.below(iri)]:
                goals = "".join(f"holdsFor({part}(B)=true, I{part}), " for part in parts)
                added += f"holdsFor({name}(B)=true, I) :- {goals}union_all([I{', I'.join(parts)}], I).\n"
            else:
                self.inputs[name] = iri
        self.rules = Rules.of([*sources, ("the rules that the class hierarchy adds", added)], {})
        self.needs = {name: self.rules.needs(name) for name in self.classes}
        for name in set().union(*self.needs.values()) - self.inputs.keys():
            hint = did_you_mean(name, map(rule_name, classes))
            raise DataError(f"The rules use {name!r}, which is no class asked for as {name}(Barrier)=true.{hint}")
        for note in self.rules.notes:
            warn(note)

    def _owners(self, clauses: list[tuple[str, Clause]], classes: set[str]) -> dict[str, str]:
        """The class that defines each fluent. All rules share one set of names, so a clash would mix their episodes."""
        owners: dict[str, str] = {}
        for iri, clause in clauses:
            for name in _defined(clause):
                rivals = {other for other in classes if rule_name(other) == name} | {owners.setdefault(name, iri)}
                for rival in rivals - {iri}:
                    raise DataError(f"The rules of {local_name(iri)} define {name}, which belongs to <{rival}>.")
        for name, iri in self.classes.items():
            heads = [arguments(arguments(c.head)[0]) for _, c in clauses if name in _defined(c)]
            if not any(signature(fluent) == (name, 1) and value == "true" for fluent, value in heads):
                raise DataError(f"The rules of {local_name(iri)} must define the fluent {name}(Barrier)=true.")
        return owners

    def wait(self, fluent: str, params: Mapping[str, float]) -> timedelta:
        """How long a fluent that is defined by `intDurGreater` must last before it can be known to hold."""
        settled = self.rules.settle(params)
        waits = []
        for clause in (clause for clause in self._clauses if fluent in _defined(clause)):
            goals = [term for term in _within(clause.body) if isinstance(term, Compound)]
            named = {g.args[1]: settled.get(str(g.args[0])) for g in goals if signature(g) == ("threshold", 2)}
            filters = [goal.args for goal in goals if signature(goal) == ("intDurGreater", 3)]
            least = [named.get(seconds, seconds) for _, seconds, kept in filters if kept is arguments(clause.head)[-1]]
            waits.append(least[0] if least and isinstance(least[0], int | float) else 0)
        return timedelta(seconds=min(waits))


def _within(term: Term) -> Iterator[Term]:
    yield term
    for argument in arguments(term):
        yield from _within(argument)


def _fluents(term: Term) -> list[str]:
    """The fluents that a term speaks of."""
    readers = ("holdsAt", "holdsFor", "start", "end", "initiatedAt", "terminatedAt")
    pairs = [arguments(part)[0] for part in _within(term) if signature(part)[0] in readers and arguments(part)]
    return [signature(arguments(pair)[0])[0] for pair in pairs if signature(pair) == ("=", 2)]


def _defined(clause: Clause) -> list[str]:
    return _fluents(clause.head)[:1] if signature(clause.head)[0] in ("holdsFor", "initiatedAt", "terminatedAt") else []
