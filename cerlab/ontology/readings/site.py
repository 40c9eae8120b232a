"""What the ontology says about readings: sensors and where they stand, units, physical ranges and baselines."""

from math import inf
from typing import NamedTuple

from rdflib import RDF, URIRef

from cerlab.core.errors import DataError
from cerlab.core.time import to_micros
from cerlab.ontology.owl.schema import Schema
from cerlab.ontology.owl.terms import BASELINES, OBSERVED, SOSA, WW, Role


class Baseline(NamedTuple):
    """A property of each reading: its ratio to, or difference from, the median of the window before it."""

    window: int  # In microseconds.
    is_ratio: bool


class Site:
    """Each table is keyed by IRI. `signals` holds every sensor and observable property."""

    def __init__(self, schema: Schema) -> None:
        graph, names, tbox = schema.graph, schema.names, schema.tbox
        self._graph, self._tbox, self.names = graph, tbox, names
        self.individuals = sorted(schema.individuals)
        self.observes, self.hosts = self.links(SOSA + "observes"), self.links(SOSA + "isHostedBy")
        self.units, self.plants = self.links(WW + "unit"), self.links(WW + "barrierOf")
        self._lowest, self._highest = self._numbers("physicalMin"), self._numbers("physicalMax")
        self.baselines = {
            iri: Baseline(to_micros(window, f"{annotation} of {names.short(iri)}"), annotation == "ratioToMedianOf")
            for annotation in BASELINES
            for iri, window in self.links(WW + annotation).items()
        }
        if any(baseline.window <= 0 for baseline in self.baselines.values()):
            raise DataError("The window of a baseline must be longer than zero.")
        kinds = [URIRef(kind) for kind in tbox.below(SOSA + "ObservableProperty") if isinstance(kind, str)]
        self.signals = {*self.observes, *self.observes.values(), *self.units}
        self.signals |= {str(node) for kind in kinds for node in graph.subjects(RDF.type, kind)}
        bodies = [atom for definition in tbox.definitions for atom in definition.body]
        self.signals |= {str(atom.terms[1]) for atom in bodies if atom.predicate == OBSERVED}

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

    def _numbers(self, annotation: str) -> dict[str, float]:
        try:
            return {iri: float(text) for iri, text in self.links(WW + annotation).items()}
        except ValueError as error:
            raise DataError(f"ww:{annotation} takes a number: {error}.") from None

    def is_signal(self, name: str) -> bool:
        """Whether this names a sensor or an observable property."""
        return self.names.find(name) in self.signals

    def individual(self, name: object) -> str | None:
        """The individual of this name. A class, such as `Inlet`, is none."""
        iri = self.names.find(str(name))
        return iri if iri in self.individuals else None

    def range_of(self, observed: str) -> tuple[float, float]:
        return self._lowest.get(observed, -inf), self._highest.get(observed, inf)
