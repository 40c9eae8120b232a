"""The weather at each fix: the temperature, and whether something frozen is falling."""

from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import xarray as xr
from numpy.typing import NDArray
from tqdm.auto import tqdm

from cerlab.core.columns import Frame, Numbers, Times, check
from cerlab.core.compiled import kernel
from cerlab.core.errors import DataError
from cerlab.core.files import Files
from cerlab.core.time import Clock, Duration, to_micros
from cerlab.fleet.fixes import check_zone
from cerlab.fleet.weather.grid import Indices, nearest_points
from cerlab.fleet.weather.roles import (
    ANY_KIND,
    FREEZING_RAIN,
    ICE_PELLETS,
    PARTS_OF_PRECIPITATION,
    PRECIPITATION,
    SNOW,
    TEMPERATURE,
    Role,
    answers,
)
from cerlab.fleet.weather.source import Source, Sources
from cerlab.readers.arguments import fixes_from
from cerlab.readers.weather.fields import Floats, Grid, with_positions

Micros = NDArray[np.int64]
_THAW_C = 0.001  # so that 273.15 K in single precision is still a frost
_YES_OR_NO = np.float32  # It holds 1, 0 and NaN in half the memory, which is most of the time that they take.


def add_weather(fixes: Frame | Files, weather: xr.Dataset, *, within: Duration = "3h") -> pl.DataFrame:
    """The fixes, in their order, with the `temperature_c` and `frozen_precipitation` nearest in place and time.

    Args:
        fixes: A frame with `time` as timestamps with a zone or as dates, and `lat` and `lon` in degrees.
        weather: What `read_weather` gives, or any xarray dataset with latitudes, longitudes and times.
        within: How far in time a field may be from a fix, as a timedelta or text such as "90m".

    Returns:
        The fixes with `temperature_c` in degrees Celsius and `frozen_precipitation` as a Boolean. Both are null off the
        grid, and where no field is valid within that time.

    Examples:
        >>> from cerlab import fleet
        >>> fixes = fleet.read_gps("datasets/fleet/gps.csv").head(1)  # simulated
        >>> fixes = fleet.add_weather(fixes, fleet.read_weather("datasets/fleet/weather.grib2"))
        >>> round(fixes["temperature_c"].item(), 1), fixes["frozen_precipitation"].item()
        (3.0, False)
    """
    frame = fixes_from(fixes)
    if "time" in frame.columns:
        check_zone(frame["time"])
    return frame.with_columns(weather_at(frame, weather, {}, within))


def weather_at(frame: pl.DataFrame, weather: xr.Dataset, sources: Sources, within: Duration = "3h") -> list[pl.Series]:
    """The columns that `add_weather` adds to a `frame` from the `weather` `within` a time. No zone is taken as UTC."""
    degrees = Numbers(nullable=True, finite=False)
    positions = check(frame, "fixes", time=Times(nullable=True), lat=degrees, lon=degrees)
    if isinstance(weather, xr.DataArray) and weather.name is not None:
        weather = weather.to_dataset()
    if not isinstance(weather, xr.Dataset):
        raise DataError(f"weather must be an xarray Dataset, as read_weather gives, not {type(weather).__name__}.")
    weather = with_positions(weather)
    lookup = _Lookup(weather, positions, to_micros(within, "within"), sources)
    if not any(lookup.variables(role) for role in (TEMPERATURE, *SNOW, *ICE_PELLETS, *FREEZING_RAIN, *ANY_KIND)):
        raise DataError(
            "The weather has neither a temperature near the ground (such as t2m) nor a kind of frozen precipitation "
            f"(csnow, cicep, cfrzr, cpofp, ptype, sf). It has: {', '.join(map(str, weather.data_vars)) or 'nothing'}. "
            "If one of these is such a field, rename it, as in weather.rename(mine='t2m')."
        )
    temperature = lookup.first_known(TEMPERATURE)
    return [
        pl.Series("temperature_c", temperature, nan_to_null=True),
        pl.Series("frozen_precipitation", _frozen(lookup, temperature), nan_to_null=True) > 0,
    ]


def _frozen(lookup: "_Lookup", temperature: Floats) -> Floats:
    """1 where something frozen falls, 0 where nothing does, and NaN where the weather cannot tell."""
    snow, pellets, glaze, any_kind = map(lookup.any_of, (SNOW, ICE_PELLETS, FREEZING_RAIN, ANY_KIND))
    frozen: Floats = reduce(np.fmax, (snow, pellets, glaze, any_kind))
    # What falls in a frost is frozen, unless the weather rules out every kind that it could be.
    is_settled = (frozen == 1) | ~np.isnan(any_kind) | ~np.isnan(snow + pellets + glaze)
    is_frosty = temperature < _THAW_C
    is_open = ~is_settled & (is_frosty | (np.isnan(frozen) & ~np.isnan(temperature)))
    if not is_open.any():
        return frozen
    falling = lookup.first_known(PRECIPITATION, is_open)
    falling = np.fmax(falling, lookup.any_of(PARTS_OF_PRECIPITATION, is_open & np.isnan(falling)))
    return np.asarray(np.fmax(frozen, falling * is_frosty))


class _Job(NamedTuple):
    """One field to read: its position among the source's times, the rows of its fixes, and their grid points."""

    slot: int
    rows: Indices
    cells: Indices


