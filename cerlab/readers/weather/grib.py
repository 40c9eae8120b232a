"""GRIB 1 and 2: list a file's fields from their headers, and decode one on request.

ecCodes does all the interpreting, but takes a millisecond over a header, and a month of forecasts has 50,000. So this
module finds the sections of each message itself, and asks ecCodes only about headers that it has not seen before.
"""

import mmap
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import eccodes
import numpy as np

from cerlab.core.errors import DataError
from cerlab.readers.weather.fields import NO_TIME, Field, Floats, Grid, Quantity, check_size

_MISSING = float(np.finfo(np.float32).max)
_LEVEL_UNITS = {"heightAboveGround": "m", "isobaricInhPa": "hPa", "isobaricInPa": "Pa"}
_PARAMETER_KEYS = {
    1: ("table2Version", "indicatorOfParameter"),
    2: ("discipline", "parameterCategory", "parameterNumber"),
}
_MEANS = (0, 1, 6)  # of an ensemble, in WMO code table 4.7. The others are spreads and extremes.
_NO_LIMIT = 1e9  # ecCodes gives a missing limit as a greater number.
# The usual product templates of GRIB 2, and where in section 4 each has the end of its period, if it has one.
_PERIOD_AT = {0: 34, 1: 37, 8: 34, 11: 37}


@dataclass(frozen=True, slots=True)
class Message:
    """The spans of a file that make up a message of one field. Calling it decodes the field."""

    path: str
    spans: tuple[slice, ...]
    checksum: int

    def __call__(self) -> Floats:
        with _mapped(self.path) as data, self.handle(data) as handle:
            points = _get(handle, "numberOfDataPoints", 0)
            if _get(handle, "numberOfValues", 0) > points or eccodes.codes_get_size(handle, "values") != points:
                raise ValueError("a field has more or fewer values than its grid has points")
            eccodes.codes_set(handle, "missingValue", _MISSING)
            values = _as_table(handle, eccodes.codes_get_values(handle), alternating=True)
        values[values == _MISSING] = np.nan
        return values

    @contextmanager
    def handle(self, data: mmap.mmap) -> Iterator[Any]:
        if _checksum(data, self.spans) != self.checksum:
            raise DataError(f"{self.path} has changed since it was read. Call read_weather again.")
        parts = [data[span] for span in self.spans]
        if len(parts) > 1:
            parts = [parts[0][:8], (sum(map(len, parts)) + 4).to_bytes(8), *parts[1:], b"7777"]
        handle = eccodes.codes_new_from_message(b"".join(parts))
        try:
            yield handle
        finally:
            eccodes.codes_release(handle)


def _checksum(data: mmap.mmap, spans: tuple[slice, ...]) -> int:
    return zlib.crc32(b"".join(data[span.start : min(span.stop, span.start + 64)] for span in spans))


@contextmanager
def _mapped(path: str) -> Iterator[mmap.mmap]:
    try:
        with Path(path).open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            yield data
    except (eccodes.CodesInternalError, ValueError, OverflowError) as error:
        raise DataError(f"{path} is damaged, or is not GRIB: {error}.") from error
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}.") from error


def _messages(data: mmap.mmap, path: str) -> Iterator[tuple[Message, object, object]]:
    """Each field, with the header bytes that say what it is, and those that say when."""
    end = 0
    while (start := data.find(b"GRIB", end)) >= 0:
        edition = int.from_bytes(data[start + 7 : start + 8]) or 2
        if edition not in (1, 2):
            raise ValueError(f"no edition {edition} is known")
        end = start + max(16, int.from_bytes(data[start + 8 : start + 16]) if edition == 2 else _length(data, start))
        if end > len(data):
            raise DataError(f"{path} is cut short in the middle of a GRIB message. Download it again.")
        if data[end - 4 : end] != b"7777":
            raise ValueError(f"the message at byte {start:,} does not end where it should")
        for spans in _split(data, start, end) if edition == 2 else [(slice(start, end),)]:
            keys = _keys(*(data[span] for span in spans[:5])) if edition == 2 else ((path, start),) * 2
            yield Message(path, spans, _checksum(data, spans)), *keys


