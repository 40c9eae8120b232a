"""The state of one evaluation: its bounds, and a table for every node."""

import threading
from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Any, NamedTuple, TypeVar

from cerlab.calculus.columns import readings
from cerlab.calculus.columns.algebra import coalesce
from cerlab.calculus.columns.cells import Cells, Mask
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.columns.timing import Timing
from cerlab.calculus.compile.plans import Lookup, Node
from cerlab.calculus.evaluate.background import Background
from cerlab.calculus.evaluate.events import Events
from cerlab.calculus.language.terms import Signature
from cerlab.core.notes import Note

Made = TypeVar("Made")

_BY_NODE = ("records", "tables", "past", "ungrounded", "armed", "dropped")


class Dropped(NamedTuple):
    """Initiations by one plan whose values came from the data and had no grounding, and so no effect."""

    number: int
    example: int


class Run:
    """Rules evaluated over (start, end]. What happened up to `floor` is known already; here that is the start."""

    def __init__(self, background: Background, events: Events, timing: Timing, start: int, end: int) -> None:
        self.background, self.rules, self.symbols = background, background.rules, background.symbols
        self.events, self.timing = events, timing
        self.start, self.floor, self.end = start, start, end
        self.earliest = start  # No interval is shown to begin before this.
        self.records: dict[Node, Table] = {}
        self.tables: dict[Node, Table] = {}
        self.past: dict[Node, Table] = {}  # What a monitor keeps from before its window, for rules that look back.
        # Of simple fluents: the intervals before grounding, and the times at which deadlines were set.
        self.ungrounded: dict[Node, Table] = {}
        self.armed: dict[Node, Table] = {}
        self.dropped: dict[Node, list[Dropped]] = {}
        self.bounded, self.ignored = True, 0
        self.notes: list[Note] = []
        self._made: dict[Hashable, Any] = {}

    def __reduce__(self) -> tuple[object, ...]:
        """Nodes belong to one `Rules` object, and a copy of that has its own, in the same order."""
        state = {name: value for name, value in vars(self).items() if name != "_made"}
        for name in _BY_NODE:
            state[name] = [state[name].get(node) for node in self.rules.nodes]
        return object.__new__, (type(self),), state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _made={})
        for name in _BY_NODE:
            by_node = zip(self.rules.nodes, state[name], strict=True)
            setattr(self, name, {node: value for node, value in by_node if value is not None})

    @property
    def facts(self) -> Mapping[Signature, Table]:
        return self.background.facts

    @property
    def has_forgotten(self) -> bool:
        """Whether this is a monitor's run that no longer has the records from its start."""
        return self.floor > self.start

    def once(self, key: Hashable, make: Callable[[], Made]) -> Made:
        """Something that is computed once in a run."""
        if key not in self._made:
            with self._made.setdefault((key, "lock"), threading.Lock()):  # Other threads wait for the first.
                if key not in self._made:
                    self._made[key] = make()
        made: Made = self._made[key]
        return made

    def source(self, goal: Lookup) -> Table:
        """The table that a lookup reads."""
        return self.once(goal.table_key, lambda: goal.table(self))

    def covers(self, times: Cells) -> Mask:
        """No record lies at the start itself, but the start event of a complement or of an input fluent may."""
        first = self.start if self.floor == self.start else self.floor + 1
        return (times >= first) & (times <= self.end)

    def merged(self, nodes: Collection[Node]) -> Table:
        """The tables of nodes of one name, as one."""
        node, *others = nodes
        if not others:
            return self.tables[node]
        table = Table.stack([self.tables[each] for each in nodes], node.width)
        return table.as_events() if node.space == "event" else coalesce(table)

    def recalled(self, nodes: Collection[Node]) -> Table:
        """The same, with what a monitor keeps from before its window."""
        node, *_ = nodes
        earlier = [self.past[each] for each in nodes if each in self.past]
        if not earlier:
            return self.merged(nodes)
        present = self.merged(nodes)
        if node.space == "fluent":
            return coalesce(Table.stack([*earlier, present], node.width))
        return Table.stack([*earlier, present.where(present.time > self.floor)], node.width).by_time()

    def readings(self, nodes: Collection[Node]) -> Table:
        """The same, of a signal, with one row for each entity and time."""
        if not nodes:
            return Table.empty(3)
        return self.once(("readings", *nodes), lambda: readings.of_records(self.recalled(nodes), self.symbols))

    def form_of(self, name: str) -> str | None:
        """The form of an input's frame, if it has one."""
        return self.events.inputs[name].form if name in self.events else None
