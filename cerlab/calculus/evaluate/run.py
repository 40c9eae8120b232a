"""One evaluation of rules over events: a table for every node."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from cerlab.calculus.columns import searches
from cerlab.calculus.columns.algebra import PAST, clip, coalesce
from cerlab.calculus.columns.cells import Cells, Mask, filled
from cerlab.calculus.columns.rows import TIME, Rows
from cerlab.calculus.columns.tables import Table, changes
from cerlab.calculus.columns.timing import Timing
from cerlab.calculus.compile.plans import Goal, Node, Plan, Stratum
from cerlab.calculus.evaluate.background import Background
from cerlab.calculus.evaluate.cycles import CycleSolver
from cerlab.calculus.evaluate.events import Events
from cerlab.calculus.evaluate.inertia import inertia
from cerlab.calculus.evaluate.records import fluent_intervals
from cerlab.calculus.evaluate.solver import Solver
from cerlab.calculus.language.terms import Var, is_ground, variables
from cerlab.core.notes import Note

_BY_NODE = ("records", "tables", "ungrounded", "armed", "dropped")


class Run:
    """Rules evaluated over (start, end]. What happened up to `floor` is known already; here that is the start."""

    def __init__(self, background: Background, events: Events, timing: Timing, start: int, end: int) -> None:
        self.background, self.rules, self.symbols = background, background.rules, background.symbols
        self.events, self.timing = events, timing
        self.start, self.floor, self.end = start, start, end
        self.earliest = start  # No interval is shown to begin before this.
        self.records: dict[Node, Table] = {}
        self.tables: dict[Node, Table] = {}
        # Of simple fluents: the intervals before grounding, and the times at which deadlines were set.
        self.ungrounded: dict[Node, Table] = {}
        self.armed: dict[Node, Table] = {}
        # Values from the data that had no grounding, and so no effect: how many, and one of them.
        self.dropped: dict[Node, tuple[int, int]] = {}
        self.bounded, self.ignored = True, 0
        self.notes: list[Note] = []
        self._sources: dict[object, Table] = {}

    def __reduce__(self) -> tuple[object, ...]:
        """Nodes belong to one `Rules` object, and a copy of that has its own, in the same order."""
        state = {name: value for name, value in vars(self).items() if name != "_sources"}
        for name in _BY_NODE:
            state[name] = [state[name].get(node) for node in self.rules.nodes]
        return object.__new__, (type(self),), state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _sources={})
        for name in _BY_NODE:
            by_node = zip(self.rules.nodes, state[name], strict=True)
            setattr(self, name, {node: value for node, value in by_node if value is not None})

    @property
    def solver(self) -> Solver:
        return Solver(self)

    def compute(self, stratum: Stratum) -> None:
        node = stratum.nodes[0]
        if stratum.sequential:
            CycleSolver(self, stratum).compute()
        elif node.kind == "simple":
            found = [self.held(node)[0], *(self.counted(node, plan) for plan in node.playing("initiates"))]
            terminations = [(plan, self.points(plan)) for plan in node.playing("terminates")]
            self.keep(node, inertia(Table.stack(found, node.width - 1), terminations, self.symbols))
        elif node.kind == "event":
            found = [self.counted(node, plan) for plan in node.plans]
            self.tables[node] = Table.stack(found, node.width).distinct().by_time()
        elif node.kind == "static":
            self.tables[node] = self.static(node)
        elif node.kind == "domain":
            self.tables[node] = self.domain(node)
        elif node.kind == "input fluent":
            # A run of points that reaches the end may go on, whereas an interval states its end.
            by_points = node.name in self.events and not self.events.inputs[node.name].lasting
            self.tables[node] = fluent_intervals(self.records[node], self.end - by_points)
        else:
            self.tables[node] = self.records[node]

    def source(self, goal: Goal) -> Table:
        """The table that a lookup reads."""
        key = (goal.op, goal.name, len(goal.args), goal.sources, goal.op == "member" and goal.data)
        if key not in self._sources:
            self._sources[key] = self._source(goal)
        return self._sources[key]

    def _source(self, goal: Goal) -> Table:
        count, tables = len(goal.args), [self.tables[node] for node in goal.sources]
        if goal.op == "member":
            return Table([self.symbols.cells(goal.data)])
        if goal.op == "fact":
            members = [Table(table.columns[:-1], table.order[:-1], table.size) for table in tables]
            return Table.stack([self.background.facts.get(goal.signature, Table.empty(count)), *members], count)
        table = self.merged(goal.sources) if tables else Table.empty(count + 1 + (goal.op != "event"))
        if goal.op == "holdsFor":  # As in RTEC, interval rules see an initial value from the first time-point on.
            table = clip(table, after=self.start)
        if goal.op == "pair":
            return Table(table.columns[:count], range(count)).where(changes(table.columns[:count], table.size))
        if goal.op in ("start", "end"):
            time = table[count + (goal.op == "end")]
            return Table([*table.columns[:count], time]).where(self.covers(time)).by_time()
        return table

    def covers(self, times: Cells) -> Mask:
        """No record lies at the start itself, but the start event of a complement or of an input fluent may."""
        return (times > self.floor - (self.floor == self.start)) & (times <= self.end)

    def merged(self, nodes: Collection[Node]) -> Table:
        """The tables of nodes of one name, as one."""
        node, *others = nodes
        if not others:
            return self.tables[node]
        table = Table.stack([self.tables[each] for each in nodes], node.width)
        return table.distinct().by_time() if node.space == "event" else coalesce(table)

    def points(self, plan: Plan) -> Table:
        return self.solver.points(plan)

    def heads(self, plan: Plan, points: Table) -> Table:
        """The columns of a plan's head and the time, from those of its outputs."""
        return self.solver.scan(points, plan.outputs).table([*plan.head, TIME])

    def counting(self, node: Node, plan: Plan, heads: Table) -> Mask:
        """Whether each event or initiation has an effect: a value from the data needs grounding or a mention."""
        if node.grounding is None or (node.kind == "simple" and is_ground(plan.head[-1])):
            return np.ones(heads.size, np.bool_)
        counts = self.grounded(node, heads)
        if node.kind == "simple":
            written = [other.product[-1] for other in node.plans]
            counts |= np.isin(heads[-2], self.symbols.cells(filter(is_ground, written)))
            if len(strange := np.setdiff1d(heads[-2][~counts], heads[-2][counts])):
                self.dropped[node] = int(np.isin(heads[-2], strange).sum()), int(strange[0])
        return counts

    def counted(self, node: Node, plan: Plan) -> Table:
        heads = self.heads(plan, self.points(plan))
        return heads.where(self.counting(node, plan, heads))

    def grounded(self, node: Node, table: Table) -> Mask:
        """Whether each row, by its leading columns, is an instance that the grounding allows."""
        return np.ones(table.size, np.bool_) if node.grounding is None else self.matching(node.grounding, table)

    def matching(self, plans: Iterable[Plan], table: Table) -> Mask:
        """Whether each row, by its leading columns, fits the head and satisfies the body of some plan."""
        mask = np.zeros(table.size, np.bool_)
        for plan in plans:
            # Neighbors are mostly alike, so only the first of each run is solved.
            fresh = changes(table.columns[: len(plan.head)], table.size)
            distinct = table.where(fresh)
            passes = np.zeros(distinct.size, np.bool_)
            passes[self._given(plan, distinct)[0]] = True
            mask |= True if passes.all() else passes[np.cumsum(fresh) - 1]
        return mask

    def _given(self, plan: Plan, table: Table) -> tuple[Cells, Rows]:
        """The solutions of a plan whose head is given by a table, and the row that each came from."""
        origin = Var()
        rows = Rows(table.size, self.symbols).binding({origin: np.arange(table.size)})
        rows = self.solver.solve(plan.goals, rows.match(plan.head, table.columns[: len(plan.head)]))
        return rows[origin], rows

    def deadlines(self, node: Node, instances: Table) -> tuple[Cells, Cells]:
        """For each pair, the shortest delay and the value it leads to.

        The delay is 0 where there is none, and negative where several values share it and so break each other.
        """
        parts = []
        for plan in node.playing("deadline"):
            origins, rows = self._given(plan, instances)
            values, lengths = rows.table(plan.results).columns
            if (delays := self.timing.delays(lengths)) is None:
                raise plan.clause.place.error("The delay of this deadline is not a positive number.")
            parts.append(Table([origins, delays, values]).where(values != instances[-2][origins]))
        origins, delays, values = (found := Table.stack(parts, 3).distinct()).columns
        first = changes([origins], found.size)
        tied = np.roll(~changes([origins, delays], found.size), -1)
        chosen = filled(instances.size, 0), filled(instances.size, 0)
        chosen[0][origins[first]], chosen[1][origins[first]] = np.where(tied, -delays, delays)[first], values[first]
        return chosen

    def initial(self, node: Node) -> Table:
        """The pairs that hold initially, as if initiated just before the start."""
        plans = node.playing("initially")
        found = [self.solver.solve(plan.goals, Rows(1, self.symbols)).table(plan.head) for plan in plans]
        pairs = Table.stack(found, node.arity + 1).distinct()
        lone = changes(pairs.columns[:-1], pairs.size)
        pairs = pairs.where(lone & np.roll(lone, -1))  # Two initial values break each other.
        return Table([*pairs.columns, filled(pairs.size, self.start - self.timing.step)])

    def held(self, node: Node) -> tuple[Table, Table]:
        """The pairs that hold at the floor with their starts, and those with a deadline with the time it was set."""
        nothing = Table.empty(node.width - 1)
        return self.initial(node) if node.playing("initially") else nothing, nothing

    def keep(self, node: Node, intervals: Table, armed: Table | None = None) -> None:
        self.ungrounded[node], self.armed[node] = intervals, armed or Table.empty(node.width - 1)
        self.tables[node] = intervals.where(self.grounded(node, intervals))

    def static(self, node: Node) -> Table:
        parts, solver = [], self.solver
        for plan in node.plans:
            if (rows := solver.solve(plan.goals, Rows(1, self.symbols))).size:
                heads = rows.table(plan.head)
                rows, heads = rows.where(grounded := self.grounded(node, heads)), heads.where(grounded)
                owners, start, end = rows.spans(plan.results[0]).flat()
                parts.append(Table([*(column[owners] for column in heads.columns), start, end]))
        return coalesce(Table.stack(parts, node.width))

    def domain(self, node: Node) -> Table:
        """The members of a domain, each with the time at which it was first seen."""
        parts = []
        for plan in node.plans:
            if plan.goals and plan.goals[0].op == "seen":
                goal = plan.goals[0]
                records = self.records[goal.sources[0]]
                patterns = [*goal.args, *[Var()] * (goal.data == "fluent")]
                if plan.head == goal.args[:1] != () and tuple(variables(*goal.args)) == goal.args:
                    records = records.rows(searches.run_starts(records[0]))
                rows = self.solver.scan(records, patterns)
            else:
                rows = self.solver.solve(plan.goals, Rows(1, self.symbols))
                rows = rows.binding({TIME: filled(rows.size, PAST)})
            parts.append(rows.table([*plan.head, TIME]))
        found = Table.stack(parts, node.width).distinct(node.arity)
        listed = self.background.facts.get(node.signature)
        return found if listed is None else found.where(~listed.contains(found.columns[:-1], found.size))