def _length(data: mmap.mmap, start: int) -> int:
    """The length of a GRIB 1 message. Three bytes cannot tell that of a large one, which counts in 120s."""
    length = int.from_bytes(data[start + 4 : start + 7])
    if length < 2**23 or data[start + length - 4 : start + length] == b"7777":
        return length
    end = start + (length - 2**23) * 120 + 4
    found = data.rfind(b"7777", end - 128, end)
    return (found + 4 if found >= 0 else end) - start


def _split(data: mmap.mmap, start: int, end: int) -> Iterator[tuple[slice, ...]]:
    """Sections 0 to 7 of each field of a GRIB 2 message. Later fields repeat only the sections that differ."""
    sections, at = {0: slice(start, start + 16), 2: slice(0, 0)}, start + 16
    while at < end - 4:
        length, number = int.from_bytes(data[at : at + 4]), data[at + 4]
        if length < 5 or at + length > end - 4 or not 1 <= number <= 7 or (number == 7 and len(sections) < 7):
            raise ValueError(f"no section begins at byte {at:,}")
        if not (number == 6 and data[at + 5] == 254):  # 254 stands for the bitmap before
            sections[number] = slice(at, at + length)
        if number == 7:
            yield tuple(sections[number] for number in range(8))
        at += length


def _keys(indicator: bytes, origin: bytes, local: bytes, grid: bytes, product: bytes) -> tuple[object, object]:
    issued, step, period = origin[11:19], product[17:22], _PERIOD_AT.get(int.from_bytes(product[7:9]))
    timeless = product if period is None else product[:17] + product[22:period] + product[period + 7 :]
    what = indicator[6], origin[:12], local, grid, timeless
    return what, (issued, product) if period is None else (issued, step, product[period:])


class Scanner:
    """Lists fields, remembering the headers of all the files so far."""

    def __init__(self) -> None:
        self._whats: dict[object, tuple[Quantity, dict[str, Any], Grid] | None] = {}
        self._whens: dict[object, tuple[np.datetime64, np.datetime64, np.datetime64]] = {}
        self._grids: dict[str, Grid] = {}
        self._attrs: dict[tuple[object, ...], dict[str, Any]] = {}

    def fields(self, path: str) -> Iterator[Field]:
        with _mapped(path) as data:
            for message, what, when in _messages(data, path):
                if what not in self._whats or when not in self._whens:
                    with message.handle(data) as handle:
                        self._whats[what], self._whens[when] = self._describe(handle, path), _times(handle)
                if description := self._whats[what]:
                    yield Field(path, *description, *self._whens[when], message)

    def _describe(self, handle: Any, path: str) -> tuple[Quantity, dict[str, Any], Grid] | None:
        if _get(handle, "gridType", "") == "sh":  # Spherical harmonics have no points to look a place up in.
            return None
        name, kind, statistic = (_get(handle, key, "") for key in ("cfVarName", "typeOfLevel", "stepType"))
        codes = [_get(handle, key, 0) for key in _PARAMETER_KEYS[_get(handle, "edition", 0)]]
        is_unknown = name == "unknown"
        name = "_".join(map(str, ["parameter", *codes])) if is_unknown else name
        derived = _derived(handle)
        name += derived
        quantity = Quantity(name, _level(handle, kind), statistic, f"member{_get(handle, 'number', 0)}")
        key = (quantity, *codes)
        if key not in self._attrs:
            unit = _get(handle, "parameterUnits" if is_unknown else "units", "")
            self._attrs[key] = {
                "long_name": _get(handle, "name", ""),
                "units": "%" if "probability" in derived else unit,
                "wmo_parameter": "" if derived else _wmo_parameter(codes),
                "GRIB_cfVarName": name,
                "GRIB_shortName": _get(handle, "shortName", ""),
                "GRIB_typeOfLevel": kind,
                "GRIB_level": _get(handle, "level", 0.0),
                "GRIB_stepType": statistic,
            }
        digest = _get(handle, "md5GridSection", "")
        if digest not in self._grids:
            self._grids[digest] = _grid(handle, path)
        return quantity, self._attrs[key], self._grids[digest]


