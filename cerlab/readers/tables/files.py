"""From what the user names to sheets of cells. A file's content tells its format, never its extension."""

import glob
import os
import re
import zipfile
from pathlib import Path

import polars as pl

from cerlab.core.errors import DataError, LimitError, did_you_mean
from cerlab.readers.tables.delimited import HEAD, read_delimited
from cerlab.readers.tables.layout import column_names, find_layout, without_blank_rows
from cerlab.readers.tables.records import read_gpx, read_json, read_nmea
from cerlab.readers.tables.sheet import MAX_CELLS, MAX_COLUMNS, ROW, Hints, Sheet

MAX_BYTES = 3_000_000_000  # of one load
MAX_PARSED_BYTES = 200_000_000  # of a JSON, GPX or NMEA file, which takes many times its size in memory
MAX_WORKBOOK_CELLS = 30_000_000
MAX_WORKBOOK_BYTES = 1_000_000_000

_OTHER_KINDS = {
    rb"GRIB|CDF[\x01\x02\x05]|\x89HDF": "a weather file, which read_weather reads",
    rb"\x1f\x8b|BZh\d1|\xfd7zXZ|7z\xbc\xaf|\x28\xb5\x2f\xfd": "compressed; unpack it first",
    rb"%PDF|\x89PNG|\xff\xd8\xff|GIF8": "a picture or a PDF",
    rb"version https://git-lfs": "a Git LFS pointer; fetch the file that it stands for",
}


def paths_of(source: object) -> list[Path]:
    """The files that a path, a pattern or a list of them names, each once."""
    paths: dict[Path, Path] = {}
    for item in source if isinstance(source, list | tuple) else [source]:
        if not isinstance(item, str | os.PathLike):
            raise DataError(f"Expected a path, a pattern, a list of them or a frame, not {type(item).__name__}.")
        path = Path(item).expanduser()
        matches = [path] if path.is_file() else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
        if path.is_dir():
            raise DataError(f"{item} is a folder. Name its files with a pattern, such as '{path / '*.csv'}'.")
        if not any(match.is_file() for match in matches):
            beside = [file.name for file in path.parent.glob("*")]
            raise DataError(f"There is no file {item}.{did_you_mean(path.name, beside).partition(' Known')[0]}")
        paths |= {match.resolve(): match for match in matches if match.is_file()}
    if not paths:
        raise DataError("The list of files is empty.")
    name = f"{next(iter(paths.values()))}{' and the other files' if len(paths) > 1 else ''}"
    Sheet(name, "", Hints()).limit(sum(path.stat().st_size for path in paths), MAX_BYTES, "bytes in one load")
    return list(paths.values())


def read_file(sheet: Sheet, path: Path, places: bool) -> None:
    """Fill the sheet with the file's cells. Of a GPX file, `places` takes the waypoints."""
    with path.open("rb") as file:
        head = file.read(HEAD)
    for magic, kind in _OTHER_KINDS.items():
        if re.match(magic, head):
            raise sheet.error(f"this is no table: it is {kind}.")
    if head.startswith(b"PAR1"):
        return _read_parquet(sheet, path)
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _read_workbook(sheet, path)
    if (
        not sheet.hints.encoding
        and not head.startswith((b"\xff\xfe", b"\xfe\xff"))
        and len(re.findall(rb"[\0-\x08\x0e-\x19]", head[:4096])) > len(head[:4096]) / 50
    ):
        raise sheet.error("this is neither text nor a known kind of table. If it is text, give encoding=.")
    start = head[: 1 << 14].replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    if not start:
        raise sheet.error("the file is empty.")
    if re.match(rb'(?:(?:```|//|#).*\s+)*(?:\{\s*["}]|\[\s*[{\[\]]|[{\[]\s*$)', start):
        kind = "JSON"
    elif re.match(rb"<[?!a-zA-Z]", start):
        kind = "GPX"
        if b"<gpx" not in start:
            raise sheet.error("this is XML or a web page; of such files only GPX is read.")
    else:
        kind = "NMEA" if re.search(rb"\$[GB][A-Z](?:RMC|GGA|GSV|GSA),", start) else "text table"
    sheet.decisions["format"] = kind
    if kind != "text table":
        sheet.limit(path.stat().st_size, MAX_PARSED_BYTES, f"bytes of {kind}")
    elif len(head) == HEAD and not re.search(rb"[\r\n]", head):
        raise LimitError(f"{sheet.name}: its first line is past the limit of {HEAD:,} bytes.")
    data = _as_utf8(sheet, path.read_bytes())
    if kind == "GPX":
        return read_gpx(sheet, data.decode(), places)
    if b"\r" in data and data.count(b"\r") > data.count(b"\r\n"):
        data = re.sub(rb"\r*\n|\r", b"\n", data)
    if kind == "text table":
        return read_delimited(sheet, data)
    return (read_json if kind == "JSON" else read_nmea)(sheet, data.decode())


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
    if others := [other for other, page in pages.items() if other != name and page.height]:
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
