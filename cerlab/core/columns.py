"""Users' frames, checked for the columns that an engine needs."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias, TypeVar, Union

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cerlab.core.errors import DataError, counted, did_you_mean
from cerlab.core.pandas_frames import from_pandas, is_pandas
from cerlab.core.time import Clock

if TYPE_CHECKING:
    import pandas as pd

Frame: TypeAlias = Union[pl.DataFrame, pl.LazyFrame, "pd.DataFrame"]
Table = TypeVar("Table", pl.DataFrame, pl.LazyFrame)


def to_frame(frame: object, name: str) -> pl.DataFrame:
    """A Polars frame from a Polars or pandas one. `name` is what errors call it."""
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    elif is_pandas(frame):
        frame = from_pandas(frame, name)
    if not isinstance(frame, pl.DataFrame):
        raise DataError(f"{name} must be a Polars or pandas frame, not {type(frame).__name__}.")
    return frame


def is_plain(dtype: pl.DataType) -> bool:
    """Whether a column of that `dtype` holds single values, which rules can read and views can show."""
    return not dtype.is_nested() and dtype not in (pl.Object, pl.Binary)


def is_pattern(name: str) -> bool:
    """Whether Polars takes a column's name for a pattern that selects other columns, as it does `*` and `^a.*$`."""
    return name == "*" or (name.startswith("^") and name.endswith("$"))


def plainly_named(frame: Table) -> Table:
    """The frame with a `_` before each name that is a pattern, for callers that take columns by their position."""
    names = frame.collect_schema().names() if isinstance(frame, pl.LazyFrame) else frame.columns
    renamed = {}
    for name in filter(is_pattern, names):
        renamed[name] = f"_{name}"
        while renamed[name] in names:
            renamed[name] = f"_{renamed[name]}"
    return frame.rename(renamed) if renamed else frame


@dataclass(frozen=True, kw_only=True)
class Column:
    """What `check` asks of a column, which here may hold anything.

    An `optional` column may be absent, and a `nullable` one may have empty cells. NaN is an empty cell.
    """

    optional: bool = False
    nullable: bool = False

    def read(self, column: pl.Series, table: str) -> pl.Series:
        """The column in the type that engines work with."""
        return column


@dataclass(frozen=True, kw_only=True)
class Identifiers(Column):
    """Text, or whole numbers, which come back as Int64."""

    def read(self, column: pl.Series, table: str) -> pl.Series:
        if column.dtype.is_float() and column.count():  # pandas makes floats of whole numbers at the slightest cause.
            refuse(column, (column % 1 != 0) | (column.abs() >= 2**53), table, "text or a whole number")
            return column.cast(pl.Int64)
        if column.dtype.is_integer():
            fitted = column.cast(pl.Int64, strict=False)
            refuse(column, fitted.is_null() & column.is_not_null(), table, "text, or a number that fits 63 bits")
            return fitted
        if column.dtype not in (pl.String, pl.Categorical, pl.Enum) and column.count():
            raise DataError(f"{table}: {column.name} must hold text or whole numbers, not {column.dtype}.")
        return column.cast(pl.String)


@dataclass(frozen=True, kw_only=True)
class Numbers(Column):
    """Numbers from `low` to `high`, and over `above`, which come back as Float64. Infinity is refused if `finite`."""

    low: float = -math.inf
    high: float = math.inf
    above: float | None = None
    finite: bool = True

    def read(self, column: pl.Series, table: str) -> pl.Series:
        if not (column.dtype.is_numeric() or column.dtype == pl.String) and column.count():
            raise DataError(f"{table}: {column.name} must hold numbers, not {column.dtype}.")
        # By way of text, a 32-bit 0.1 stays 0.1.
        numbers = (column.cast(pl.String) if column.dtype == pl.Float32 else column).cast(pl.Float64, strict=False)
        if column.dtype == pl.String:
            refuse(column, numbers.fill_nan(None).is_null() & column.is_not_null(), table, "a number")
        # The extremes are much quicker to test than every row.
        if self._wrong(pl.Series([numbers.min(), numbers.max()], dtype=pl.Float64)).any():
            refuse(column, self._wrong(numbers), table, self._rule())
        return numbers

    def _wrong(self, numbers: pl.Series) -> pl.Series:
        wrong = ~numbers.is_between(self.low, self.high) | (numbers.is_infinite() & self.finite)
        return wrong if self.above is None else wrong | (numbers <= self.above)

    def _rule(self) -> str:
        if math.isfinite(self.low) and math.isfinite(self.high):
            return f"from {self.low:g} to {self.high:g}"
        bounds = {"above": self.above, "at least": self.low, "at most": self.high}
        stated = [f"{words} {bound:g}" for words, bound in bounds.items() if bound is not None and math.isfinite(bound)]
        return " and ".join(stated) or "a finite number"


@dataclass(frozen=True, kw_only=True)
class Times(Column):
    """Times of any kind that a `Clock` counts."""

    def read(self, column: pl.Series, table: str) -> pl.Series:
        if column.count():
            Clock.of(column, f"{table}: {column.name}")
        return column


ANYTHING = Column(nullable=True)


def check(frame: object, name: str, /, **columns: Column) -> pl.DataFrame:
    """A Polars frame from a Polars or pandas one, with the named columns checked and converted.

    `name` is what errors call the frame. Other columns are kept as they are.

        check(reads, "reads", time=Times(), tag=Identifiers(), confidence=Numbers(above=0, high=1, optional=True))
    """
    table = to_frame(frame, name)
    present, converted = table.columns, []
    for label, wanted in columns.items():
        if label not in present and not wanted.optional:
            raise DataError(f"{name} has no column {label!r}.{did_you_mean(label, present)}")
        if is_pattern(label):
            raise DataError(f"{name} has a column named {label!r}, which Polars takes for a pattern. Rename it.")
    for label, wanted in columns.items():
        if label in present and wanted is not ANYTHING:
            given = table[label]
            column = given.fill_nan(None) if given.dtype.is_float() and given.is_nan().any() else given
            if column.has_nulls() and not wanted.nullable:
                raise DataError(
                    f"{name}: {label} must be given, but has {counted(column.null_count(), 'missing value')}, the "
                    f"first in row {column.is_null().arg_max()}. Drop or fill them, as with drop_nulls()."
                )
            if (column := wanted.read(column, name)) is not given:
                converted.append(column)
    return table.with_columns(converted) if converted else table


def refuse(column: pl.Series, wrong: pl.Series, table: str, rule: str) -> None:
    """Raises for the first wrong row of a column, if there is one. `rule` completes "it must be"."""
    if wrong.any():
        row = wrong.arg_true()[0]
        raise DataError(f"{table}: {column.name} must be {rule}, but row {row} (counting from 0) has {column[row]!r}.")


def ranked(ids: pl.Series) -> tuple[pl.Series, NDArray[np.int32]]:
    """The distinct `ids` in order, and the position among them of each. It is quickest if equal ones stand together."""
    lengths, values = ids.rle().struct.unnest()
    names = values.unique().sort().alias(ids.name)
    ranks = values.replace_strict(names, np.arange(len(names)), return_dtype=pl.Int32).cast(pl.Int32)
    return names, np.repeat(ranks.to_numpy(), lengths.to_numpy())


def letters(name: str) -> str:
    """The letters and digits of a column's `name`, in lower case, by which its spellings are matched."""
    return "".join(filter(str.isalnum, name.lower()))