def _derived(handle: Any) -> str:
    """The ending of the name of a field that has a quantity's numbers, but is a statistic of an ensemble."""
    if eccodes.codes_is_defined(handle, "probabilityType"):
        limits = (_get(handle, key, 0.0) for key in ("lowerLimit", "upperLimit"))
        named = "".join(f"_{limit:g}" for limit in limits if abs(limit) < _NO_LIMIT)
        return f"_probability{_get(handle, 'probabilityType', 0)}{named}"
    if eccodes.codes_is_defined(handle, "percentileValue"):
        return f"_percentile{_get(handle, 'percentileValue', 0)}"
    code = _get(handle, "derivedForecast", 0)
    return "" if code in _MEANS else f"_derived{code}"


def _wmo_parameter(codes: list[int]) -> str:
    """A quantity's numbers, which all centres share. GRIB 1 has them only in its first three tables."""
    if len(codes) == len(_PARAMETER_KEYS[2]):
        return "-".join(map(str, codes))
    table, number = codes
    return f"grib1-{number}" if table <= 3 else ""


def _get(handle: Any, key: str, default: float | str) -> Any:
    return eccodes.codes_get(handle, key, type(default)) if eccodes.codes_is_defined(handle, key) else default


def _times(handle: Any) -> tuple[np.datetime64, np.datetime64, np.datetime64]:
    """When the field is valid, since when if it covers a period, and when it was issued."""

    def moment(key: str) -> np.datetime64:
        date, clock = _get(handle, f"{key}Date", 0), _get(handle, f"{key}Time", 0)
        return np.datetime64(datetime(date // 10000, date // 100 % 100, date % 100, clock // 100, clock % 100), "us")

    time, issued = moment("validity"), moment("data")
    if _get(handle, "stepType", "") == "instant":
        return time, NO_TIME, issued
    eccodes.codes_set(handle, "stepUnits", "s")
    return time, issued + np.timedelta64(_get(handle, "startStep", 0), "s"), issued


def _level(handle: Any, kind: str) -> str:
    if kind in _LEVEL_UNITS:
        return f"{_get(handle, 'level', 0.0):g}{_LEVEL_UNITS[kind]}"
    if kind == "unknown":
        kind = f"levelType{_get(handle, 'typeOfFirstFixedSurface', 0) or _get(handle, 'indicatorOfTypeOfLevel', 0)}"
    keys = ("topLevel", "bottomLevel") if kind.endswith("Layer") else ("level",)
    numbers = [_get(handle, key, 0.0) for key in keys]
    return kind + ("_".join(f"{number:g}" for number in numbers) if any(numbers) else "")


def _as_table(handle: Any, values: Floats, *, alternating: bool = False) -> Floats:
    """The values by row and column, if the grid has them. Only values, not positions, may come in alternating order."""
    rows, columns = _get(handle, "Nj", 0), _get(handle, "Ni", 0)
    if rows * columns != len(values):
        return values
    by_columns = _get(handle, "jPointsAreConsecutive", 0)
    lines = values.reshape(columns if by_columns else rows, -1)
    if alternating and _get(handle, "alternativeRowScanning", 0):
        lines[1::2] = lines[1::2, ::-1]
    return lines.T if by_columns else lines


def _grid(handle: Any, path: str) -> Grid:
    check_size(_get(handle, "numberOfDataPoints", 0), path)
    lat, lon = (_as_table(handle, eccodes.codes_get_array(handle, key)) for key in ("latitudes", "longitudes"))
    if lat.ndim == 2 and (lat == lat[:, :1]).all() and (lon == lon[:1]).all():
        return Grid(lat[:, 0].copy(), lon[0].copy(), has_axes=True)
    return Grid(lat, lon, has_axes=False)
