"""The period of each sum, where a dataset does not say it.

ERA5 sums each hour anew, but ERA5-Land sums from midnight and forecasts from the start of their run. NetCDF files
label all of these alike, so the values have to tell: a running sum never falls, except when it starts again.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import xarray as xr

from cerlab.core.errors import DataError
from cerlab.readers.weather.fields import Floats, Grid, Slot

_ECMWF_UNITS = ("m", "m of water equivalent")  # Their older NetCDF files mark a sum by nothing else.
_LAND_SPACING = 0.15  # degrees; ERA5-Land's grid is finer than this, and ERA5's is coarser
_CONVINCING_STEPS = 24  # wet steps without a fall
_MOMENT, _DAY = np.timedelta64(1, "us"), np.timedelta64(1, "D")


class _Behavior(NamedTuple):
    """What a variable's values do from one field to the next."""

    can_run: bool
    starts_daily: bool = False
    has_risen: bool = False
    wet_steps: int = 0  # those from a field that holds something


def dated(
    variable: xr.DataArray, grid: Grid, slots: Sequence[Slot], decode: Callable[[Slot], Floats], trace: float
) -> list[Slot]:
    """The `slots` of a `variable` on a `grid` with their beginnings. To `decode` them shows falls beyond a `trace`."""
    times = np.unique([slot.time for slot in slots])
    is_forecast = any(slot.issued != slot.time for slot in slots)
    behavior = _behavior(slots, decode, trace, is_forecast)
    if not _is_running(variable, grid, behavior, is_forecast):
        # Other sources than ECMWF may as well date an amount at the start of its period.
        if len(times) == 1 or not (_is_ecmwf_sum(variable) or "running" in variable.attrs):
            return list(slots)
        return [slot._replace(since=slot.time - np.diff(times).min()) for slot in slots]
    if is_forecast:
        return [slot._replace(since=slot.issued) for slot in slots]
    if behavior.starts_daily:
        return [slot._replace(since=_midnight_before(slot)) for slot in slots]
    return [slot._replace(since=times[0] - 2 * _DAY) for slot in slots]


def _is_ecmwf_sum(variable: xr.DataArray) -> bool:
    return variable.attrs.get("GRIB_stepType") == "accum" or variable.attrs.get("units") in _ECMWF_UNITS


def _is_running(variable: xr.DataArray, grid: Grid, behavior: _Behavior, is_forecast: bool) -> bool:
    """Asks where it makes a difference, and neither the source nor the values tell."""
    if "running" in variable.attrs:
        return bool(variable.attrs["running"])
    if not behavior.can_run:
        return False
    if _is_ecmwf_sum(variable) and (is_forecast or _is_fine(grid)):
        return True
    if behavior.wet_steps and (behavior.has_risen or _is_ecmwf_sum(variable)):
        raise DataError(
            f"The weather's {variable.name} never falls, so it may be a running sum or the amount of each step. "
            f"Say which, with weather[{variable.name!r}].attrs['running'] = 1 or 0."
        )
    return False


def _behavior(slots: Sequence[Slot], decode: Callable[[Slot], Floats], trace: float, is_forecast: bool) -> _Behavior:
    ordered = sorted(slots, key=lambda slot: (slot.issued, slot.time))
    wet_steps, has_risen = 0, False
    falls_at_midnight = []
    for (earlier, old), (later, new) in pairwise((slot, decode(slot)) for slot in ordered):
        if is_forecast and earlier.issued != later.issued:
            continue
        falls, is_wet = (new < old - trace).any(), (old > trace).any()
        if not is_forecast and _midnight_before(earlier) != _midnight_before(later):
            falls_at_midnight += [falls] if is_wet else []
            continue
        if falls:
            return _Behavior(can_run=False)
        has_risen |= bool((new > old + trace).any())
        wet_steps += is_wet
        if wet_steps >= _CONVINCING_STEPS and (is_forecast or falls_at_midnight):
            break
    # One fall is enough, as a day's first hour can bring more than the whole day before.
    starts_daily = any(falls_at_midnight) or not falls_at_midnight
    return _Behavior(len(ordered) > 1, starts_daily, has_risen, wet_steps)


def _midnight_before(slot: Slot) -> np.datetime64:
    midnight: np.datetime64 = (slot.time - _MOMENT).astype("M8[D]").astype("M8[us]")
    return midnight


def _is_fine(grid: Grid) -> bool:
    return grid.has_axes and len(grid.lat) > 1 and bool(np.abs(np.diff(grid.lat)).max() < _LAND_SPACING)
