"""Excel and OpenDocument workbooks."""

import re
import zipfile
from datetime import datetime
from pathlib import Path

import polars as pl

from cerlab.core.errors import did_you_mean
from cerlab.readers.tables.layout import HEAD_ROWS, column_names, find_layout, keep_table_rows
from cerlab.readers.tables.names import stated_vehicle
from cerlab.readers.tables.sheet import ROW, Sheet, are_alike

MAX_WORKBOOK_CELLS = 30_000_000
MAX_WORKBOOK_BYTES = 1_000_000_000
_SETTINGS = "xl/workbook.xml"
_DAY_ZERO_1904 = datetime(1904, 1, 1)  # Old versions of Excel for the Mac count their days from here.


def read_workbook(book: Sheet, path: Path) -> list[Sheet]:
    """The sheet that the hints name, or else the longest and all others that have its columns."""
    import fastexcel

    try:
        if zipfile.is_zipfile(path):
            _inspect(book, path)
        reader = fastexcel.read_excel(path.read_bytes())
        wanted = book.hints.sheet
        if wanted and wanted not in reader.sheet_names:
            raise book.error(f"there is no sheet {wanted!r}.{did_you_mean(wanted, reader.sheet_names)}")
        pages = {
            name: reader.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            for name in ([wanted] if wanted else reader.sheet_names)
        }
        longest = max(pages, key=lambda name: pages[name].height)
        used = [name for name, page in pages.items() if page.height]
        header = _header(book, pages[longest])
        alike = [name for name in pages if name == longest or are_alike(header, _header(book, pages[name]))]
        # The text of a number is rounded, so numbers are taken from a second reading.
        exact = {name: reader.load_sheet(name, header_row=None, skip_rows=0, dtypes="float") for name in alike}
        sheets = [_sheet(book, name, pages[name], exact[name].to_polars(), len(alike) > 1) for name in alike]
    except (fastexcel.FastExcelError, zipfile.BadZipFile) as error:
        raise book.error(f"this is no workbook, or it is truncated ({str(error).splitlines()[0]}).") from None
    if others := [name for name in used if name not in alike]:
        read = f"the longest sheet, {longest!r}" if len(alike) == 1 else f"the {len(alike)} sheets like {longest!r}"
        sheets[0].say(f"read {read}, and not {', '.join(map(repr, others))}. Choose with sheet=.")
    return sheets


def _top(book: Sheet, page: pl.DataFrame) -> list[list[str]]:
    rows = page.head(HEAD_ROWS + (book.hints.header or 0)).rows()
    return [[(cell or "").strip() for cell in row] for row in rows]


def _header(book: Sheet, page: pl.DataFrame) -> list[str]:
    """The names of a page's columns. Pages without a header are told apart by their width."""
    rows = _top(book, page)
    if not any(map(any, rows)) or (book.hints.header or 0) > len(rows):
        return []
    header = find_layout(book, rows).header
    return [f"{page.width} columns"] if header is None else [name for name in rows[header] if name]


def _sheet(book: Sheet, name: str, page: pl.DataFrame, exact: pl.DataFrame, is_one_of_several: bool) -> Sheet:
    sheet = book.copy()
    if is_one_of_several:
        sheet.name, sheet.page = f"{book.name}, sheet {name!r}", name
    sheet.decisions["format"] = f"workbook, sheet {name!r}"
    rows = _top(book, page)
    layout = find_layout(sheet, rows)
    names = column_names(sheet, rows, layout)
    if book.hints.columns.get("vehicle") is not False:
        sheet.label = stated_vehicle(sheet) or sheet.page or book.label
    columns = []
    for title, text, number in zip(names, page[layout.body :], exact[layout.body :], strict=False):
        rounded = (text.cast(pl.Float64, strict=False) != number) & text.str.contains(r"^-?[\d.]+$")
        columns.append(number.cast(pl.String).zip_with(rounded.fill_null(False), text).alias(title))
    sheet.frame = pl.DataFrame(columns).with_row_index(ROW, layout.body + 1)
    keep_table_rows(sheet)
    return sheet


def _inspect(book: Sheet, path: Path) -> None:
    """Refuse a workbook that is too large, and note the day that it counts from."""
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        book.limit(unpacked, MAX_WORKBOOK_BYTES, "bytes in an unpacked workbook")
        for member in archive.namelist():
            with archive.open(member) as file:
                head = file.read(4096)
            # One stray cell far away makes the whole rectangle up to it take memory.
            if corner := re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', head):
                columns = sum((letter - 64) * 26**at for at, letter in enumerate(reversed(corner[1])))
                book.limit(columns * int(corner[2]), MAX_WORKBOOK_CELLS, "cells in a sheet")
            if member == _SETTINGS and re.search(rb'date1904="(?:1|true)"', head):
                book.day_zero = _DAY_ZERO_1904
