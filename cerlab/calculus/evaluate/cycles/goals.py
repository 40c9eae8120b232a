"""Goals as instructions. Those that the machine does not know are put to the solver, once for each set of values."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from typing import TypeAlias

from cerlab.calculus.columns import arithmetic
from cerlab.calculus.columns.algebra import OPEN, PAST
from cerlab.calculus.columns.cells import filled
from cerlab.calculus.columns.joins import reach
from cerlab.calculus.columns.rows import TIME, Rows
from cerlab.calculus.columns.tables import Table, changes
from cerlab.calculus.compile.conditions.comparisons import Arithmetic, Compare, HasType, Is, TermRelation, Unifies
from cerlab.calculus.compile.conditions.facts import Fact, Member
from cerlab.calculus.compile.conditions.nested import Aggregate, First, Not
from cerlab.calculus.compile.conditions.python import Python
from cerlab.calculus.compile.conditions.sometime import Sometime
from cerlab.calculus.compile.conditions.timed import Ends, Happens, HoldsAt, Starts, Trigger
from cerlab.calculus.compile.goal import Body, Goal, walk
from cerlab.calculus.compile.plans import Lookup, Node, reads_any
from cerlab.calculus.evaluate.cycles import machine, memory
from cerlab.calculus.evaluate.cycles.program import Label, Program, Question, Register
from cerlab.calculus.evaluate.solver import Solver
from cerlab.calculus.language.terms import Compound, Term, Var, is_ground, parts_of, signature, variables

Scope: TypeAlias = dict[Var, Register]  # The variables that are bound, and where.

SPAN_TESTS: dict[type[Goal], int] = {
    HoldsAt: machine.HOLDS,
    Starts: machine.STARTS,
    Ends: machine.ENDS,
    Happens: machine.PRESENT,
}
_TIMELESS = (Arithmetic, TermRelation, HasType, Fact, Member, Python, Not, First, Aggregate)


def alternatives(goals: Body, cycle: Collection[Node]) -> list[Body]:
    """The goals in all the ways in which each lookup reads either one node of the cycle, or none."""

    def ways(goal: Goal) -> list[Goal]:
        if not reads_any([goal], cycle):
            return [goal]
        if not isinstance(goal, Lookup):
            return [replace(goal, branches=tuple(way for body in goal.branches for way in alternatives(body, cycle)))]
        outside = tuple(node for node in goal.sources if node not in cycle)
        inside = [(node,) for node in goal.sources if node in cycle]
        return [replace(goal, sources=sources) for sources in (*inside, outside) if sources]

    return list(product(*map(ways, goals)))


def all_variables(goals: Iterable[Goal]) -> list[Var]:
    """Those of the goals, of the goals within them, and of their ranges of time."""
    every = list(walk(goals))
    ranges = [goal.within for goal in every if isinstance(goal, Trigger | Sometime) and goal.within]
    found = [*(var for goal in every for var in goal.variables), *(var for each in ranges for var in each.inputs)]
    return [var for var in variables(*found) if var is not TIME]


class GoalWriter:
    """Each method adds instructions that go on if they succeed, and puts what they bind in the scope.

    `indexes` has, for each node of the cycle, the sets of columns by which its spans are searched.
    """

    def __init__(self, program: Program, solver: Solver, cycle: Collection[Node]) -> None:
        self.program, self.solver, self.symbols, self.cycle = program, solver, solver.symbols, cycle
        self.indexes: dict[Node, list[tuple[int, ...]]] = {node: [] for node in cycle}
        self._tables: dict[object, tuple[int, int]] = {}

    def body(self, goals: Iterable[Goal], scope: Scope) -> None:
        for goal in goals:
            self._goal(goal, scope)

    def _goal(self, goal: Goal, scope: Scope) -> None:
        if isinstance(goal, Not):
            self._negation(goal.branches, scope)
        elif isinstance(goal, Lookup) and reads_any([goal], self.cycle):
            (node,) = goal.sources
            _, columns = self.spans(node, goal.args, SPAN_TESTS[type(goal)], scope)
            self.visible(node, columns)
        elif isinstance(goal, Fact | Member) or (type(goal) in SPAN_TESTS and not _is_past(goal)):
            self._search(goal, scope)
        elif isinstance(goal, Is | Compare):
            self._arithmetic(goal, scope)
        elif isinstance(goal, Unifies):
            known, pattern = goal.args if _knows(scope, goal.args[0]) else reversed(goal.args)
            self.match([pattern], [self.value(known, scope)], scope)
        else:
            outputs = [var for var in goal.binds if var not in scope]
            first = self.program.fresh(len(outputs))
            self._ask_solver(goal, scope, outputs, first)
            scope.update({var: first + at for at, var in enumerate(outputs)})

    # Control.

    @contextmanager
    def attempt(self, on_success: Label) -> Iterator[None]:
        """The instructions added within go to the label if they succeed, and otherwise on to those that follow."""
        program = self.program
        outer, following = program.on_failure, Label()
        program.on_failure = following
        yield
        program.on_failure = on_success
        program.add(machine.JUMP)
        program.place(following)
        program.on_failure = outer

    def _negation(self, branches: Iterable[Body], scope: Scope) -> None:
        for branch in branches:
            with self.attempt(on_success=self.program.on_failure):
                self.body(branch, dict(scope))

    def if_grounded(self, node: Node, columns: Sequence[Register], then: Label) -> None:
        for plan in node.grounding or []:
            with self.attempt(on_success=then):
                scope: Scope = {}
                self.match(plan.head, columns, scope)
                self.body(plan.goals, scope)

    def visible(self, node: Node, columns: Sequence[Register]) -> None:
        """A pair with no grounding is false in conditions. An event with none has not happened at all."""
        if node.kind == "simple" and node.grounding is not None:
            is_grounded = Label()
            self.if_grounded(node, columns, is_grounded)
            self.program.add(machine.JUMP)
            self.program.place(is_grounded)

    # Terms.

    def value(self, term: Term, scope: Scope) -> Register:
        """The register that holds a term whose variables are bound."""
        if isinstance(term, Var):
            return scope[term]
        if not isinstance(term, Compound) or term.ground:
            return self.program.constant(self.symbols.cell(term))
        symbols, name = self.symbols, term.name
        key, built = [self.value(arg, scope) for arg in term.args], self.program.fresh()
        self.ask(lambda cells: [[symbols.cell(Compound(name, map(symbols.term, cells)))]], key, built, 1)
        return built

    def match(self, patterns: Iterable[Term], registers: Iterable[Register], scope: Scope) -> None:
        for pattern, register in zip(patterns, registers, strict=True):
            if isinstance(pattern, Var) and pattern not in scope:
                scope[pattern] = register
            elif isinstance(pattern, Var) or is_ground(pattern):
                self.program.add(machine.SAME, self.value(pattern, scope), register)
            else:
                assert isinstance(pattern, Compound)
                self._match_parts(pattern, register, scope)

    def _match_parts(self, pattern: Compound, register: Register, scope: Scope) -> None:
        symbols, count = self.symbols, len(pattern.args)

        def opened(cells: list[int]) -> list[list[int]]:
            parts = parts_of(symbols.term(cells[0]), signature(pattern))
            return [] if parts is None else [[symbols.cell(part) for part in parts]]

        first = self.program.fresh(count)
        self.ask(opened, [register], first, count)
        self.match(pattern.args, range(first, first + count), scope)

    def _number(self, expression: Term, scope: Scope) -> Register:
        if not isinstance(expression, Compound):
            return self.value(expression, scope)
        operands, result = [self._number(arg, scope) for arg in expression.args], self.program.fresh()
        function = arithmetic.FUNCTIONS[signature(expression)]
        self.program.add(machine.CALCULATE, function, operands[0], operands[-1], result)
        return result

    def _arithmetic(self, goal: Is | Compare, scope: Scope) -> None:
        """Where the machine gets no number, the solver works with large integers, or says what is wrong."""
        program, done, on_failure = self.program, Label(), self.program.on_failure
        sides = [self._number(arg, scope) for arg in goal.args]
        if isinstance(goal, Compare):
            less, equal, greater = arithmetic.COMPARISONS[goal.name]
            passing = machine.LESS * less + machine.EQUAL * equal + machine.GREATER * greater
            program.add(machine.COMPARE, passing, *sides, done)
            self._ask_solver(goal, scope, [], program.fresh())
        else:
            result = Var()
            program.add(machine.COMPARE, machine.EQUAL, *sides, *sides, done)
            self._ask_solver(replace(goal, result=result), scope, [result], *sides)
        program.place(done)
        program.on_failure = on_failure
        if goal.result is not None:
            self.match([goal.result], sides, scope)

    # Searches.

    def ask(self, question: Question, key: Sequence[Register], first: Register, count: int) -> None:
        """Puts each answer in turn in `count` registers from the `first` on."""
        program = self.program
        tag, entry, cursor = program.tag(question), program.fresh(), program.fresh(2)
        program.questions[tag] = len(key), question
        program.add(machine.ENTRY, tag, entry, key=key)
        program.add(machine.ASK, entry, cursor)
        program.add_choice(machine.NEXT_ROW, cursor, memory.ROW_COLUMNS + count, first)

    def _ask_solver(self, goal: Goal, scope: Scope, outputs: Sequence[Var], first: Register) -> None:
        solver, given = self.solver, {var: scope[var] for var in all_variables([goal]) if var in scope}
        if not all(isinstance(inner, _TIMELESS) and not inner.gaps for inner in walk([goal])):
            given[TIME] = memory.TIME

        def solutions(cells: list[int]) -> list[list[int]]:
            row = Rows(1, solver.symbols).match(given, (filled(1, cell) for cell in cells))
            found = solver.solve([goal], row)
            return [[found[var][at] for var in outputs] for at in range(found.size)]

        self.ask(solutions, list(given.values()), first, len(outputs))

    def _search(self, goal: Goal, scope: Scope) -> None:
        """A lookup in a table that is complete already."""
        program, patterns = self.program, goal.args
        keys = [at for at, pattern in enumerate(patterns) if _knows(scope, pattern)]
        rest = [at for at in range(len(patterns)) if at not in keys]
        width, cursor, first = memory.ROW_COLUMNS + len(patterns), program.fresh(2), program.fresh(len(patterns))
        key = [self.value(patterns[at], scope) for at in keys]
        program.add(machine.SEARCH, *self._table(goal, keys, rest), width, cursor, key=key)
        program.add_choice(machine.NEXT_ROW, cursor, width, first)
        self.match([patterns[at] for at in rest], range(first + len(keys), first + len(patterns)), scope)

    def _table(self, goal: Goal, keys: list[int], rest: list[int]) -> tuple[int, int]:
        """The address and the number of the rows that a goal reads, sorted by keys and time."""
        if isinstance(goal, Member):
            table = Table([self.symbols.cells(goal.items)])
        else:
            table, _ = self.solver.source(goal)  # type: ignore[arg-type]
        if (table, *keys) not in self._tables:
            if isinstance(goal, HoldsAt):
                start, end = table.start, table.end
            elif isinstance(goal, Fact | Member):
                start, end = filled(table.size, PAST), filled(table.size, OPEN)
            else:
                start, end = table.time - 1, table.time
            timed = Table([start, end, *(table[at] for at in (*keys, *rest))])
            start, end, *columns = timed.sorted_by([*range(2, 2 + len(keys)), 0]).columns
            reaches = reach(changes(columns[: len(keys)], table.size), end)
            self._tables[table, *keys] = self.program.table([start, end, reaches, *columns]), table.size
        return self._tables[table, *keys]

    def spans(self, node: Node, patterns: Sequence[Term], test: int, scope: Scope) -> tuple[Register, list[Register]]:
        """Each span of a node of the cycle that fits the patterns and passes the test now, and its columns."""
        program = self.program
        keys = tuple(at for at, pattern in enumerate(patterns) if _knows(scope, pattern))
        if keys[: node.arity] == all_arguments(node):  # A fluent has one value at a time, so that needs no index.
            keys = all_arguments(node)
        if keys not in self.indexes[node]:
            self.indexes[node].append(keys)
        key, entry, span = [self.value(patterns[at], scope) for at in keys], program.fresh(), program.fresh()
        program.add(machine.ENTRY, program.tag((node, keys)), entry, key=key)
        program.add(machine.COPY, program.constant(memory.NONE), span)
        program.add_choice(machine.NEXT_SPAN, entry, memory.LINKS + self.indexes[node].index(keys), span)
        columns = self.read_span(node, span, test)
        rest = [at for at in range(len(patterns)) if at not in keys]
        self.match([patterns[at] for at in rest], [columns[at] for at in rest], scope)
        return span, columns

    def read_span(self, node: Node, span: Register, test: int) -> list[Register]:
        """The arguments of a span that passes the test and, for a fluent, its value."""
        value = self.program.fresh(1 + node.arity)
        self.program.add(machine.READ_SPAN, span, test, node.arity, value)
        args = list(range(value + 1, value + 1 + node.arity))
        return [*args, value] if node.kind == "simple" else args


def all_arguments(node: Node) -> tuple[int, ...]:
    return tuple(range(node.arity))


def _is_past(goal: Goal) -> bool:
    return isinstance(goal, Lookup) and goal.is_past


def _knows(scope: Scope, term: Term) -> bool:
    return all(var in scope for var in variables(term))
