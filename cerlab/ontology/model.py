"""The ontology, and all that users ask of it."""

import math
from collections import abc
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from functools import cache, cached_property
from numbers import Real
from os import PathLike
from typing import Any, TypeAlias

import polars as pl
from rdflib import OWL, RDFS, BNode, Graph, Literal, URIRef

from cerlab.core.errors import DataError, did_you_mean, warn
from cerlab.core.time import Duration
from cerlab.ontology.alerts import Sink
from cerlab.ontology.owl.axioms import AxiomReader, is_hidden
from cerlab.ontology.owl.files import WASTEWATER, read_files, signature
from cerlab.ontology.owl.rewriting import Branch, covers, entailed, fold
from cerlab.ontology.owl.terms import BUILT_IN_CLASSES, BUILT_IN_PROPERTIES, RESULT, WW, Atom, Names
from cerlab.ontology.readings.episodes import Recognizer, no_episodes
from cerlab.ontology.readings.mapping import UNNAMED_BARRIER, Mapping
from cerlab.ontology.readings.patterns import Patterns
from cerlab.ontology.readings.runs import Feed, Runs
from cerlab.ontology.readings.site import Site
from cerlab.ontology.readings.store import Facts, Store
from cerlab.ontology.sparql.explain import Rewriting
from cerlab.ontology.sparql.expressions import reads_the_clock
from cerlab.ontology.sparql.parser import Known, parse
from cerlab.ontology.sparql.relations import Relation
from cerlab.ontology.sparql.solve import answer, solve
from cerlab.ontology.sparql.syntax import Query
from cerlab.ontology.watch import Watch

Mappings: TypeAlias = Mapping | abc.Sequence[Mapping]
Data: TypeAlias = Mappings | Graph | None


