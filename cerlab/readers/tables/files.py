"""From what the user names to sheets of cells. A file's content tells its format, never its extension."""

import re
from pathlib import Path

import polars as pl

from cerlab.core.errors import LimitError
from cerlab.core.files import FileKind, read_head
from cerlab.readers.geodata.staging import FORMATS
from cerlab.readers.tables.delimited import HEAD, read_delimited
from cerlab.readers.tables.features import read_features
from cerlab.readers.tables.markup import has_tracks, read_xml
from cerlab.readers.tables.receivers import read_gpx, read_nmea
from cerlab.readers.tables.records import read_json
from cerlab.readers.tables.sheet import MAX_CELLS, MAX_COLUMNS, ROW, Sheet
from cerlab.readers.tables.subtitles import TIMING, read_subtitles
from cerlab.readers.tables.workbooks import read_workbook

MAX_PARSED_BYTES = 200_000_000  # of JSON, XML, NMEA or subtitles, which take many times their size in memory
_SNIFFED_BYTES = 16_384  # So many show the format of a text.
_MOST_CONTROLS = 0.02  # The share of control characters beyond which a file is no text.
_OTHER_LINE_ENDS = re.compile(rb"\r(?:\r+\n|(?!\n))")

_WEATHER = "a weather file, which read_weather reads"
_NO_TABLES = {
    FileKind.GRIB: _WEATHER,
    FileKind.CLASSIC_NETCDF: _WEATHER,
    FileKind.HDF5: _WEATHER,
    FileKind.PICTURE: "a picture or a PDF",
    FileKind.LFS_POINTER: "a Git LFS pointer; fetch the file that it stands for",
}
_TEXT_READERS = {"GPX": read_gpx, "JSON": read_json, "NMEA": read_nmea, "subtitles": read_subtitles, "XML": read_xml}


def read_file(sheet: Sheet, path: Path) -> list[Sheet]:
    """The file's cells, in `sheet` or for a workbook in copies of it."""
    head = read_head(path, HEAD)
    kind = FileKind.of(head)
    if kind in _NO_TABLES:
        raise sheet.error(f"this is no table: it is {_NO_TABLES[kind]}.")
    if kind in (FileKind.ZIP, FileKind.OLD_WORKBOOK):
        return read_workbook(sheet, path)
    if kind is FileKind.PARQUET:
        _read_parquet(sheet, path)
    elif _is_for_gdal(sheet, path, kind, head):
        sheet.decisions["format"] = FORMATS[kind]
        read_features(sheet, path)
    else:
        _read_text(sheet, path, head)
    return [sheet]


def _is_for_gdal(sheet: Sheet, path: Path, kind: FileKind, head: bytes) -> bool:
    """Whether the file is GDAL's to read. It would lose the times along a line, in KML and in GeoJSON."""
    if kind is FileKind.JSON_OBJECT:
        is_projected = re.search(rb'"crs"\s*:\s*\{[^}]*EPSG:+(?!4326\b)\d', head) and b'"Feature' in head
        return bool(is_projected or sheet.hints.crs)
    if kind is FileKind.KML and not sheet.of_places:
        sheet.limit(path.stat().st_size, MAX_PARSED_BYTES, "bytes of XML")
        return not has_tracks(path.read_bytes())
    return kind in FORMATS


def _read_text(sheet: Sheet, path: Path, head: bytes) -> None:
    start = _as_utf8(sheet.copy(), head[:_SNIFFED_BYTES], errors="replace")  # It may end within a letter.
    form = sheet.decisions["format"] = _text_format(sheet, start.lstrip())
    if form in _TEXT_READERS:
        sheet.limit(path.stat().st_size, MAX_PARSED_BYTES, f"bytes of {form}")
        _TEXT_READERS[form](sheet, as_lines(sheet, path.read_bytes()).decode())
    elif len(head) < HEAD or re.search(rb"[\r\n]", head):
        read_delimited(sheet, as_lines(sheet, path.read_bytes()))
    else:
        raise LimitError(f"{sheet.name}: its first line is past the limit of {HEAD:,} bytes.")


def _text_format(sheet: Sheet, start: bytes) -> str:
    if not start:
        raise sheet.error("the file is empty.")
    control_characters = re.findall(rb"[\0-\x08\x0e-\x19]", start)
    if len(control_characters) > _MOST_CONTROLS * len(start) and not sheet.hints.encoding:
        raise sheet.error("this is neither text nor a known kind of table. If it is text, give encoding=.")
    if re.match(rb'(?:(?:```|//|#).*\s+)*(?:\{\s*["}]|\[\s*[{\[\]]|[{\[]\s*$)', start):
        return "JSON"
    if re.match(rb"<[?!a-zA-Z]", start):
        if re.search(rb"(?i)<(?:!doctype )?html", start[:1024]):
            raise sheet.error("this is a web page, as a failed download leaves one, and no table.")
        return "GPX" if b"<gpx" in start else "XML"
    if re.match(rb"WEBVTT|(?:\d+\s+)?" + TIMING.encode(), start):
        return "subtitles"
    if re.search(rb"\$[GB][A-Z](?:RMC|GGA|GLL|GSV|GSA),", start):
        return "NMEA"
    return "text table"


def as_lines(sheet: Sheet, data: bytes) -> bytes:
    """The text in UTF-8 and with lines that end in LF or CRLF, which is all that Polars reads."""
    text = _as_utf8(sheet, data)
    return _OTHER_LINE_ENDS.sub(b"\n", text) if b"\r" in text else text


def _as_utf8(sheet: Sheet, data: bytes, errors: str = "strict") -> bytes:
    if sheet.hints.encoding:
        try:
            return data.decode(sheet.hints.encoding, errors).removeprefix("\ufeff").encode()
        except (UnicodeError, LookupError) as error:
            raise sheet.error(f"it cannot be read with encoding={sheet.hints.encoding!r}: {error}.") from None
    if data.isascii():  # Decoding a large file would double its memory.
        return data
    from bs4.dammit import UnicodeDammit

    decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252", "latin-1"])
    sheet.decisions["encoding"] = encoding = str(decoded.original_encoding)
    if not encoding.startswith("utf"):
        sheet.mention(f"not UTF-8, so read as {encoding}. If letters look wrong, give encoding=.")
    return (decoded.unicode_markup or "").encode()


def _read_parquet(sheet: Sheet, path: Path) -> None:
    sheet.decisions["format"], sheet.typed = "Parquet", True
    table = pl.scan_parquet(path, glob=False)
    columns = len(table.collect_schema())
    sheet.limit(columns, MAX_COLUMNS, "columns")
    sheet.limit(table.select(pl.len()).collect().item() * columns, MAX_CELLS, "cells")
    sheet.frame = table.collect().with_row_index(ROW, 1)
