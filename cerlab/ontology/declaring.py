"""Plants, quantities and event classes that are declared in Python, as the triples that a Turtle file would have."""

import math
import re
from collections import abc
from dataclasses import KW_ONLY, dataclass, field
from decimal import Decimal
from numbers import Real

from rdflib import OWL, RDF, RDFS, Graph, Literal, Namespace, URIRef

from cerlab.core.errors import DataError, did_you_mean
from cerlab.ontology.owl import terms
from cerlab.ontology.readings.knowledge import Knowledge
from cerlab.ontology.readings.patterns import rule_name
from cerlab.ontology.readings.units import converter, without_unit

_WW, _SOSA = Namespace(terms.WW), Namespace(terms.SOSA)


@dataclass(frozen=True)
class Sensor:
    """A sensor of which more is to be said than what it measures.

    Args:
        property: What it measures, such as "flow".
        unit: The unit of its readings. By default it is that in its column's name, or else the ontology's.
        name: What rules and results call it. By default that is its column's name, without a unit in brackets.
        low, high: The range that it can measure, in the ontology's unit. By default it is the property's.
        intermittent: Whether jumps and long rests are its nature, as behind a pump. It is then never spiking or stuck.

    Examples:
        >>> import polars as pl
        >>> from cerlab.ontology import Barrier, Mapping, Ontology, Sensor
        >>> inlet = Barrier("influent", "Inlet", {"FT101": Sensor("flow", unit="l/s")})
        >>> plant = Ontology.read().with_plant("North", inlet)
        >>> table = pl.DataFrame({"time": [0, 1], "FT101": [100, 250]})
        >>> plant.readings(Mapping(table, time_unit="m"))["value"].round().to_list()  # in m3/h
        [360.0, 900.0]
    """

    property: str
    _: KW_ONLY
    unit: str | None = None
    name: str | None = None
    low: float | None = None
    high: float | None = None
    intermittent: bool = False


@dataclass(frozen=True)
class Barrier:
    """A stage of treatment at which the water is measured.

    Args:
        name: What results call it, such as "influent".
        kind: Its class: "Inlet", "Bioreactor", "Clarifier", "Filter", "Outlet", or just "Barrier".
        sensors: For each column or tag of readings, the property that it measures, or a `Sensor`.

    Examples:
        >>> from cerlab.ontology import Barrier, Ontology
        >>> inlet = Barrier("influent", "Inlet", {"FT101": "flow", "AT102": "pH"})
        >>> plant = Ontology.read().with_plant("North", inlet)
        >>> plant.query("SELECT ?barrier { ?barrier a :Inlet }", short=True).rows()
        [('influent',)]
    """

    name: str
    kind: str
    sensors: abc.Mapping[str, Sensor | str] = field(default_factory=dict)


