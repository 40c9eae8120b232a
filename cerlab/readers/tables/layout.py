"""Where the table is among a file's first rows: titles, the header, a row of units, and the data."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import polars as pl

from cerlab.readers.tables.cells import MISSING, UNIT, text_of
from cerlab.readers.tables.names import NO_RANK, rank, time_rank
from cerlab.readers.tables.sheet import MAX_COLUMNS, ROW, Sheet, are_alike, unused

Rows = list[list[str]]
HEAD_ROWS = 300  # The rows in which the header is looked for.
_SAMPLE = 30  # So many rows show what the columns hold.
_KINDS = {
    "missing": re.compile(MISSING),
    "date": re.compile(r"\d{1,4}([-/.])\w{1,3}\1\d{2,4}|\d\d?:\d\d|.{0,24}\d{4},? +\d\d?:\d\d"),
    "number": re.compile(
        rf"[-+−(]?[.,]?\d[\d., ]*(?:[eE][+-]?\d+)?(?:[-)NSEW]|{UNIT})?$|(?i:(?:srid=\d+;)?point[ zm]*)\("
    ),
}
_TIMES_ARE_IN = r"(?i:\btime(?:s|stamps)\b(?: \w+){0,2} (?:in|are)) ((?:UTC|GMT)(?:[+-][\d:]+)?|[A-Z]\w+/[\w/]+)"
_UNIT_WORDS = r"(?i:units?|utc|ph|degrees|deg ?[cft]|sec|m?volts?|meters|metres|percent|[ymdhs\-/.: ]{5,})"
_UNIT_CELL = re.compile(rf"(?:[\[(].*[\])]|[-=_ ]+|{UNIT}|{_UNIT_WORDS})$")


@dataclass
class Layout:
    """Positions among the rows, from 0. The table's rows are those from `body` up to `stop`."""

    header: int | None
    units: int | None
    body: int
    stop: int


def extent(row: list[str]) -> int:
    """The number of cells up to the last that holds something."""
    return max((at + 1 for at, cell in enumerate(row) if cell), default=0)


def filled(row: list[str]) -> int:
    return len(row) - row.count("")


