"""An ontology made ready for data: it parses queries, and turns mappings and graphs into stores to run them on."""

from collections import abc
from dataclasses import replace
from datetime import datetime
from functools import cache, cached_property
from typing import Any, TypeAlias

import polars as pl
from rdflib import OWL, RDFS, BNode, Graph, Literal, URIRef

from cerlab.core.errors import DataError, did_you_mean, warn
from cerlab.core.parameters import Parameter
from cerlab.ontology.owl.schema import Schema
from cerlab.ontology.owl.signature import classes_of, properties_of
from cerlab.ontology.owl.terms import RESULT
from cerlab.ontology.readings.criteria import fixed_limits, limit_parameters
from cerlab.ontology.readings.episodes import Recognizer, no_episodes
from cerlab.ontology.readings.facts import Facts
from cerlab.ontology.readings.health import Health
from cerlab.ontology.readings.intake import Intake
from cerlab.ontology.readings.mapping import Mapping, Mappings
from cerlab.ontology.readings.patterns import Patterns
from cerlab.ontology.readings.site import Site
from cerlab.ontology.readings.store import Store
from cerlab.ontology.sparql.expressions import reads_the_clock
from cerlab.ontology.sparql.parser import Known, parse
from cerlab.ontology.sparql.syntax import Query

Data: TypeAlias = Mappings | Graph | None

_HIERARCHY = (RDFS.subClassOf, RDFS.subPropertyOf, RDFS.domain, RDFS.range, OWL.equivalentClass, OWL.inverseOf)


class Knowledge:
    """A `schema`, the `site` that it describes, and the rules of its event classes with their thresholds.

    A tuned copy has the `settings` that differ, and its `original`, whose rules are compiled once for both.
    """

    def __init__(
        self, schema: Schema, settings: abc.Mapping[str, float] | None = None, original: "Knowledge | None" = None
    ) -> None:
        self.settings, self.original = dict(settings or {}), original or self
        self.schema, self.site = schema, Site(schema, self.settings)
        facts = Facts(schema.graph, schema.hidden_members)
        self._static = Store(schema.tbox, [facts], episode_classes=schema.event_classes | schema.fault_classes)

    @cached_property
    def patterns(self) -> Patterns:
        """The rules of the event classes. Their faults are raised here."""
        return Patterns(self.schema, self.site) if self.original is self else self.original.patterns

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """The limits of classes of readings, the thresholds of the rules, and those of baselines and sensor checks."""
        if self.original is not self:
            return self.original.parameters
        thresholds = self.patterns.rules.parameters if self.schema.event_classes else {}
        return limit_parameters(self.schema, self.site) | thresholds | self.site.parameters

    @property
    def params(self) -> dict[str, float]:
        return {name: parameter.default for name, parameter in self.parameters.items()} | self.settings

    def with_params(self, params: abc.Mapping[str, Any]) -> "Knowledge":
        known, settings = self.parameters, dict(self.settings)
        for name, value in params.items():
            if name not in known:
                raise DataError(f"The ontology has no parameter {name!r}.{did_you_mean(name, known)}")
            settings[name] = known[name].settle(value)
        limits = {name: settings[name] for name in params if name in self.schema.limits}
        return Knowledge(self.schema.with_limits(limits) if limits else self.schema, settings, self.original)

    def parse(self, sparql: str, data: Data) -> Query:
        """The query, which may use the terms of the ontology and those of a graph of data."""
        schema = self.schema
        if not isinstance(data, Graph):
            return parse(sparql, schema.names, Known(schema.classes, schema.properties, schema.names.iris))
        known = Known(schema.classes | classes_of(data), schema.properties | properties_of(data), None)
        query = parse(sparql, schema.names, known)
        if reads_the_clock(query) and any(map(_is_off_utc, data.objects())):
            warn("A graph's times are held in UTC, so YEAR, MONTH, DAY, HOURS and MINUTES ignore their own offsets.")
        return query

    def intake(self, mappings: object, most_rejected: int | None = None) -> Intake:
        """An intake for the rows of one mapping or several. It has taken in nothing yet."""
        several: list[Any] = list(mappings) if isinstance(mappings, list | tuple) else [mappings]
        if not several or not all(isinstance(mapping, Mapping) for mapping in several):
            raise DataError(
                "The data must be a Mapping(table, ...) or a list of them; a query also takes an rdflib.Graph."
            )
        return Intake(several, self.site, self._static, most_rejected)

    def read(self, mappings: Mappings) -> Intake:
        """An intake that has taken in the mappings' own tables."""
        intake = self.intake(mappings)
        intake.read_tables()
        intake.warn_of_losses()
        return intake

    def store(self, data: Data) -> Store:
        """The ontology's own facts together with the data."""
        if data is None:
            return self._static
        if isinstance(data, Graph):
            return self._graph_store(data)
        intake = self.read(data)
        if not self.schema.event_classes:
            return intake.store
        return replace(intake.store, episodes=cache(lambda: self.episodes(intake)))

    def recognizer(self, intake: Intake, *, is_live: bool = False) -> Recognizer:
        if not self.schema.event_classes:
            raise DataError("No class has ww:rules, so there are no episodes; Ontology.runs gives runs of readings.")
        thresholds = {name: value for name, value in self.settings.items() if name in self.patterns.rules.parameters}
        health = Health(intake, self.site, fixed_limits(self.patterns.inputs.values(), self.schema, self.site))
        return Recognizer(self.patterns, thresholds, intake, self.site, health, is_live=is_live)

    def episodes(self, intake: Intake) -> pl.DataFrame:
        """The episodes in what the intake has taken in."""
        recognizer = self.recognizer(intake)
        episodes = recognizer.update()
        recognizer.warn_if_blind()
        return episodes

    def _graph_store(self, graph: Graph) -> Store:
        axioms = (triple for relation in _HIERARCHY for triple in graph.triples((None, relation, None)))
        if any(BNode not in map(type, axiom) and axiom not in self.schema.graph for axiom in axioms):
            warn("Axioms in the data graph are not used; load them with Ontology.read.")
        store = replace(self._static, facts=[*self._static.facts, Facts(graph)])
        has_observations = (None, URIRef(RESULT), None) in graph
        if self.schema.event_classes and has_observations:
            return replace(store, episodes=cache(_no_episodes_in_a_graph))
        return store


def _no_episodes_in_a_graph() -> pl.DataFrame:
    warn("Rules run on mappings only, so no episode is found among the observations of a graph.")
    return no_episodes()


def _is_off_utc(node: object) -> bool:
    return isinstance(node, Literal) and isinstance(node.value, datetime) and bool(node.value.utcoffset())
