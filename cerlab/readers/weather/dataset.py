"""Weather files to one lazy dataset."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from tqdm.auto import tqdm
from xarray.backends import BackendArray
from xarray.core import indexing

from cerlab.core.archives import Kept, Member
from cerlab.core.errors import DataError, did_you_mean
from cerlab.core.files import FileKind, FilePath, find_files, read_head
from cerlab.readers.weather import grib, netcdf
from cerlab.readers.weather.fields import NO_TIME, Field, Floats, Grid, Quantity, is_placeholder

_INDEX = ".idx"  # Downloads and cfgrib both leave index files beside the data.
_NOTES = (".txt", ".md", ".json", ".xml", ".html")  # These may well speak of GRIB.
_NAMED_FOR_HEIGHT = re.compile(r"([a-z]+)(?:2|10|100|200)m?")


def read_weather(
    source: FilePath | Iterable[FilePath],
    *,
    fields: str | Iterable[str] | None = None,
    units: dict[str, str] | None = None,
) -> xr.Dataset:
    """GRIB and NetCDF files as one lazy dataset, with a variable for each quantity and level, and `time` in UTC.

    Args:
        source: A file, a folder, a pattern, or a list of them. Archives, such as ZIP and bzip2, are unpacked.
        fields: The variables to keep, such as "t2m" or "u_80m". All by default.
        units: The true unit of variables that the files label wrongly, as in `{"t2m": "C"}`.

    Returns:
        A dataset over `time` and the files' grid, for `add_weather` or `recognize`. A field is decoded when it is used.

    Examples:
        >>> from cerlab import fleet
        >>> weather = fleet.read_weather("datasets/fleet/weather.grib2")  # simulated
        >>> sorted(weather.data_vars)
        ['csnow', 't2m']
    """
    kept, scanner = Kept(_paths(source)), grib.Scanner()
    files = [file for file in kept.members if not _is_accessory(file)] or kept.members
    by_quantity: dict[Quantity, list[Field]] = defaultdict(list)
    for file in tqdm(files, "Reading weather", unit="file", delay=2, leave=False):
        for field in _fields(file, scanner):
            by_quantity[field.quantity].append(field)
    variables = {name: by_quantity[quantity] for quantity, name in _names(by_quantity).items()}
    if fields is not None:
        wanted = [_resolve(name, variables) for name in ([fields] if isinstance(fields, str) else fields)]
        variables = {name: variables[name] for name in wanted}
    dataset = _dataset(variables, {_resolve(name, variables): unit for name, unit in (units or {}).items()}, kept)
    return dataset.assign_attrs(files=len(files), time_zone="UTC")


def _paths(source: FilePath | Iterable[FilePath]) -> list[Path]:
    if isinstance(source, Iterable) and not isinstance(source, str | bytes):
        source = list(source)
    files = find_files(source, kind="weather file", in_folder="*", wanted=lambda file: file.suffix != _INDEX)
    return [file.absolute() for file in files]


def _format_of(path: Path) -> str | None:
    head = read_head(path)
    if FileKind.of(head) in (FileKind.CLASSIC_NETCDF, FileKind.HDF5):
        return "NetCDF"
    return "GRIB" if b"GRIB" in head else None  # A bulletin's heading may come before the first message.


def _is_accessory(file: Member) -> bool:
    """Whether a file in an archive only goes with the weather, as a license does."""
    return bool(file.inside) and (file.path.suffix in (_INDEX, *_NOTES) or not _format_of(file.path))


def _fields(file: Member, scanner: grib.Scanner) -> list[Field]:
    path, form = str(file.path), _format_of(file.path)
    if not form:
        raise DataError(f"{file.name} is {'neither GRIB nor NetCDF' if file.path.stat().st_size else 'empty'}.")
    try:
        fields = list(netcdf.fields(path) if form == "NetCDF" else scanner.fields(path))
    except DataError as error:
        if file.name == path:
            raise
        raise type(error)(str(error).replace(path, file.name)) from None
    if not fields:
        raise DataError(f"{file.name} holds no field with latitudes, longitudes and times in the ordinary calendar.")
    return fields if file.name == path else [replace(field, path=file.name) for field in fields]


def _family(name: str) -> str:
    """The name without its height: u for u10, and t for t2m."""
    match = _NAMED_FOR_HEIGHT.fullmatch(name)
    return match[1] if match else name


def _names(quantities: Iterable[Quantity]) -> dict[Quantity, str]:
    """The usual short name of each quantity, with whatever else it takes to tell it from its relatives."""
    families: dict[str, list[Quantity]] = defaultdict(list)
    for quantity in quantities:
        families[_family(quantity.name)].append(quantity)
    names = {}
    for family, relatives in families.items():
        for quantity in relatives:
            rivals = [other for other in relatives if quantity.name in (family, other.name)]
            twins = [other for other in rivals if (other.name, other.level) == (quantity.name, quantity.level)]
            parts = [quantity.name]
            if any(other.level != quantity.level for other in rivals):
                parts.append(quantity.level)
            if quantity.statistic != "instant" and len({twin.statistic for twin in twins}) > 1:
                parts.append(quantity.statistic)
            if len({twin.member for twin in twins}) > 1:
                parts.append(quantity.member)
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


def _dataset(variables: dict[str, list[Field]], units: dict[str, str], kept: Kept) -> xr.Dataset:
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
        best: dict[np.datetime64, Field] = {}
        for field in sorted(fields, key=_merit):
            best[field.time] = _or_earlier_run(field, best[field.time]) if field.time in best else field
        superseded += len(fields) - len(best)
        series = [best.get(time) for time in times]
        if first.quantity.statistic in ("accum", "avg"):
            coordinates[f"{name}_since"] = ("time", [field.since if field else NO_TIME for field in series])
        decoders = [field.decode if field else None for field in series]
        lazy = indexing.LazilyIndexedArray(_Series(decoders, first.grid.shape, kept))
        data[name] = xr.Variable(("time", *dims), lazy, first.attrs | ({"units": units[name]} if name in units else {}))
    return xr.Dataset(data, coordinates, {"fields_superseded": superseded})


def _merit(field: Field) -> tuple[bool, np.datetime64, np.datetime64]:
    """Of fields valid at one time: not a sum over no time at all, then the latest run, then the shortest period."""
    return bool(field.since != field.time), field.issued, field.time if np.isnat(field.since) else field.since


def _or_earlier_run(field: Field, earlier: Field) -> Field:
    """The field, but with the values of an earlier run where hour 0 of its own only holds their place."""
    if field.issued != field.time or earlier.issued == field.issued:
        return field

    def decode() -> Floats:
        values = field.decode()
        return earlier.decode() if is_placeholder(values) else values

    return replace(field, decode=decode)


def _add_grid(coordinates: dict[str, Any], grid: Grid, suffix: str) -> tuple[str, ...]:
    if grid.has_axes:
        names = ["latitude", "longitude"]
    elif grid.lat.ndim == 2:
        names = ["y", "x"]
    else:
        names = ["values"]
    dims = tuple(name + suffix for name in names)
    coordinates["latitude" + suffix] = (dims[:1] if grid.has_axes else dims, grid.lat, {"units": "degrees_north"})
    coordinates["longitude" + suffix] = (dims[1:] if grid.has_axes else dims, grid.lon, {"units": "degrees_east"})
    return dims


class _Series(BackendArray):
    """A variable that decodes a field whenever it is asked for one, and keeps none."""

    def __init__(self, decoders: Sequence[Callable[[], Floats] | None], shape: tuple[int, ...], kept: Kept) -> None:
        self._kept = kept  # The decoders may need files that were unpacked.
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
