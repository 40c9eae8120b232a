"""Joins that no shared variable narrows down: by the comparisons that follow them, by time, or in pieces."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce

import numpy as np

from cerlab.calculus.columns import searches
from cerlab.calculus.columns.arithmetic import COMPARISONS
from cerlab.calculus.columns.cells import to_floats
from cerlab.calculus.columns.joins import Ceilings, Numbers, overlapping
from cerlab.calculus.columns.rows import Rows
from cerlab.calculus.columns.tables import JoinLimitError, Table, changes, check_join_size, pairs
from cerlab.calculus.compile.conditions.comparisons import Compare
from cerlab.calculus.compile.conditions.facts import EverHolds, Fact
from cerlab.calculus.compile.conditions.nested import First
from cerlab.calculus.compile.goal import Goal, Solving
from cerlab.calculus.compile.plans import Lookup, Plan
from cerlab.calculus.evaluate.run import Run
from cerlab.calculus.language.terms import Term, Var, variables

MAX_PAIRS_TRIED = 2_000_000_000  # By a join that is made in pieces: about a minute's work.
_PIECE = 2_000_000  # Pairs at a time.
_FEW_PAIRS, _FEW_PAIRS_A_ROW = 100_000, 16  # Up to which it is quicker to test all pairs than to use an index.

Bound = tuple[int, Term, Term]  # Sign * the first expression is at most sign * the second.


def join_facts(goal: Fact, following: Sequence[Goal], rows: Rows, solver: Solving) -> Rows:
    """The goal's solutions, maybe without some that a later comparison with the rows' own values would reject."""
    table, patterns = rows.opened(*solver.source(goal))
    if table.size <= _FEW_PAIRS_A_ROW or table.size * rows.size <= _FEW_PAIRS:
        return goal.solve(rows, solver)
    keys = rows.known_columns(patterns)
    fresh = {pattern: at for at, pattern in enumerate(patterns) if isinstance(pattern, Var) and at not in keys}
    bounds = list(_bounds(following, set(fresh), rows))
    if not bounds:
        return goal.solve(rows, solver)
    table = table.sorted_by(keys)
    low, high = table.seek([rows.cells(patterns[key]) for key in keys], rows.size)
    if searches.measure(low, high)[0] <= _FEW_PAIRS_A_ROW * rows.size:
        owners, found = pairs(low, high)
        return rows.joined(owners, table, found, patterns, keys)

    def indexed() -> Ceilings:
        facts = Rows(table.size, rows.symbols).binding({var: table[at] for var, at in fresh.items()})
        numbers = _numbers(facts, [(sign, own) for sign, own, _ in bounds])
        return Ceilings(numbers, changes([table[key] for key in keys], table.size))

    index = table.derived((goal, *keys, *bounds), indexed)
    owners, found = index.under(_numbers(rows, [(sign, other) for sign, _, other in bounds]), low, high)
    return rows.joined(owners, table, found, patterns, keys)


def _bounds(goals: Sequence[Goal], fresh: set[Var], rows: Rows) -> Iterator[Bound]:
    """What comparisons ask of the fresh variables alone, in terms of what the rows know."""
    for goal in goals:
        if isinstance(goal, Compare):
            less, _, greater = COMPARISONS[goal.name]
            left, right = goal.args
            for sign, own, other in ((1, left, right), (-1, right, left)):
                if variables(own) and set(variables(own)) <= fresh and rows.knows(other):
                    if not greater:
                        yield sign, own, other
                    if not less:
                        yield -sign, own, other


def _numbers(rows: Rows, expressions: Sequence[tuple[int, Term]]) -> Numbers:
    numbers = np.empty((rows.size, len(expressions)))
    for column, (sign, expression) in enumerate(expressions):
        numbers[:, column] = sign * to_floats(rows.number(expression))
    return numbers


def in_pieces(solve: Callable[[Rows], Rows], rows: Rows, too_large: JoinLimitError) -> Rows:
    """Solves a few rows at a time, so that the goals after a large join thin it out before it is whole."""
    if rows.size == 1 or too_large.rows > MAX_PAIRS_TRIED:
        raise too_large
    parts, total = [], 0
    for chosen in np.array_split(np.arange(rows.size), min(rows.size, too_large.rows // _PIECE + 2)):
        found = solve(rows.take(chosen))
        total += found.size
        check_join_size(total)
        parts.append(found.compact())
    return Rows.stack(parts)


def concurrent(plan: Plan, run: Run) -> Rows | None:
    """For a holdsFor plan that would try each entity with each other one, those whose fluents hold at the same time."""
    if len(plan.support) < 2 or not _pairs_entities(plan):
        return None
    try:
        names, table = reduce(_at_once, (_intervals(goal, run) for goal in plan.support))
    except JoinLimitError:
        return None  # Few entities with many intervals each are better listed.
    wanted = [var for var in variables(*plan.head) if var in names]
    table = Table([table[names.index(var)] for var in wanted]).distinct()
    return Rows(table.size, run.symbols).match(wanted, table.columns)


def _pairs_entities(plan: Plan) -> bool:
    """Whether some variable of the head is listed with no fact to tie it to those before it."""
    head, bound, pairs = set(variables(*plan.head)), set[Var](), False
    for goal in plan.goals:
        if isinstance(goal, First):  # What it chooses depends on what is bound.
            return False
        own = set(goal.variables)
        is_untied = isinstance(goal, EverHolds) or (isinstance(goal, Fact) and not own & bound)
        pairs |= is_untied and bool(head & bound) and bool(head & own - bound)
        bound |= own
    return pairs and any(head & set(goal.variables) for goal in plan.support)


def _intervals(goal: Goal, run: Run) -> tuple[list[Var], Table]:
    """The goal's variables, and an interval table with a column for each."""
    assert isinstance(goal, Lookup)
    table = run.merged(goal.sources) if goal.sources else Table.empty(len(goal.args) + 2)
    edges = Var(), Var()
    rows = Rows(table.size, run.symbols).match([*goal.args, *edges], table.columns)
    return goal.variables, rows.table([*goal.variables, *edges])


def _at_once(one: tuple[list[Var], Table], other: tuple[list[Var], Table]) -> tuple[list[Var], Table]:
    """The intervals in which both hold, for each way in which they agree on the variables that they share."""
    shared = [var for var in one[0] if var in other[0]]

    def keyed(names: list[Var], table: Table) -> Table:
        return Table([*(table[names.index(var)] for var in shared), table.start, table.end])

    left_rows, right_rows = overlapping(keyed(*one), keyed(*other), len(shared))
    left, right = one[1].rows(left_rows), other[1].rows(right_rows)
    columns = dict(zip([*one[0], *other[0]], [*left.pair, *right.pair], strict=True))
    start, end = np.maximum(left.start, right.start), np.minimum(left.end, right.end)
    return list(columns), Table([*columns.values(), start, end])
