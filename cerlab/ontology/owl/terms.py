"""The parts of a conjunctive query, the vocabulary that the engine itself speaks, and names as users write them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from rdflib import OWL, RDF, RDFS, XSD, Literal, URIRef

from cerlab.core.errors import DataError, did_you_mean

SOSA = "http://www.w3.org/ns/sosa/"
WW = "urn:cerlab:water#"
PREFIXES = {"ww": WW, "sosa": SOSA, "rdf": str(RDF), "rdfs": str(RDFS), "owl": str(OWL), "xsd": str(XSD)}
_W3C_NAMESPACES = (str(OWL), str(RDF), str(RDFS), str(XSD))
THING, NOTHING = str(OWL.Thing), str(OWL.Nothing)
OBSERVATION, EPISODE = SOSA + "Observation", WW + "Episode"
OBSERVED, RESULT, RESULT_TIME = SOSA + "observedProperty", SOSA + "hasSimpleResult", SOSA + "resultTime"
SENSOR, FEATURE = SOSA + "madeBySensor", SOSA + "hasFeatureOfInterest"
# The column of an episode behind each of its properties.
EPISODE_PROPERTIES = {
    **{WW + name: name for name in ("kind", "start", "detected", "end", "evidence")},
    WW + "atBarrier": "barrier",
    WW + "ofSensor": "sensor",
}
RULES = WW + "rules"
UNNAMED_BARRIER = WW + "site"  # Where readings are made if nothing says otherwise.
BASELINES = ("ratioToMedianOf", "differenceFromMedianOf", "ratioToUsualOf", "differenceFromUsualOf")
# The classes of episodes that are found by checking each sensor, in an ontology that has them.
SILENT, STUCK, DEAD, SPIKING = WW + "SilentSensor", WW + "StuckSensor", WW + "DeadSensor", WW + "SpikingSensor"
OUT_OF_RANGE, FLAGGED, MAINTENANCE = WW + "OutOfRangeSensor", WW + "FlaggedSensor", WW + "Maintenance"
DRIFTING = WW + "DriftingSensor"
SENSOR_FAULTS = (SILENT, STUCK, DEAD, SPIKING, DRIFTING, OUT_OF_RANGE, FLAGGED, MAINTENANCE)
BUILT_IN_CLASSES = {THING, OBSERVATION, EPISODE}
BUILT_IN_PROPERTIES = {OBSERVED, RESULT, RESULT_TIME, SENSOR, FEATURE, WW + "barrierOf", *EPISODE_PROPERTIES}

# A variable is a plain `str` such as "?x"; a constant is one of rdflib's subclasses of it.
Term: TypeAlias = str | URIRef | Literal


def is_variable(term: object) -> bool:
    return type(term) is str


def is_built_in(iri: object) -> bool:
    """Whether a term belongs to OWL, RDF, RDFS or XML Schema."""
    return str(iri).startswith(_W3C_NAMESPACES)


class Role(NamedTuple):
    """A property, read forwards or backwards. As a concept: whatever has some value for it."""

    iri: str
    inverse: bool = False

    @property
    def inverted(self) -> "Role":
        return Role(self.iri, not self.inverse)

    def between(self, subject: Term, value: Term) -> "Atom":
        return Atom(self.iri, (value, subject) if self.inverse else (subject, value))


@dataclass(frozen=True)
class Facet:
    """The values that compare so with a limit; or, for the operator "is", those of a datatype."""

    operator: str
    limit: Literal | URIRef


Concept: TypeAlias = str | Role | Facet


def is_hidden(concept: Concept) -> bool:
    """Whether this is a class made up to stand for a class expression."""
    return isinstance(concept, str) and concept.startswith("_:")


class Atom(NamedTuple):
    """A concept with one term, or a property with two."""

    predicate: Concept
    terms: tuple[Term, ...]

    def renamed(self, names: dict[Term, Term]) -> "Atom":
        return Atom(self.predicate, tuple(names.get(term, term) for term in self.terms))

    def seen_from(self, term: Term) -> list[Concept]:
        """What the atom says of one of its terms."""
        if len(self.terms) == 1:
            return [self.predicate] if self.terms[0] == term else []
        role = Role(str(self.predicate))
        return [seen for seen, own in zip((role, role.inverted), self.terms, strict=True) if own == term]


def local_name(iri: str) -> str:
    return re.split(r"[#/:]", iri.rstrip("#/"))[-1]


class Names:
    """Converts between IRIs and their short forms."""

    def __init__(self, prefixes: dict[str, str], iris: Iterable[str]) -> None:
        self.prefixes, self.iris = prefixes, set(iris)
        self.by_local_name: dict[str, list[str]] = defaultdict(list)
        for iri in sorted(self.iris):
            self.by_local_name[local_name(iri)].append(iri)
        self.shortenings = {found[0]: name for name, found in self.by_local_name.items() if len(found) == 1}

    def short(self, iri: str) -> str:
        """The local name, if no other term shares it."""
        return local_name(iri) if is_built_in(iri) else self.shortenings.get(str(iri), str(iri))

    def prefixed(self, iri: str) -> str:
        """The IRI as SPARQL and Turtle write it."""
        for prefix, namespace in self.prefixes.items():
            if str(iri).startswith(namespace) and re.fullmatch(r"\w[\w-]*", iri[len(namespace) :], re.ASCII):
                return f"{prefix}:{iri[len(namespace) :]}"
        return f"<{iri}>"

    def find(self, name: str) -> str | None:
        """The term that a full, prefixed or local name stands for."""
        prefix, colon, rest = name.partition(":")
        full = self.prefixes[prefix] + rest if colon and prefix in self.prefixes else name
        found = [full] if full in self.iris else self.by_local_name.get(name, [])
        if len(found) > 1:
            raise DataError(f"{name!r} is ambiguous; write one of {', '.join(map(self.prefixed, found))}.")
        return found[0] if found else None

    def resolve(self, name: object, what: str) -> str:
        """As `find`, but an unknown name is an error, which calls it a `what`."""
        iri = self.find(str(name))
        if iri is None:
            hint = did_you_mean(local_name(str(name)), self.by_local_name)
            raise DataError(f"The ontology has no {what} {name!r}.{hint}")
        return iri
