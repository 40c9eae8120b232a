"""Every value as one int64 cell, so that one set of kernels joins and compares integers, decimals and text.

An integer below 2**51 in size is its own cell. A decimal is its bits plus 2**51, which moves it clear of the integers.
Anything else is a symbol, numbered in the range that would decode to NaN.
"""

import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cerlab.calculus.language.terms import Compound, Term, parts_of, show
from cerlab.core.errors import DataError

Cells: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]

SMALL = 2**51
FIRST_SYMBOL = 0x7FF8_0000_0000_0001
_FLOAT_DIGITS = 15
NOTHING: Cells = np.empty(0, np.int64)


def filled(size: int, value: int) -> Cells:
    cells = np.empty(size, np.int64)
    cells.fill(value)
    return cells


def is_integer(cells: Cells) -> Mask:
    return (cells > -SMALL) & (cells < SMALL)


def from_floats(numbers: NDArray[np.float64]) -> Cells:
    cells = (numbers + 0.0).view(np.int64)  # Adding zero turns -0.0 into 0.0.
    cells += SMALL
    return cells


def to_floats(cells: Cells) -> NDArray[np.float64]:
    """The numbers in the cells, with NaN for symbols."""
    numbers = (cells - SMALL).view(np.float64)
    np.copyto(numbers, cells, where=is_integer(cells))
    return numbers


