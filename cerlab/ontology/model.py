"""The ontology, and all that users ask of it. The work is done in the folders below this module."""

from collections import abc
from os import PathLike

import polars as pl
from rdflib import Graph

from cerlab.core.errors import DataError, warn
from cerlab.core.feeds import Sink
from cerlab.core.files import FilePath
from cerlab.core.parameters import Parameter
from cerlab.core.time import Duration
from cerlab.ontology.alerts.alert import Alert
from cerlab.ontology.alerts.log import AlertLog
from cerlab.ontology.alerts.standing import Question
from cerlab.ontology.alerts.watch import Watch
from cerlab.ontology.declaring import Barrier, Declarations
from cerlab.ontology.owl import hierarchy
from cerlab.ontology.owl.files import WASTEWATER, read_files, take_settings, write_file
from cerlab.ontology.owl.schema import Schema
from cerlab.ontology.owl.terms import BUILT_IN_CLASSES
from cerlab.ontology.readings import tables
from cerlab.ontology.readings.knowledge import Data, Knowledge
from cerlab.ontology.readings.mapping import Mappings
from cerlab.ontology.result.result import PlantResult
from cerlab.ontology.sparql.consistency import contradictions
from cerlab.ontology.sparql.explain import Rewriting
from cerlab.ontology.sparql.parser import Known, parse
from cerlab.ontology.sparql.solve import answer, solve

_MOST_LISTED = 10


