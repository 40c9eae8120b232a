"""Weather files to one lazy dataset."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from tqdm.auto import tqdm
from xarray.backends import BackendArray
from xarray.core import indexing

from cerlab.core.errors import DataError, did_you_mean
from cerlab.readers.weather import grib, netcdf
from cerlab.readers.weather.fields import NO_TIME, Field, Floats, Grid, Quantity

FilePath = str | os.PathLike[str]

_ARCHIVES = (b"PK\x03\x04", b"\x1f\x8b", b"BZh")
_NETCDF = (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF")
_NAMED_FOR_HEIGHT = re.compile(r"([a-z]+)(?:2|10|100|200)m?")


def read_weather(
    source: FilePath | Iterable[FilePath],
    *,
    fields: str | Iterable[str] | None = None,
    units: dict[str, str] | None = None,
) -> xr.Dataset:
    """GRIB and NetCDF files as one lazy dataset, with a variable for each quantity and level, and `time` in UTC.

    Args:
        source: A file, a folder, a pattern, or a list of them.
        fields: The variables to keep, such as "t2m" or "u_80m". All by default.
        units: The true unit of variables that the files label wrongly, as in `{"t2m": "C"}`.
    """
    paths, scanner = _paths(source), grib.Scanner()
    by_quantity: dict[Quantity, list[Field]] = defaultdict(list)
    for path in tqdm(paths, "Reading weather", unit="file", delay=2, leave=False):
        for field in _fields(path, scanner):
            by_quantity[field.quantity].append(field)
    variables = {name: by_quantity[quantity] for quantity, name in _names(by_quantity).items()}
    if fields is not None:
        wanted = [_resolve(name, variables) for name in ([fields] if isinstance(fields, str) else fields)]
        variables = {name: variables[name] for name in wanted}
    dataset = _dataset(variables, {_resolve(name, variables): unit for name, unit in (units or {}).items()})
    return dataset.assign_attrs(files=len(paths), time_zone="UTC")


def _paths(source: FilePath | Iterable[FilePath]) -> list[str]:
    paths: list[Path] = []
    for entry in source if isinstance(source, Iterable) and not isinstance(source, str | bytes) else [source]:
        if not isinstance(entry, str | os.PathLike):
            raise DataError(f"Weather is read from the paths of files, not from {type(entry).__name__}.")
        path = Path(entry).expanduser()
        pattern = str(Path(glob.escape(str(path)), "*") if path.is_dir() else path)
        matches = map(Path, sorted(glob.glob(pattern, recursive=True)))  # noqa: PTH207
        # Downloads and cfgrib both leave index files beside the data.
        found = [path] if path.is_file() else [file for file in matches if file.is_file() and file.suffix != ".idx"]
        if not found:
            raise DataError(f"No weather file is found at {entry}.")
        paths += found
    if not paths:
        raise DataError("The list of weather files is empty.")
    return list(dict.fromkeys(str(path.absolute()) for path in paths))


def _fields(path: str, scanner: grib.Scanner) -> list[Field]:
    try:
        with Path(path).open("rb") as file:
            head = file.read(4096)
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}.") from error
    if not head:
        raise DataError(f"{path} is empty.")
    if head.startswith(_ARCHIVES):
        raise DataError(f"{path} is a compressed archive. Unpack it, and read the GRIB or NetCDF files in it.")
    if not head.startswith(_NETCDF) and b"GRIB" not in head:
        raise DataError(f"{path} is neither GRIB nor NetCDF.")
    fields = list(netcdf.fields(path) if head.startswith(_NETCDF) else scanner.fields(path))
    if not fields:
        raise DataError(f"{path} holds no field with latitudes, longitudes and times in the ordinary calendar.")
    return fields


def _family(name: str) -> str:
    """The name without its height: u for u10, and t for t2m."""
    return match[1] if (match := _NAMED_FOR_HEIGHT.fullmatch(name)) else name


def _names(quantities: Iterable[Quantity]) -> dict[Quantity, str]:
    """The usual short name of each quantity, with whatever else it takes to tell it from its relatives."""
    families: dict[str, list[Quantity]] = defaultdict(list)
    for quantity in quantities:
        families[_family(quantity.name)].append(quantity)
    names = {}
    for family, relatives in families.items():
        for quantity in relatives:
            rivals = [other for other in relatives if quantity.name in (family, other.name)]
            twins = [other for other in rivals if other[:2] == quantity[:2]]
            parts = (
                quantity.name,
                any(other.level != quantity.level for other in rivals) and quantity.level,
                quantity.statistic != "instant" and len({twin.statistic for twin in twins}) > 1 and quantity.statistic,
                len({twin.member for twin in twins}) > 1 and quantity.member,
            )
            names[quantity] = "_".join(part for part in parts if part)
    return names


def _resolve(name: str, variables: dict[str, list[Field]]) -> str:
    if name in variables:
        return name
    matches = [
        known
        for known, (field, *_) in variables.items()
        if name in (field.quantity.name, _family(field.quantity.name), field.attrs.get("GRIB_shortName"))
    ]
    if not matches:
        raise DataError(f"The weather files have no field {name!r}.{did_you_mean(str(name), variables)}")
    if len(matches) > 1:
        levels = ", ".join(f"{match} ({variables[match][0].quantity.level})" for match in matches)
        raise DataError(f"The weather files have {name!r} more than once. Ask for one of: {levels}.")
    return matches[0]


def _dataset(variables: dict[str, list[Field]], units: dict[str, str]) -> xr.Dataset:
    times = np.unique(np.array([field.time for fields in variables.values() for field in fields], "M8[us]"))
    coordinates: dict[str, Any] = {"time": times}
    data, grids, superseded = {}, list[Grid](), 0
    for name, fields in variables.items():
        first = fields[0]
        for field in fields:
            if not field.grid.matches(first.grid):
                raise DataError(f"{name} is on one grid in {first.path} and another in {field.path}. Read them apart.")
            if field.attrs.get("units") != first.attrs.get("units") and name not in units:
                raise DataError(f"{name} has one unit in {first.path} and another in {field.path}. Read them apart.")
        if not any(grid.matches(first.grid) for grid in grids):
            grids.append(first.grid)
        number = next(number for number, grid in enumerate(grids) if grid.matches(first.grid))
        dims = _add_grid(coordinates, first.grid, f"_{number + 1}" if number else "")
        best = {field.time: field for field in sorted(fields, key=_merit)}
        superseded += len(fields) - len(best)
        series = [best.get(time) for time in times]
        if first.quantity.statistic == "accum":
            coordinates[f"{name}_since"] = ("time", [field.since if field else NO_TIME for field in series])
        decoders = [field.decode if field else None for field in series]
        lazy = indexing.LazilyIndexedArray(_Series(decoders, first.grid.shape))
        data[name] = xr.Variable(("time", *dims), lazy, first.attrs | ({"units": units[name]} if name in units else {}))
    return xr.Dataset(data, coordinates, {"fields_superseded": superseded})


def _merit(field: Field) -> tuple[bool, np.datetime64, np.datetime64]:
    """Of fields valid at one time: not a sum over no time at all, then the latest run, then the shortest period."""
    return bool(field.since != field.time), field.issued, field.time if np.isnat(field.since) else field.since


def _add_grid(coordinates: dict[str, Any], grid: Grid, suffix: str) -> tuple[str, ...]:
    names = ("latitude", "longitude") if grid.has_axes else ("y", "x") if grid.lat.ndim == 2 else ("values",)
    dims = tuple(name + suffix for name in names)
    coordinates["latitude" + suffix] = (dims[:1] if grid.has_axes else dims, grid.lat, {"units": "degrees_north"})
    coordinates["longitude" + suffix] = (dims[1:] if grid.has_axes else dims, grid.lon, {"units": "degrees_east"})
    return dims


class _Series(BackendArray):
    """A variable that decodes a field whenever it is asked for one, and keeps none."""

    def __init__(self, decoders: Sequence[Callable[[], Floats] | None], shape: tuple[int, ...]) -> None:
        self.decoders, self.shape, self.dtype = decoders, (len(decoders), *shape), np.dtype(np.float64)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER_1VECTOR, self._read)

    def _read(self, key: tuple[Any, ...]) -> Floats:
        chosen, absent = np.arange(self.shape[0])[key[0]], np.broadcast_to(np.nan, self.shape[1:])
        if chosen.ndim == 0:
            decode = self.decoders[chosen]
            return np.asarray((decode() if decode else absent.copy())[key[1:]])
        values = np.empty((len(chosen), *absent[key[1:]].shape))
        for row, index in enumerate(chosen):
            values[row] = self._read((index, *key[1:]))
        return values
