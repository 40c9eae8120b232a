"""The period of each sum, where a dataset does not say it.

ERA5 sums each hour anew, but ERA5-Land sums from midnight and forecasts from the start of their run. NetCDF files
label all of these alike, so the values have to tell: a running sum never falls, except when it starts again.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import xarray as xr

from cerlab.core.errors import DataError
from cerlab.readers.weather.fields import Floats, Grid, Slot

_ECMWF_UNITS = ("m", "m of water equivalent")  # Their older NetCDF files mark a sum by nothing else.
_LAND_SPACING = 0.15  # degrees; ERA5-Land's grid is finer than this, and ERA5's is coarser
_CONVINCING_STEPS = 24  # wet steps without a fall
_MOMENT, _DAY = np.timedelta64(1, "us"), np.timedelta64(1, "D")


def is_undated_sum(variable: xr.DataArray, slots: Sequence[Slot]) -> bool:
    """Whether a `variable` of amounts is a sum, and its `slots` lack the beginnings of their periods."""
    attrs = variable.attrs
    is_sum = attrs.get("GRIB_stepType") == "accum" or attrs.get("units") in _ECMWF_UNITS or "running" in attrs
    return is_sum and all(np.isnat(slot.since) for slot in slots)


def dated(
    variable: xr.DataArray, grid: Grid, slots: Sequence[Slot], decode: Callable[[Slot], Floats], trace: float
) -> list[Slot]:
    """The `slots` of a `variable` on a `grid` with their beginnings. To `decode` them shows falls beyond a `trace`."""
    times = np.unique([slot.time for slot in slots])
    is_forecast = any(slot.issued != slot.time for slot in slots)
    is_running, starts_daily, has_risen = _behavior(slots, decode, trace, is_forecast)
    if "running" in variable.attrs:
        is_running = bool(variable.attrs["running"])
    elif is_running and not is_forecast and not _is_fine(grid):
        if has_risen:
            name = variable.name
            raise DataError(
                f"The weather's {name} never falls, so it may be a running sum or the amount of each step. "
                f"Say which, with weather[{name!r}].attrs['running'] = 1 or 0."
            )
        is_running = False
    if is_running and is_forecast:
        return [slot._replace(since=slot.issued) for slot in slots]
    if is_running and starts_daily:
        return [slot._replace(since=_midnight_before(slot)) for slot in slots]
    if is_running:
        return [slot._replace(since=times[0] - 2 * _DAY) for slot in slots]
    return [slot._replace(since=slot.time - np.diff(times).min()) for slot in slots] if len(times) > 1 else list(slots)


def _behavior(
    slots: Sequence[Slot], decode: Callable[[Slot], Floats], trace: float, is_forecast: bool
) -> tuple[bool, bool, bool]:
    """Whether the sums can be running ones, whether they can start again each midnight, and whether they rise."""
    ordered = sorted(slots, key=lambda slot: (slot.issued, slot.time))
    wet_steps, starts_daily, has_risen = 0, True, False
    for (earlier, old), (later, new) in pairwise((slot, decode(slot)) for slot in ordered):
        if is_forecast and earlier.issued != later.issued:
            continue
        falls, is_wet = (new < old - trace).any(), (old > trace).any()
        if not is_forecast and _midnight_before(earlier) != _midnight_before(later):
            starts_daily &= bool(falls or not is_wet)
            continue
        if falls:
            return False, False, has_risen
        has_risen |= bool((new > old + trace).any())
        wet_steps += bool(is_wet)
        if wet_steps == _CONVINCING_STEPS:
            break
    return len(ordered) > 1, starts_daily, has_risen


def _midnight_before(slot: Slot) -> np.datetime64:
    midnight: np.datetime64 = (slot.time - _MOMENT).astype("M8[D]").astype("M8[us]")
    return midnight


def _is_fine(grid: Grid) -> bool:
    return grid.has_axes and len(grid.lat) > 1 and bool(np.abs(np.diff(grid.lat)).max() < _LAND_SPACING)
