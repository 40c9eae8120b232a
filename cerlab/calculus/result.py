"""What recognition gives: frames of intervals and events, and the reasons for them."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial

import polars as pl

from cerlab.calculus.columns.tables import MANY, Table, event_order
from cerlab.calculus.compile.argument_types import Position
from cerlab.calculus.compile.plans import Node
from cerlab.calculus.compile.rules import Rules
from cerlab.calculus.evaluate import output
from cerlab.calculus.evaluate.background import Background
from cerlab.calculus.evaluate.batch import Batch
from cerlab.calculus.evaluate.events import as_events, typed
from cerlab.calculus.evaluate.kinds import Column
from cerlab.calculus.evaluate.run import Run
from cerlab.calculus.explain.questions import explain, outputs
from cerlab.calculus.explain.traces import traced, traces
from cerlab.calculus.language.terms import Term, show
from cerlab.core.columns import Frame
from cerlab.core.errors import DataError, warn
from cerlab.core.explanation import Explanation
from cerlab.core.intervals import with_duration
from cerlab.core.notes import Count, Note
from cerlab.core.parameters import Params
from cerlab.core.results import BaseResult
from cerlab.core.stopping import stoppable
from cerlab.core.time import Span, Time
from cerlab.core.traces import Trace


def recognize(
    rules: Rules,
    events: Mapping[str, Frame],
    *,
    facts: Mapping[str, Frame] | None = None,
    params: Params | None = None,
    start: Time | None = None,
    end: Time | None = None,
    tick: Span | None = None,
) -> "Result":
    """Finds the episodes and derived events that rules describe.

    Args:
        rules: From `Rules(text)` or `Rules.read(path)`.
        events: A frame for each name that the rules read, with `time` and then the arguments in order. A frame with
            `start` and `end` gives a fluent. Times are integers, decimals, timestamps, dates or durations.
        facts: A frame for each background predicate, with one fact in each row.
        params: Values for the rules' `threshold` facts.
        start, end: Only records after `start` and up to `end` count. By default all do.
        tick: The distance between integer time-points, 1 by default. For other times, how long a point of an input
            fluent lasts, such as "30s".

    Returns:
        A `Result`, in which `result[name]` is a frame of that fluent's episodes.

    Examples:
        >>> import polars as pl
        >>> import cerlab
        >>> rules = cerlab.Rules("open when opened until closed.")
        >>> opened = pl.DataFrame({"time": [2.0], "door": ["front"]})
        >>> closed = pl.DataFrame({"time": [7.5], "door": ["front"]})
        >>> result = cerlab.recognize(rules, {"opened": opened, "closed": closed})
        >>> result["open"].select("door", "start", "end").rows()
        [('front', 2.0, 7.5)]
    """
    events = as_events(events)
    run = Batch(Background(rules, facts, params, events.symbols), events, start, end, tick)
    for note in _notes(run):
        warn(note)
    return Result(run)


class Result(BaseResult):
    """The answer of a run. `result[name]` is a frame with a row for each episode of a fluent, or each derived event.

    Attributes:
        rules, inputs, facts, params: What the run was given.
        notes: The warnings of the rules and the run.
        start, end: Records count after `start` and up to `end`.
        ignored: How many records lay outside `start` and `end`.

    Examples:
        >>> import polars as pl
        >>> import cerlab
        >>> table = pl.DataFrame({"time": [0.5, 1.5, 2.5, 3.5], "celsius": [5, 9, 12, 5]})
        >>> rules = cerlab.Rules("threshold(limit, 8). warm when celsius > limit.")
        >>> result = cerlab.recognize(rules, cerlab.signals(table))
        >>> result["warm"].select("start", "end").rows()
        [(1.5, 3.5)]
        >>> result.rerun({"limit": 10})["warm"].select("start", "end").rows()
        [(2.5, 3.5)]
    """

    def __init__(self, run: Run) -> None:
        self.run = run
        self.rules, self.inputs, self.ignored = run.rules, run.events, run.ignored
        self.fluents, self.parameters = run.rules.fluents, run.rules.parameters
        self.params = dict(run.background.params)
        self.start, self.end = (run.timing.time(bound) if run.bounded else None for bound in (run.start, run.end))
        self.notes = [*run.rules.notes, *_notes(run)]

    @property
    def facts(self) -> dict[str, pl.DataFrame]:
        """The frames that were given as facts."""
        return dict(self.run.background.frames)

    @property
    def tick(self) -> Span | None:
        """The `tick` of the run, if it had one."""
        timing = self.run.timing
        return timing.length(timing.point_length) if timing.point_length else None

    @cached_property
    def intervals(self) -> pl.DataFrame:
        """All episodes: `fluent`, `args` as a list of text, `value`, `start`, and `end`, which is null while open."""
        return _sorted(output.intervals(self.run, self._tables("fluent")), "fluent", "args", "value", "start")

    @cached_property
    def events(self) -> pl.DataFrame:
        """All derived events: `event`, `args` as a list of text, and `time`."""
        return _sorted(output.events(self.run, self._tables("event")), "event", "args", "time")

    def _tables(self, space: str) -> list[tuple[Node, Table]]:
        tables = [(node, self.run.tables[node]) for node in self.rules.nodes if node.is_shown and node.space == space]
        return [(node, output.visible(self.run, table)) for node, table in tables] if space == "fluent" else tables

    def __contains__(self, name: object) -> bool:
        return name in self.fluents or name in self.rules.output_events

    def __getitem__(self, name: str) -> pl.DataFrame:
        nodes = outputs(self.rules, name)
        node = nodes[0]
        if any((other.space, other.arity) != (node.space, node.arity) for other in nodes):
            raise DataError(f"{name!r} has several forms, so it has no one frame. Filter .intervals or .events.")
        table = self.run.merged(nodes)
        if node.space == "event":
            return self._frame(node, table)
        return with_duration(self._frame(node, output.visible(self.run, table)))

    def _frame(self, node: Node, table: Table, *further: pl.Series) -> pl.DataFrame:
        """The rows of a node's table as users see them, in order, with `further` columns that go with those rows."""
        run, columns = self.run, self._columns(node)
        if node.space == "fluent":
            times = dict(zip(("start", "end"), output.shown(run, table), strict=True))
        else:
            times = {"time": run.timing.decode(table.time)}
        cells = zip(columns.items(), table.columns, strict=False)
        frame = pl.DataFrame({label: typed(run.symbols, column, dtype) for (label, dtype), column in cells} | times)
        keys = [*list(columns)[: node.arity], next(iter(times))]
        if node.space == "event" and node.arity == 1 and table.order == event_order(table.width):
            keys.pop()  # Each entity's events are in time order already, and one key sorts much faster than two.
        return _sorted(frame.with_columns(further), *keys)

    def argument_sources(self, fluent: str) -> list[str | None]:
        """For each argument of a `fluent`, the name of an input column that feeds it, or None if none does."""
        [node, *_] = self.rules.outputs(fluent)
        return [source and source.label for source in self._sources(node).values()][: node.arity]

    def _sources(self, node: Node) -> dict[Position, Column | None]:
        """Each position of a node's arguments and value, with the input column that feeds it, if one does."""
        given, types = self.run.background.columns(self.run.events), self.rules.argument_types
        width = node.arity + 1 if node.space == "fluent" else node.arity
        positions = [Position(node.space, node.name, width, at) for at in range(width)]
        return {each: next((column for at, column in given.items() if at in types[each]), None) for each in positions}

    def _columns(self, node: Node) -> dict[str, pl.DataType | None]:
        """Names and types for a node's arguments and value: those of the input columns that feed them."""
        types, fed = self.rules.argument_types, self._sources(node)
        positions, sources = list(fed), list(fed.values())
        names = [source and source.label for source in sources[: node.arity]]
        reserved = {"value", "start", "end", "duration"} if node.space == "fluent" else {"time"}
        labels: list[str] = []
        for position, name in zip(positions, names, strict=False):
            if name is None or names.count(name) > 1:
                name = output.label(types.variable_names.get(position), position.column)
            labels.append(f"{name}_{position.column + 1}" if name in reserved or name in labels else name)
        return {label: source and source.dtype for label, source in zip([*labels, "value"], sources, strict=False)}

    def rerun(
        self, params: Params | None = None, rules: Rules | str | None = None, events: Mapping[str, Frame] | None = None
    ) -> "Result":
        """The result with some things changed. Only what lies downstream of a change is computed again.

        Args:
            params: Values for some parameters. The others stay as they are.
            rules: Other rules, or their text.
            events: Other events, in place of all that this run had.

        Returns:
            A new result. This one is unchanged.
        """
        run = self.run
        if not isinstance(run, Batch):
            raise DataError("A monitor has forgotten old events, so its result cannot be run again. Use recognize.")
        inputs = run.events if events is None else as_events(events, run.symbols)
        rules = Rules(rules, predicates=self.rules.predicates) if isinstance(rules, str) else rules or self.rules
        if rules is self.rules:
            background = run.background.with_params(params or {})
        else:
            background = Background(rules, run.background.frames, self._overrides(rules, params), run.symbols)
        fresh = Batch(background, inputs, *run.asked, earlier=run)
        if rules is not self.rules:
            for note in _notes(fresh):
                if note not in self.notes:
                    warn(note)
        return Result(fresh)

    @property
    def text(self) -> str:
        """The text of the rules."""
        return self.rules.text

    def edited(self, text: str) -> "Result":
        """The result of other rules on the same data.

        Args:
            text: Their whole text.

        Returns:
            A new result, in which a parameter keeps its value unless the text gives it another default.
        """
        rules = Rules(text, predicates=self.rules.predicates)
        return self.rerun(self._lasting_params(rules.parameters), rules)

    def _overrides(self, rules: Rules, params: Params | None) -> Params:
        """The parameters to set for a rerun. A value that was never overridden follows the rules' text."""
        kept = {
            name: value
            for name, value in self.params.items()
            if name in rules.parameters and value != self.parameters[name].default
        }
        return {**kept, **(params or {})}

    def why(self, fluent: str, *args: object, at: Time, value: object = None) -> Explanation:
        """The rules, input rows and parameters that began and ended an episode, or caused a derived event.

        Args:
            fluent: The name of the fluent or derived event.
            args: Its arguments, as in `why("fast", "van", at=15)`.
            at: A time within the episode, of the same kind as the data's.
            value: The fluent's value; by default the one that holds then.

        Returns:
            A tree of sentences, which prints as text. If nothing holds then, it is that of `why_not`.
        """
        return explain(self.run, fluent, args, value, at, self._behind, edges=True)

    def why_not(self, fluent: str, *args: object, at: Time, value: object = None) -> Explanation:
        """The nearest miss of each rule that could have made a fluent hold, or an event happen.

        Args:
            fluent: The name of the fluent or derived event.
            args: Its arguments, as in `why_not("fast", "van", at=5)`.
            at: The time in question, of the same kind as the data's.
            value: The fluent's value; by default `true`, or any value if it is never `true`.

        Returns:
            A tree of sentences, which prints as text. If it does hold then, it is that of `why`.
        """
        return explain(self.run, fluent, args, value, at, self._behind, edges=False)

    def _behind(self, event: str, args: Sequence[Term], time: Time | None) -> Explanation | None:
        """What decided an input event. Only an engine that derives its input can tell."""
        return None

    @cached_property
    def _traced(self) -> dict[str, int]:
        return traced(self.run)

    @property
    def traced(self) -> list[str]:
        """The entities of the signals that the rules read."""
        return list(self._traced)

    def traces(self, entity: str) -> list[Trace]:
        """The signals of one entity that the rules read, with what they are compared with.

        Args:
            entity: Its name, as `traced` has it.

        Returns:
            A `Trace` for each signal, and for each other quantity that a short rule compares, such as a count.
        """
        return traces(self.run, self._traced[entity]) if entity in self._traced else []

    def counts(self) -> dict[str, int]:
        """The number of episodes of each fluent, and of each derived event."""
        counts = dict.fromkeys([*self.fluents, *self.rules.output_events], 0)
        for node, table in [*self._tables("fluent"), *self._tables("event")]:
            counts[node.name] += table.size
        return counts


def _sorted(frame: pl.DataFrame, *by: str) -> pl.DataFrame:
    work = partial(frame.sort, *by, maintain_order=True)
    return stoppable(work) if len(frame) > MANY else work()


def _notes(run: Run) -> list[Note]:
    notes = list(run.notes)
    for node, dropped in run.dropped.items():
        if dropped:
            count = Count(sum(each.number for each in dropped), "initiation")
            reason = f": no grounding allows values such as {show(run.symbols.term(dropped[0].example), quoted=True)}."
            notes.append(Note("ungrounded", f"{node.name} ignored ", count, reason, place=node.name))
    return notes
