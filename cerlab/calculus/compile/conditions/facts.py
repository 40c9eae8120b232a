"""Conditions on what is so at all times: facts, domains and written lists."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property

from cerlab.calculus.columns.rows import Rows
from cerlab.calculus.columns.tables import Table, changes
from cerlab.calculus.compile.goal import Goal, Solving, Words
from cerlab.calculus.compile.plans import Lookup, Space, Tables
from cerlab.calculus.language.parameters import THRESHOLD
from cerlab.calculus.language.terms import Compound, Term, Var, show, variables

_LISTED = 10  # Items that an explanation shows.


class Fact(Lookup):
    """A predicate whose rows are written in the rules, given as facts, or found in the data as a dynamic domain."""

    enumerates = True

    @property
    def space(self) -> Space:
        return "fact"

    @property
    def parameter(self) -> Term | None:
        """Its first argument, if it reads a threshold."""
        return self.args[0] if self.signature == THRESHOLD else None

    def table(self, run: Tables) -> Table:
        count, domains = len(self.args), (run.tables[node] for node in self.sources)
        members = [Table(domain.subject, domain.order[:-1], domain.size) for domain in domains]
        return Table.stack([run.facts.get(self.signature, Table.empty(count)), *members], count)

    def solve(self, rows: Rows, solver: Solving) -> Rows:
        table, patterns = solver.source(self)
        if not table.size:
            return rows.none()
        if isinstance(self.parameter, str):  # It is the same for all rows, so it is looked up once.
            values = table[1][table[0] == solver.symbols.cell(self.parameter)]
            if len(values) == 1:
                return rows.match_all(patterns[1], values[0])
        return rows.join(table, patterns)

    def worded(self, words: Words, passed: bool) -> str:
        if not passed:
            return f"there is no fact {words.subject(self.name, self.args)}"
        if self.parameter is None:
            return f"fact {words.subject(self.name, self.args)}"
        name, value = map(words.text, self.args)
        return f"parameter {name} is {value} {words.unit(name)}".rstrip()


class InDomain(Fact):
    """Ranges over all that the data holds of one type of argument. The planner adds it where nothing else binds one."""

    def worded(self, words: Words, passed: bool) -> str:
        return "" if passed else f"{words.text(self.args[0])} is nowhere in the data"


@dataclass(eq=False)
class Seen(Lookup):
    """The records of an input, as each puts a `member` in a domain. It is the only goal of its plan."""

    _: KW_ONLY
    input_space: Space
    member: tuple[Term, ...]

    @property
    def space(self) -> Space:
        return self.input_space

    def table(self, run: Tables) -> Table:
        """Each record's arguments and value, and its time."""
        records = run.records[self.sources[0]]
        if records.width == len(self.args) + 1:
            return records
        return Table([*records.columns[: len(self.args)], records.time], size=records.size)

    def solve(self, rows: Rows, solver: Solving) -> Rows:
        table, patterns = solver.source(self)
        if self._first_record_is_enough:
            table = table.rows(table.run_starts)
        return Rows.of_events(table, patterns, solver.symbols)

    @cached_property
    def _first_record_is_enough(self) -> bool:
        """Whether every record fits, and its first argument alone is the member."""
        return bool(self.args) and tuple(self.variables) == self.args and self.member == self.args[:1]

    def worded(self, words: Words, passed: bool) -> str:
        return "" if passed else f"{words.subject(self.name, self.args, self.space)} is nowhere in the data"


class EverHolds(Lookup):
    """The pairs of a fluent that hold at some time. The planner adds it to list the entities of a holdsFor rule."""

    @property
    def space(self) -> Space:
        return "fluent"

    def table(self, run: Tables) -> Table:
        count = len(self.args)
        if not self.sources:
            return Table.empty(count)
        intervals = run.merged(self.sources)
        return Table(intervals.pair, range(count)).where(changes(intervals.pair, intervals.size))

    def solve(self, rows: Rows, solver: Solving) -> Rows:
        return rows.join(*solver.source(self))

    def worded(self, words: Words, passed: bool) -> str:
        return "" if passed else f"{words.subject(self.name, self.args, 'fluent')} is nowhere in the data"


@dataclass(eq=False)
class Member(Goal):
    """`member(X, [a, b])`, over a list that is written out."""

    _: KW_ONLY
    items: tuple[Term, ...]

    enumerates = True

    @property
    def written(self) -> tuple[Term, ...]:
        return *self.args, Compound("[]", self.items)

    @property
    def variables(self) -> list[Var]:
        return variables(*self.args)

    def needs(self, bound: set[Var], awaited: set[Var]) -> list[Var]:
        return []

    def solve(self, rows: Rows, solver: Solving) -> Rows:
        return rows.join(solver.once(self, lambda: Table([solver.symbols.cells(self.items)])), self.args)

    def worded(self, words: Words, passed: bool) -> str:
        listed = ", ".join(map(show, self.items[:_LISTED])) + (", ..." if len(self.items) > _LISTED else "")
        return f"{words.text(self.args[0])} {'was' if passed else 'was not'} one of {listed or 'none'}"