class Declarations:
    """New triples for an ontology, in `graph`. No name may be one that it has already."""

    def __init__(self, knowledge: Knowledge) -> None:
        self._schema, self._site = knowledge.schema, knowledge.site
        self._taken = set(self._schema.names.by_local_name)
        self._columns = set(self._site.columns)
        self.graph = Graph()

    def plant(self, name: str, barriers: abc.Sequence[Barrier]) -> None:
        if not barriers or not all(isinstance(barrier, Barrier) for barrier in barriers):
            raise DataError('A plant needs its barriers, as in Barrier("influent", "Inlet", {"Q_in": "flow"}).')
        plant = self._new(name, "plant")
        self._say(plant, {RDF.type: _WW.Plant, _WW.name: name})
        upstream: list[URIRef] = []
        for barrier in barriers:
            stage = self._new(barrier.name, "barrier")
            self._say(stage, {RDF.type: self._class_below(barrier.kind, "Barrier"), _WW.barrierOf: plant})
            for earlier in upstream:
                self._say(earlier, {_WW.upstreamOf: stage})
            upstream.append(stage)
            if not isinstance(barrier.sensors, abc.Mapping):
                raise DataError(f'The sensors of {barrier.name!r} must be a dict, as in {{"Q_in": "flow"}}.')
            for column, sensor in barrier.sensors.items():
                self._sensor(str(column), sensor if isinstance(sensor, Sensor) else Sensor(sensor), stage)

    def quantity(self, name: str, unit: str | None, low: float | None, high: float | None) -> None:
        said = {RDF.type: _SOSA.ObservableProperty, _WW.unit: unit}
        self._say(self._new(name, "quantity"), said | _range(low, high))

    def event(self, name: str, rules: str, parent: str, severity: str | None, recipient: str | None) -> URIRef:
        if not re.fullmatch(r"[A-Za-z]\w*", str(name), re.ASCII) or not isinstance(rules, str):
            raise DataError('An event needs a name of one word, and rules: with_event("Surge", "when flow > 900.").')
        kind = self._new(name, "event class")
        named_rules = re.sub(r"(^|\.\s)(\s*)when\b", rf"\1\2{rule_name(name)} when", rules.strip())
        is_finished = named_rules.endswith(".") or "%" in named_rules.rpartition("\n")[2]
        said = {
            RDF.type: OWL.Class,
            RDFS.subClassOf: self._class_below(parent, "Episode"),
            _WW.rules: named_rules if is_finished else f"{named_rules}.",
            _WW.severity: severity,
            _WW.recipient: recipient,
        }
        self._say(kind, said)
        return kind

    def _sensor(self, column: str, sensor: Sensor, barrier: URIRef) -> None:
        site = self._site
        observed = site.names.find(str(sensor.property))
        properties = site.signals - set(site.observes)
        if observed is None or observed not in properties:
            hint = did_you_mean(str(sensor.property), map(site.names.short, properties))
            raise DataError(f"There is no property {sensor.property!r}; with_quantity declares one.{hint}")
        if column in self._columns:
            raise DataError(f"Two sensors have the column {column!r}. Rename one of the columns.")
        self._columns.add(column)
        if sensor.unit is not None:
            converter(column, sensor.unit, site.units.get(observed))  # A wrong unit shows now.
        name = sensor.name or _word(without_unit(column))
        while sensor.name is None and (name in self._taken or name in map(rule_name, self._schema.classes)):
            name += "Sensor"  # Many a column is named after its property.
        said = {
            RDF.type: _SOSA.Sensor,
            _SOSA.observes: URIRef(observed),
            _SOSA.isHostedBy: barrier,
            _WW.column: column,
            _WW.unit: sensor.unit,
            _WW.isIntermittent: True if sensor.intermittent else None,
        }
        self._say(self._new(name, "sensor"), said | _range(sensor.low, sensor.high))

    def _new(self, name: object, what: str) -> URIRef:
        if not isinstance(name, str) or not name.strip():
            raise DataError(f"The name of a {what} must be text, not {name!r}.")
        word = _word(name)
        if word in self._taken:
            raise DataError(f"The ontology already has {word!r}, so give the {what} another name.")
        self._taken.add(word)
        return _WW[word]

    def _class_below(self, name: str, top: str) -> URIRef:
        schema = self._schema
        kinds = {schema.names.short(iri): iri for iri in schema.classes if iri in schema.tbox.below(terms.WW + top)}
        if name not in kinds:
            raise DataError(f"{name!r} is no class of {top}.{did_you_mean(str(name), kinds)}")
        return URIRef(kinds[name])

    def _say(self, subject: URIRef, said: abc.Mapping[URIRef, object]) -> None:
        for predicate, value in said.items():
            if value is not None:
                self.graph.add((subject, predicate, value if isinstance(value, URIRef) else Literal(value)))


def _word(name: str) -> str:
    """The name as an IRI may end."""
    return re.sub(r"\W+", "_", name).strip("_") or "unnamed"


def _range(low: float | None, high: float | None) -> dict[URIRef, object]:
    bounds = {_WW.physicalMin: low, _WW.physicalMax: high}
    given = {annotation: bound for annotation, bound in bounds.items() if bound is not None}
    if not all(isinstance(bound, Real) and math.isfinite(bound) for bound in given.values()):
        raise DataError(f"low and high must be numbers; got {low!r} and {high!r}.")
    if low is not None and high is not None and low >= high:
        raise DataError(f"low must be below high; got {low!r} and {high!r}.")
    return {annotation: Decimal(str(bound)) for annotation, bound in given.items()}
