"""Latitude and longitude, wherever and however a table holds them."""

import re
from itertools import pairwise

import polars as pl

from cerlab.readers.tables.cells import holds_numbers, numbers, text_of
from cerlab.readers.tables.names import find, lacks, words
from cerlab.readers.tables.sheet import Sheet

_NUMBER = r"([-+]?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)"
_WKT = rf"(?i)^(?:SRID=\d+;)?POINT\s*(?:Z|M|ZM)?\s*\(\s*{_NUMBER}\s+{_NUMBER}"
PAIR = r"^(?:geo:|[(\[])?([-+]?\d+\.\d+)°?\s*[,; ]\s*([-+]?\d+\.\d+)°?[)\]]?$"
_HEMISPHERES = {"NS": r"(?i)^n\W?s\b|^lat.*(?:ref|hemi|dir|ns)", "EW": r"(?i)^e\W?w\b|^lon.*(?:ref|hemi|dir|ew)"}
_LINE = r"(?i)^\s*(?:[(\[]\s*[(\[]\s*[-+]?\d|(?:SRID=\d+;)?(?:MULTI)?(?:LINESTRING|POLYGON))"
_LISTED_POINTS = r"^\s*\[\s*\{.*?\d\.\d+°?, ?-?\d+\.\d"
_SEXAGESIMAL = r"""^([-+]?)(\d+)\s*[°º]\s*([\d.]+)\s*['′’]\s*(?:([\d.]+)\s*(?:"|″|”|'')?)?$"""


def read_position(sheet: Sheet) -> None:
    """Make the columns `lat` and `lon`, and set aside the rows that have no usable position."""
    lat, lon, sources = _coordinates(sheet)
    known = lat.is_not_null() & lon.is_not_null()
    at_zero = (lat == 0) & (lon == 0)
    outside = known & ((lat.abs() > 90) | (lon < -180) | (lon > 360))
    if 2 * outside.sum() > (known & ~at_zero).sum():
        cause = "A spreadsheet may have dropped their decimal points, or they are projected. Export WGS 84 degrees."
        if (lon.abs() <= 90).all() and (lat.abs() <= 180).all():
            cause = "Latitude and longitude seem swapped: name them with lat= and lon=."
        example = sheet.example(sheet.frame[sources[0]], outside)
        raise sheet.error(f"most coordinates are out of range for degrees, such as {example}. {cause}")
    if len(known) and not known.any():
        raise sheet.error(
            f"{' and '.join(map(repr, sources))} hold no coordinates. Name the right columns with lat= and lon=."
        )
    wrapped = lon.zip_with((lon <= 180) | outside, lon - 360) if (lon > 180).any() else lon
    sheet.put("lat", lat, *sources)
    sheet.put("lon", wrapped)
    sheet.decisions["position"] = sheet.decisions.pop("lat")
    del sheet.decisions["lon"]
    sheet.set_aside(~known, "no position")
    sheet.set_aside(at_zero.filter(known), "at 0,0")
    sheet.set_aside(outside.filter(known & ~at_zero), "out of range")


def _coordinates(sheet: Sheet) -> tuple[pl.Series, pl.Series, list[str]]:
    lat, lon = find(sheet, "lat"), find(sheet, "lon")
    if lat and lat == lon:
        raise sheet.error(f"lat= and lon= both name {lat!r}.")
    if not (lat and lon):
        for name in sheet.columns:
            if pair := _from_one_column(sheet, name):
                return *pair, [name]
        _refuse_lines(sheet)
        if sheet.has_header or lat or lon:
            raise lacks(sheet, "longitude" if lat else "latitude", "lon=" if lat else "lat=")
        lat, lon = _without_header(sheet)
    elif words(lat) == ["y"] and "lat" not in sheet.hints.columns:
        sheet.mention(f"read {lon!r} as longitude and {lat!r} as latitude, in degrees.")
    (north, lat_sources), (east, lon_sources) = _degrees(sheet, lat, "NS"), _degrees(sheet, lon, "EW")
    return north, east, [*lat_sources, *lon_sources]


