"""An ontology's graph, read once: its terms and their names, its axioms, and the limits that users may tune."""

import math
from collections.abc import Mapping
from decimal import Decimal
from numbers import Real

import polars as pl
from rdflib import Graph, Literal, URIRef

from cerlab.core.errors import DataError
from cerlab.ontology.owl.axioms import AxiomReader
from cerlab.ontology.owl.signature import classes_of, individuals_of, properties_of
from cerlab.ontology.owl.terms import (
    BUILT_IN_CLASSES,
    BUILT_IN_PROPERTIES,
    RULES,
    SENSOR_FAULTS,
    UNNAMED_BARRIER,
    Names,
)


class Schema:
    """Terms are held as IRIs. `event_classes` are the classes that have rules, and `fault_classes` those of sensors."""

    def __init__(self, graph: Graph, prefixes: dict[str, str]) -> None:
        self.graph = graph
        classes, properties = classes_of(graph), properties_of(graph)
        self.individuals = individuals_of(graph, classes | properties) | {UNNAMED_BARRIER}
        self.classes = classes | BUILT_IN_CLASSES
        self.properties = properties | BUILT_IN_PROPERTIES
        self.event_classes = frozenset(map(str, graph.subjects(URIRef(RULES))))
        self.fault_classes = frozenset(SENSOR_FAULTS) & classes
        self.names = Names(prefixes, self.classes | self.properties | self.individuals)
        self._reader = AxiomReader(graph, self.names)
        self.tbox, self.hidden_members = self._reader.tbox, self._reader.hidden_members

    @property
    def axioms(self) -> pl.DataFrame:
        rows = [(axiom, status, reason) for axiom, (status, reason) in self._reader.report.items()]
        return pl.DataFrame(rows, dict.fromkeys(("axiom", "status", "reason"), pl.String), orient="row")

    @property
    def limits(self) -> dict[str, float]:
        """The limits of threshold classes that are numbers."""
        values = {name: limit.literal.value for name, limit in self._reader.limits.items()}
        return {name: float(value) for name, value in values.items() if isinstance(value, Real | Decimal)}

    def class_of(self, limit: str) -> str:
        """The class that has this one of the `limits`."""
        return self._reader.limited[limit]

    def with_limits(self, limits: Mapping[str, object]) -> "Schema":
        """A copy in which these of the `limits` have other values."""
        graph = self.graph + Graph()
        for name, value in limits.items():
            if not isinstance(value, Real) or not math.isfinite(value):
                raise DataError(f"{name} must be a number, not {value!r}.")
            limit = self._reader.limits[name]
            graph.set((limit.facet, limit.comparison, Literal(Decimal(str(float(value))))))
        return Schema(graph, self.names.prefixes)