def find_layout(sheet: Sheet, rows: Rows) -> Layout:
    """The header is the fullest row that does not look like the data below it."""
    sheet.limit(max(map(len, rows), default=0), MAX_COLUMNS, "columns")
    has_cells = any(map(any, rows))
    if not has_cells or (sheet.hints.header or 0) > len(rows):
        raise sheet.error("there is no table in it" + (f" at row {sheet.hints.header}." if has_cells else "."))
    block = _main_block(sheet, rows)
    used = [at for at in block if any(rows[at])]
    last = [rows[at] for at in used[len(used) // 2 :][-_SAMPLE:]]
    kinds = column_kinds(last)
    above, first_data = _above_the_data(rows, used, kinds)
    usual, widest = sorted(map(filled, last))[len(last) // 2], max(map(extent, last))
    options = [at for at in above if 2 * filled(rows[at]) > usual and not _is_units(at, above, rows)]
    if kinds:
        header = max(reversed(options), key=lambda at: _merit(rows[at], widest), default=None)
    else:
        header = max(options, key=lambda at: filled(rows[at]), default=None)
    if sheet.hints.header is not None:
        header = sheet.hints.header - 1 if sheet.hints.header else None
    elif sheet.hints.names and not kinds:
        header = None
    if header is None:
        titles = [at for at in used if at < first_data and (at not in above or 2 * filled(rows[at]) > usual)]
        return Layout(None, None, min([*titles, first_data]) if kinds else used[0], block.stop)
    # Where rows have dates, those without one under the header describe the columns: their units, "Avg" and the like.
    body = header + 1
    while "date" in kinds.values() and body in above and _describes(rows[body], rows[header]):
        body += 1
    units = next((at for at in range(header + 1, body) if _unit_cells(rows[at])), None)
    if header + 1 in above and _is_units(header + 1, above, rows):
        units, body = header + 1, max(body, header + 2)
    return Layout(header, units, body, block.stop)


def _above_the_data(rows: Rows, used: list[int], kinds: dict[int, str]) -> tuple[list[int], int]:
    """The rows that are unlike the data, and the first that is like it."""
    above: list[int] = []
    for at in used:
        same = [kind for column, kind in kinds.items() if column < len(rows[at]) and kind_of(rows[at][column]) == kind]
        # Columns may be named by numbers, but a column of dates is not named by a date.
        numbered = "date" in kinds.values() and "date" not in same and not above
        if not same or (numbered and not any(re.search(r"\d[.,]\d|^$", cell) for cell in rows[at])):
            above.append(at)
        elif 2 * len(same) > len(kinds):
            return above, at
    return above, len(rows)


def _merit(row: list[str], width: int) -> tuple[int, int, int]:
    """Of rows that name all the data's columns, the header names the time best, with the fewest units and repeats."""
    names_time = min(map(time_rank, row), default=NO_RANK)
    return min(filled(row), width), -names_time, -_unit_cells(row) - filled(row) + len(set(row) - {""})


def _describes(row: list[str], header: list[str]) -> bool:
    return extent(row) <= extent(header) and not _has_values(row)


class _Block(NamedTuple):
    """One of the tables in a file: its rows, and among them the last of those that name its columns."""

    rows: range
    header: int


def _blocks(rows: Rows) -> list[_Block]:
    """The tables that follow one another, each after an empty row and under a header of its own."""
    used = [at for at, row in enumerate(rows) if any(row)]
    headers: dict[int, int] = {}  # by the row in which each table begins
    start: int | None = None
    for at, following in pairwise(used):
        has_units = _holds_only_units(rows[following]) and following + 1 < len(rows)
        first_values = rows[following + 1 if has_units else following]
        if at == 0 or not any(rows[at - 1]):
            start = at
        if start is not None and _heads(rows[at], first_values):
            if not any(rows[at] == rows[header] for header in headers.values()):
                headers[start] = at
            start = None
        elif filled(rows[at]) > 1 and _has_values(rows[at]):
            start = None
    return [_Block(range(first, stop), headers[first]) for first, stop in pairwise([*headers, len(rows)])]


def _heads(row: list[str], following: list[str]) -> bool:
    names = [cell for cell in row if cell]
    are_names = len(set(names)) == len(names) >= max(2, filled(following) - 1) and set(map(kind_of, names)) == {"text"}
    return are_names and _has_values(following)


def _has_values(row: list[str]) -> bool:
    return any(kind_of(cell) in ("date", "number") for cell in row)


def _names_time(rows: Rows, block: _Block) -> bool:
    return any(rank(cell, "time") for row in rows[block.rows.start : block.header + 1] for cell in row)


def _main_block(sheet: Sheet, rows: Rows) -> range:
    """The rows of the table that header= names, or else of the longest, if possible one with times."""
    blocks = _blocks(rows)
    if sheet.hints.header and any(rows[sheet.hints.header - 1]):
        later = [block.rows.start for block in blocks if block.rows.start >= sheet.hints.header]
        return range(sheet.hints.header - 1, min(later, default=len(rows)))
    if len(blocks) < 2:
        return range(len(rows))
    return max(reversed(blocks), key=lambda block: (_names_time(rows, block), len(block.rows))).rows


def header_names(rows: Rows, layout: Layout) -> list[str]:
    """The header's cells as they are written, or none."""
    return [] if layout.header is None else rows[layout.header]


def column_names(sheet: Sheet, rows: Rows, layout: Layout, may_spill: bool = False) -> list[str]:
    """One distinct name for each column. The units row goes to `sheet.units`, and the title to `sheet.stated`.

    With `may_spill`, rows that are longer than the header are mended by the caller.
    """
    extents = sorted(extent(row) for row in rows[layout.body : layout.stop] if any(row)) or [0]
    usual = extents[len(extents) // 2]
    written = header_names(rows, layout) or [""] * extents[len(extents) * 9 // 10]
    if (usual > len(written) and not may_spill) or not written:
        raise sheet.error(
            f"the header names {len(written)} columns, but most rows have {usual} cells. If decimal commas "
            "are mixed with commas between columns, save the file with semicolons; else give separator= or header=."
        )
    written = written[: max(extent(written), extents[-1])]
    if sheet.hints.names:
        widest = len(written) if layout.header is not None else extents[-1]
        if not min(usual, len(written)) <= len(sheet.hints.names) <= widest:
            raise sheet.error(f"names= has {len(sheet.hints.names)} names for {len(written)} columns.")
        written = list(sheet.hints.names)
    distinct: dict[str, None] = {}
    for number, name in enumerate(written, 1):
        # Polars would take * and ^...$ for patterns.
        distinct[unused(re.sub(r"^\*$|^\^(?=.*\$$)", "", name) or f"column_{number}", distinct)] = None
    names = list(distinct)
    if layout.header is not None:
        sheet.unnamed = {name for name, cell in zip(names, written, strict=True) if not cell}
    if layout.units is not None:
        units = zip(names, rows[layout.units], strict=False)
        sheet.units |= {name: unit.strip("[]()") for name, unit in units if unit.strip("-=_ ")}
    sheet.has_header = layout.header is not None or bool(sheet.hints.names)
    sheet.decisions["header"] = "none" if layout.header is None else f"row {layout.header + 1}"
    _read_title(sheet, rows[: layout.body if layout.header is None else layout.header])
    return names


def _read_title(sheet: Sheet, rows: Rows) -> None:
    """Keep what the rows above the header state, as "key: value" or as a row of keys over a row of values."""
    for row in rows:
        cells = [cell for cell in row if cell]
        pair = re.split(r"\s*[:=]\s*", cells[0], maxsplit=1) if len(cells) == 1 else cells
        if len(pair) == 2:
            sheet.stated[pair[0].strip("#/: ")] = pair[1]
        if sentence := re.search(_TIMES_ARE_IN, " ".join(cells)):
            sheet.stated.setdefault("time zone", sentence[1])
    for block in _blocks(rows):
        keys, *below = rows[block.header : block.rows.stop]
        values = [row for row in below if not _holds_only_units(row)]
        if len(values) == 1 and filled(keys) > 2:
            sheet.stated |= dict(zip(keys, values[0], strict=False))
        elif len(values) > 1 and (filled(keys) > 2 or _names_time(rows, block)) and not sheet.hints.header:
            sheet.say(f"another table begins in row {block.header + 1}. Read it with header={block.header + 1}.")


def keep_table_rows(sheet: Sheet) -> None:
    """Drop the empty rows and the padding, and set aside any further table that follows after an empty row."""
    sheet.frame = without_blank_rows(sheet.frame)
    _set_aside_further_table(sheet)
    # A spreadsheet pads a table with empty cells to the width of another one, or of a title.
    padding = [name for name in sheet.unnamed.intersection(sheet.columns) if not text_of(sheet.frame[name]).count()]
    if len(padding) < len(sheet.columns):
        sheet.frame = sheet.frame.drop(padding)


def _set_aside_further_table(sheet: Sheet) -> None:
    frame = sheet.frame
    if frame.is_empty() or any(dtype != pl.String for dtype in frame.drop(ROW).dtypes):
        return
    cells = frame.drop(ROW)

    def row(at: int) -> list[str]:
        return [(cell or "").strip() for cell in cells.row(at)]

    after_gaps = (frame[ROW].diff() > 1).head(-1).arg_true()
    has_digits = pl.any_horizontal(pl.all().str.contains(r"^\W*\d")).fill_null(False)
    for at in after_gaps.filter(~cells[after_gaps].select(has_digits).to_series())[:HEAD_ROWS]:
        is_repeat = are_alike(list(filter(None, row(at))), sheet.columns) and filled(row(at)) == cells.width
        kinds = column_kinds([row(before) for before in range(max(0, at - _SAMPLE), at)])
        if not is_repeat and any(row(at)[column] for column in kinds) and _heads(row(at), row(at + 1)):
            first = frame[ROW][at]
            sheet.set_aside(frame[ROW] >= first, f"another table, which header={first} reads")
            return


def without_blank_rows(frame: pl.DataFrame) -> pl.DataFrame:
    cells = frame.drop(ROW)
    if any(column.dtype != pl.String and not column.has_nulls() for column in cells):
        return frame
    blank = [
        column.str.strip_chars().fill_null("") == "" if column.dtype == pl.String else column.is_null()
        for column in cells
    ]
    return frame.filter(~pl.DataFrame(blank).select(pl.all_horizontal(pl.all())).to_series())


def kind_of(cell: str) -> str:
    """Whether a cell is missing, a date, a number or text."""
    if cell.replace(".", "", 1).isdecimal():  # Most cells are, and the patterns take longer.
        return "number"
    return next((kind for kind, pattern in _KINDS.items() if pattern.match(cell)), "text")


def column_kinds(rows: Rows) -> dict[int, str]:
    """The columns that hold dates or numbers."""
    kinds = {}
    for column in range(max(map(len, rows))):
        seen = Counter(kind_of(row[column]) for row in rows if column < len(row))
        kind = max(("date", "number"), key=seen.__getitem__)
        if seen[kind] >= max(seen["text"], 1):
            kinds[column] = kind
    return kinds


def _is_units(at: int, above: list[int], rows: Rows) -> bool:
    """Whether the row holds units or dashes, directly under a row at least as full."""
    under_header = at - 1 in above and filled(rows[at - 1]) >= filled(rows[at])
    return under_header and 2 * _unit_cells(rows[at]) >= filled(rows[at])


def _holds_only_units(row: list[str]) -> bool:
    """Whether the row has nothing but units, dashes and empty cells."""
    return all(_UNIT_CELL.match(cell) and kind_of(cell) != "number" for cell in row if cell)


def _unit_cells(row: list[str]) -> int:
    return sum(bool(_UNIT_CELL.match(cell)) for cell in row)
