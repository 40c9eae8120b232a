"""Goals run on columns: each takes a table of variable bindings to the rows that satisfy it."""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from cerlab.calculus.columns import algebra, arithmetic, searches
from cerlab.calculus.columns.algebra import IntervalLists
from cerlab.calculus.columns.cells import FIRST_SYMBOL, Cells, Mask, filled, from_floats, is_integer, to_floats
from cerlab.calculus.columns.rows import TIME, Rows
from cerlab.calculus.columns.tables import Table, all_pairs, changes, pairs
from cerlab.calculus.compile.plans import TRIGGERS, Body, Goal, Plan, walk
from cerlab.calculus.language.terms import Compound, Term, Var, show, variables
from cerlab.core.errors import CerlabError, LimitError
from cerlab.core.threads import in_parallel

if TYPE_CHECKING:
    from cerlab.calculus.evaluate.run import Run

MORSEL = 1 << 16  # Rows taken through a rule at a time, so that their columns stay in the processor's cache.


class Solver:
    """Solves the goals of a run."""

    def __init__(self, run: "Run") -> None:
        self.run, self.symbols, self.timing = run, run.symbols, run.timing

    def source(self, goal: Goal) -> tuple[Table, tuple[Term, ...]]:
        """The table that a lookup reads, and the patterns for its columns before the times."""
        return self.run.source(goal), goal.args

    def points(self, plan: Plan, triggers: Table | None = None) -> Table:
        """An event table of the plan's outputs, from all its triggering events or from those given."""
        table, patterns = self.source(plan.goals[0])
        table = table if triggers is None else triggers
        width = len(plan.outputs) + 1
        if not table.size:
            return Table.empty(width)

        def solved(begin: int) -> Table:
            rows = self.solve(plan.goals[1:], self.scan(table.rows(slice(begin, begin + MORSEL)), patterns))
            return Table(rows[var] for var in (*plan.outputs, TIME)) if rows.size else Table.empty(width)

        parts = in_parallel(solved, range(0, table.size, MORSEL), worthwhile=table.size > 8 * MORSEL)
        found = Table.stack(parts, width)
        # Solving keeps the order of rows, so the outputs are sorted if they begin as the events did.
        if width > 1 and patterns[:1] == (plan.outputs[0],) and table.order == (0, table.width - 1):
            return Table(found.columns, (0, width - 1))
        return found.by_time()

    def scan(self, events: Table, patterns: Sequence[Term]) -> Rows:
        return Rows(events.size, self.symbols).match([*patterns, TIME], events.columns)

    def solve(self, goals: Iterable[Goal], rows: Rows) -> Rows:
        for goal in goals:
            if not rows.size:
                break
            try:
                rows = getattr(self, _METHODS.get(goal.op, goal.op))(goal, rows)
            except LimitError as error:
                raise goal.place.error(f"Here {error}. Join on a shared variable, or use grounding.") from None
        return rows

    def within(self, branches: Iterable[Body], rows: Rows) -> Iterator[tuple[Cells, Rows]]:
        """For each alternative that has solutions: the row that each came from, and the solutions."""
        origin = Var()
        numbered = rows.binding({origin: np.arange(rows.size)})
        for branch in branches:
            if (found := self.solve(branch, numbered)).size:
                yield found[origin], found

    def satisfied(self, branches: Iterable[Body], rows: Rows) -> Mask:
        mask = np.zeros(rows.size, np.bool_)
        for origins, _ in self.within(branches, rows):
            mask[origins] = True
        return mask

    def lookup(self, goal: Goal, rows: Rows) -> Rows:
        table, patterns = rows.opened(*self.source(goal))
        keys = [column for column, pattern in enumerate(patterns) if rows.knows(pattern)]
        if goal.op in TRIGGERS:
            # The table's own order, by first argument and time, leaves few rows to test.
            patterns += (TIME,)
            keys = [*(keys[:1] if keys[:1] == [0] and isinstance(patterns[0], Var) else keys), len(patterns) - 1]
        table = table.sorted_by(keys)
        owners, found = pairs(*table.seek([rows.cells(patterns[key]) for key in keys], rows.size))
        return rows.joined(owners, table, found, patterns, keys)

    def holds_at(self, goal: Goal, rows: Rows) -> Rows:
        table, patterns = rows.opened(*self.source(goal))
        keys = [column for column, pattern in enumerate(patterns) if rows.knows(pattern)]
        probes = [rows.cells(patterns[key]) for key in keys]
        if not table.size:
            return rows.where(np.zeros(rows.size, np.bool_))
        if len(keys) == len(patterns):
            table = algebra.in_order(table)
            low, high = table.seek(probes, rows.size)
            found = searches.first_at_least(table[-1], low, high, rows[TIME])
            return rows.where((found < high) & (table[-2].take(found, mode="clip") < rows[TIME]))
        # Intervals of different pairs overlap, so here each interval looks for its rows.
        asking = Table([*probes, rows[TIME], np.arange(rows.size)]).sorted_by(range(len(keys) + 1))
        low, high = asking.seek([table[key] for key in keys], table.size)
        found, asked = all_pairs(
            *(searches.first_at_least(asking[-2], low, high, table[edge] + 1) for edge in (-2, -1))
        )
        matches = Table([asking[-1][asked], found]).sorted_by([0])
        return rows.joined(matches[0], table, matches[1], patterns, keys)

    def holds_for(self, goal: Goal, rows: Rows) -> Rows:
        assert isinstance(goal.result, Var)
        table, patterns = rows.opened(*self.source(goal))
        table = algebra.in_order(table)
        if all(map(rows.knows, patterns)):
            low, high = table.seek([rows.cells(pattern) for pattern in patterns], rows.size)
            return rows.binding({goal.result: IntervalLists(low, high, table[-2], table[-1])})
        origin = Var()
        listing = Goal("pair", goal.name, goal.args, sources=goal.sources)
        found = self.lookup(listing, rows.binding({origin: np.arange(rows.size)}))
        found = self.holds_for(goal, found) if found.size else found
        if not goal.data:
            return found
        # Nothing else reads the unbound variables, so a row with no pair that holds goes on, with no intervals.
        listed = found.spans(goal.result) if found.size else IntervalLists.none(0)
        lone = np.setdiff1d(np.arange(rows.size), found[origin])
        both = Table([np.r_[found[origin], lone], np.r_[listed.low, 0 * lone], np.r_[listed.high, 0 * lone]])
        both = both.sorted_by([0])
        return rows.take(both[0]).binding({goal.result: IntervalLists(both[1], both[2], listed.start, listed.end)})

    def algebra(self, goal: Goal, rows: Rows) -> Rows:
        assert isinstance(goal.result, Var)
        operands = [rows.spans(arg) for arg in goal.args]
        if goal.op == "complement":
            operands.insert(0, IntervalLists.since(filled(rows.size, self.run.start)))
        if goal.op == "allen":
            source, target = (self.whole(goal, rows, operand) for operand in operands)
            operands = list(source.related(target, goal.name, self.timing.shift))
        truth = algebra.MODES[goal.data] if goal.op == "allen" else _TRUTHS[goal.op]
        combined = reduce(lambda left, right: left.combine(right, truth), operands or [IntervalLists.none(rows.size)])
        return rows.binding({goal.result: combined})

    def whole(self, goal: Goal, rows: Rows, operand: IntervalLists) -> IntervalLists:
        """The operand of a goal that looks at whole intervals; a monitor has to know of those."""
        return operand

    def filter(self, goal: Goal, rows: Rows) -> Rows:
        assert isinstance(goal.result, Var)
        owners, start, end = self.whole(goal, rows, rows.spans(goal.args[0])).flat()
        edges = [self.timing.numbers(edge + self.timing.shift) for edge in (start, end)]
        kept = self.satisfied(goal.branches, rows.take(owners).binding(dict(zip(goal.data, edges, strict=True))))
        return rows.binding({goal.result: IntervalLists.gathered(rows.size, owners[kept], start[kept], end[kept])})

    def empty(self, goal: Goal, rows: Rows) -> Rows:
        listed = rows.spans(goal.args[0])
        return rows.where(listed.low == listed.high)

    def negation(self, goal: Goal, rows: Rows) -> Rows:
        return rows.where(~self.satisfied(goal.branches, rows))

    def first(self, goal: Goal, rows: Rows) -> Rows:
        for origins, found in self.within(goal.branches, rows):
            return found.where(changes([origins], found.size))
        return rows.where(np.zeros(rows.size, np.bool_))

    def aggregate(self, goal: Goal, rows: Rows) -> Rows:
        assert goal.result is not None
        parts = []
        for branch in goal.branches:
            for origins, found in self.within([branch], rows):
                items = filled(found.size, 1) if goal.name == "count" else found[goal.data]
                own = [var for inner in branch for var in inner.variables if var not in rows and found.is_cells(var)]
                # A repeated record is one solution.
                parts.append(Table(Table([origins, items, *(found[var] for var in own)]).distinct().columns[:2]))
        origins, items = Table.stack(parts, 2).columns
        totals = np.full(rows.size, 0.0 if goal.name in ("count", "sum") else np.nan)
        {"max": np.fmax, "min": np.fmin}.get(goal.name, np.add).at(totals, origins, to_floats(items))
        defined = ~np.isnan(totals)
        whole = np.bincount(origins[~is_integer(items)], minlength=rows.size)[defined] == 0
        cells = np.where(
            whole, arithmetic.apply("truncate", from_floats(totals[defined])), from_floats(totals[defined])
        )
        return rows.where(defined).match([goal.result], [cells])

    def equal(self, goal: Goal, rows: Rows) -> Rows:
        known, pattern = goal.args if rows.knows(goal.args[0]) else goal.args[::-1]
        return rows.match([pattern], [rows.cells(known)])

    def assign(self, goal: Goal, rows: Rows) -> Rows:
        assert goal.result is not None
        if goal.op == "is":
            cells = self.number(goal.args[0], rows)
            if (cells >= FIRST_SYMBOL).any():
                raise self._no_number(goal, rows)
        else:
            cells = self.timing.numbers(rows[TIME] if goal.op == "now" else np.array([self.run.end]))
        return rows.match([goal.result], [cells if len(cells) == rows.size else filled(rows.size, cells[0])])

    def compare(self, goal: Goal, rows: Rows) -> Rows:
        if goal.op == "order":
            left, right = np.split(self.symbols.ranks(np.concatenate([rows.cells(arg) for arg in goal.args])), 2)
        else:
            left, right = (self.number(arg, rows) for arg in goal.args)
        passes = arithmetic.COMPARISONS[arithmetic.ORDERINGS.get(goal.name, goal.name)]
        chosen, all_numbers = arithmetic.select(left, right, rows.size, *passes)
        if not all_numbers:
            raise self._no_number(goal, rows)
        return rows if len(chosen) == rows.size else rows.take(chosen)

    def number(self, term: Term, rows: Rows) -> Cells:
        """The values of an expression: a column, or one cell for all rows."""
        if isinstance(term, Compound):
            return arithmetic.apply(term.name, *(self.number(arg, rows) for arg in term.args))
        return rows[term] if isinstance(term, Var) else np.array([self.symbols.cell(term)])

    def _no_number(self, goal: Goal, rows: Rows) -> Exception:
        for var in variables(*goal.args):
            if (cell := int(rows[var].max())) >= FIRST_SYMBOL:
                value = self.symbols.term(cell)
                if isinstance(value, int):
                    return goal.place.error(f"{var} is {value}, too large for arithmetic, which ends at 2**51.")
                return goal.place.error(
                    f"{var} is the text {show(value)!r}, but it is used as a number. "
                    "Compare text with = or \\=, or give that column as numbers."
                )
        return goal.place.error(
            "This has no value for some record: a division by zero, a decimal in // or mod, or the like. "
            "Test for that first, as in X =\\= 0."
        )

    def kind(self, goal: Goal, rows: Rows) -> Rows:
        distinct, inverse = np.unique(rows.cells(goal.args[0]), return_inverse=True)
        wanted: Any = {"number": (int, float), "integer": int, "float": float, "atom": str}[goal.name]
        return rows.where(
            np.array([isinstance(self.symbols.term(cell), wanted) for cell in distinct.tolist()])[inverse]
        )

    def python(self, goal: Goal, rows: Rows) -> Rows:
        frame = pl.DataFrame({str(at): self.symbols.decode(rows.cells(arg)) for at, arg in enumerate(goal.args)})
        try:
            expression = self.run.rules.predicates[goal.name](*map(pl.col, frame.columns))
            answers = frame.with_columns(answer=expression)["answer"]
            defined = (answers.fill_nan(None) if answers.dtype.is_float() else answers).is_not_null()
            if goal.result is None:
                return rows.where((defined & answers).to_numpy())
            return rows.where(defined.to_numpy()).match([goal.result], [self.symbols.encode(answers.filter(defined))])
        except (pl.exceptions.PolarsError, CerlabError, TypeError, ValueError, AttributeError) as error:
            raise goal.place.error(f"The Python predicate {goal.name} failed: {error}") from error


def reads(goals: Iterable[Goal], nodes: Iterable[object]) -> bool:
    wanted = set(nodes)
    return any(source in wanted for goal in walk(goals) for source in goal.sources)


_TRUTHS = {"union": algebra.UNION, "intersect": algebra.INTERSECTION} | dict.fromkeys(
    ("minus", "complement"), algebra.DIFFERENCE
)
_METHODS = {
    **dict.fromkeys(("fact", "pair", "member", *TRIGGERS), "lookup"),
    **dict.fromkeys((*_TRUTHS, "allen"), "algebra"),
    **dict.fromkeys(("is", "now", "queryTime"), "assign"),
    **dict.fromkeys(("=", "=="), "equal"),
    "order": "compare",
    "type": "kind",
    "not": "negation",
    "holdsAt": "holds_at",
    "holdsFor": "holds_for",
}
