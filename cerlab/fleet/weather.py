"""The weather at each fix: the temperature, and whether something frozen is falling."""

from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import numpy as np
import polars as pl
import xarray as xr
from numpy.typing import NDArray
from tqdm.auto import tqdm

from cerlab.core.columns import Frame, to_frame
from cerlab.core.compiled import kernel
from cerlab.core.errors import DataError
from cerlab.core.time import Duration, to_micros
from cerlab.fleet.weather_grid import Indices, nearest_points
from cerlab.fleet.weather_roles import FROZEN, PRECIPITATION, TEMPERATURE, Source, sources
from cerlab.readers.weather.fields import Floats, Grid, with_positions

Micros = NDArray[np.int64]


def add_weather(fixes: Frame, weather: xr.Dataset, *, within: Duration = "3h") -> pl.DataFrame:
    """The fixes, in their order, with the `temperature_c` and `frozen_precipitation` nearest in place and time.

    Both are null off the grid, and where no field is valid `within` that long of the fix. Times without a zone are UTC.
    `weather` comes from `read_weather`, or is any dataset with latitudes, longitudes and times.
    """
    frame = to_frame(fixes, "fixes", ["time", "lat", "lon"])
    if isinstance(weather, xr.DataArray) and weather.name is not None:
        weather = weather.to_dataset()
    if not isinstance(weather, xr.Dataset):
        raise DataError(f"weather must be an xarray Dataset, as read_weather gives, not {type(weather).__name__}.")
    weather, lookup = with_positions(weather), _Lookup(frame, to_micros(within, "within"))
    thermometers, kinds = sources(weather, TEMPERATURE), [sources(weather, role) for role in FROZEN]
    if not thermometers and not any(kinds):
        raise DataError(
            "The weather has neither a temperature near the ground (such as t2m) nor a kind of frozen precipitation "
            f"(csnow, cicep, cfrzr, cpofp, ptype, sf). It has: {', '.join(map(str, weather.data_vars)) or 'nothing'}. "
            "If one of these is such a field, rename it, as in weather.rename(mine='t2m')."
        )
    temperature = lookup.first_known(thermometers)
    # fmax is "or" over ones and zeros, and NaN only where no kind is known.
    frozen = reduce(np.fmax, (lookup.first_known(kind) for kind in kinds if kind), np.full(len(frame), np.nan))
    if (open_question := np.isnan(frozen) & ~np.isnan(temperature)).any():
        falling = lookup.first_known(sources(weather, PRECIPITATION), open_question)
        frozen = np.where(open_question, falling * (temperature < 0.001), frozen)
    return frame.with_columns(
        temperature_c=pl.Series(temperature, nan_to_null=True),
        frozen_precipitation=pl.Series(frozen, nan_to_null=True) > 0,
    )


class _Lookup:
    """Reads variables at the fixes, a field at a time. Variables share the work of matching places and times."""

    def __init__(self, fixes: pl.DataFrame, within: int) -> None:
        if within < 0:
            raise DataError("within cannot be negative.")
        if len(fixes) and not isinstance(fixes.schema["time"], pl.Datetime):
            raise DataError(f"Weather needs fixes whose time is a timestamp, not {fixes.schema['time']}.")
        for name in ("lat", "lon"):
            if len(fixes) and not (fixes.schema[name].is_numeric() or fixes.schema[name] == pl.Null):
                raise DataError(f"The fixes' {name} must be degrees as numbers, not {fixes.schema[name]}.")
        time = fixes["time"].dt.epoch("us") if len(fixes) else pl.Series(dtype=pl.Int64)
        self._time = time.fill_null(-(2**62)).to_numpy()
        self._lat, self._lon = (fixes[name].cast(pl.Float64).to_numpy() for name in ("lat", "lon"))
        self._within = min(within, 2**61)
        self._points: list[tuple[Grid, Indices]] = []
        self._groups: dict[tuple[int, bytes], list[tuple[Indices, Indices]]] = {}

    def first_known(self, ranked: list[Source], wanted: NDArray[np.bool_] | None = None) -> Floats:
        """For each wanted fix, the value of the first source that has one; NaN if none has."""
        values = np.full(len(self._time), np.nan)
        for source in ranked:
            self._fill(values, source, np.isnan(values) if wanted is None else np.isnan(values) & wanted)
        return values

    def _fill(self, values: Floats, source: Source, wanted: NDArray[np.bool_]) -> None:
        points, slots = self._points_on(source.grid), np.arange(len(source.times))

        def read(slot: int, rows: Indices, cells: Indices) -> bool:
            if (field := source.field(slot)) is not None:
                values[rows] = source.meaning(field[cells])
            return field is not None

        # A variable is blank at the times that only other variables have. Those fixes go on to the next nearest time.
        while len(slots) and wanted.any():
            groups = self._by_time(points, source.times[slots], wanted)
            jobs = [(slot, *group) for slot, group in zip(slots, groups, strict=True) if len(group[0])]
            with ThreadPoolExecutor(min(pl.thread_pool_size(), 8)) as pool:
                done = pool.map(lambda job: read(*job), jobs)
                bar = tqdm(done, f"Looking up {source.name}", len(jobs), unit="field", delay=2, leave=False)
                blank = [job for job, has_values in zip(jobs, bar, strict=True) if not has_values]
            slots, wanted = np.setdiff1d(slots, [job[0] for job in blank]).astype(int), np.zeros_like(wanted)
            for _, rows, _ in blank:
                wanted[rows] = True

    def _points_on(self, grid: Grid) -> Indices:
        for known, points in self._points:
            if known.matches(grid):
                return points
        self._points.append((grid, nearest_points(grid, self._lat, self._lon)))
        return self._points[-1][1]

    def _by_time(self, points: Indices, times: Micros, wanted: NDArray[np.bool_]) -> list[tuple[Indices, Indices]]:
        """For each time, the rows of the wanted fixes that are nearest to it, and their grid points."""
        key, everyone = (id(points), times.tobytes()), wanted.all()
        if everyone and key in self._groups:
            return self._groups[key]
        rows, cells, ends = _group(self._time, np.where(wanted, points, np.int32(-1)), times, self._within)
        groups = list(zip(np.split(rows, ends[:-1]), np.split(cells, ends[:-1]), strict=True))
        if everyone:
            self._groups[key] = groups
        return groups


@kernel
def _group(time: Micros, points: Indices, times: Micros, within: int) -> tuple[Indices, Indices, Micros]:
    """A counting sort of the fixes on the grid by their nearest time; of two equally near, the later."""
    middles = times[:-1] + (times[1:] - times[:-1] + 1) // 2
    nearest, counts = np.full(len(time), -1, np.int32), np.zeros(len(times), np.int64)
    slot = 0
    for row in range(len(time)):
        if points[row] >= 0:
            if (slot > 0 and time[row] < middles[slot - 1]) or (slot < len(middles) and time[row] >= middles[slot]):
                slot = int(np.searchsorted(middles, time[row], side="right"))
            if abs(time[row] - times[slot]) <= within:
                nearest[row] = slot
                counts[slot] += 1
    ends = np.cumsum(counts)
    free, rows, cells = ends - counts, np.empty(ends[-1], np.int32), np.empty(ends[-1], np.int32)
    for row, group in enumerate(nearest):
        if group >= 0:
            rows[free[group]], cells[free[group]] = row, points[row]
            free[group] += 1
    return rows, cells, ends
