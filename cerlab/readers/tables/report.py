"""What a load decided."""

import html
import weakref
from dataclasses import dataclass

import polars as pl

from cerlab.core.errors import DataError
from cerlab.readers.tables.sheet import Sheet

_ASIDE = pl.Schema({"file": pl.String(), "row": pl.Int64(), "reason": pl.String(), "text": pl.String()})
_REPORTS: dict[int, "LoadReport"] = {}


@dataclass(frozen=True, repr=False)
class LoadReport:
    """The decisions behind a loaded frame.

    Attributes:
        rows: How many rows were read.
        decisions: `file`, `about` and `decision`, for each thing that was decided.
        units: The unit of each column for which the files state one.
        set_aside: `file`, `row`, `reason` and `text`, for each row or cell that was left out.
        notes: What the reader warned of, beginning with what is lost or in doubt.
    """

    rows: int
    decisions: pl.DataFrame
    units: dict[str, str]
    set_aside: pl.DataFrame
    notes: list[str]

    def __repr__(self) -> str:
        lines = [f"{self.rows:,} rows from {self.decisions['file'].n_unique()} file(s)"]
        merged = self.decisions.group_by("about", "decision", maintain_order=True).len()
        several = self.decisions["file"].n_unique() > 1
        for about, decision, files in merged.head(60).rows():
            lines.append(f"  {about}: {decision}" + (f" ({files} file(s))" if several else ""))
        if self.units:
            lines.append("  units: " + ", ".join(f"{column} in {unit}" for column, unit in self.units.items()))
        return "\n".join([*lines, *self.notes[:60]])

    def _repr_html_(self) -> str:
        return f"<pre style='white-space: pre-wrap'>{html.escape(repr(self))}</pre>"


def load_report(frame: pl.DataFrame) -> LoadReport:
    r"""What a reader decided: columns, units, zone, and the rows set aside and why.

    Args:
        frame: The very frame that the reader returned, not a copy or a part of it.

    Returns:
        A `LoadReport`, which prints as a summary and has the details in `decisions` and `set_aside`.

    Examples:
        >>> from pathlib import Path
        >>> import cerlab
        >>> _ = Path("flow.csv").write_text("time;flow\n15.03.2024 10:00;1,5\n15.03.2024 10:05;2,5\n")
        >>> print(cerlab.load_report(cerlab.read_table("flow.csv")))
        2 rows from 1 file(s)
          format: text table
          separator: ';'
          header: row 1
          dates: day first
          time: from 'time'
          zone: none stated; times are as written
          decimal mark: comma
    """
    if id(frame) not in _REPORTS:
        raise DataError("load_report needs the very frame that a reader returned, before any filter or copy.")
    return _REPORTS[id(frame)]


def remember(frame: pl.DataFrame, sheets: list[Sheet]) -> LoadReport:
    """Make the report, and keep it for as long as the frame lives, which so can stay a plain Polars frame."""
    decisions = [(sheet.name, *decision) for sheet in sheets for decision in sheet.decisions.items()]
    notes = [(is_harmless, f"{sheet.name}: {note}") for sheet in sheets for note, is_harmless in sheet.notes.items()]
    report = _REPORTS[id(frame)] = LoadReport(
        frame.height,
        pl.DataFrame(decisions, schema=["file", "about", "decision"], orient="row"),
        {column: unit for sheet in sheets for column, unit in sheet.units.items() if column in frame.columns},
        pl.concat([_ASIDE.to_frame(), *(aside for sheet in sheets for aside in sheet.asides)]),
        [note for _, note in sorted(notes, key=lambda note: note[0])],
    )
    weakref.finalize(frame, _REPORTS.pop, id(frame))
    return report
