"""What the ontology says about readings: sensors and where they stand, units, physical ranges and baselines."""

from collections.abc import Mapping
from math import inf, nan
from typing import NamedTuple

from rdflib import RDF, RDFS, URIRef

from cerlab.core.errors import DataError
from cerlab.core.parameters import Parameter
from cerlab.core.time import to_micros
from cerlab.ontology.owl.schema import Schema
from cerlab.ontology.owl.terms import BASELINES, DRIFTING, OBSERVED, SOSA, UNNAMED_BARRIER, WW, Role
from cerlab.ontology.readings.micros import NEVER, SECOND


class Baseline(NamedTuple):
    """A property of each reading: its ratio to, or difference from, the median of the window before it.

    With `is_by_hour`, that is the median of the same hour on the dry days of the window.
    """

    window: int  # In microseconds.
    is_ratio: bool
    is_by_hour: bool = False


class Tolerances(NamedTuple):
    """What a sensor may do and still be well. Times are microseconds, and what is not given is NaN.

    `top` is the top of its range. With `may_top_out`, a storm can drive it to a top that nobody has stated.
    """

    silent_after: int
    stuck_after: int
    rest: float
    least_spike: float
    spike_factor: float
    may_dip: bool = False
    top: float = inf
    may_top_out: bool = False


_HOUR, _DAY = 3_600, 86_400  # Parameters are in seconds.
_CHECKS = (
    Parameter("silentAfter", 1_800, 300, 12 * _HOUR, 300, "s", "A sensor is silent after at least"),
    Parameter("stuckAfter", 6 * _HOUR, 1_800, 2 * _DAY, 1_800, "s", "A sensor is stuck after at least"),
    Parameter("spikeFactor", 10.0, 3, 50, 1, "× noise", "A spike jumps by more than"),
)
_WET_WEATHER = {"higher": 1, "lower": -1}


class Site:
    """Each table is keyed by IRI. `signals` holds every sensor and observable property.

    `parameters` are the windows of baselines and the checks of sensors, and `settings` may give them other values.
    Readings that name no barrier or sensor are at the `default_barrier`, which is the only one if there is just one.
    """

    def __init__(self, schema: Schema, settings: Mapping[str, float] | None = None) -> None:
        graph, names, tbox = schema.graph, schema.names, schema.tbox
        self._graph, self._tbox, self.names = graph, tbox, names
        self.individuals = sorted(schema.individuals)
        self.observes, self.hosts = self.links(SOSA + "observes"), self.links(SOSA + "isHostedBy")
        self.units, self.plants = self.links(WW + "unit"), self.links(WW + "barrierOf")
        barriers = {*self.plants, *self.hosts.values()}
        self.default_barrier = barriers.pop() if len(barriers) == 1 else UNNAMED_BARRIER
        self.columns = {column: iri for iri, column in self.links(WW + "column").items()}
        self.fault_classes = schema.fault_classes
        self._lowest, self._highest = self.numbers("physicalMin"), self.numbers("physicalMax")
        self._rests, self._least_spikes = self.numbers("restsAt"), self.numbers("leastSpike")
        self._least_drifts = self.numbers("leastDrift")
        self._intermittent = {iri for iri, said in self.links(WW + "isIntermittent").items() if said == "true"}
        self.wet = {iri: _WET_WEATHER.get(way, 0) for iri, way in self.links(WW + "inWetWeather").items()}
        self.parameters = {check.name: check for check in _CHECKS if self.fault_classes}
        self._settings = settings or {}
        self.baselines = {
            iri: self._baseline(iri, annotation, window)
            for annotation in BASELINES
            for iri, window in self.links(WW + annotation).items()
        }
        kinds = [URIRef(kind) for kind in tbox.below(SOSA + "ObservableProperty") if isinstance(kind, str)]
        self.signals = {*self.observes, *self.observes.values(), *self.units}
        self.signals |= {str(node) for kind in kinds for node in graph.subjects(RDF.type, kind)}
        bodies = [atom for definition in tbox.definitions for atom in definition.body]
        self.signals |= {str(atom.terms[1]) for atom in bodies if atom.predicate == OBSERVED}

    def _baseline(self, iri: str, annotation: str, window: str) -> Baseline:
        name = self.names.short(iri)
        seconds = to_micros(window, f"{annotation} of {name}") / SECOND
        step = _DAY if seconds >= 7 * _DAY else seconds / 12
        label = f"The window of {self.links(str(RDFS.label)).get(iri, name)}"
        parameter = Parameter(f"{name}Window", seconds, step, 4 * seconds, step, "s", label)
        self.parameters[parameter.name] = parameter
        return Baseline(self._length(parameter.name), annotation.startswith("ratio"), "Usual" in annotation)

    def _setting(self, name: str) -> float:
        value = self._settings.get(name, self.parameters[name].default)
        if value <= 0:
            raise DataError(f"{name} must be greater than zero.")
        return value

    def _length(self, name: str) -> int:
        return round(min(self._setting(name) * SECOND, NEVER // 2))

    def tolerances(self, observed: str, sensor: str | None, barrier: str) -> Tolerances:
        """An ontology with no classes of sensor faults trusts every valid reading."""
        if not self.fault_classes:
            return Tolerances(NEVER // 2, NEVER, nan, inf, inf)
        if self._intermittent & {observed, sensor}:
            return Tolerances(self._length("silentAfter"), NEVER, nan, inf, inf)
        restless = [kind for own in self.all_links(observed, "neverRestsAt") for kind in self._tbox.below(own)]
        may_rest = set(restless).isdisjoint(map(str, self._graph.objects(URIRef(barrier), RDF.type)))
        return Tolerances(
            silent_after=self._length("silentAfter"),
            stuck_after=self._length("stuckAfter"),
            rest=_own_or_shared(self._rests, observed, sensor, nan) if may_rest else nan,
            least_spike=_own_or_shared(self._least_spikes, observed, sensor, nan),
            spike_factor=float(self._setting("spikeFactor")),
            may_dip="true" in self.all_links(observed, "mayDip"),
            top=float(self._highest.get(sensor or "", inf)),
            may_top_out=self.wet.get(observed, 0) > 0,
        )

    def least_drift(self, observed: str, sensor: str | None) -> float:
        """The smallest slow change that may be a sensor's drift. It is infinite where none is looked for."""
        return _own_or_shared(self._least_drifts, observed, sensor, inf) if DRIFTING in self.fault_classes else inf

    def all_links(self, subject: str, annotation: str) -> list[str]:
        """Every value that a term has for one of our annotations."""
        return sorted(map(str, self._graph.objects(URIRef(subject), URIRef(WW + annotation))))

    def links(self, iri: str) -> dict[str, str]:
        """The value of a property for each individual that has one, asserted in any of the property's spellings."""
        pairs = []
        for role in self._tbox.roles_below(Role(iri)):
            for subject, value in self._graph.subject_objects(URIRef(role.iri)):
                pairs.append((str(value), str(subject)) if role.inverse else (str(subject), str(value)))
        return dict(sorted(pairs))

    def inherited(self, kind: str, annotation: str) -> str | None:
        """A class's own annotation, or else that of its nearest superclass."""
        values = self.links(annotation)
        above = [iri for iri in values if kind in self._tbox.below(iri)]
        if not above:
            return None
        nearest = min(above, key=lambda iri: (len(self._tbox.below(iri)[kind]), iri))
        return values[nearest]

    def numbers(self, annotation: str) -> dict[str, float]:
        try:
            return {iri: float(text) for iri, text in self.links(WW + annotation).items()}
        except ValueError as error:
            raise DataError(f"ww:{annotation} takes a number: {error}.") from None

    def is_signal(self, name: str) -> bool:
        """Whether this names a sensor, its column or an observable property."""
        return name in self.columns or self.names.find(name) in self.signals

    def individual(self, name: object) -> str | None:
        """The individual of this name. A class, such as `Inlet`, is none."""
        iri = self.names.find(str(name))
        return iri if iri in self.individuals else None

    def range_of(self, observed: str, sensor: str | None) -> tuple[float, float]:
        low = _own_or_shared(self._lowest, observed, sensor, -inf)
        return low, _own_or_shared(self._highest, observed, sensor, inf)


def _own_or_shared(values: Mapping[str, float], observed: str, sensor: str | None, default: float) -> float:
    """A sensor's own value, or else that of its property."""
    return values.get(sensor or observed, values.get(observed, default))
