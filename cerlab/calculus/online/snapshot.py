"""A monitor's state as plain frames, named by what the rules call things and never by how they were planned.

Each frame has a label: its role, and the event, fluent or domain that it is about. Restoring plans the rules again,
and routes each row to the table whose rules can give it.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from cerlab.calculus.columns.algebra import coalesce
from cerlab.calculus.columns.cells import FIRST_SYMBOL, Cells, Mask, Symbols, filled, is_integer
from cerlab.calculus.columns.rows import Rows
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.columns.timing import Timing
from cerlab.calculus.compile.plans import PRODUCING, Node
from cerlab.calculus.compile.rules import Rules
from cerlab.calculus.evaluate.background import Background
from cerlab.calculus.evaluate.events import Input
from cerlab.calculus.language.terms import Compound, Term, Var
from cerlab.calculus.online.changes import Reported
from cerlab.calculus.online.intake import Order, Store
from cerlab.calculus.online.state import State
from cerlab.calculus.online.window import Carried
from cerlab.core.time import Clock, Kind, Unit

PROGRESS = (
    "window",
    "incremental",
    "asked_start",
    "fixed_start",
    "timed",
    "closed",
    "start",
    "floor",
    "now",
    "ignored",
    "late_count",
)
_COUNTS = ("time", "start", "end", "id", "batch", "retracts")  # The other columns hold values.


class Label(NamedTuple):
    """What a frame is. `space` is "event", "fluent" or "fact" for what rules derive, and otherwise empty."""

    role: str
    name: str = ""
    space: str = ""
    arity: int = 0


@dataclass
class Snapshot:
    """`about` is what JSON can hold."""

    about: dict[str, Any]
    frames: dict[Label, pl.DataFrame] = field(default_factory=dict)

    @property
    def stage(self) -> str | None:
        """The name of the stage that stood before the monitor, such as "fleet". Its frames have the role "stage"."""
        return str(self.about["stage"]["name"]) if "stage" in self.about else None

    def playing(self, role: str) -> dict[str, pl.DataFrame]:
        """The frames of one role, by name."""
        return {label.name: frame for label, frame in self.frames.items() if label.role == role}


class Writer:
    """Collects tables under their labels, with their values decoded."""

    def __init__(self, symbols: Symbols) -> None:
        self._symbols = symbols
        self._tables: dict[Label, list[Table]] = defaultdict(list)
        self._headings: dict[Label, list[str]] = {}

    def add(self, label: Label, table: Table, tail: Sequence[str], **constants: int) -> None:
        """`tail` names the columns that follow the arguments, and `constants` are further ones."""
        arguments = [f"arg{at + 1}" for at in range(table.width - len(tail))]
        self._headings[label] = [*arguments, *tail, *constants]
        further = [filled(table.size, number) for number in constants.values()]
        self._tables[label].append(Table([*table.columns, *further]))

    def add_records(self, role: str, name: str, table: Table, lasting: bool, **constants: int) -> None:
        """Adds the input records of a name."""
        self.add(Label(role, name), table, ["end", "start"] if lasting else ["time"], **constants)

    def add_derived(self, label: Label, table: Table) -> None:
        """Adds a table of what the rules derive. Reported intervals are followed by their ids."""
        if label.space != "fluent":
            tail = ["time"]
        elif label.role == "timers":
            tail = ["value", "time"]
        else:
            tail = ["value", "start", "end"]
        self.add(label, table, [*tail, "id"] if label.role == "reported" else tail)

    def snapshot(self, about: dict[str, Any], frames: dict[Label, pl.DataFrame]) -> Snapshot:
        """The tables that were added, along with these other frames."""
        used: set[int] = set()
        for label, headings in self._headings.items():
            table = Table.stack(self._tables[label], len(headings))
            frames[label] = pl.DataFrame(
                pl.Series(heading, cells) if heading in _COUNTS else self._decoded(cells, used).alias(heading)
                for heading, cells in zip(headings, table.columns, strict=True)
            )
        # New episodes get their ids in the order in which their values were first met, so that order is kept.
        values = [_to_json(self._symbols.term(cell)) for cell in sorted(used) if cell >= FIRST_SYMBOL]
        return Snapshot(about | {"values": values}, frames)

    def _decoded(self, cells: Cells, used: set[int]) -> pl.Series:
        """Integers or decimals if the column holds one kind, and otherwise each value as JSON."""
        integers = is_integer(cells)
        if len(cells) and (integers.all() or (cells.max() < FIRST_SYMBOL and not integers.any())):
            return self._symbols.decode(cells)
        distinct, rows = np.unique(cells, return_inverse=True)
        used.update(distinct.tolist())
        texts = [json.dumps(_to_json(self._symbols.term(cell))) for cell in distinct.tolist()]
        return pl.Series(texts, dtype=pl.String).gather(rows)


def take(state: State) -> Snapshot:
    """The state as a snapshot. Values that are no longer in use are left out."""
    state = state.flattened()
    writer, carried, forms = Writer(state.background.symbols), state.carried, state.forms
    for batch, order in enumerate(state.orders):
        given = order.given
        writer.add_records("orders", order.name, given.table, given.lasting, batch=batch, retracts=order.retracts)
    for batch, (name, given) in enumerate(state.late):
        writer.add_records("late", name, given.table, given.lasting, batch=batch)
    for name, given in state.store.current.items():
        writer.add_records("window", name, given.table, given.lasting)
    for name, table in state.store.waiting.items():
        writer.add_records("waiting", name, table, forms[name].lasting)
    derived = {
        "current": [(node, table) for node, table in carried.tables.items() if node.kind != "input event"],
        "past": carried.past.items(),
        "ungrounded": carried.ungrounded.items(),
        "timers": carried.armed.items(),
        "reported": state.reported.live.items(),
        "history": state.history,
    }
    for role, tables in derived.items():
        for node, table in tables:
            writer.add_derived(Label(role, node.name, node.space, node.arity), table)
    writer.add(Label("undecided"), carried.operands, ["entity", "start", "end"])

    clock = state.timing.clock
    about = {name: getattr(state, name) for name in PROGRESS} | {
        "rules": state.background.rules.sources,
        "predicates": sorted(state.background.rules.predicates),
        "params": state.background.params,
        "clock": {"kind": clock.kind, "unit": None if clock.is_numeric else clock.unit, "zone": clock.zone},
        "tick": state.timing.tick,
        "named": sorted(state.named),
        "lasting": [name for name, form in forms.items() if form.lasting],
        "next_id": state.reported.next_id,
    }
    frames = {Label("facts", name): frame for name, frame in state.background.frames.items()}
    frames |= {Label("columns", name): pl.DataFrame(schema=form.schema) for name, form in forms.items()}
    signals = {name: form for name, form in state.announced.items() if form.form == "signal"}
    frames |= {Label("signal", name): pl.DataFrame(schema=form.schema) for name, form in signals.items()}
    return writer.snapshot(about, frames)


def restore(snapshot: Snapshot, rules: Rules) -> State:
    """The state that a snapshot holds, laid out for this plan of its rules."""
    about, reader = snapshot.about, _Reader(snapshot, rules)
    forms = {}
    for name, frame in snapshot.playing("columns").items():
        lasting = name in about["lasting"]
        time_columns = 2 if lasting else 1
        forms[name] = Input(dict(frame.schema), Table.empty(frame.width + time_columns), lasting)

    def given(name: str, frame: pl.DataFrame) -> Input:
        return forms[name].holding(reader.table(frame.drop("batch", "retracts", strict=False)).by_time())

    state = State(
        Background(rules, snapshot.playing("facts"), about["params"], reader.symbols),
        timing=Timing(_clock(**about["clock"]), about["tick"]),
        named=set(about["named"]),
        forms=forms,
        announced={
            name: Input(dict(frame.schema), Table.empty(3)) for name, frame in snapshot.playing("signal").items()
        },
        orders=[Order(name, given(name, rows), bool(rows["retracts"][0])) for name, rows in reader.batches("orders")],
        late=[(name, given(name, rows)) for name, rows in reader.batches("late")],
        store=Store(
            {name: given(name, frame) for name, frame in snapshot.playing("window").items()},
            {name: given(name, frame).table for name, frame in snapshot.playing("waiting").items()},
        ),
        reported=Reported(reader.routed("reported"), about["next_id"]),
        history=list(reader.routed("history").items()),
        **{name: about[name] for name in PROGRESS},
    )
    state.carried = Carried(
        reader.routed("current") | state.input_events(),
        reader.routed("ungrounded"),
        reader.routed("timers"),
        coalesce(reader.table(snapshot.frames[Label("undecided")])),
        past=reader.routed("past"),
    )
    return state


def _clock(kind: Kind, unit: Unit, zone: str | None) -> Clock:
    if kind in ("integer", "decimal"):
        return Clock() if kind == "integer" else Clock(pl.Float64())
    return Clock(pl.Datetime(unit, zone) if kind == "timestamp" else pl.Duration(unit))


class _Reader:
    """Encodes a snapshot's frames as tables."""

    def __init__(self, snapshot: Snapshot, rules: Rules) -> None:
        self._snapshot, self._rules = snapshot, rules
        self.symbols = Symbols(map(from_json, snapshot.about["values"]))

    def batches(self, role: str) -> list[tuple[str, pl.DataFrame]]:
        """The name and rows of each batch, in the order in which they came."""
        numbered = {}
        for name, frame in self._snapshot.playing(role).items():
            for (batch,), rows in frame.partition_by("batch", as_dict=True).items():
                numbered[batch] = name, rows
        return [numbered[batch] for batch in sorted(numbered)]

    def table(self, frame: pl.DataFrame) -> Table:
        return Table(map(self._cells, frame.get_columns()))

    def _cells(self, column: pl.Series) -> Cells:
        if column.name in _COUNTS:
            return column.to_numpy(writable=True)
        if column.dtype != pl.String:
            return self.symbols.encode(column)
        distinct = column.unique().sort()
        cells = self.symbols.cells(from_json(json.loads(text)) for text in distinct)
        return cells.take(distinct.search_sorted(column).to_numpy())

    def routed(self, role: str) -> dict[Node, Table]:
        """The rows of that role, each in the table of the node that it belongs to."""
        tables: dict[Node, Table] = {}
        for label, frame in self._snapshot.frames.items():
            if label.role == role:
                tables |= self._shared_out(label, self.table(frame))
        return tables

    def _shared_out(self, label: Label, table: Table) -> Iterator[tuple[Node, Table]]:
        subject = label.name, label.space, label.arity
        nodes = [node for node in self._rules.nodes if (node.name, node.space, node.arity) == subject]
        if label.role in ("ungrounded", "timers"):
            nodes = [node for node in nodes if node.kind == "simple"]
        placed = 0
        for node in nodes:
            own = table.where(self._can_give(node, table)) if len(nodes) > 1 else table
            placed += own.size
            yield node, own.by_time() if node.space == "event" else own.sorted_by(range(own.width))
        if placed != table.size:
            raise ValueError(f"its rows of {label.name} do not fit its rules")

    def _can_give(self, node: Node, table: Table) -> Mask:
        """The heads of different nodes have no instance in common, so a row fits one node alone."""
        origin, fits = Var(), np.zeros(table.size, np.bool_)
        numbered = Rows(table.size, self.symbols).binding({origin: np.arange(table.size)})
        for plan in node.playing(*PRODUCING) if table.size else ():
            fits[numbered.match(plan.product, table.columns[: len(plan.product)])[origin]] = True
        return fits


def with_values_changed(column: pl.Series, change: Callable[[Term], Term]) -> pl.Series:
    """A snapshot's column of values, with `change` applied to each. A column of plain numbers stays as it is."""
    if column.dtype != pl.String:
        return column
    changed = {text: json.dumps(_to_json(change(from_json(json.loads(text))))) for text in column.unique()}
    return column.replace(changed) if changed else column


def _to_json(term: Term) -> object:
    return [term.name, *map(_to_json, term.args)] if isinstance(term, Compound) else term


def from_json(stored: Any) -> Term:
    """A nested term is a list of its name and its arguments."""
    return Compound(stored[0], map(from_json, stored[1:])) if isinstance(stored, list) else stored