class Ontology:
    """Axioms, facts about the plant, and the rules of event classes. Make one with `Ontology.read`."""

    def __init__(self, graph: Graph, prefixes: dict[str, str], rule_params: abc.Mapping[str, float]) -> None:
        self._graph, self._rule_params = graph, rule_params
        self._classes, self._properties, individuals = signature(graph)
        self._classes |= BUILT_IN_CLASSES
        self._properties |= BUILT_IN_PROPERTIES
        individuals.add(UNNAMED_BARRIER)
        self._names = Names(prefixes, self._classes | self._properties | individuals)
        self._reader = AxiomReader(graph, self._names)
        self._tbox = self._reader.tbox
        self._site = Site(graph, self._names, self._tbox, individuals)
        events = frozenset(map(str, graph.subjects(URIRef(WW + "rules"))))
        self._static = Store(self._tbox, [Facts(graph, self._reader.hidden_members)], "UTC", episode_classes=events)

    @classmethod
    def read(cls, *paths: str | PathLike[str]) -> "Ontology":
        """Load Turtle or RDF/XML files; with none, cerlab's wastewater ontology. Warns of axioms that go unused."""
        if not all(isinstance(path, str | PathLike) for path in paths):
            raise DataError("Ontology.read takes the paths of files, each as an argument of its own.")
        graph, prefixes = read_files(paths or [WASTEWATER])
        try:
            ontology = cls(graph, prefixes, {})
        except (RecursionError, ValueError) as error:  # rdflib raises the second on a list that loops.
            raise DataError("The ontology has a class expression or list that contains itself.") from error
        if ontology._static.episode_classes:
            _ = ontology._patterns  # Faults in the rules show now.
        if (unused := ontology.axioms.filter(pl.col("status").is_in(["unsupported", "partly used"]))).height:
            lines = [f"\n  {axiom}: {reason}" for axiom, _, reason in unused.head(10).iter_rows()]
            warn(f"Axioms not used in full: {unused.height}. Ontology.axioms lists them all.{''.join(lines)}")
        if (problems := ontology.check()).height:
            lines = [f"\n  {about} ({problem}): {axiom}" for problem, about, axiom in problems.head(10).iter_rows()]
            warn(f"The ontology contradicts itself. Ontology.check() lists every case.{''.join(lines)}")
        return ontology

    @cached_property
    def _patterns(self) -> Patterns:
        return Patterns(self._site, self._tbox, self._classes, self._properties)

    def __repr__(self) -> str:
        counts = ", ".join(f"{n} {status}" for status, n in sorted(self.axioms["status"].value_counts().iter_rows()))
        return f"<Ontology: {len(self._classes - BUILT_IN_CLASSES)} classes; axioms: {counts or 'none'}>"

    @property
    def axioms(self) -> pl.DataFrame:
        """Every axiom with its status (used, compiled, partly used or unsupported) and the reason."""
        rows = [(axiom, *verdict) for axiom, verdict in self._reader.report.items()]
        return pl.DataFrame(rows, dict.fromkeys(("axiom", "status", "reason"), pl.String), orient="row")

    @property
    def params(self) -> dict[str, float]:
        """The limits of threshold classes, and the thresholds of the rules."""
        limits = {name: limit.value for name, (_, _, limit) in self._reader.limits.items()}
        numbers = {name: float(limit) for name, limit in limits.items() if isinstance(limit, Real | Decimal)}
        return numbers | (self._patterns.rules.settle(self._rule_params) if self._static.episode_classes else {})

    def with_params(self, params: abc.Mapping[str, object] | None = None, /, **more: object) -> "Ontology":
        """A copy with other limits and thresholds."""
        graph, known, rule_params = self._graph + Graph(), self.params, dict[str, Any](self._rule_params)
        for name, value in {**(params or {}), **more}.items():
            if name not in known:
                raise DataError(f"The ontology has no parameter {name!r}.{did_you_mean(name, known)}")
            if name not in self._reader.limits:
                rule_params[name] = value
            elif isinstance(value, Real) and math.isfinite(value):
                facet, operator, _ = self._reader.limits[name]
                graph.set((facet, operator, Literal(Decimal(str(float(value))))))
            else:
                raise DataError(f"{name} must be a number, not {value!r}.")
        if not self._static.episode_classes:
            return Ontology(graph, self._names.prefixes, {})
        tuned = Ontology(graph, self._names.prefixes, self._patterns.rules.settle(rule_params))
        tuned._patterns = self._patterns
        return tuned

    def tree(self, *roots: str) -> str:
        """The class hierarchy as text: all of it, or below the classes named."""

        def children(iri: str) -> list[str]:
            subs = {
                sub for sub, _ in self._tbox.subconcepts.get(iri, ()) if isinstance(sub, str) and not is_hidden(sub)
            }
            return sorted(subs, key=self._names.short)

        def lines(iri: str, above: tuple[str, ...]) -> list[str]:
            own = "    " * len(above) + self._names.short(iri) + "  (rules)" * (iri in self._static.episode_classes)
            below = [sub for sub in children(iri) if sub != iri and sub not in above]
            return [own, *(line for sub in below for line in lines(sub, (*above, iri)))]

        named = sorted(self._classes - {str(OWL.Thing)}, key=self._names.short)
        lower = {sub for iri in named for sub in children(iri) if iri not in self._tbox.below(sub) or iri < sub}
        tops = [self._names.resolve(root, "class") for root in roots] or [iri for iri in named if iri not in lower]
        return "\n".join(line for top in tops for line in lines(top, ()))

    def check(self, data: Data = None) -> pl.DataFrame:
        """Classes that can have no member, and individuals that break an axiom such as disjointness."""
        store, match, rows = self._store(data), entailed(self._tbox), []
        for atoms, axiom in self._tbox.forbidden:
            anyone = fold(Branch((), atoms), self._tbox)
            single = [branch for branch in anyone if all(len(atom.terms) == 1 for atom in branch.atoms)]
            suspects = {sub for branch in single for atom in branch.atoms for sub in self._tbox.below(atom.predicate)}
            for iri in sorted(self._classes & suspects):
                if any(covers(branch, Branch((), (Atom(iri, ("?x",)),)), match) for branch in single):
                    rows.append(("unsatisfiable class", self._names.short(iri), axiom))
            if store.answers(anyone, ()).frame.head(1).collect().height:
                named = store.answers(fold(Branch(("?x",), atoms), self._tbox), ["?x"]).collect(["?x"])["x"].sort()
                rows += [
                    ("violation", self._names.short(name), axiom) for name in list(named) or ["an unnamed individual"]
                ]
        return pl.DataFrame(rows, dict.fromkeys(("problem", "about", "axiom"), pl.String), orient="row")

    def rewrite(self, sparql: str) -> Rewriting:
        """The query as a minimal union that needs no reasoning, with the axioms behind each branch."""
        query = parse(sparql, self._names, Known(self._classes, self._properties, None))
        return Rewriting(sparql, query, self._tbox, self._names, self._reader.hidden_members)

    def query(self, sparql: str, data: Data = None, *, short: bool = False) -> pl.DataFrame:
        """The answers, a column for each variable; ASK gives the one Boolean `answer`. `short` gives local names."""
        frame = answer(self._parse(sparql, data), self._store(data))
        return self._shortened(frame) if short else frame

    def explain(self, sparql: str, data: Data = None) -> str:
        """The rewritten query with the axioms behind each branch, and the Polars plan that answers it."""
        plan: Relation = solve(query := self._parse(sparql, data), self._store(data))
        rewriting = Rewriting(sparql, query, self._tbox, self._names, self._reader.hidden_members)
        return f"{rewriting.sparql}\n\nPolars plan:\n{plan.frame.explain()}"

    def rejected(self, mappings: Mappings) -> pl.DataFrame:
        """The readings that fail validation: row, time, signal, value and reason."""
        return self._feed(mappings).read_tables(quietly=True).rejected

    def readings(self, mappings: Mappings) -> pl.DataFrame:
        """The valid readings as a long table: signal, property, unit, barrier, time and value."""
        feed, units = self._feed(mappings).read_tables(), self._site.units
        schema = dict.fromkeys(("signal", "property", "unit", "barrier"), pl.String)
        tables = [pl.DataFrame(schema={**schema, "time": feed.clock, "value": pl.Float64})]
        for source, own in feed.store.readings.items():
            texts = source.label, source.property, units.get(source.property), source.barrier
            labels = [
                pl.lit(text and self._names.short(text), pl.String).alias(name)
                for name, text in zip(schema, texts, strict=True)
            ]
            tables.append(own.frame.select(*labels, "time", "value"))
        return pl.concat(tables)

    def runs(self, name: str, mappings: Mappings) -> pl.DataFrame:
        """The unbroken runs of each sensor's readings in a class, with their number and their lowest and highest."""
        if (iri := self._names.resolve(name, "class")) not in self._classes or iri in self._static.episode_classes:
            raise DataError(f"{name!r} is not a class of readings; Ontology.episodes gives those of event classes.")
        runs = Runs(self._feed(mappings).read_tables()).add_class(iri).table().filter("holds").sort("start", "label")
        runs = runs.with_columns(kind=pl.lit(iri), signal="label")
        return self._shortened(runs.select("kind", "barrier", "signal", "start", "end", "readings", "low", "high"))

    def episodes(self, mappings: Mappings) -> pl.DataFrame:
        """The episodes of every event class: kind, barrier, start, detected, end and evidence."""
        return self._shortened(self._recognized(self._feed(mappings).read_tables()).drop("episode"))

    def alerts(
        self, sparql: str, mappings: Mappings, *, name: str | None = None, hold_off: Duration = "0"
    ) -> pl.DataFrame:
        """The alerts that `watch` would raise on these tables, all at once."""
        watch = Watch(
            self, self._parse(sparql, mappings), feed := self._feed(mappings), name or _tidy(sparql), hold_off=hold_off
        )
        feed.read_tables()
        watch._update()
        return watch.alerts

    def watch(
        self,
        sparql: str,
        mapping: Mapping,
        on_alert: Sink = None,
        *,
        on_clear: Sink = None,
        name: str | None = None,
        hold_off: Duration = "0",
        lateness: Duration = "0",
    ) -> Watch:
        """A standing query over rows that are pushed to it; the mapping's table gives only their columns.

        `on_alert` and `on_clear` are functions of an `Alert`, or paths of JSON Lines files. An episode that begins
        within `hold_off` of the last one's end continues its alert. Rows may come up to `lateness` out of order.
        """
        if len((feed := self._feed(mapping)).validators) > 1:
            raise DataError("watch takes one mapping; put the feeds in one long table.")
        query = self._parse(sparql, mapping)
        return Watch(self, query, feed, name or _tidy(sparql), (on_alert, on_clear), hold_off, lateness)

    def _parse(self, sparql: str, data: Data) -> Query:
        if not isinstance(data, Graph):
            return parse(sparql, self._names, Known(self._classes, self._properties, self._names.iris))
        classes, properties, _ = signature(data, individuals=False)
        query = parse(sparql, self._names, Known(self._classes | classes, self._properties | properties, None))
        if reads_the_clock(query) and any(map(_is_off_utc, data.objects())):
            warn("A graph's times are held in UTC, so YEAR, MONTH, DAY, HOURS and MINUTES ignore their own offsets.")
        return query

    def _feed(self, mappings: object) -> Feed:
        several: list[Any] = list(mappings) if isinstance(mappings, list | tuple) else [mappings]
        if not several or not all(isinstance(mapping, Mapping) for mapping in several):
            raise DataError(
                "The data must be a Mapping(table, ...) or a list of them; a query also takes an rdflib.Graph."
            )
        return Feed(several, self._site, self._static)

    def _store(self, data: Data) -> Store:
        if data is None:
            return self._static
        if isinstance(data, Graph):
            axioms = (triple for p in _HIERARCHY for triple in data.triples((None, p, None)))
            if any(BNode not in map(type, axiom) and axiom not in self._graph for axiom in axioms):
                warn("Axioms in the data graph are not used; load them with Ontology.read.")
            store = replace(self._static, facts=[*self._static.facts, Facts(data)])
            unseen = store.episode_classes and (None, URIRef(RESULT), None) in data
            return replace(store, episodes=cache(_not_from_a_graph)) if unseen else store
        feed = self._feed(data).read_tables()
        if not self._static.episode_classes:
            return feed.store
        return replace(feed.store, episodes=cache(lambda: self._recognized(feed)))

    def _recognized(self, feed: Feed) -> pl.DataFrame:
        if not self._static.episode_classes:
            raise DataError("No class has ww:rules, so there are no episodes; Ontology.runs gives runs of readings.")
        recognizer = Recognizer(self._patterns, self._rule_params, feed)
        episodes = recognizer.update()
        recognizer.warn_if_blind()
        return episodes

    def _shortened(self, frame: pl.DataFrame) -> pl.DataFrame:
        return frame.with_columns(pl.col(pl.String).replace(self._names.shortenings))


_HIERARCHY = (RDFS.subClassOf, RDFS.subPropertyOf, RDFS.domain, RDFS.range, OWL.equivalentClass, OWL.inverseOf)


def _not_from_a_graph() -> pl.DataFrame:
    warn("Rules run on mappings only, so no episode is found among the observations of a graph.")
    return no_episodes(pl.Datetime("us", "UTC"))


def _is_off_utc(node: object) -> bool:
    return isinstance(node, Literal) and isinstance(node.value, datetime) and bool(node.value.utcoffset())


def _tidy(sparql: str) -> str:
    return " ".join(sparql.split())
