"""Bindings of variables, a column each."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from cerlab.calculus.columns.algebra import IntervalLists
from cerlab.calculus.columns.cells import Cells, Mask, Symbols, filled
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.language.terms import Compound, Term, Var, is_ground, signature, variables

TIME = Var("time")


class Rows:
    """Selecting rows only notes the choice; a column follows it when it is next read."""

    __slots__ = ("_columns", "size", "symbols")

    def __init__(self, size: int, symbols: Symbols) -> None:
        self.size, self.symbols = size, symbols
        self._columns: dict[Var, tuple[Cells | IntervalLists, tuple[Cells, ...]]] = {}

    def __contains__(self, var: Var) -> bool:
        return var in self._columns

    def __iter__(self) -> Iterator[Var]:
        return iter(self._columns)

    def __getitem__(self, var: Var) -> Cells:
        column, choices = self._columns[var]
        for choice in choices:
            column = column.take(choice)
        self._columns[var] = column, ()
        return column  # type: ignore[return-value]

    def is_cells(self, var: Var) -> bool:
        return var in self._columns and not isinstance(self._columns[var][0], IntervalLists)

    def spans(self, term: Term) -> IntervalLists:
        """The interval lists in a variable, or those of []."""
        return self[term] if isinstance(term, Var) else IntervalLists.none(self.size)  # type: ignore[return-value]

    def knows(self, term: Term) -> bool:
        return term in self._columns if isinstance(term, Var) else all(var in self for var in variables(term))

    def cells(self, term: Term) -> Cells:
        """The values of a term whose variables are bound."""
        if isinstance(term, Var):
            return self[term]
        if isinstance(term, Compound) and not term.ground:
            return self.symbols.build(term.name, [self.cells(arg) for arg in term.args])
        return filled(self.size, self.symbols.cell(term))

    def table(self, terms: Sequence[Term]) -> Table:
        return Table(map(self.cells, terms), size=self.size) if self.size else Table.empty(len(terms))

    def take(self, chosen: Cells) -> "Rows":
        rows = Rows(len(chosen), self.symbols)
        rows._columns = {var: (column, (*choices, chosen)) for var, (column, choices) in self._columns.items()}
        return rows

    def where(self, mask: Mask) -> "Rows":
        return self if mask.all() else self.take(np.flatnonzero(mask))

    def binding(self, columns: Mapping[Var, Cells | IntervalLists], chosen: tuple[Cells, ...] = ()) -> "Rows":
        rows = Rows(self.size, self.symbols)
        rows._columns = self._columns | {var: (column, chosen) for var, column in columns.items()}
        return rows

    def match(self, patterns: Iterable[Term], columns: Iterable[Cells], chosen: tuple[Cells, ...] = ()) -> "Rows":
        """The rows in which each column fits its pattern, with the patterns' variables bound."""
        bindings: dict[Var, Cells] = {}
        tests: list[tuple[Term, Var]] = []
        for pattern, column in zip(patterns, columns, strict=True):
            if not isinstance(pattern, Var) or pattern in self or pattern in bindings:
                tests.append((pattern, pattern := Var()))
            bindings[pattern] = column
        rows = self.binding(bindings, chosen)
        for pattern, held in tests:
            if isinstance(pattern, Compound) and not pattern.ground:
                fitting, parts = self.symbols.open(rows[held], *signature(pattern))
                rows = rows.take(fitting).match(pattern.args, parts)
            else:
                rows = rows.where(
                    rows[held] == (rows[pattern] if isinstance(pattern, Var) else self.symbols.cell(pattern))
                )
        return rows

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
                key = signature(pattern)

                def spread(at: int = at, key: tuple[str, int] = key) -> Table:
                    fitting, parts = self.symbols.open(table[at], *key)
                    rest = table.rows(fitting).columns
                    return Table([*rest[:at], *parts, *rest[at + 1 :]])

                return self.opened(
                    table.derived((at, key), spread), [*patterns[:at], *pattern.args, *patterns[at + 1 :]]
                )
        return table, tuple(patterns)
