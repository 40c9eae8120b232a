"""The rules of all event classes as one event description, and what each name in it stands for."""

import re
from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import NamedTuple

from rdflib import RDF, URIRef

from cerlab.calculus import Rules
from cerlab.calculus.compile.short.names import subjects
from cerlab.calculus.language.parameters import THRESHOLD
from cerlab.calculus.language.parser import parse
from cerlab.calculus.language.short.syntax import Logic, Name, Part, ShortRule, Window
from cerlab.calculus.language.terms import Clause, arguments, signature
from cerlab.core.errors import DataError, did_you_mean, warn
from cerlab.core.time import to_micros
from cerlab.ontology.owl.schema import Schema
from cerlab.ontology.owl.terms import RULES, WW, Atom, local_name
from cerlab.ontology.readings.clauses import defined, fluents_in, least_seconds, subterms
from cerlab.ontology.readings.criteria import criteria
from cerlab.ontology.readings.signals import gives
from cerlab.ontology.readings.site import Site
from cerlab.ontology.readings.sources import Source

_DETECTED = "Detected"  # Ends the name of the fluent that holds from an episode's detection, and not from its start.
UNJUDGED = "Unjudged"  # Ends the name of the fluent that holds while a class cannot be judged.


def rule_name(iri: str) -> str:
    """`HeavyRainfall` is `heavyRainfall` to a rule."""
    name = re.sub(r"\W", "_", local_name(iri))
    return name[:1].lower() + name[1:]


class Signs(NamedTuple):
    """What the annotations of an event class say of the classes of readings behind it, by their names in the rules.

    Attributes:
        needed: Without these it cannot be judged. With no annotation, they are all that its rules use.
        confirming, excluding: Checks that are made where a sensor can: these must hold, and those must not.
        opening: An episode starts with the run of this one. If there is none, with the last of all its runs.
        is_declared: Whether there are such annotations.
    """

    needed: list[str]
    confirming: list[str]
    excluding: list[str]
    opening: list[str]
    is_declared: bool

    @property
    def checks(self) -> list[str]:
        return [*self.confirming, *self.excluding]


