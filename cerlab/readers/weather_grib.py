"""GRIB 1 and 2: list a file's fields from their headers, and decode one on request."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import eccodes
import numpy as np

from cerlab.errors import DataError
from cerlab.readers.weather_fields import NO_TIME, Field, Floats, Grid, Quantity, check_size

_MISSING = float(np.finfo(np.float32).max)
_LEVEL_UNITS = {"heightAboveGround": "m", "isobaricInhPa": "hPa", "isobaricInPa": "Pa"}
_PARAMETER_KEYS = {
    1: ("centre", "table2Version", "indicatorOfParameter"),
    2: ("centre", "discipline", "parameterCategory", "parameterNumber"),
}
_SWITCH = threading.Lock()


@contextmanager
def _open(path: str) -> Iterator[BinaryIO]:
    """The file, with messages that hold several fields split up. That is a process-wide switch in ecCodes."""
    with _SWITCH, Path(path).open("rb") as file:
        eccodes.codes_grib_multi_support_on()
        try:
            yield file
        finally:
            eccodes.codes_grib_multi_support_reset_file(file)
            eccodes.codes_grib_multi_support_off()


@contextmanager
def _own_errors(path: str) -> Iterator[None]:
    try:
        yield
    except eccodes.PrematureEndOfFileError:
        raise DataError(f"{path} is cut short in the middle of a GRIB message. Download it again.") from None
    except (eccodes.CodesInternalError, ValueError, OverflowError) as error:
        raise DataError(f"{path} is damaged, or is not GRIB: {error}.") from error
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}.") from error


class Message(NamedTuple):
    """The place of a field in its file. Calling it decodes the field."""

    path: str
    offset: int
    part: int
    stamp: tuple[int, ...]
    shape: tuple[int, ...]

    def __call__(self) -> Floats:
        with _own_errors(self.path):
            with _open(self.path) as file:
                file.seek(self.offset)
                handles = [eccodes.codes_grib_new_from_file(file) for _ in range(self.part + 1)]
            try:
                handle = handles[-1]
                if handle is None or _stamp(handle) != self.stamp:
                    raise DataError(f"{self.path} has changed since it was read. Call read_weather again.")
                eccodes.codes_set(handle, "missingValue", _MISSING)
                values = eccodes.codes_get_values(handle)
                values[values == _MISSING] = np.nan
                values = _as_table(handle, values, self.shape)
                if values.ndim == 2 and _get(handle, "alternativeRowScanning", 0):
                    rows = values.T if _get(handle, "jPointsAreConsecutive", 0) else values
                    rows[1::2] = rows[1::2, ::-1]
                return values
            finally:
                for handle in filter(None, handles):
                    eccodes.codes_release(handle)


class Scanner:
    """Lists fields. Grids and parameter names are slow to work out, so each is looked up once for all files."""

    def __init__(self) -> None:
        self._grids: dict[str, Grid] = {}
        self._attrs: dict[tuple[object, ...], dict[str, Any]] = {}

    def fields(self, path: str) -> Iterator[Field]:
        previous, part = -1, 0
        with _own_errors(path), _open(path) as file:
            while (handle := eccodes.codes_grib_new_from_file(file)) is not None:
                try:
                    offset = eccodes.codes_get_long(handle, "offset")
                    previous, part = offset, part + 1 if offset == previous else 0
                    # Spherical harmonics have no points to look a place up in.
                    if eccodes.codes_get_string(handle, "gridType") != "sh":
                        yield self._field(handle, path, offset, part)
                finally:
                    eccodes.codes_release(handle)

    def _field(self, handle: Any, path: str, offset: int, part: int) -> Field:
        stamp, kind = _stamp(handle), eccodes.codes_get_string(handle, "typeOfLevel")
        statistic = eccodes.codes_get_string(handle, "stepType")
        name, level = eccodes.codes_get_string(handle, "cfVarName"), _level(handle, kind)
        parameter = stamp[4:]
        name = "_".join(map(str, ("parameter", *parameter[1:]))) if name == "unknown" else name
        if (key := (name, parameter, level, statistic)) not in self._attrs:
            self._attrs[key] = {
                "long_name": eccodes.codes_get_string(handle, "name"),
                "units": eccodes.codes_get_string(handle, "units"),
                "GRIB_cfVarName": name,
                "GRIB_shortName": eccodes.codes_get_string(handle, "shortName"),
                "GRIB_typeOfLevel": kind,
                "GRIB_level": _get(handle, "level", 0.0),
                "GRIB_stepType": statistic,
            }
        if (digest := eccodes.codes_get_string(handle, "md5GridSection")) not in self._grids:
            self._grids[digest] = _grid(handle, path)
        grid, member = self._grids[digest], _get(handle, "number", 0)
        issued, time, since = _moment(*stamp[:2]), _moment(*stamp[2:4]), NO_TIME
        if statistic != "instant":
            eccodes.codes_set(handle, "stepUnits", "s")
            since = issued + np.timedelta64(eccodes.codes_get_long(handle, "startStep"), "s")
        quantity = Quantity(name, level, statistic, f"member{member}")
        decode = Message(path, offset, part, stamp, grid.shape)
        return Field(path, quantity, self._attrs[key], grid, time, since, issued, decode)


def _get(handle: Any, key: str, default: float) -> Any:
    return eccodes.codes_get(handle, key, type(default)) if eccodes.codes_is_defined(handle, key) else default


def _stamp(handle: Any) -> tuple[int, ...]:
    """When the field was issued, when it is valid, and the codes of its parameter."""
    parameter = _PARAMETER_KEYS.get(eccodes.codes_get_long(handle, "edition"), ())
    keys = ("dataDate", "dataTime", "validityDate", "validityTime", *parameter)
    return tuple(eccodes.codes_get_long(handle, key) for key in keys)


def _moment(date: int, clock: int) -> np.datetime64:
    day = datetime(date // 10000, date // 100 % 100, date % 100)
    return np.datetime64(day + timedelta(hours=clock // 100, minutes=clock % 100), "us")


def _level(handle: Any, kind: str) -> str:
    if kind in _LEVEL_UNITS:
        return f"{_get(handle, 'level', 0.0):g}{_LEVEL_UNITS[kind]}"
    if kind == "unknown":
        kind = f"levelType{_get(handle, 'typeOfFirstFixedSurface', 0) or _get(handle, 'indicatorOfTypeOfLevel', 0)}"
    keys = ("topLevel", "bottomLevel") if kind.endswith("Layer") else ("level",)
    numbers = [_get(handle, key, 0.0) for key in keys]
    return kind + ("_".join(f"{number:g}" for number in numbers) if any(numbers) else "")


def _as_table(handle: Any, values: Floats, shape: tuple[int, ...]) -> Floats:
    by_columns = len(shape) == 2 and _get(handle, "jPointsAreConsecutive", 0)
    return values.reshape(shape[::-1]).T if by_columns else values.reshape(shape)


def _grid(handle: Any, path: str) -> Grid:
    points = eccodes.codes_get_long(handle, "numberOfDataPoints")
    check_size(points, path)
    rows, columns = _get(handle, "Nj", 0), _get(handle, "Ni", 0)
    shape = (rows, columns) if rows * columns == points else (points,)
    lat, lon = (_as_table(handle, eccodes.codes_get_array(handle, key), shape) for key in ("latitudes", "longitudes"))
    if lat.ndim == 2 and (lat == lat[:, :1]).all() and (lon == lon[:1]).all():
        return Grid(lat[:, 0].copy(), lon[0].copy(), has_axes=True)
    return Grid(lat, lon, has_axes=False)
