"""Text tables: CSV, TSV, and columns parted by spaces."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator

import polars as pl

from cerlab.readers.tables.layout import (
    HEAD_ROWS,
    Rows,
    column_names,
    extent,
    filled,
    find_layout,
    header_names,
    keep_table_rows,
    kind_of,
    without_blank_rows,
)
from cerlab.readers.tables.names import is_id, rank
from cerlab.readers.tables.ragged import SEPARATORS, Spill, with_header_split
from cerlab.readers.tables.sheet import MAX_COLUMNS, ROW, Sheet

HEAD = 1 << 20
_ALIGNED = "\t+"  # Runs of tabs that line the columns up for the eye.
_NAMES = {"\t": "tab", _ALIGNED: "runs of tabs", " ": "spaces"}


def read_delimited(sheet: Sheet, data: bytes) -> None:
    """Fill the sheet from UTF-8 text whose lines end in LF or CRLF."""
    lines = _first_lines(data, sheet.hints.header or 0)
    try:
        separator = sheet.separator = sheet.hints.separator or _find_separator(sheet, lines)
        sheet.decisions["separator"] = _NAMES.get(separator, repr(separator))
        rows = with_header_split(list(_split(lines, separator)), separator)
        layout = find_layout(sheet, rows)
        body = [row for row in rows[layout.body : layout.stop] if any(row)]
        header = header_names(rows, layout)
        spill = Spill(header, body, separator) if header and separator in SEPARATORS else None
        names = column_names(sheet, rows, layout, may_spill=bool(spill and spill.column is not None))
        data = _without_cut_line(sheet, data, separator, body, len(names))
        plain_top = all(line.count('"') % 2 == 0 for line in lines[: layout.body])
        frame = _read_regular(sheet, data, separator, names, layout.body, body) if plain_top else None
        frame = _read_irregular(sheet, data, separator, names, layout.body, spill) if frame is None else frame
    except csv.Error as error:
        raise sheet.error(f"a quotation mark is never closed, or the file is cut short ({error}).") from None
    sheet.frame = frame
    keep_table_rows(sheet)


def _first_lines(data: bytes, skipped: int) -> list[str]:
    """The lines that show the layout: the `skipped` ones above a header that the user names, and those that follow."""
    file = io.BytesIO(data)
    lines = list(itertools.islice(file, skipped))
    lines += file.readlines(HEAD)[:HEAD_ROWS]
    texts = (line.decode(errors="ignore") for line in lines)
    return ["" if re.match(r'"?sep=.\W*$|```\w*\s*$', text) else text for text in texts]


def _split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == _ALIGNED:
        return (re.split(r"\s*\t\s*", line.strip()) for line in lines)
    if separator == " ":
        lines = (line.strip().replace("\t", " ") for line in lines)
    return ([cell.strip() for cell in row] for row in csv.reader(lines, delimiter=separator, skipinitialspace=True))


def _find_separator(sheet: Sheet, lines: list[str]) -> str:
    """The first that parts most lines. Commas come last, as they also stand in numbers and names."""
    found: list[str] = []
    for separator in SEPARATORS:
        rows = with_header_split(list(_split(lines, separator)), separator)
        used = [row for row in rows if any(row)]
        last = used[len(used) // 2 :]
        if 2 * sum(len(row) > 1 for row in last) > len(last) and any(filled(row) > 1 for row in used):
            names = header_names(rows, find_layout(sheet, rows))
            if len(names) > 1 and not any(earlier in name for earlier in found for name in names):
                found = [separator]
                break
            found.append(separator)
    if not found:
        return " " if _is_parted_by_spaces([row for row in _split(lines, " ") if any(row)]) else ","
    extents = {part: {extent(row) for row in _split(lines, part) if any(row)} for part in (found[0], _ALIGNED)}
    return _ALIGNED if found[0] == "\t" and len(extents[_ALIGNED]) == 1 < len(extents["\t"]) else found[0]


def _is_parted_by_spaces(rows: Rows) -> bool:
    """Whether nearly all lines have as many words, or are those of a log, with a date and then several words."""
    if not rows or len(rows[0]) < 2:
        return False
    equal = Counter(map(len, rows)).most_common(1)[0][1]
    logged = sum(len(row) > 2 and kind_of(row[0]) == "date" for row in rows)
    return max(equal, logged) > 0.9 * len(rows)


def _without_cut_line(sheet: Sheet, data: bytes, separator: str, body: Rows, width: int) -> bytes:
    """A last line without a line end, and shorter than all before it, is what an interrupted copy leaves."""
    line = data[data.rfind(b"\n") + 1 :].decode(errors="replace")
    if not body or not line.strip() or re.match(r"(?i)\W*(?:#|```|total|sum|end\b)", line):
        return data
    cells = next(_split([line], separator))
    shortest = min((len(row) for row in body[:-1] if filled(row) > 1), default=width)
    ends_quoted_cell = line.count('"') % 2 and not data.count(b'"') % 2
    if len(cells) >= min(shortest, width) or ends_quoted_cell:
        return data
    cut_short(sheet, data.count(b"\n") + 1, line)
    return data[: data.rfind(b"\n") + 1]


def cut_short(sheet: Sheet, row: int, line: str) -> None:
    """Refuse a file whose last line is incomplete, unless the user allows it."""
    if not sheet.hints.allow_truncated:
        raise sheet.error(
            f"the file seems truncated: it stops within line {row}, {line[:80]!r}. "
            "Copy it again, or give allow_truncated=True to read the lines before."
        )
    sheet.record([row], [line], "cut short")


def _read_regular(
    sheet: Sheet, data: bytes, separator: str, names: list[str], skip: int, body: Rows
) -> pl.DataFrame | None:
    """The table at Polars' speed, or None if its rows differ in length or its quotes are not standard."""
    if separator in (" ", _ALIGNED) or not body or f'{separator} "'.encode() in data[:HEAD]:
        return None
    width = max(len(names), min(map(len, body)))
    text = {f"{at}": pl.String for at in range(width)}
    floats = {f"{at}": pl.Float64 for at, name in enumerate(names) if _is_plain_decimal(sheet, name, at, body)}
    for schema in (text | floats, text):
        try:
            frame = pl.read_csv(data, has_header=False, separator=separator, skip_rows=skip, schema=schema)
        except pl.exceptions.PolarsError:
            continue
        if frame[:, -1].has_nulls():
            # Polars pads short rows in silence; the number of separators gives them away.
            used = without_blank_rows(frame.with_row_index(ROW)).height
            above = sum(line.count(separator.encode()) for line in itertools.islice(io.BytesIO(data), skip))
            if data.count(separator.encode()) - above < used * (width - 1):
                return None
        if any(column.count() for column in frame[:, len(names) :]):
            return None
        if pl.Float64 in schema.values():
            sheet.marks.add(".")
        frame = frame[:, : len(names)]
        frame.columns = names
        return frame.with_row_index(ROW, skip + 1)
    return None