def _refuse_lines(sheet: Sheet) -> None:
    for name in sheet.columns:
        column = sheet.frame[name].drop_nulls().head(200)
        if column.dtype == pl.String and 2 * column.str.contains(f"{_LINE}|{_LISTED_POINTS}").sum() > len(column):
            raise sheet.error(
                f"each cell of {name!r} holds a whole line or area, a list of points without times of their own. "
                "That layout is not read. Make a row for each point first, with its time if it is a fix."
            )


def _from_one_column(sheet: Sheet, name: str) -> tuple[pl.Series, pl.Series] | None:
    if sheet.frame[name].dtype != pl.String:
        return None
    for pattern in (_WKT, PAIR):
        sample = text_of(sheet.frame[name].drop_nulls().head(200))
        if 2 * sample.str.contains(pattern).sum() > len(sample):
            first, second = (
                text_of(sheet.frame[name]).str.extract(pattern, group).cast(pl.Float64, strict=False)
                for group in (1, 2)
            )
            # WKT and GeoJSON's [x, y] put the longitude first; people put it last.
            lon_first = pattern == _WKT or sample.str.starts_with("[").all() or name.lower().startswith(("lon", "lng"))
            if pattern == PAIR:
                sheet.say(f"the pairs in {name!r} are read {'longitude' if lon_first else 'latitude'} first.")
            return (second, first) if lon_first else (first, second)
    return None


def _without_header(sheet: Sheet) -> tuple[str, str]:
    """The two adjacent columns that have the range of degrees and the most decimals."""
    decimals, beyond_the_poles = {}, set()
    for name in filter(lambda name: name.startswith("column_") and holds_numbers(sheet, name), sheet.columns):
        text = text_of(sheet.frame[name].head(1000)).str.replace(",", ".")
        size = text.cast(pl.Float64, strict=False).abs()
        if 2 * (size <= 180).sum() > len(size):
            decimals[name] = text.str.extract(r"\.(\d*[1-9])").str.len_chars().fill_null(0).sort()[len(text) * 3 // 4]
            if 2 * (size > 90).sum() > len(size):
                beyond_the_poles.add(name)
    pairs = {pair: min(decimals.get(name, 0) for name in pair) for pair in pairwise(sheet.columns)}
    found = [pair for pair, count in pairs.items() if count and count >= min(4, max(pairs.values()))]
    if len(found) != 1:
        raise lacks(sheet, "certain latitude and longitude", "lat= and lon=")
    lat, lon = found[0][::-1] if found[0][0] in beyond_the_poles else found[0]
    order = "latitude first" if (lat, lon) == found[0] else "longitude first, as the first is beyond 90"
    sheet.say(f"there is no header, so coordinates are read {order}. Hints can change lat={lat!r}, lon={lon!r}.")
    return lat, lon


def _degrees(sheet: Sheet, name: str, letters: str) -> tuple[pl.Series, list[str]]:
    """Signed degrees. The hemisphere may be a letter in the cell, in the next column, or in one named like `N/S`."""
    column, sources, letter = sheet.frame[name], [name], None
    if column.dtype == pl.String and column.str.contains(rf"^[{letters}] ?\d|\d\W*[{letters}]$|[°º]").any():
        text = text_of(column)
        letter = text.str.extract(f"(^[{letters}]|[{letters}]$)")
        text = text.str.strip_chars(letters + " °º")
        parts = text.str.replace_all(",", ".").str.extract_groups(_SEXAGESIMAL).struct.unnest()
        whole, minutes, seconds = (part.cast(pl.Float64, strict=False) for part in parts[:, 1:])
        exact = parts[:, 0] + (whole + minutes / 60 + seconds.fill_null(0) / 3600).cast(pl.String)
        values = numbers(sheet, name, exact.fill_null(text))
    else:
        values = numbers(sheet, name) / {"e6": 1e6, "e7": 1e7}.get("".join(words(name)[-1:]), 1)
    following = sheet.columns[sheet.columns.index(name) + 1 :][:1]
    named_so = [other for other in sheet.columns if re.search(_HEMISPHERES[letters], other) and other != name]
    for beside in dict.fromkeys([*following, *named_so]):
        cells = sheet.frame[beside]
        if cells.dtype == pl.String and cells.count() and text_of(cells).is_in(list(letters)).all():
            letter = text_of(cells)
            sources.append(beside)
            break
    if letter is not None:
        values = (-values.abs()).zip_with((letter == letters[1]).fill_null(False), values)
    return values, sources