class Ontology:
    """Axioms, facts about the plant, and the rules of event classes. Make one with `Ontology.read`.

    Args:
        knowledge: What `read` made of the files.

    Examples:
        >>> import polars as pl
        >>> from cerlab.ontology import Barrier, Mapping, Ontology
        >>> plant = Ontology.read().with_plant("North", Barrier("influent", "Inlet", {"probe": "pH"}))
        >>> table = pl.DataFrame({"time": [0, 1, 2, 3], "probe": [7.0, 5.0, 5.2, 7.1]})
        >>> plant.runs("AcidicReading", Mapping(table, time_unit="m")).select("barrier", "start", "end").rows()
        [('influent', 1, 3)]
    """

    def __init__(self, knowledge: Knowledge) -> None:
        self._knowledge, self._schema = knowledge, knowledge.schema

    @classmethod
    def read(cls, *paths: FilePath) -> "Ontology":
        """Loads an ontology, and warns of axioms that go unused or contradict each other.

        Args:
            paths: Local Turtle or RDF/XML files. With none, cerlab's wastewater ontology is loaded.

        Returns:
            One ontology of all the files, and of the imports that lie beside them.
        """
        if not all(isinstance(path, str | PathLike) for path in paths):
            raise DataError("Ontology.read takes the paths of files, each as an argument of its own.")
        graph, prefixes = read_files(paths or [WASTEWATER])
        ontology = cls(_compiled(graph, prefixes, take_settings(graph)))
        unused = ontology.axioms.filter(pl.col("status").is_in(["unsupported", "partly used"]))
        if unused.height:
            listed = _listed(unused, "{axiom}: {reason}")
            warn(f"Axioms not used in full: {unused.height}. Ontology.axioms lists them all.{listed}")
        problems = ontology.check()
        if problems.height:
            listed = _listed(problems, "{about} ({problem}): {axiom}")
            warn(f"The ontology contradicts itself. Ontology.check() lists every case.{listed}")
        return ontology

    def __repr__(self) -> str:
        statuses = sorted(self.axioms["status"].value_counts().iter_rows())
        counts = ", ".join(f"{count} {status}" for status, count in statuses)
        return f"<Ontology: {len(self._schema.classes - BUILT_IN_CLASSES)} classes; axioms: {counts or 'none'}>"

    @property
    def axioms(self) -> pl.DataFrame:
        """Every `axiom` with its `status` (used, compiled, partly used or unsupported) and the `reason`."""
        return self._schema.axioms

    @property
    def params(self) -> dict[str, float]:
        """The limits of threshold classes, named after those classes, and all other numbers that can be tuned."""
        return self._knowledge.params

    @property
    def parameters(self) -> dict[str, Parameter]:
        """The default, range, unit and label of each of the `params`."""
        return dict(self._knowledge.parameters)

    def with_params(self, params: abc.Mapping[str, object] | None = None, /, **more: object) -> "Ontology":
        """A copy of the ontology with other limits and thresholds.

        Args:
            params: New values by their names in `Ontology.params`. A limit is in the unit of its readings. A rule's
                duration is in seconds, or is text such as "5m".
            more: Further values as keywords, as in `with_params(faultHold="5m")`.

        Returns:
            The copy. This ontology stays as it is.
        """
        return Ontology(self._knowledge.with_params({**(params or {}), **more}))

    def with_plant(self, name: str, *barriers: Barrier) -> "Ontology":
        """A copy of the ontology with one more plant. A `Mapping` then finds its sensors' columns by itself.

        Args:
            name: The plant's name.
            barriers: Each `Barrier` with its sensors, in the order in which the water passes them.

        Returns:
            The copy. This ontology stays as it is.
        """
        declarations = Declarations(self._knowledge)
        declarations.plant(name, barriers)
        return self._with(declarations)

    def with_quantity(
        self, name: str, unit: str | None = None, *, low: float | None = None, high: float | None = None
    ) -> "Ontology":
        """A copy of the ontology with one more observable property, which sensors may measure and rules may name.

        Args:
            name: Its name, such as "chlorine".
            unit: The unit to which its readings are converted, such as "mg/L".
            low, high: Its physical range in that unit. Readings outside it are rejected.

        Returns:
            The copy. This ontology stays as it is.
        """
        declarations = Declarations(self._knowledge)
        declarations.quantity(name, unit, low, high)
        return self._with(declarations)

    def with_event(
        self,
        name: str,
        rules: str,
        *,
        parent: str = "ComplexWaterEvent",
        severity: str | None = None,
        recipient: str | None = None,
    ) -> "Ontology":
        """A copy of the ontology with one more event class.

        Args:
            name: The name of the class, such as "AmmoniumPeak".
            rules: Rules that define `ammoniumPeak`. A rule in the short form may begin at its `when`, as in
                "when ammonium > 40 for 30m". They may name properties, sensors, classes and thresholds.
            parent: The class that it is a kind of.
            severity, recipient: What its alerts say. By default they are those of the parent.

        Returns:
            The copy. This ontology stays as it is.
        """
        declarations = Declarations(self._knowledge)
        declarations.event(name, rules, parent, severity, recipient)
        return self._with(declarations)

    def _with(self, declarations: Declarations) -> "Ontology":
        graph = self._knowledge.original.schema.graph + declarations.graph
        return Ontology(_compiled(graph, self._schema.names.prefixes, self._knowledge.settings))

    def save(self, path: FilePath) -> None:
        """Writes the ontology as Turtle, with the parameters that were changed. `Ontology.read` gives it back.

        Args:
            path: The file. One that exists is replaced.
        """
        write_file(path, self._knowledge.original.schema.graph, self._schema.names.prefixes, self._knowledge.settings)

    def tree(self, *roots: str) -> str:
        """The class hierarchy.

        Args:
            roots: The names of the classes to begin at. With none, all classes are shown.

        Returns:
            Text with one class a line, indented below its superclass. Event classes are marked "(rules)".
        """
        return hierarchy.tree(self._schema, roots)

    def check(self, data: Data = None) -> pl.DataFrame:
        """Finds classes that can have no member, and individuals that break an axiom such as disjointness.

        Args:
            data: A `Mapping`, a list of them or an `rdflib.Graph`, to check along with the ontology's own facts.

        Returns:
            A row for each case: the `problem`, the class or individual that it is `about`, and the `axiom`.
        """
        return contradictions(self._schema, self._knowledge.store(data))

    def rewrite(self, sparql: str) -> Rewriting:
        """Rewrites a query as a minimal union that needs no reasoning.

        Args:
            sparql: A SELECT or ASK query. The prefixes of the ontology's files need no declaring.

        Returns:
            A `Rewriting`, with the new query in `sparql` and the axioms behind each branch in `branches`.
        """
        schema = self._schema
        query = parse(sparql, schema.names, Known(schema.classes, schema.properties, None))
        return Rewriting(sparql, query, schema)

    def query(self, sparql: str, data: Data = None, *, short: bool = False) -> pl.DataFrame:
        """Answers a query, with all that the axioms imply.

        Args:
            sparql: A SELECT or ASK query. The prefixes of the ontology's files need no declaring.
            data: A `Mapping`, a list of them or an `rdflib.Graph`. With none, only the ontology's own facts are asked.
            short: Whether to give local names such as "inletA" in place of full IRIs.

        Returns:
            A column for each selected variable, or for ASK the one Boolean `answer`. Times are of the readings' kind.
        """
        answers = answer(self._knowledge.parse(sparql, data), self._knowledge.store(data))
        return tables.shortened(answers, self._schema.names) if short else answers

    def explain(self, sparql: str, data: Data = None) -> str:
        """Shows how a query is answered.

        Args:
            sparql, data: As for `query`.

        Returns:
            Text: the rewritten query with the axioms behind each branch, and then the Polars plan.
        """
        query = self._knowledge.parse(sparql, data)
        plan = solve(query, self._knowledge.store(data)).frame.explain()
        return f"{Rewriting(sparql, query, self._schema).sparql}\n\nPolars plan:\n{plan}"

    def rejected(self, mappings: Mappings) -> pl.DataFrame:
        """The readings that fail validation.

        Args:
            mappings: A `Mapping`, or a list of them.

        Returns:
            The `row` of the table (counting from 0), `time`, `signal`, the `value` as text, and the `reason`.
        """
        return tables.rejected(self._knowledge, mappings)

    def readings(self, mappings: Mappings) -> pl.DataFrame:
        """The valid readings as a long table.

        Args:
            mappings: A `Mapping`, or a list of them.

        Returns:
            `signal`, `property`, `unit`, `barrier`, `time` and `value`, with each signal's readings in time order.
        """
        return tables.readings(self._knowledge, mappings)

    def runs(self, name: str, mappings: Mappings) -> pl.DataFrame:
        """The unbroken runs of each sensor's readings in a class.

        Args:
            name: A class of readings, such as "AcidicReading".
            mappings: A `Mapping`, or a list of them.

        Returns:
            `kind`, `barrier`, `signal`, `start`, `end`, the number of `readings`, and their `low` and `high`.
            `end` is null while a run lasts.
        """
        return tables.runs(self._knowledge, name, mappings)

    def recognize(self, mappings: Mappings) -> PlantResult:
        """Finds the episodes of every event class, and those in which sensors were unwell.

        Args:
            mappings: A `Mapping`, or a list of them.

        Returns:
            A result that every view takes. `result["HeavyRainfall"]` has that class's episodes, `result.coverage`
            tells when each class could be judged, and `why` and `why_not` give the readings behind an answer.
        """
        result = PlantResult(self._knowledge, mappings)
        for note in result.notes:
            if note.code == "blind":
                warn(note)
        return result

    def episodes(self, mappings: Mappings) -> pl.DataFrame:
        """The episodes of every event class and sensor fault, in order of detection.

        Args:
            mappings: A `Mapping`, or a list of them.

        Returns:
            `kind`, `barrier`, `start` (when the readings that show it began), `detected` (when it could be known),
            `end` (null while it lasts) and `evidence` (a line for each run of readings behind it).
        """
        return tables.episodes(self._knowledge, mappings)

    def alerts(
        self, sparql: str, mappings: Mappings, *, name: str | None = None, hold_off: Duration = "0"
    ) -> pl.DataFrame:
        """The alerts that `watch` would raise on whole tables, all at once.

        Args:
            sparql, name, hold_off: As for `watch`.
            mappings: A `Mapping`, or a list of them.

        Returns:
            A row for each `Alert`, in order of detection: `id`, `kind`, `plant`, `barrier`, `start`, `detected`,
            `end`, `severity`, `recipient`, `evidence` and `axioms`.
        """
        intake = self._knowledge.intake(mappings)
        log = AlertLog(self._knowledge, intake, Question.of(sparql, name, hold_off), is_live=False)
        intake.read_tables()
        intake.warn_of_losses()
        log.update()
        return log.table()

    def watch(
        self,
        sparql: str,
        mapping: Mappings,
        on_alert: Sink[Alert] | None = None,
        *,
        on_clear: Sink[Alert] | None = None,
        name: str | None = None,
        hold_off: Duration = "0",
        lateness: Duration = "0",
    ) -> Watch:
        """A standing query, which raises one alert for each episode that answers it.

        Args:
            sparql: A query about episodes, or about one reading at a time, with no aggregate, OPTIONAL, BOUND or LIMIT.
            mapping: A `Mapping` of the rows to come, or a list of them. A table gives their columns and kind of time,
                and may be empty.
            on_alert: Gets each new `Alert`. It is a function, or the path of a JSON Lines file to append to.
            on_clear: Likewise gets each alert again once it has ended, or has been withdrawn.
            name: What alerts call the query, by default its text. Their ids depend on it.
            hold_off: An episode that is detected within this duration of the last one's end continues its alert.
            lateness: Rows may come up to this duration out of order. Both durations have a unit, as in "10m", even
                where the times are numbers.

        Returns:
            A `Watch` that has taken in nothing yet. Give it rows with `push`, or the mappings' tables with `replay`.
        """
        return Watch(self._knowledge, mapping, Question.of(sparql, name, hold_off, lateness), on_alert, on_clear)


def _compiled(graph: Graph, prefixes: dict[str, str], settings: abc.Mapping[str, float]) -> Knowledge:
    try:
        knowledge = Knowledge(Schema(graph, prefixes))
    except (RecursionError, ValueError) as error:  # rdflib raises the second on a list that loops.
        raise DataError("The ontology has a class expression or list that contains itself.") from error
    if knowledge.schema.event_classes:
        _ = knowledge.patterns  # Faults in the rules show now.
    return knowledge.with_params(settings) if settings else knowledge


def _listed(cases: pl.DataFrame, template: str) -> str:
    return "".join(f"\n  {template.format(**case)}" for case in cases.head(_MOST_LISTED).iter_rows(named=True))
