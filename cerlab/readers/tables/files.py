"""From what the user names to sheets of cells. A file's content tells its format, never its extension."""

import re
import zipfile
from pathlib import Path

import polars as pl

from cerlab.core.errors import LimitError, did_you_mean
from cerlab.core.files import FileKind, find_files, read_head
from cerlab.readers.tables.delimited import HEAD, read_delimited
from cerlab.readers.tables.hints import Hints
from cerlab.readers.tables.layout import column_names, find_layout, without_blank_rows
from cerlab.readers.tables.records import read_gpx, read_json, read_nmea
from cerlab.readers.tables.sheet import MAX_CELLS, MAX_COLUMNS, ROW, Sheet

MAX_BYTES = 3_000_000_000  # of one load
MAX_PARSED_BYTES = 200_000_000  # of a JSON, GPX or NMEA file, which takes many times its size in memory
MAX_WORKBOOK_CELLS = 30_000_000
MAX_WORKBOOK_BYTES = 1_000_000_000

_WEATHER = "a weather file, which read_weather reads"
_NO_TABLES = {
    FileKind.GRIB: _WEATHER,
    FileKind.CLASSIC_NETCDF: _WEATHER,
    FileKind.HDF5: _WEATHER,
    FileKind.COMPRESSED: "compressed; unpack it first",
    FileKind.PICTURE: "a picture or a PDF",
    FileKind.LFS_POINTER: "a Git LFS pointer; fetch the file that it stands for",
}


def paths_of(source: object) -> list[Path]:
    """The files that a path, a pattern or a list of them names, if they are few enough bytes for one load."""
    paths = find_files(source)
    name = f"{paths[0]} and the other files" if len(paths) > 1 else str(paths[0])
    Sheet(name, "", Hints()).limit(sum(path.stat().st_size for path in paths), MAX_BYTES, "bytes in one load")
    return paths


def read_file(sheet: Sheet, path: Path, places: bool) -> None:
    """Fill the sheet with the file's cells. Of a GPX file, `places` takes the waypoints."""
    head = read_head(path, HEAD)
    kind = FileKind.of(head)
    if kind in _NO_TABLES:
        raise sheet.error(f"this is no table: it is {_NO_TABLES[kind]}.")
    if kind is FileKind.PARQUET:
        _read_parquet(sheet, path)
    elif kind in (FileKind.ZIP, FileKind.OLD_WORKBOOK):
        _read_workbook(sheet, path)
    else:
        _read_text(sheet, path, head, places)


def _read_text(sheet: Sheet, path: Path, head: bytes, places: bool) -> None:
    if not sheet.hints.encoding and _is_binary(head[:4096]):
        raise sheet.error("this is neither text nor a known kind of table. If it is text, give encoding=.")
    form = sheet.decisions["format"] = _text_format(sheet, head)
    if form != "text table":
        sheet.limit(path.stat().st_size, MAX_PARSED_BYTES, f"bytes of {form}")
    elif len(head) == HEAD and not re.search(rb"[\r\n]", head):
        raise LimitError(f"{sheet.name}: its first line is past the limit of {HEAD:,} bytes.")
    data = _as_utf8(sheet, path.read_bytes())
    if form == "GPX":
        read_gpx(sheet, data.decode(), places)
    elif form == "JSON":
        read_json(sheet, _with_line_feeds(data).decode())
    elif form == "NMEA":
        read_nmea(sheet, _with_line_feeds(data).decode())
    else:
        read_delimited(sheet, _with_line_feeds(data))


def _is_binary(head: bytes) -> bool:
    is_utf16 = head.startswith((b"\xff\xfe", b"\xfe\xff"))
    control_characters = re.findall(rb"[\0-\x08\x0e-\x19]", head)
    return not is_utf16 and len(control_characters) > len(head) / 50


def _text_format(sheet: Sheet, head: bytes) -> str:
    # Without its zero bytes, the UTF-16 of these formats' first characters is ASCII.
    start = head[:16_384].replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    if not start:
        raise sheet.error("the file is empty.")
    if re.match(rb'(?:(?:```|//|#).*\s+)*(?:\{\s*["}]|\[\s*[{\[\]]|[{\[]\s*$)', start):
        return "JSON"
    if re.match(rb"<[?!a-zA-Z]", start):
        if b"<gpx" not in start:
            raise sheet.error("this is XML or a web page; of such files only GPX is read.")
        return "GPX"
    if re.search(rb"\$[GB][A-Z](?:RMC|GGA|GSV|GSA),", start):
        return "NMEA"
    return "text table"