class Patterns:
    """The `rules` of the event classes, and the terms of the ontology by their names in those rules.

    Attributes:
        classes: The event classes.
        fluents: For each of those, the fluent whose intervals are its episodes.
        onsets: For each class whose fluent begins at its detection, the input that holds from its start until then.
        waits_on: For each class, those of the `onsets` that it reads.
        unjudged: For each input such as `heavyRainfallUnjudged`, the event classes that it is about.
        unjudged_read: Those of them that some event class reads. No others need be worked out.
        inputs: The classes of readings that the rules ask about.
        signals: The observable properties and the sensors whose readings short rules use.
        short: The fluents that short rules define.
        facts: The classes and properties that they call as background facts.
        faults: The classes of sensor faults that the rules ask about, each with those at or below it.
        signs: The inputs that each event class rests on.
        essential: Those of them without any one of which it surely cannot be judged.
        denied: For each event class, the names that its short rules need to be false.
        subjects: For each input, the properties that it is about.
        daily: The signals whose `usual` a short rule asks for.
        reach: By IRI, how many microseconds before an episode a run of readings may end and still be evidence.
    """

    def __init__(self, schema: Schema, site: Site) -> None:
        self._schema, self._site = schema, site
        written = sorted((str(iri), str(text)) for iri, text in schema.graph.subject_objects(URIRef(RULES)))
        self.classes = {rule_name(iri): iri for iri, _ in written}
        self.reach = {iri: to_micros(text, "evidenceWithin") for iri, text in site.links(WW + "evidenceWithin").items()}
        self.inputs: dict[str, str] = {}
        self.signals: dict[str, str] = {}
        self.facts: dict[str, Atom] = {}
        self.faults: dict[str, list[str]] = {}
        self.unjudged: dict[str, list[str]] = {}
        owned = [(iri, clause) for iri, text in written for clause in parse(text, _source_name(iri))]
        self._clauses = [clause for _, clause in owned]
        self._short_rules = [clause for clause in self._clauses if isinstance(clause, ShortRule)]
        self.short = {rule.name for rule in self._short_rules}
        owners = self._owners(owned)
        backdated = [name for name in self.classes if name not in owners and name + _DETECTED in owners]
        self.fluents = {name: name + _DETECTED if name in backdated else name for name in self.classes}
        self._definitions = {
            name: [own for own in self._clauses if defined(own) == fluent] for name, fluent in self.fluents.items()
        }
        self._check_definitions()
        added = [*map(_backdating_rule, backdated), *self._link_terms({*owners, *backdated})]
        sources = [(_source_name(iri), text) for iri, text in written]
        sources.append(("the rules that the class hierarchy adds", "".join(added)))
        self.rules = Rules.of(sources, {})
        needs = {name: self.rules.needs(fluent) - set(self.faults) for name, fluent in self.fluents.items()}
        self.waits_on = {name: [own for own in backdated if _onset(own) in needs[name]] for name in self.classes}
        self.onsets = {name: _onset(name) for name in backdated}
        read = set().union(*needs.values())
        self.unjudged_read = {name: events for name, events in self.unjudged.items() if name in read}
        needs = {name: own - {*self.onsets.values(), *self.unjudged} for name, own in needs.items()}
        unknown = set().union(*needs.values()) - {*self.inputs, *self.signals}
        if unknown:
            name = min(unknown)
            hint = did_you_mean(name, map(rule_name, [*schema.classes, *site.signals]))
            raise DataError(
                f"The rules use {name!r}, which is no property, sensor or class that they can ask about.{hint}"
            )
        self.signs = {name: self._signs(iri, needs[name]) for name, iri in self.classes.items()}
        self.essential = {name: self._essential(name) for name in self.classes}
        self.denied = {name: {own for own, truth in self._rests_on(name) if not truth} for name in self.classes}
        self.subjects = {
            name: sorted({own.observed for own in criteria(iri, schema, site) if own.observed})
            for name, iri in self.inputs.items()
        }
        windows = [part for rule in self._short_rules for part in rule.walk() if isinstance(part, Window)]
        self.daily = {window.subject.name for window in windows if window.function == "usual"}
        for note in self.rules.notes:
            warn(note)

    def _signs(self, iri: str, needs: set[str]) -> Signs:
        annotations = ("needs", "confirmedBy", "ruledOutBy", "startsWith")
        said = [[rule_name(own) for own in self._site.all_links(iri, annotation)] for annotation in annotations]
        for name in set().union(*said) - needs:
            raise DataError(f"An annotation of {local_name(iri)} names {name}, which its rules do not use.")
        needed, confirming, excluding, opening = said
        return Signs(needed or sorted(needs - {*confirming, *excluding}), confirming, excluding, opening, bool(needed))

    def _essential(self, name: str) -> set[str]:
        """The inputs that must be known for a name in the rules to be true."""
        essential = set()
        for own, _ in self._rests_on(name):
            if own in self.signs and self.signs[own].is_declared:
                essential.update(self.signs[own].needed)
            elif own in self.inputs or own in self.signals:
                essential.add(own)
        return essential

    def _rests_on(self, name: str, truth: bool = True) -> set[tuple[str, bool]]:
        """The name with that truth, and each name that its short rules then need to have some truth."""
        ways = [self._required(rule.when.condition, truth) for rule in self._short_rules if rule.name == name]
        behind = (set.intersection if truth else set.union)(*ways) if ways else set()
        return {(name, truth), *behind}

    def _required(self, condition: Part, truth: bool) -> set[tuple[str, bool]]:
        """What must be known for a condition to have that truth."""
        if isinstance(condition, Name):
            return self._rests_on(condition.name, truth)
        if not isinstance(condition, Logic):
            return set().union(*(self._rests_on(part.name) for part in condition.walk() if isinstance(part, Name)))
        if condition.operator == "not":
            return self._required(condition.operands[0], not truth)
        parts = [self._required(operand, truth) for operand in condition.operands]
        needs_all = (condition.operator == "and") == truth
        return set.union(*parts) if needs_all else set.intersection(*parts)

    def named_together(self) -> Iterator[tuple[str, set[str]]]:
        """The name of each short rule, with the inputs that it must find at one barrier."""
        for rule in self._short_rules:
            yield rule.name, set[str]().union(*(self._essential(name.name) for name in subjects(rule)))

    def measured_for(self, name: str) -> str:
        """What must be measured to tell an input of the rules, such as "pH"."""
        iris = (self.subjects[name] or [self.inputs[name]]) if name in self.inputs else [self.signals[name]]
        return " or ".join(map(self._site.names.short, iris))

    def subject_of(self, name: str) -> str:
        """What an input of the rules is about, such as "pH readings"."""
        return f"{self.measured_for(name)} readings"

    def can_tell(self, source: Source, name: str) -> bool:
        """Whether the readings of a source bear on an input of the rules."""
        if name in self.signals:
            return gives(source, self.signals[name])
        return source.property in self.subjects[name] or not self.subjects[name]

    def wait(self, fluent: str, params: Mapping[str, float]) -> int:
        """The microseconds that a fluent defined by `intDurGreater` or `for` must last before it is known to hold."""
        settled = self.rules.settle(params)
        seconds = min(least_seconds(clause, settled) for clause in self._definitions[fluent])
        return to_micros(timedelta(seconds=seconds))

    def _owners(self, owned: list[tuple[str, Clause]]) -> dict[str, str]:
        """The class that defines each fluent. All rules share one set of names, so a clash would mix their episodes."""
        owners: dict[str, str] = {}
        for iri, clause in owned:
            name = defined(clause)
            if name is None:
                continue
            namesakes = {other for other in self._schema.classes if rule_name(other) == name}
            rivals = (namesakes | {owners.setdefault(name, iri)}) - {iri}
            if rivals:
                raise DataError(f"The rules of {local_name(iri)} define {name}, which belongs to <{min(rivals)}>.")
        return owners

    def _check_definitions(self) -> None:
        for name, iri in self.classes.items():
            pairs = [arguments(clause.head)[0] for clause in self._definitions[name]]
            given = [(signature(fluent), value) for fluent, value in map(arguments, pairs)]
            if ((self.fluents[name], 1), "true") not in given:
                raise DataError(
                    f"The rules of {local_name(iri)} must define the fluent {name}(Barrier)=true, "
                    f'as "{name} when ..." does.'
                )

    def _is_of_barriers(self, iri: str) -> bool:
        """Whether a class is below `Barrier`, or has members that the ontology names, which no reading is."""
        schema = self._schema
        kinds = [URIRef(kind) for kind in schema.tbox.below(iri) if isinstance(kind, str)]
        has_members = any((None, RDF.type, kind) in schema.graph for kind in kinds)
        return has_members or iri in schema.tbox.below(WW + "Barrier")

    def _link_terms(self, defined_fluents: set[str]) -> list[str]:
        """Fills `inputs` and `facts` with the terms that the rules use, and gives the clauses that those need."""
        schema = self._schema
        asked = {name for clause in self._clauses for name in fluents_in(clause.body)} - defined_fluents
        in_bodies = {signature(term) for clause in self._clauses for term in subterms(clause.body)}
        in_heads = {signature(term) for clause in self._clauses for term in subterms(clause.head)}
        called = in_bodies - in_heads - {("start", 1), ("end", 1)}
        in_short_rules = {name.name for rule in self._short_rules for name in subjects(rule)}
        named = in_short_rules - defined_fluents
        named -= {arguments(clause.head)[0] for clause in self._clauses if signature(clause.head) == THRESHOLD}
        spellings = {name: iri for iri in sorted(self._site.signals) for name in (rule_name(iri), local_name(iri))}
        self.signals = {name: iri for name, iri in (spellings | self._site.columns).items() if name in named}
        # A short rule writes a class of barriers just as it writes one of readings or events.
        of_barriers = {
            rule_name(iri) for iri in schema.classes if rule_name(iri) in named and self._is_of_barriers(iri)
        }
        called |= {(name, 1) for name in named & of_barriers}
        asked |= named - of_barriers
        added = []
        for iri in sorted(schema.classes | schema.properties):
            name, is_class = rule_name(iri), iri in schema.classes
            terms = ("?a",) if is_class else ("?a", "?b")
            subclasses = [part for part, sub in self.classes.items() if is_class and sub in schema.tbox.below(iri)]
            if subclasses and name + _DETECTED in asked:
                added.append(_union_rule(name + _DETECTED, [self.fluents[part] for part in subclasses]))
            if subclasses:
                deniable = {name, name + _DETECTED} & in_short_rules - self.short
                added += self._link_unjudged(name + UNJUDGED, subclasses, deniable, asked)
            is_used = (name, len(terms)) in called or (is_class and name in asked)
            if not is_used:
                continue
            if name in self.inputs or name in self.facts:
                raise DataError(f"Two terms of the ontology are both {name!r} to the rules; rename one.")
            if name not in asked:
                self.facts[name] = Atom(iri, terms)
                added.append(f":- dynamic {name}/{len(terms)}.\n")
            elif subclasses:
                added.append(_union_rule(name, subclasses))
            elif faults := sorted(own for own in schema.fault_classes if own in schema.tbox.below(iri)):
                self.faults[name] = faults
                added.append(f"collectIntervals({name}(_)=true).\n")
            else:
                self.inputs[name] = iri
                if name in named:  # So that `not` asks for readings outside the class, and not for their absence.
                    added.append(f"collectIntervals({name}(_)=true). collectIntervals({name}(_)=false).\n")
        return added

    def _link_unjudged(self, name: str, events: list[str], deniable: set[str], asked: set[str]) -> list[str]:
        """Makes an input of when these event classes cannot be judged. The `deniable` fluents are then unknown."""
        if not deniable and name not in asked:
            return []
        self.unjudged[name] = events
        unknowns = [f"unknownWhile({fluent}, {name}).\n" for fluent in sorted(deniable)]
        return [f"collectIntervals({name}(_)=true).\n", *unknowns]


def _source_name(iri: str) -> str:
    return f"the rules of {local_name(iri)}"


def _union_rule(name: str, parts: list[str]) -> str:
    goals = "".join(f"holdsFor({part}(B)=true, I{part}), " for part in parts)
    lists = ", ".join(f"I{part}" for part in parts)
    return f"holdsFor({name}(B)=true, I) :- {goals}union_all([{lists}], I).\n"


def _onset(name: str) -> str:
    return f"{name}Onset"


def _backdating_rule(name: str) -> str:
    return f"collectIntervals({_onset(name)}(_)=true).\n" + _union_rule(name, [name + _DETECTED, _onset(name)])
