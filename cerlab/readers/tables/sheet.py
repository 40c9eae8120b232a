"""One file on its way to a frame: its cells, the user's hints, and what has been decided so far."""

from collections.abc import Collection, Container, Sequence
from copy import copy
from dataclasses import dataclass, field
from datetime import datetime

import polars as pl

from cerlab.core.errors import DataError, LimitError, counted
from cerlab.core.stopping import check_stop
from cerlab.readers.tables.hints import Hints

ROW = "\0row"  # Each row's number in its file, under a name that no file uses.
MAX_COLUMNS, MAX_CELLS = 5_000, 500_000_000


@dataclass
class Sheet:
    """`name` is what messages call the file; `label` names its vehicle when no column does."""

    name: str
    label: str
    hints: Hints
    frame: pl.DataFrame = field(default_factory=pl.DataFrame)
    of_places: bool = False  # Places are wanted of it, such as waypoints and areas, and no timed records.
    has_header: bool = True
    typed: bool = False  # The format tells numbers from text by itself.
    separator: str | None = None
    day_first: bool | None = None  # What this file's dates have shown.
    speed_unit: str | None = None  # What this file's positions have shown.
    marks: set[str] = field(default_factory=set)  # The decimal marks of the columns read so far.
    page: str | None = None  # The name of a workbook's sheet, if several are read.
    day_zero: datetime = datetime(1899, 12, 30)  # What a spreadsheet's day numbers count from.
    stated: dict[str, str] = field(default_factory=dict)  # What the file says of all its rows, as in its title.
    readings: set[str] = field(default_factory=set)  # Columns whose values come in rows of their own, between fixes.
    verbatim: set[str] = field(default_factory=set)  # Columns that the format says are text.
    unnamed: set[str] = field(default_factory=set)  # Columns that the header leaves without a name.
    units: dict[str, str] = field(default_factory=dict)
    decisions: dict[str, str] = field(default_factory=dict)
    notes: dict[str, bool] = field(default_factory=dict)  # Each note, and whether it is harmless.
    events: dict[int, set[str]] = field(default_factory=dict)  # By row, the keys by which EPCIS can withdraw an event.
    withdrawals: set[str] = field(default_factory=set)  # The keys that this file withdraws.
    asides: list[pl.DataFrame] = field(default_factory=list)

    @property
    def columns(self) -> list[str]:
        return [name for name in self.frame.columns if name != ROW]

    def copy(self) -> "Sheet":
        """A sheet that can be changed without changing this one."""
        parts = {name: part.clone() if name == "frame" else copy(part) for name, part in vars(self).items()}
        return Sheet(**parts)

    def error(self, problem: str) -> DataError:
        return DataError(f"{self.name}: {problem}")

    def limit(self, size: int, limit: int, what: str) -> None:
        if size > limit:
            raise LimitError(f"{self.name}: {size:,} is past the limit of {limit:,} {what}. Read the data in parts.")

    def say(self, note: str) -> None:
        """Warn the user, at load time, of what is lost or in doubt."""
        self.notes[note] = False

    def mention(self, note: str) -> None:
        """Tell the user quietly of a decision that the file bears out."""
        self.notes[note] = True

    def example(self, column: pl.Series, where: pl.Series) -> str:
        """The first cell of `column` that `where` marks, for a message."""
        at = where.arg_true()[0]
        return f"{str(column[at] if column[at] is not None else '')[:60]!r} in row {self.frame[ROW][at]}"

    def put(self, role: str, values: pl.Series, *sources: str) -> None:
        """Replace the columns `sources` by the column `role`. An unrelated column of that name makes way."""
        check_stop()
        at = self.frame.columns.index(sources[0]) if sources else self.frame.width
        self.frame = self.frame.drop(sources)
        if role in self.frame.columns:
            self.frame = self.frame.rename({role: unused(role, self.frame.columns)})
        self.frame.insert_column(min(at, self.frame.width), values.alias(role))
        self.decisions[role] = "from " + " and ".join(map(repr, sources)) if sources else "added"

    def set_aside(self, where: pl.Series, reason: str) -> None:
        """Take rows out, and keep them for the report."""
        if where.any():
            cells = [name for name in self.columns if not self.frame.schema[name].is_nested()]
            rows = self.frame.filter(where)
            text = pl.DataFrame([as_text(rows[name]).fill_null("") for name in cells])
            self.record(rows[ROW], text.select(pl.concat_str(pl.all(), separator=" | ")).to_series(), reason)
            self.frame = self.frame.filter(~where.fill_null(False))

    def record(
        self, rows: Sequence[int] | pl.Series, text: Sequence[str] | pl.Series, reason: str, what: str = "row"
    ) -> None:
        """Keep rows or cells that are left out, and say so."""
        if len(rows):
            aside = pl.DataFrame({"row": rows, "text": text}, schema={"row": pl.Int64, "text": pl.String})
            self.asides.append(aside.select(file=pl.lit(self.name), row="row", reason=pl.lit(reason), text="text"))
            self.say(f"{counted(len(rows), what)} set aside: {reason} (first in row {aside['row'].min()!s}).")

    def record_cells(self, name: str, where: pl.Series, kind: str) -> None:
        """Keep the cells of a column that could not be read as `kind`."""
        if where.any():
            cells = as_text(self.frame[name].filter(where))
            reason = f"not {kind} in {name!r}, such as {cells[0][:40]!r}"
            self.record(self.frame[ROW].filter(where), cells, reason, "cell")


def as_text(column: pl.Series) -> pl.Series:
    """Any flat column as text."""
    if column.dtype in (pl.Duration, pl.Binary, pl.Object):
        return pl.Series(column.name, [None if cell is None else str(cell) for cell in column], pl.String)
    return column.cast(pl.String)


def are_alike(names: Collection[str], others: Collection[str]) -> bool:
    """Whether two tables are parts of one, as they share most of their columns."""
    these, those = ({name.casefold() for name in part} for part in (names, others))
    return 3 * len(these & those) > 2 * len(these | those)


def unused(name: str, taken: Container[str]) -> str:
    """`name`, numbered if it is taken."""
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate
