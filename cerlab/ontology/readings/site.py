"""What the ontology says about readings: sensors and where they stand, units, physical ranges and baselines."""

from datetime import timedelta
from math import inf
from typing import NamedTuple

from rdflib import RDF, Graph, URIRef

from cerlab.core.errors import DataError
from cerlab.core.time import to_timedelta
from cerlab.ontology.owl.tbox import TBox
from cerlab.ontology.owl.terms import BASELINES, OBSERVED, SOSA, WW, Names, Role


class Baseline(NamedTuple):
    """A property of each reading: its ratio to, or difference from, the median of the window before it."""

    window: timedelta
    is_ratio: bool


class Site:
    def __init__(self, graph: Graph, names: Names, tbox: TBox, individuals: set[str]) -> None:
        self.graph, self.names, self.individuals, self._tbox = graph, names, sorted(individuals), tbox
        self.observes, self.hosts = self.links(SOSA + "observes"), self.links(SOSA + "isHostedBy")
        self.units, self.plants = self.links(WW + "unit"), self.links(WW + "barrierOf")
        self._lowest, self._highest = self._numbers("physicalMin"), self._numbers("physicalMax")
        self.baselines = {
            iri: Baseline(to_timedelta(window, f"{annotation} of {names.short(iri)}"), annotation == "ratioToMedianOf")
            for annotation in BASELINES
            for iri, window in self.links(WW + annotation).items()
        }
        if any(baseline.window <= timedelta() for baseline in self.baselines.values()):
            raise DataError("The window of a baseline must be longer than zero.")
        kinds = [URIRef(kind) for kind in tbox.below(SOSA + "ObservableProperty") if isinstance(kind, str)]
        self.signals = {*self.observes, *self.observes.values(), *self.units}
        self.signals |= {str(node) for kind in kinds for node in graph.subjects(RDF.type, kind)}
        bodies = [atom for definition in tbox.definitions for atom in definition.body]
        self.signals |= {str(atom.terms[1]) for atom in bodies if atom.predicate == OBSERVED}

    def links(self, iri: str) -> dict[str, str]:
        """The value of a property for each individual that has one, asserted in any of the property's spellings."""
        pairs = [
            (str(pair[role.inverse]), str(pair[not role.inverse]))
            for role in self._tbox.roles_below(Role(iri))
            for pair in self.graph.subject_objects(URIRef(role.iri))
        ]
        return dict(sorted(pairs))

    def inherited(self, kind: str, annotation: str) -> str | None:
        """A class's own annotation, or else that of its nearest superclass."""
        values = self.links(annotation)
        above = [(len(chain), iri) for iri in values if (chain := self._tbox.below(iri).get(kind)) is not None]
        return values[min(above)[1]] if above else None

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
        return iri if (iri := self.names.find(str(name))) in self.individuals else None

    def range_of(self, observed: str) -> tuple[float, float]:
        return self._lowest.get(observed, -inf), self._highest.get(observed, inf)