def _is_plain_decimal(sheet: Sheet, name: str, at: int, body: Rows) -> bool:
    """Whether the column can be parsed while it is read, as nothing depends on how its cells are written."""
    cells = [row[at] for row in body if at < len(row) and row[at]]
    as_text = [*sheet.hints.text, *(sheet.hints.columns.get(role) or "" for role in ("vehicle", "tag", "reader"))]
    is_time = name == sheet.hints.time or rank(name, "time")
    if is_time and (sheet.hints.time_format or any(re.match(r"0\d", cell) for cell in cells)):
        return False  # 08.30 may be a clock time.
    return (
        not (is_id(name) or rank(name, "vehicle") or name.casefold() in map(str.casefold, as_text))
        and all(re.fullmatch(r"-?[0-9]+(?:\.[0-9]+)?", cell) for cell in cells)
        and any(re.search(r"\.(?!\d{3}$)|^-?0\.", cell) or ("." in cell and sheet.separator == ",") for cell in cells)
    )


def _read_irregular(
    sheet: Sheet, data: bytes, separator: str, names: list[str], skip: int, spill: Spill | None
) -> pl.DataFrame:
    # An extra last line shows whether a quotation mark has swallowed the rest of the file.
    lines = itertools.chain(io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="\n"), ["", "end"])
    rows = enumerate(itertools.islice(_split(lines, separator), skip, None), skip + 1)
    # In a log without a header, some lines have more to say than others.
    may_grow = not sheet.has_header and separator in " \t"
    parts, long, short, mended = [], {}, [], []
    last_number, last_row = 0, ["end"]
    while batch := list(itertools.islice(rows, 50_000)):
        if may_grow:
            widest = max(extent(row) for _, row in batch)
            sheet.limit(widest, MAX_COLUMNS, "columns")
            names = [*names, *(f"column_{at + 1}" for at in range(len(names), widest))]
        kept = []
        last_number, last_row = batch[-1]
        for number, row in batch:
            if len(row) > len(names) and extent(row) > len(names):
                if joined := spill and spill.mended(row):
                    mended.append(number)
                    kept.append([number, *joined[: len(names)]])
                else:
                    long[number] = " | ".join(row)
            elif any(row) and not row[0].startswith("```"):
                if filled(row) > 1 and len(row) < len(names):
                    short.append(number)
                padding = [None] * (len(names) - len(row))
                kept.append([number, *row[: len(names)], *padding])
        parts.append(pl.DataFrame(kept, schema={ROW: pl.UInt32} | dict.fromkeys(names, pl.String), orient="row"))
    if last_row != ["end"] or not parts:
        raise csv.Error(f"row {last_number}")
    sheet.record(list(long), list(long.values()), "more cells than the table has columns")
    if spill and spill.column is not None and mended:
        sheet.say(
            f"{len(mended):,} row(s) have too many cells, which were joined in {names[spill.column]!r} "
            f"(first in row {mended[0]})."
        )
    if short:
        sheet.say(f"{len(short):,} row(s) have too few cells and were filled from the left (first in row {short[0]}).")
    frame = pl.concat(parts, how="diagonal", rechunk=True)
    frame = frame.filter(frame[ROW] != last_number)
    return frame.with_columns(pl.col(pl.String).replace("", None))
