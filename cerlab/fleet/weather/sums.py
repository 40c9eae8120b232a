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
_CYCLES = (_DAY, np.timedelta64(12, "h"), np.timedelta64(6, "h"))  # GFS starts its sums again every six hours.


class _Behavior(NamedTuple):
    """What a variable's values do from one field to the next."""

    can_run: bool
    cycle: np.timedelta64 | None = None  # after which the sum starts again
    has_risen: bool = False
    wet_steps: int = 0  # those from a field that holds something


def dated(
    variable: xr.DataArray, grid: Grid, slots: Sequence[Slot], decode: Callable[[Slot], Floats], trace: float
) -> list[Slot]:
    """The `slots` of a `variable` on a `grid` with their beginnings. To `decode` them shows falls beyond a `trace`."""
    times = np.unique([slot.time for slot in slots])
    is_forecast = any(slot.issued != slot.time for slot in slots)
    behaviors = (_behavior(slots, decode, trace, is_forecast, cycle) for cycle in _CYCLES)
    behavior = next((behavior for behavior in behaviors if behavior.can_run), _Behavior(can_run=False))
    if not _is_running(variable, grid, behavior, is_forecast):
        # Other sources than ECMWF may as well date an amount at the start of its period.
        if len(times) == 1 or not (_is_ecmwf_sum(variable) or "running" in variable.attrs):
            return list(slots)
        return [slot._replace(since=slot.time - np.diff(times).min()) for slot in slots]
    if is_forecast:
        return [slot._replace(since=slot.issued) for slot in slots]
    if behavior.cycle is not None:
        return [slot._replace(since=_cycle_start(slot, behavior.cycle)) for slot in slots]
    return [slot._replace(since=times[0] - 2 * _DAY) for slot in slots]


def _is_ecmwf_sum(variable: xr.DataArray) -> bool:
    return variable.attrs.get("GRIB_stepType") == "accum" or variable.attrs.get("units") in _ECMWF_UNITS


def _is_running(variable: xr.DataArray, grid: Grid, behavior: _Behavior, is_forecast: bool) -> bool:
    """Asks where it makes a difference, and neither the source nor the values tell."""
    if "running" in variable.attrs:
        return bool(variable.attrs["running"])
    if not behavior.can_run:
        return False
    if _is_ecmwf_sum(variable) and (is_forecast or (_is_fine(grid) and behavior.cycle in (None, _DAY))):
        return True
    if behavior.wet_steps and (behavior.has_risen or _is_ecmwf_sum(variable)):
        raise DataError(
            f"The weather's {variable.name} never falls but where a sum would start again, so it may be a running sum "
            f"or the amount of each step. "
            f"Say which, with weather[{variable.name!r}].attrs['running'] = 1 or 0."
        )
    return False


def _behavior(
    slots: Sequence[Slot], decode: Callable[[Slot], Floats], trace: float, is_forecast: bool, cycle: np.timedelta64
) -> _Behavior:
    ordered = sorted(slots, key=lambda slot: (slot.issued, slot.time))
    wet_steps, has_risen = 0, False
    falls_between_cycles = []
    for (earlier, old), (later, new) in pairwise((slot, decode(slot)) for slot in ordered):
        if is_forecast and earlier.issued != later.issued:
            continue
        falls, is_wet = (new < old - trace).any(), (old > trace).any()
        if not is_forecast and _cycle_start(earlier, cycle) != _cycle_start(later, cycle):
            falls_between_cycles += [falls] if is_wet else []
            continue
        if falls:
            return _Behavior(can_run=False)
        has_risen |= bool((new > old + trace).any())
        wet_steps += bool(is_wet)
        if wet_steps >= _CONVINCING_STEPS and (is_forecast or falls_between_cycles):
            break
    # One fall is enough, as a cycle's first hour can bring more than the whole cycle before.
    starts_again = any(falls_between_cycles) or not falls_between_cycles
    return _Behavior(len(ordered) > 1, cycle if starts_again else None, has_risen, wet_steps)


def _cycle_start(slot: Slot, cycle: np.timedelta64) -> np.datetime64:
    """The last moment before the slot's time at which a cycle begins, counted from midnight."""
    moment = slot.time - _MOMENT
    start: np.datetime64 = moment - (moment - moment.astype("M8[D]")) % cycle
    return start


def _is_fine(grid: Grid) -> bool:
    return grid.has_axes and len(grid.lat) > 1 and bool(np.abs(np.diff(grid.lat)).max() < _LAND_SPACING)
