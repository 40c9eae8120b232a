"""What recognition gives: frames of intervals and events, and the reasons for them."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from functools import cached_property
from html import escape

import polars as pl

from cerlab.calculus.columns.tables import Table
from cerlab.calculus.columns.timing import Span, Time
from cerlab.calculus.compile.argument_types import Position
from cerlab.calculus.compile.plans import Node
from cerlab.calculus.compile.rules import Rules
from cerlab.calculus.evaluate import output
from cerlab.calculus.evaluate.background import Background, Column
from cerlab.calculus.evaluate.batch import Batch
from cerlab.calculus.evaluate.events import as_events, typed
from cerlab.calculus.evaluate.run import Run
from cerlab.calculus.explain.explanation import Explanation
from cerlab.calculus.explain.questions import explain, outputs
from cerlab.calculus.language.advice import counted
from cerlab.calculus.language.parameters import Params
from cerlab.calculus.language.terms import show
from cerlab.core.columns import Frame
from cerlab.core.errors import DataError, warn


def recognize(
    rules: Rules,
    events: Mapping[str, Frame],
    *,
    facts: Mapping[str, Frame] | None = None,
    params: Params | None = None,
    start: Time | None = None,
    end: Time | None = None,
    tick: Span = 1,
) -> "Result":
    """The intervals and events that the rules find in the records after `start` and up to `end`."""
    events = as_events(events)
    run = Batch(Background(rules, facts, params, events.symbols), events, start, end, tick)
    for note in _notes(run):
        warn(note)
    return Result(run)


class Result:
    """The answer of a run. `result[name]` is a frame with a row for each episode of a fluent, or each event."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.rules, self.inputs, self.ignored = run.rules, run.events, run.ignored
        self.params = dict(run.background.params)
        self.notes = [*run.rules.notes, *_notes(run)]

    @property
    def fluents(self) -> list[str]:
        return self.rules.fluents

    @property
    def facts(self) -> dict[str, pl.DataFrame]:
        return dict(self.run.background.frames)

    @property
    def tick(self) -> Span:
        clock = self.run.clock
        return timedelta(microseconds=clock.tick // 1000) if clock.stamps and clock.tick else clock.tick or 1

    @property
    def start(self) -> int | datetime | None:
        return self.run.clock.time(self.run.start) if self.run.bounded else None

    @property
    def end(self) -> int | datetime | None:
        return self.run.clock.time(self.run.end) if self.run.bounded else None

    @cached_property
    def intervals(self) -> pl.DataFrame:
        """All output fluents: fluent, args, value, start and end, which is null while open."""
        return output.intervals(self.run, self._tables("fluent")).sort("fluent", "args", "value", "start")

    @cached_property
    def events(self) -> pl.DataFrame:
        """All output events: event, args and time."""
        return output.events(self.run, self._tables("event")).sort("event", "args", "time")

    def _tables(self, space: str) -> list[tuple[Node, Table]]:
        tables = [(node, self.run.tables[node]) for node in self.rules.nodes if node.is_output and node.space == space]
        return [(node, output.visible(self.run, table)) for node, table in tables] if space == "fluent" else tables

    def __contains__(self, name: object) -> bool:
        return name in self.rules.fluents or name in self.rules.output_events

    def __getitem__(self, name: str) -> pl.DataFrame:
        nodes = outputs(self.rules, name)
        node = nodes[0]
        if any((other.space, other.arity) != (node.space, node.arity) for other in nodes):
            raise DataError(f"{name!r} has several forms, so it has no one frame. Filter .intervals or .events.")
        run, table, columns = self.run, self.run.merged(nodes), self._columns(node)
        if node.space == "fluent":
            start, end = output.shown(run, table := output.visible(run, table))
            times = {"start": start, "end": end, "duration": end - start}
        else:
            times = {"time": run.clock.decode(table[-1])}
        cells = zip(columns.items(), table.columns, strict=False)
        frame = pl.DataFrame({label: typed(run.symbols, column, dtype) for (label, dtype), column in cells} | times)
        return frame.sort(*list(columns)[: node.arity], next(iter(times)), maintain_order=True)

    def _columns(self, node: Node) -> dict[str, pl.DataType | None]:
        """Names and types for a node's arguments and value: those of the input columns that feed them."""
        given, width = self.run.background.columns(self.run.events), node.arity + (node.space == "fluent")
        positions = [Position(node.space, node.name, width, at) for at in range(width)]
        sources: list[Column | None] = [
            next((column for at, column in given.items() if at in self.rules.argument_types[position]), None)
            for position in positions
        ]
        names = [source and source[0] for source in sources[: node.arity]]
        reserved = {"value", "start", "end", "duration"} if node.space == "fluent" else {"time"}
        labels: list[str] = []
        for position, name in zip(positions, names, strict=False):
            if name is None or names.count(name) > 1:
                name = output.label(self.rules.argument_types.variable_names.get(position), position.column)
            labels.append(f"{name}_{position.column + 1}" if name in reserved or name in labels else name)
        return {label: source and source[1] for label, source in zip([*labels, "value"], sources, strict=False)}

    def rerun(
        self, params: Params | None = None, rules: Rules | str | None = None, events: Mapping[str, Frame] | None = None
    ) -> "Result":
        """The result with some things changed. Only what lies downstream of a change is computed again."""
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
        for note in _notes(fresh) if rules is not self.rules else []:
            if note not in self.notes:
                warn(note)
        return Result(fresh)

    def _overrides(self, rules: Rules, params: Params | None) -> Params:
        """The parameters to set for a rerun. A value that was never overridden follows the rules' text."""
        kept = {
            name: value
            for name, value in self.params.items()
            if name in rules.parameters and value != self.rules.parameters[name].default
        }
        return {**kept, **(params or {})}

    def why(self, fluent: str, *args: object, at: Time, value: object = "true") -> Explanation:
        """The rules, input rows and parameters that began and ended the interval at `at`, or caused an event."""
        return explain(self.run, fluent, args, value, at, edges=True)

    def why_not(self, fluent: str, *args: object, at: Time, value: object = "true") -> Explanation:
        """The nearest miss of each rule that could have made the fluent hold at `at`."""
        return explain(self.run, fluent, args, value, at, edges=False)

    def _counts(self) -> dict[str, int]:
        counts = dict.fromkeys([*self.rules.fluents, *self.rules.output_events], 0)
        for node, table in [*self._tables("fluent"), *self._tables("event")]:
            counts[node.name] += table.size
        return counts

    def __repr__(self) -> str:
        counts = ", ".join(f"{name}: {count:,}" for name, count in self._counts().items())
        return "\n".join([f"{type(self).__name__}({counts})", *self.notes])

    def _repr_html_(self) -> str:
        rows = "".join(
            f"<tr><td style='text-align:left'>{escape(name)}</td><td>{count:,}</td></tr>"
            for name, count in self._counts().items()
        )
        notes = "".join(f"<li>{escape(note)}</li>" for note in self.notes)
        head = "<thead><tr><th style='text-align:left'>recognized</th><th>count</th></tr></thead>"
        table = f"<table>{head}<tbody>{rows}</tbody></table>"
        return f"<div class='tex2jax_ignore mathjax_ignore'>{table}<ul>{notes}</ul></div>"


def _notes(run: Run) -> list[str]:
    dropped = [
        f"{node.name} ignored {counted(count, 'initiation')}: no grounding allows values such as "
        f"{show(run.symbols.term(example), quoted=True)}."
        for node, (count, example) in run.dropped.items()
    ]
    return [*run.notes, *dropped]
