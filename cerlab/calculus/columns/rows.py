"""Bindings of variables, a column each."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from cerlab.calculus.columns import arithmetic
from cerlab.calculus.columns.algebra import IntervalLists
from cerlab.calculus.columns.cells import NOTHING, Cells, Mask, Symbols, filled
from cerlab.calculus.columns.tables import Table, pairs
from cerlab.calculus.language.terms import Compound, Signature, Term, Var, is_ground, signature, variables

TIME = Var("time")


class Rows:
    """Selecting rows only notes the choice; a column follows it when it is next read."""

    __slots__ = ("_columns", "_constants", "size", "symbols")

    def __init__(self, size: int, symbols: Symbols) -> None:
        self.size, self.symbols = size, symbols
        self._columns: dict[Var, tuple[Cells | IntervalLists, tuple[Cells, ...]]] = {}
        self._constants: Mapping[Var, Cells] = {}  # The one cell of each column that is known to hold no other.

    @staticmethod
    def of_events(events: Table, patterns: Sequence[Term], symbols: Symbols, at: Var = TIME) -> "Rows":
        """The rows of an event table that fit the patterns, with their times in `at`."""
        return Rows(events.size, symbols).match([*patterns, at], events.columns)

    @staticmethod
    def stack(parts: Sequence["Rows"]) -> "Rows":
        """The rows of the parts in turn, with the variables that all of them bind."""
        parts = [part for part in parts if part.size] or parts[:1]
        columns: dict[Var, Cells | IntervalLists] = {}
        for var in (var for var in parts[0] if all(var in part for part in parts)):
            if parts[0].is_cells(var):
                columns[var] = np.concatenate([part[var] for part in parts])
            else:
                columns[var] = IntervalLists.stack([part.lists(var) for part in parts])
        return Rows(sum(part.size for part in parts), parts[0].symbols).binding(columns)

    def compact(self) -> "Rows":
        """These rows, no longer holding on to the larger ones that they were selected from."""
        return self.binding({var: self[var] for var in self})

    def __contains__(self, var: Var) -> bool:
        return var in self._columns

    def __iter__(self) -> Iterator[Var]:
        return iter(self._columns)

    def __getitem__(self, var: Var) -> Cells:
        column, choices = self._columns[var]
        while len(choices) > 1 and len(choices[-1]) < len(choices[-2]):  # Rows that are dropped later are not fetched.
            choices = (*choices[:-2], choices[-2].take(choices[-1]))
        for choice in choices:
            column = column.take(choice)
        self._columns[var] = column, ()
        return column  # type: ignore[return-value]

    def is_cells(self, var: Var) -> bool:
        return var in self._columns and not isinstance(self._columns[var][0], IntervalLists)

    def lists(self, term: Term) -> IntervalLists:
        """The interval lists in a variable, or those of []."""
        return self[term] if isinstance(term, Var) else IntervalLists.none(self.size)  # type: ignore[return-value]

    def knows(self, term: Term) -> bool:
        return term in self._columns if isinstance(term, Var) else all(var in self for var in variables(term))

    def known_columns(self, patterns: Sequence[Term]) -> list[int]:
        return [column for column, pattern in enumerate(patterns) if self.knows(pattern)]

    def cells(self, term: Term) -> Cells:
        """The values of a term whose variables are bound."""
        if isinstance(term, Var):
            return self[term]
        if isinstance(term, Compound) and not term.ground:
            return self.symbols.build(term.name, [self.cells(arg) for arg in term.args])
        return filled(self.size, self.symbols.cell(term))

    def number(self, expression: Term) -> Cells:
        """The values of some arithmetic: a column, or one cell for all rows."""
        if isinstance(expression, Compound):
            return arithmetic.exactly(expression.name, [self.number(arg) for arg in expression.args], self.symbols)
        if isinstance(expression, Var):
            return self._constants[expression] if expression in self._constants else self[expression]
        return np.array([self.symbols.cell(expression)])

    def table(self, terms: Sequence[Term]) -> Table:
        return Table(map(self.cells, terms), size=self.size) if self.size else Table.empty(len(terms))

    def take(self, chosen: Cells) -> "Rows":
        rows = Rows(len(chosen), self.symbols)
        rows._columns = {var: (column, (*choices, chosen)) for var, (column, choices) in self._columns.items()}
        rows._constants = self._constants
        return rows

    def where(self, mask: Mask) -> "Rows":
        return self if mask.all() else self.take(np.flatnonzero(mask))

    def none(self) -> "Rows":
        return self.take(NOTHING)

    def binding(self, columns: Mapping[Var, Cells | IntervalLists], chosen: tuple[Cells, ...] = ()) -> "Rows":
        rows = Rows(self.size, self.symbols)
        rows._columns = self._columns | {var: (column, chosen) for var, column in columns.items()}
        rows._constants = {var: cell for var, cell in self._constants.items() if var not in columns}
        return rows

    def match_all(self, pattern: Term, cell: int) -> "Rows":
        """As `match`, with a column that holds one cell throughout. Arithmetic then works on that cell alone."""
        rows = self.match([pattern], [filled(self.size, cell)])
        if isinstance(pattern, Var):
            rows._constants = {**rows._constants, pattern: filled(1, cell)}
        return rows

    def numbered(self) -> tuple["Rows", Var]:
        """These rows with a new variable that holds the number of each, by which later rows know their origin."""
        origin = Var()
        return self.binding({origin: np.arange(self.size)}), origin

    def match(self, patterns: Iterable[Term], columns: Iterable[Cells], chosen: tuple[Cells, ...] = ()) -> "Rows":
        """The rows in which each column fits its pattern, with the patterns' variables bound."""
        bindings: dict[Var, Cells] = {}
        tests: list[tuple[Term, Var]] = []
        for pattern, column in zip(patterns, columns, strict=True):
            if isinstance(pattern, Var) and pattern not in self and pattern not in bindings:
                bindings[pattern] = column
            else:
                held = Var()
                bindings[held] = column
                tests.append((pattern, held))
        rows = self.binding(bindings, chosen)
        for pattern, held in tests:
            if isinstance(pattern, Compound) and not pattern.ground:
                fitting, parts = self.symbols.open(rows[held], *signature(pattern))
                rows = rows.take(fitting).match(pattern.args, parts)
            else:
                wanted = rows[pattern] if isinstance(pattern, Var) else self.symbols.cell(pattern)
                rows = rows.where(rows[held] == wanted)
        return rows

    def join(self, table: Table, patterns: Sequence[Term]) -> "Rows":
        """Each of these rows with each row of a table that fits the patterns."""
        table, patterns = self.opened(table, patterns)
        return self.join_on(table, patterns, self.known_columns(patterns))

    def join_on(self, table: Table, patterns: Sequence[Term], keys: Sequence[int]) -> "Rows":
        """The same, searching by some columns whose patterns are known, and testing the others."""
        table = table.sorted_by(keys)
        owners, found = pairs(*table.seek([self.cells(patterns[key]) for key in keys], self.size))
        return self.joined(owners, table, found, patterns, keys)

    def joined(
        self, owners: Cells | None, table: Table, found: Cells, patterns: Sequence[Term], keys: Sequence[int]
    ) -> "Rows":
        """These rows paired with rows of a table that agree with them on `keys`."""
        rest = [column for column in range(len(patterns)) if column not in keys]
        rows = self if owners is None else self.take(owners)
        return rows.match([patterns[column] for column in rest], [table[column] for column in rest], (found,))

    def opened(self, table: Table, patterns: Sequence[Term]) -> tuple[Table, tuple[Term, ...]]:
        """The table with nested terms spread over columns, as far as the patterns reach into them."""
        for at, pattern in enumerate(patterns):
            if isinstance(pattern, Compound) and not is_ground(pattern):
                spread = table.derived((at, signature(pattern)), partial(self._spread, table, at, signature(pattern)))
                return self.opened(spread, [*patterns[:at], *pattern.args, *patterns[at + 1 :]])
        return table, tuple(patterns)

    def _spread(self, table: Table, at: int, shape: Signature) -> Table:
        fitting, parts = self.symbols.open(table[at], *shape)
        columns = table.rows(fitting).columns
        return Table([*columns[:at], *parts, *columns[at + 1 :]])
