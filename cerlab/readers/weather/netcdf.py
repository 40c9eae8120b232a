"""NetCDF: list a file's fields, and decode one on request."""

import functools
import itertools
import math
from collections.abc import Hashable, Iterator
from pathlib import Path

import xarray as xr

from cerlab.core.errors import DataError
from cerlab.core.files import FileKind, read_head
from cerlab.readers.weather import classic
from cerlab.readers.weather import fields as cf
from cerlab.readers.weather.fields import Field, Floats, Quantity


def fields(path: str) -> Iterator[Field]:
    """The fields of the variables that have a grid and times. Each level or member is a quantity of its own."""
    version = Path(path).stat().st_mtime_ns
    dataset = _open(path, version)
    for name, variable in dataset.data_vars.items():
        located, slots = cf.grid_of(variable), list(cf.slots_of(variable))
        if located is None or not slots or variable.dtype.kind not in "biuf":
            continue
        grid, dims = located
        cf.check_size(math.prod(grid.shape), path)
        others = cf.other_dims(variable, dims, slots[0])
        for positions in itertools.product(*(range(variable.sizes[dim]) for dim in others)):
            at = dict(zip(others, positions, strict=True))
            level = "_".join(f"{dim}{variable[dim].values[at[dim]]}".removesuffix(".0") for dim in others)
            attrs = {**variable.attrs, "source_name": name, "aloft": int(cf.is_aloft(variable.isel(at)))}
            for time, since, issued, index in slots:
                read = functools.partial(_decode, path, version, name, index | at, dims)
                yield Field(path, Quantity(str(name), level), attrs, grid, time, since, issued, read)


def _decode(path: str, version: int, name: Hashable, index: dict[Hashable, int], dims: tuple[Hashable, ...]) -> Floats:
    if not Path(path).is_file() or Path(path).stat().st_mtime_ns != version:
        raise DataError(f"{path} has changed since it was read. Call read_weather again.")
    return cf.decode(_open(path, version).variables[name], index, dims, path)


# An open file keeps its unpacked chunks, which often span many times; a few are worth keeping, and no more.
@functools.lru_cache(maxsize=4)
def _open(path: str, version: int) -> xr.Dataset:
    try:
        if FileKind.of(read_head(Path(path))) is FileKind.CLASSIC_NETCDF:
            _check_whole(path)
        return cf.with_positions(xr.open_dataset(path, engine="netcdf4", cache=False, decode_timedelta=True))
    except (OSError, ValueError, TypeError, IndexError, RuntimeError) as error:
        raise DataError(f"{path} is cut short or damaged, or is not NetCDF: {error}") from error


def _check_whole(path: str) -> None:
    with Path(path).open("rb") as file:
        if not classic.is_whole(file):
            raise OSError("it lacks some of what its header lists.")