class Symbols:
    """The texts, nested terms and very large integers that cells stand for. It only ever grows."""

    def __init__(self, terms: Iterable[Term] = ()) -> None:
        self.terms: list[Term] = []
        self._cells: dict[object, int] = {}
        self._lock = threading.RLock()
        self._texts = pl.Series(dtype=pl.String)
        # Polars numbers the texts it meets; `_by_category` takes those numbers to cells.
        self._categories = pl.Categories.random()
        self._anchor = pl.Series(dtype=pl.Categorical(self._categories))
        self._by_category = NOTHING
        for term in terms:
            self.cell(term)

    def __reduce__(self) -> tuple[type["Symbols"], tuple[list[Term]]]:
        return Symbols, (self.terms,)

    def cell(self, term: Term) -> int:
        """The cell of a ground term."""
        if isinstance(term, float):
            return int(from_floats(np.array([term]))[0])
        if isinstance(term, int) and -SMALL < term < SMALL:
            return term
        key = (repr(term),) if isinstance(term, Compound) else term
        with self._lock:
            if key not in self._cells:
                self._cells[key] = FIRST_SYMBOL + len(self.terms)
                self.terms.append(term)
            return self._cells[key]

    def cells(self, terms: Iterable[Term]) -> Cells:
        return np.fromiter(map(self.cell, terms), np.int64)

    def term(self, cell: int) -> Term:
        if cell >= FIRST_SYMBOL:
            return self.terms[cell - FIRST_SYMBOL]
        return int(cell) if -SMALL < cell < SMALL else float(to_floats(np.array([cell]))[0])

    def floats(self, cells: Cells) -> NDArray[np.float64]:
        """As `to_floats`, but with the nearest float for a large integer."""
        numbers = to_floats(cells)
        for row in np.flatnonzero((cells >= FIRST_SYMBOL) & (cells < FIRST_SYMBOL + len(self.terms))):
            if isinstance(term := self.term(cells[row]), int):
                numbers[row] = term
        return numbers

    def encode(self, column: pl.Series) -> Cells:
        """The cells of a column without nulls. Booleans are true and false; times and durations are seconds."""
        dtype = column.dtype
        if column.is_empty():
            return NOTHING
        if isinstance(dtype, pl.Decimal):
            return self._encode_fixed_point(column, dtype)
        if dtype.is_integer():
            if dtype != pl.Int128 and int(column.min()) > -SMALL and int(column.max()) < SMALL:  # type: ignore[arg-type]
                return column.to_numpy(writable=True).astype(np.int64, copy=False)
            distinct = column.unique().sort()
            return self.cells(distinct.to_list()).take(distinct.search_sorted(column).to_numpy())
        if dtype == pl.Float32:  # By way of text, so that 0.1 stays the 0.1 that rules compare it with.
            return self.encode(column.cast(pl.String).cast(pl.Float64))
        if dtype.is_numeric():
            return from_floats((column if dtype == pl.Float64 else column.cast(pl.Float64)).to_numpy())
        if dtype in (pl.Datetime, pl.Date):
            return from_floats(column.dt.epoch("us").to_numpy() / 1e6)
        if dtype == pl.Duration:
            return from_floats(column.dt.total_microseconds().to_numpy() / 1e6)
        if isinstance(dtype, pl.Enum):
            return self.encode(dtype.categories).take(column.to_physical().to_numpy())
        if isinstance(dtype, pl.List):
            return self._encode_lists(column)
        if dtype == pl.Struct:
            return self._encode_structs(column)
        if dtype not in (pl.String, pl.Categorical, pl.Boolean):
            raise DataError(f"Column {column.name!r} holds {dtype}, but an argument is text, a number or a Boolean.")
        codes = (column if dtype == pl.String else column.cast(pl.String)).cast(self._anchor.dtype).to_physical()
        with self._lock:
            if int(codes.max()) >= len(self._by_category):  # type: ignore[arg-type]
                fresh = self._categories.to_series()[len(self._by_category) :].fill_null("")
                self.cells(fresh.sort().to_list())  # In a fixed order, whichever thread met them first.
                self._by_category = np.concatenate([self._by_category, self.cells(fresh.to_list())])
        return self._by_category.take(codes.to_numpy())

    def _encode_fixed_point(self, column: pl.Series, dtype: pl.Decimal) -> Cells:
        """Databases keep long ids in such columns, and floats would merge those."""
        digits, unit = column.to_physical(), 10**dtype.scale
        if not dtype.scale:
            return self.encode(digits)
        cells = self.encode(column.cast(pl.String).cast(pl.Float64))
        if (dtype.precision or _FLOAT_DIGITS + 1) <= _FLOAT_DIGITS:
            return cells
        large = np.flatnonzero(abs(to_floats(cells)) >= SMALL)
        for row, count in zip(large, digits.gather(large), strict=True):
            if count % unit == 0:
                cells[row] = self.cell(count // unit)
        if pl.Series(cells).n_unique() < digits.n_unique():
            raise DataError(
                f"Column {column.name!r} has numbers that differ only after the {_FLOAT_DIGITS} digits that are kept. "
                "Cast it to String if they are ids, or else to Float64."
            )
        return cells

    def _encode_lists(self, column: pl.Series) -> Cells:
        """Each list as a term [A, B, ...]."""
        lengths = column.list.len().to_numpy()
        items = self._encode_nullable(column.filter(lengths > 0).explode()).tolist()
        ends = np.cumsum(lengths).tolist()
        lists = (items[end - length : end] for end, length in zip(ends, lengths.tolist(), strict=True))
        return self.cells(Compound("[]", map(self.term, cells)) for cells in lists)

    def _encode_structs(self, column: pl.Series) -> Cells:
        """Each struct as a term record(A, B, ...)."""
        return self.build("record", [self._encode_nullable(field) for field in column.struct.unnest()])

    def _encode_nullable(self, column: pl.Series) -> Cells:
        """Within a list or a struct, a missing value is the text null."""
        is_given = (column.fill_nan(None) if column.dtype.is_float() else column).is_not_null()
        cells = filled(len(column), self.cell("null"))
        cells[is_given.to_numpy()] = self.encode(column.filter(is_given))
        return cells

    def decode(self, cells: Cells) -> pl.Series:
        """A typed column: integers, numbers, or else text."""
        if is_integer(cells).all() and len(cells):
            return pl.Series(cells)
        if len(cells) and cells.max() < FIRST_SYMBOL:
            return pl.Series(to_floats(cells))
        texts = self.texts(cells)
        if len(cells) and isinstance(self.term(cells.max()), int):  # They may all be integers, and some large.
            is_whole = all(isinstance(self.term(cell), int) for cell in np.unique(cells[~is_integer(cells)]))
            for dtype in (pl.Int64, pl.Int128) if is_whole else ():
                if not (integers := texts.cast(dtype, strict=False)).has_nulls():
                    return integers
        return texts

    def texts(self, cells: Cells) -> pl.Series:
        """The cells as text."""
        with self._lock:
            if len(self._texts) < len(self.terms):
                fresh = pl.Series([show(term) for term in self.terms[len(self._texts) :]], dtype=pl.String)
                self._texts = pl.concat([self._texts, fresh], rechunk=True)
        if not len(cells) or cells.min() >= FIRST_SYMBOL:
            return self._texts[cells - FIRST_SYMBOL]  # Unlike `gather`, this runs no query.
        if is_integer(cells).all():
            return pl.Series(cells).cast(pl.String)
        distinct, inverse = np.unique(cells, return_inverse=True)
        return pl.Series([show(self.term(cell)) for cell in distinct.tolist()], dtype=pl.String).gather(inverse)

    def build(self, name: str, columns: Sequence[Cells]) -> Cells:
        """The cells of `name(...)` over columns of arguments."""
        distinct, inverse = np.unique(np.column_stack(columns), axis=0, return_inverse=True)
        return self.cells(Compound(name, map(self.term, row)) for row in distinct.tolist())[inverse]

    def open(self, cells: Cells, name: str, arity: int) -> tuple[Cells, list[Cells]]:
        """The rows that hold a term `name(...)`, and the columns of its arguments."""
        distinct, inverse = np.unique(cells, return_inverse=True)
        parts, fits = np.zeros((arity, len(distinct)), np.int64), np.zeros(len(distinct), np.bool_)
        for position, term in enumerate(map(self.term, distinct.tolist())):
            if (args := parts_of(term, (name, arity))) is not None:
                parts[:, position], fits[position] = self.cells(args), True
        rows = np.flatnonzero(fits[inverse])
        return rows, [part[inverse[rows]] for part in parts]

    def ranks(self, cells: Cells) -> Cells:
        """Numbers that sort as the terms do in Prolog's standard order."""
        distinct, inverse = np.unique(cells, return_inverse=True)
        keys = [list(_standard_order(self.term(cell))) for cell in distinct.tolist()]
        return np.argsort(np.array(sorted(range(len(keys)), key=keys.__getitem__), np.int64))[inverse]

    def adopt(self, cells: Cells, origin: "Symbols") -> Cells:
        """Cells of another `Symbols` as cells of this one."""
        distinct, inverse = np.unique(cells, return_inverse=True)
        foreign = distinct >= FIRST_SYMBOL
        distinct[foreign] = self.cells(map(origin.term, distinct[foreign].tolist()))
        return distinct[inverse]


def _standard_order(term: Term) -> Iterator[tuple[object, ...]]:
    """A key for each part of the term, from left to right: numbers come first, then [], texts and nested terms."""
    if not isinstance(term, Compound):
        yield (2, term) if isinstance(term, str) else (0, term, isinstance(term, int))
    elif term.name in ("[]", "[|]", ","):  # Prolog sees these as pairs of a first item and the rest.
        for count, item in enumerate(term.args, 1):
            if term.name == "[]" or count < len(term.args):
                yield 3, 2, "," if term.name == "," else "[|]"
            yield from _standard_order(item)
        if term.name == "[]":
            yield (1,)
    else:
        yield 3, len(term.args), term.name
        for arg in term.args:
            yield from _standard_order(arg)