def _with_line_feeds(data: bytes) -> bytes:
    has_bare_returns = b"\r" in data and data.count(b"\r") > data.count(b"\r\n")
    return re.sub(rb"\r*\n|\r", b"\n", data) if has_bare_returns else data


def _as_utf8(sheet: Sheet, data: bytes) -> bytes:
    if sheet.hints.encoding:
        try:
            return data.decode(sheet.hints.encoding).removeprefix("\ufeff").encode()
        except (UnicodeError, LookupError) as error:
            raise sheet.error(f"it cannot be read with encoding={sheet.hints.encoding!r}: {error}.") from None
    if data.isascii():
        return data
    from bs4.dammit import UnicodeDammit

    decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252", "latin-1"])
    sheet.decisions["encoding"] = encoding = str(decoded.original_encoding)
    if not encoding.startswith("utf"):
        sheet.say(f"not UTF-8, so read as {encoding}. If letters look wrong, give encoding=.")
    return (decoded.unicode_markup or "").encode()


def _read_parquet(sheet: Sheet, path: Path) -> None:
    sheet.decisions["format"], sheet.typed = "Parquet", True
    table = pl.scan_parquet(path, glob=False)
    columns = len(table.collect_schema())
    sheet.limit(columns, MAX_COLUMNS, "columns")
    sheet.limit(table.select(pl.len()).collect().item() * columns, MAX_CELLS, "cells")
    sheet.frame = table.collect().with_row_index(ROW, 1)


def _read_workbook(sheet: Sheet, path: Path) -> None:
    import fastexcel

    try:
        if zipfile.is_zipfile(path):
            _check_workbook_size(sheet, path)
        book = fastexcel.read_excel(path.read_bytes())
        wanted = sheet.hints.sheet
        if wanted and wanted not in book.sheet_names:
            raise sheet.error(f"there is no sheet {wanted!r}.{did_you_mean(wanted, book.sheet_names)}")
        pages = {
            name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            for name in ([wanted] if wanted else book.sheet_names)
        }
        name = max(pages, key=lambda name: pages[name].height)
        # The text of a number is rounded, so numbers are taken from a second reading.
        exact = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    except (fastexcel.FastExcelError, zipfile.BadZipFile) as error:
        raise sheet.error(f"this is no workbook, or it is truncated ({str(error).splitlines()[0]}).") from None
    others = [other for other, page in pages.items() if other != name and page.height]
    if others:
        sheet.say(f"read the longest sheet, {name!r}, and not {', '.join(map(repr, others))}. Choose with sheet=.")
    sheet.decisions["format"] = f"workbook, sheet {name!r}"
    rows = [[(cell or "").strip() for cell in row] for row in pages[name].head(300).rows()]
    layout = find_layout(sheet, rows)
    names = column_names(sheet, rows, layout)
    columns = []
    for title, text, number in zip(names, pages[name][layout.body :], exact[layout.body :], strict=False):
        rounded = (text.cast(pl.Float64, strict=False) != number) & text.str.contains(r"^-?[\d.]+$")
        columns.append(number.cast(pl.String).zip_with(rounded.fill_null(False), text).alias(title))
    sheet.frame = without_blank_rows(pl.DataFrame(columns).with_row_index(ROW, layout.body + 1))


def _check_workbook_size(sheet: Sheet, path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        sheet.limit(unpacked, MAX_WORKBOOK_BYTES, "bytes in an unpacked workbook")
        for member in archive.namelist():
            with archive.open(member) as file:
                # One stray cell far away makes the whole rectangle up to it take memory.
                if corner := re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', file.read(4096)):
                    columns = sum((letter - 64) * 26**at for at, letter in enumerate(reversed(corner[1])))
                    sheet.limit(columns * int(corner[2]), MAX_WORKBOOK_CELLS, "cells in a sheet")