class _Lookup:
    """Reads variables at the fixes, a field at a time. Variables share the work of matching places and times."""

    def __init__(self, weather: xr.Dataset, fixes: pl.DataFrame, within: int, sources: Sources) -> None:
        if within < 0:
            raise DataError("within cannot be negative.")
        times = fixes["time"]
        if not times.count():
            micros = pl.repeat(None, len(times), dtype=pl.Int64, eager=True)
        elif Clock.of(times, "fixes: time").kind == "timestamp":
            micros = times.dt.epoch("us")
        else:
            raise DataError(f"Weather needs fixes whose time is a timestamp, not {times.dtype}.")
        self._weather, self._sources = weather, sources
        self._variables: dict[str, list[xr.DataArray]] = {}
        self._time = micros.fill_null(-(2**62)).to_numpy()
        self._lat, self._lon = fixes["lat"].to_numpy(), fixes["lon"].to_numpy()
        self._within = min(within, 2**61)
        self._points: list[tuple[Grid, Indices]] = []
        self._groups: dict[tuple[int, bytes], list[tuple[Indices, Indices]]] = {}

    def variables(self, role: Role) -> list[xr.DataArray]:
        """Those that fill a `role`, best first."""
        if role.what not in self._variables:
            self._variables[role.what] = answers(self._weather, role)
        return self._variables[role.what]

    def first_known(self, role: Role, wanted: NDArray[np.bool_] | None = None) -> Floats:
        """For each wanted fix, the value of the role's best variable that has one; NaN if none has."""
        values: NDArray[Any] = np.full(len(self._time), np.nan, np.float64 if role is TEMPERATURE else _YES_OR_NO)
        for variable in self.variables(role):
            unknown = np.isnan(values) if wanted is None else np.isnan(values) & wanted
            if wanted is None or unknown.any():
                self._fill(values, self._source(variable, role), unknown)
        return values

    def _source(self, variable: xr.DataArray, role: Role) -> Source:
        key = str(variable.name), role.form
        if key not in self._sources:
            self._sources[key] = Source(variable, role.form)
        return self._sources[key]

    def any_of(self, roles: tuple[Role, ...], wanted: NDArray[np.bool_] | None = None) -> Floats:
        """For each wanted fix, 1 if any of the roles says yes, and NaN if none is known."""
        known = [self.first_known(role, wanted) for role in roles if self.variables(role)]
        return reduce(np.fmax, known) if known else np.broadcast_to(_YES_OR_NO(np.nan), len(self._time))

    def _fill(self, values: Floats, source: Source, wanted: NDArray[np.bool_]) -> None:
        points, slots = self._points_on(source.grid), np.arange(len(source.times))

        def read(job: _Job) -> bool:
            field = source.field(job.slot)
            if field is not None:
                values[job.rows] = source.meaning.of(field[job.cells])
            return field is not None

        # A variable is blank at the times that only other variables have. Those fixes go on to the next nearest time.
        while len(slots) and wanted.any():
            groups = self._by_time(points, source.starts[slots], source.times[slots], wanted)
            jobs = [
                _Job(slot, rows, cells) for slot, (rows, cells) in zip(slots.tolist(), groups, strict=True) if len(rows)
            ]
            with ThreadPoolExecutor(min(pl.thread_pool_size(), 8)) as pool:
                done = pool.map(read, jobs)
                bar = tqdm(done, f"Looking up {source.name}", len(jobs), unit="field", delay=2, leave=False)
                blank = [job for job, has_values in zip(jobs, bar, strict=True) if not has_values]
            slots = np.setdiff1d(slots, [job.slot for job in blank]).astype(int)
            wanted = np.zeros_like(wanted)
            for job in blank:
                wanted[job.rows] = True

    def _points_on(self, grid: Grid) -> Indices:
        for known, points in self._points:
            if known.matches(grid):
                return points
        points = nearest_points(grid, self._lat, self._lon)
        self._points.append((grid, points))
        return points

    def _by_time(
        self, points: Indices, starts: Micros, times: Micros, wanted: NDArray[np.bool_]
    ) -> list[tuple[Indices, Indices]]:
        """For each period, the rows of the wanted fixes that are nearest to it, and their grid points."""
        key, everyone = (id(points), starts.tobytes() + times.tobytes()), wanted.all()
        if everyone and key in self._groups:
            return self._groups[key]
        rows, cells, ends = _group(self._time, np.where(wanted, points, np.int32(-1)), starts, times, self._within)
        groups = list(zip(np.split(rows, ends[:-1]), np.split(cells, ends[:-1]), strict=True))
        if everyone:
            self._groups[key] = groups
        return groups


@kernel
def _group(
    time: Micros, points: Indices, starts: Micros, times: Micros, within: int
) -> tuple[Indices, Indices, Micros]:
    """A counting sort of the fixes on the grid by their nearest period; of two equally near, the later."""
    middles = times[:-1] + (np.maximum(starts[1:] - times[:-1], 1) + 1) // 2
    nearest, counts = np.full(len(time), -1, np.int32), np.zeros(len(times), np.int64)
    slot = 0
    for row in range(len(time)):
        if points[row] >= 0:
            if (slot > 0 and time[row] < middles[slot - 1]) or (slot < len(middles) and time[row] >= middles[slot]):
                slot = int(np.searchsorted(middles, time[row], side="right"))
            if starts[slot] - within <= time[row] <= times[slot] + within:
                nearest[row] = slot
                counts[slot] += 1
    ends = np.cumsum(counts)
    free, rows, cells = ends - counts, np.empty(ends[-1], np.int32), np.empty(ends[-1], np.int32)
    for row, group in enumerate(nearest):
        if group >= 0:
            rows[free[group]], cells[free[group]] = row, points[row]
            free[group] += 1
    return rows, cells, ends
