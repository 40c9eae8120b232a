"""Where the table is among a file's first rows: titles, the header, a row of units, and the data."""

import re
from collections import Counter
from dataclasses import dataclass

import polars as pl

from cerlab.readers.tables.cells import MISSING, UNIT
from cerlab.readers.tables.sheet import MAX_COLUMNS, ROW, Sheet, unused

Rows = list[list[str]]
_KINDS = {
    "missing": re.compile(MISSING),
    "date": re.compile(r"\d{1,4}([-/.])\w{1,3}\1\d{2,4}|\d\d?:\d\d|.{0,24}\d{4},? +\d\d?:\d\d"),
    "number": re.compile(
        rf"[-+−(]?[.,]?\d[\d., ]*(?:[eE][+-]?\d+)?(?:[-)NSEW]|{UNIT})?$|(?i:(?:srid=\d+;)?point[ zm]*)\("
    ),
}
_UNIT_CELL = re.compile(rf"(?:[\[(].*[\])]|[-=_ ]+|{UNIT}|(?i:units?|utc|ph|degrees|[ymdhs\-/.: ]{{5,}}))$")


@dataclass
class Layout:
    """Positions among the rows, from 0."""

    header: int | None
    units: int | None
    body: int


def extent(row: list[str]) -> int:
    """The number of cells up to the last that holds something."""
    return max((at + 1 for at, cell in enumerate(row) if cell), default=0)


def filled(row: list[str]) -> int:
    return len(row) - row.count("")


def find_layout(sheet: Sheet, rows: Rows) -> Layout:
    """The header is the fullest row that does not look like the data below it."""
    sheet.limit(max(map(len, rows), default=0), MAX_COLUMNS, "columns")
    used = [at for at, row in enumerate(rows) if any(row)]
    if not used or (sheet.hints.header or 0) > len(rows):
        raise sheet.error("there is no table in it" + (f" at row {sheet.hints.header}." if used else "."))
    last = [rows[at] for at in used[len(used) // 2 :][-30:]]
    kinds = _column_kinds(last)
    above: list[int] = []
    first_data = len(rows)
    for at in used:
        same = [kind for column, kind in kinds.items() if column < len(rows[at]) and _kind(rows[at][column]) == kind]
        # Columns may be named by numbers, but a column of dates is not named by a date.
        numbered = "date" in kinds.values() and "date" not in same and not above
        if not same or (numbered and not any(re.search(r"\d[.,]\d|^$", cell) for cell in rows[at])):
            above.append(at)
        elif 2 * len(same) > len(kinds):
            first_data = at
            break
    usual = sorted(map(filled, last))[len(last) // 2]
    options = [at for at in above if 2 * filled(rows[at]) > usual and not _is_units(rows[at], at, above, rows)]
    header = max(options[:: -1 if kinds else 1], key=lambda at: filled(rows[at]), default=None)
    if sheet.hints.header is not None:
        header = sheet.hints.header - 1 if sheet.hints.header else None
    elif sheet.hints.names and not kinds:
        header = None
    if header is None:
        titles = [at for at in used if at < first_data and (at not in above or 2 * filled(rows[at]) > usual)]
        return Layout(None, None, min([*titles, first_data]) if kinds else used[0])
    has_units = header + 1 in above and _is_units(rows[header + 1], header + 1, above, rows)
    return Layout(header, header + 1 if has_units else None, header + 1 + has_units)


def column_names(sheet: Sheet, rows: Rows, layout: Layout) -> list[str]:
    """One distinct name for each column; the units row goes to `sheet.units`."""
    extents = sorted(extent(row) for row in rows[layout.body :] if any(row)) or [0]
    usual = extents[len(extents) // 2]
    written = rows[layout.header] if layout.header is not None else [""] * extents[len(extents) * 9 // 10]
    if usual > len(written) or not written:
        raise sheet.error(
            f"the header names {len(written)} columns, but most rows have {usual} cells. If decimal commas "
            "are mixed with commas between columns, save the file with semicolons; else give separator= or header=."
        )
    written = written[: max(extent(written), extents[-1])]
    if sheet.hints.names:
        if not usual <= len(sheet.hints.names) <= len(written):
            raise sheet.error(f"names= has {len(sheet.hints.names)} names for {len(written)} columns.")
        written = list(sheet.hints.names)
    names: list[str] = []
    for number, name in enumerate(written, 1):
        # Polars would take * and ^...$ for patterns.
        names.append(unused(re.sub(r"^\*$|^\^(?=.*\$$)", "", name) or f"column_{number}", names))
    if layout.units is not None:
        units = zip(names, rows[layout.units], strict=False)
        sheet.units |= {name: unit.strip("[]()") for name, unit in units if unit.strip("-=_ ")}
    sheet.has_header = layout.header is not None or bool(sheet.hints.names)
    sheet.decisions["header"] = "none" if layout.header is None else f"row {layout.header + 1}"
    return names


def without_blank_rows(frame: pl.DataFrame) -> pl.DataFrame:
    cells = frame.drop(ROW)
    if any(column.dtype != pl.String and not column.has_nulls() for column in cells):
        return frame
    blank = pl.DataFrame(
        column.str.strip_chars().fill_null("") == "" if column.dtype == pl.String else column.is_null()
        for column in cells
    )
    return frame.filter(~blank.select(pl.all_horizontal(pl.all())).to_series())


def _kind(cell: str) -> str:
    return next((kind for kind, pattern in _KINDS.items() if pattern.match(cell)), "text")


def _column_kinds(rows: Rows) -> dict[int, str]:
    """The columns that hold dates or numbers."""
    kinds = {}
    for column in range(max(map(len, rows))):
        seen = Counter(_kind(row[column]) for row in rows if column < len(row))
        kind = max(("date", "number"), key=seen.__getitem__)
        if seen[kind] >= max(seen["text"], 1):
            kinds[column] = kind
    return kinds


def _is_units(row: list[str], at: int, above: list[int], rows: Rows) -> bool:
    """Whether the row holds units or dashes, directly under a row at least as full."""
    under_header = at - 1 in above and filled(rows[at - 1]) >= filled(row)
    return under_header and 2 * sum(bool(_UNIT_CELL.match(cell)) for cell in row) >= filled(row)
