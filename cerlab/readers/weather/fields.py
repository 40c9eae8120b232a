"""What every source of weather comes down to: fields, each one quantity at one level and time on a grid."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from cerlab.core.errors import DataError, LimitError

Floats = NDArray[np.float64]
MAX_POINTS = 50_000_000
NO_TIME: np.datetime64 = np.datetime64("NaT", "us")

# Older ERA5 files have an axis for the final and the preliminary data, of which each time has one.
_VERSIONS = "expver"
_PRESSURE = {"pressure_level", "plev", "isobaricInhPa"}
_LATITUDE = {"latitude", "lat", "lats", "xlat", "nav_lat", "degrees_north"}
_LONGITUDE = {"longitude", "lon", "lons", "long", "xlong", "nav_lon", "degrees_east"}


class Grid(NamedTuple):
    """Two axes, or else the position of every point: as a table (Lambert, rotated) or as a list (reduced)."""

    lat: Floats
    lon: Floats
    has_axes: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.lat), len(self.lon)) if self.has_axes else self.lat.shape

    def matches(self, other: "Grid") -> bool:
        return self is other or (
            (self.has_axes, self.shape) == (other.has_axes, other.shape)
            and np.allclose(self.lat, other.lat, rtol=0, atol=1e-4, equal_nan=True)
            and np.allclose(self.lon, other.lon, rtol=0, atol=1e-4, equal_nan=True)
        )


class Quantity(NamedTuple):
    """What tells the variables of a dataset apart."""

    name: str
    level: str = ""
    statistic: str = "instant"
    member: str = ""


@dataclass(frozen=True, slots=True)
class Field:
    """One field, not yet decoded. It is valid at `time`, and if it is a sum or a mean it runs from `since`."""

    path: str
    quantity: Quantity
    attrs: dict[str, Any]
    grid: Grid
    time: np.datetime64
    since: np.datetime64
    issued: np.datetime64
    decode: Callable[[], Floats]


class Slot(NamedTuple):
    """Where in a variable the field of one time is."""

    time: np.datetime64
    since: np.datetime64
    issued: np.datetime64
    at: dict[Hashable, int]


def check_size(points: int, path: str) -> None:
    if points > MAX_POINTS:
        raise LimitError(f"{path} has a grid of {points:,} points; the limit is {MAX_POINTS:,}. Cut out a region.")


def with_positions(dataset: xr.Dataset) -> xr.Dataset:
    """The dataset with latitudes and longitudes as coordinates, where they were stored as data."""
    return dataset.set_coords([name for name in dataset.data_vars if str(name).lower() in _LATITUDE | _LONGITUDE])


def is_aloft(variable: xr.DataArray) -> bool:
    """Whether the variable is known to lie well above or below the ground."""
    attrs = variable.attrs
    if attrs.get("aloft") or attrs.get("GRIB_typeOfLevel", "surface") not in ("surface", "heightAboveGround"):
        return True
    heights = [attrs.get("GRIB_level", 0)]
    for name, coordinate in variable.coords.variables.items():
        if coordinate.attrs.get("units") in ("Pa", "hPa", "mb", "millibar", "millibars") or name in _PRESSURE:
            return True
        if str(name).startswith("height"):
            heights.append(coordinate.values.min())
    return bool(max(heights) > 10)


def grid_of(variable: xr.DataArray) -> tuple[Grid, tuple[Hashable, ...]] | None:
    """The variable's grid and the dimensions that span it, if it has latitudes and longitudes."""
    lat, lon = _coordinate(variable, _LATITUDE), _coordinate(variable, _LONGITUDE)
    if lat is None or lon is None:
        return None
    has_axes = lat.dims != lon.dims and lat.ndim == lon.ndim == 1
    if not has_axes and not (lat.ndim in (1, 2) and set(lat.dims) == set(lon.dims)):
        return None
    lon = lon if has_axes else lon.transpose(*lat.dims)
    grid = Grid(np.asarray(lat, np.float64), np.asarray(lon, np.float64), has_axes)
    return grid, (lat.dims + lon.dims if has_axes else lat.dims)


def _coordinate(variable: xr.DataArray, names: set[str]) -> xr.Variable | None:
    for name, coordinate in variable.coords.variables.items():
        if names & {str(name).lower(), str(coordinate.attrs.get("standard_name")), str(coordinate.attrs.get("units"))}:
            return cast(xr.Variable, coordinate)
    return None


def slots_of(variable: xr.DataArray) -> Iterator[Slot]:
    """The variable's times, in UTC. A forecast may give them as a run and a step."""
    coordinates = {str(name): coordinate for name, coordinate in variable.coords.variables.items()}
    dated = {name: _utc(coordinate) for name, coordinate in coordinates.items() if coordinate.dtype.kind == "M"}
    since = dated.pop(f"{variable.name}_since", xr.Variable((), NO_TIME))
    dated = {name: coordinate for name, coordinate in dated.items() if not name.endswith("_since")}
    if not dated:
        return
    runs = [name for name in dated if coordinates[name].attrs.get("standard_name") == "forecast_reference_time"]
    name = max(dated, key=lambda name: (name == "valid_time", name not in runs, name == "time"))
    steps = [coordinate for coordinate in coordinates.values() if coordinate.dtype.kind == "m"]
    valid = dated[name] + steps[0] if steps and name != "valid_time" and (name in runs or not runs) else dated[name]
    issued = dated[runs[0]] if runs else dated.get("time", valid)
    sizes = {**valid.sizes, **issued.sizes}
    times = [part.set_dims(sizes).values.astype("M8[us]") for part in (valid, since, issued)]
    for index in np.ndindex(times[0].shape):
        if not np.isnat(times[0][index]):
            yield Slot(times[0][index], times[1][index], times[2][index], dict(zip(sizes, index, strict=True)))


def _utc(coordinate: xr.Variable) -> xr.Variable:
    return xr.Variable(coordinate.dims, np.asarray(coordinate.data, dtype="M8[us]"))


def decode(variable: xr.Variable, index: dict[Hashable, int], dims: tuple[Hashable, ...], name: str) -> Floats:
    """The values of one field of an xarray variable."""
    try:
        values = np.asarray(variable.isel(index).load().transpose(..., *dims).values, np.float64)
    except (OSError, RuntimeError, ValueError) as error:
        raise DataError(f"{name} cannot be decoded: {error}") from error
    return np.fmax.reduce(values) if values.ndim > len(dims) else values


def other_dims(variable: xr.DataArray, grid_dims: tuple[Hashable, ...], slot: Slot) -> list[Hashable]:
    """The dimensions of a `variable`, such as levels, that neither its `grid_dims` nor a `slot` account for."""
    return [dim for dim in variable.dims if dim not in (*grid_dims, *slot.at, _VERSIONS)]


def is_placeholder(values: Floats) -> bool:
    """Whether the `values` of a run's hour 0 are all zero, as where a model has not yet let anything fall."""
    return not np.nan_to_num(values).any()
