"""One weather variable as a series of fields, each of which tells of an instant or of the time since the last."""

import itertools

import numpy as np
import xarray as xr

from cerlab.core.errors import DataError
from cerlab.fleet.weather.meaning import Meaning
from cerlab.fleet.weather.roles import Form
from cerlab.fleet.weather.sums import dated
from cerlab.readers.weather.fields import Floats, Slot, decode, grid_of, is_placeholder, other_dims, slots_of

Period = tuple[np.datetime64, np.datetime64]

_LONGEST_LONE_PERIOD = np.timedelta64(6, "h")  # A longer total does not say what falls at its end.
_MEAN_ROUNDING = 0.05  # of a running mean; a smaller remainder is what packing left of the field before


class Source:
    """A variable of some form. Its field at each position tells of the microseconds from `starts` to `times`."""

    def __init__(self, variable: xr.DataArray, form: Form) -> None:
        self.name, self._variable, self.meaning = str(variable.name), variable.variable, Meaning(variable, form)
        located, slots = grid_of(variable), list(slots_of(variable))
        if located is None:
            raise DataError(f"The weather's {self.name} has no grid of coordinates named latitude and longitude.")
        if not slots and variable.size:
            raise DataError(f"The weather's {self.name} has no coordinate with dates, such as time or valid_time.")
        self.grid, self._dims = located
        self._fixed = dict.fromkeys(other_dims(variable, self._dims, slots[0]) if slots else [], 0)
        self._check_single(variable)
        self._is_mean = variable.attrs.get("GRIB_stepType") == "avg"
        if form in ("temperature", "type", "share"):
            slots = [slot._replace(since=np.datetime64("NaT", "us")) for slot in slots]
        elif self.meaning.may_be_sum and slots and all(np.isnat(slot.since) for slot in slots):
            slots = dated(variable, self.grid, slots, self._decode, self.meaning.trace)
        # Of overlapping forecasts the latest run comes first; cfgrib pads the steps that a run lacks with blanks.
        slots.sort(key=lambda slot: slot.issued, reverse=True)
        slots.sort(key=lambda slot: slot.time)
        self._choices = [list(group) for _, group in itertools.groupby(slots, lambda slot: slot.time)]
        self._before = self._fields_before()
        self.times = np.array([choice[0].time for choice in self._choices], "M8[us]").view(np.int64)
        starts = np.array([self._start(choice[0]) for choice in self._choices], "M8[us]")
        self.starts = np.where(np.isnat(starts), self.times, np.minimum(starts.view(np.int64) + 1, self.times))

    def field(self, position: int) -> Floats | None:
        """The flattened field at a `position` among the times, or None if it is blank."""
        choices = self._choices[position]
        for slot in choices:
            if slot.since == slot.time:  # a sum over no time at all
                continue
            values = self._decode(slot)
            if np.isnan(np.fmin.reduce(values)):
                continue
            if slot is not choices[-1] and slot.issued == slot.time and is_placeholder(values):
                continue
            self.meaning.check(values)
            return values if np.isnat(slot.since) else self._newly_fallen(position, slot, values)
        return None

    def _newly_fallen(self, position: int, slot: Slot, values: Floats) -> Floats:
        """A sum or mean since the start of a run says nothing about now: this takes away what the last field had."""
        before = self._before.get((slot.since, slot.time))
        if before is None:
            return np.where(values > self.meaning.trace, np.nan, values) if self._is_cut(position, slot) else values
        if not self._is_mean:
            return values - self._decode(before)
        share = (before.time - slot.since) / (slot.time - slot.since)
        rest = values - share * self._decode(before)
        return np.where(rest < _MEAN_ROUNDING * share * values, 0, rest / (1 - share))

    def _is_cut(self, position: int, slot: Slot) -> bool:
        """Whether a field covers much more than its own step, so that the fields before it are missing."""
        period = slot.time - slot.since
        if len(self._choices) == 1:
            return bool(period > _LONGEST_LONE_PERIOD)
        neighbors = [choice[0].time for choice in self._choices[max(position - 1, 0) : position + 2]]
        step = min(abs(time - slot.time) for time in neighbors if time != slot.time)
        is_after_a_gap = position > 0 and slot.since == neighbors[0]
        return bool(period > 1.5 * step and not is_after_a_gap)

    def _fields_before(self) -> dict[Period, Slot]:
        """By the two ends of a field's period, the last earlier field whose period began at the same time."""
        latest: dict[np.datetime64, Slot] = {}
        before: dict[Period, Slot] = {}
        for choices in self._choices:
            with_period = [slot for slot in choices if slot.since < slot.time]
            before |= {(slot.since, slot.time): latest[slot.since] for slot in with_period if slot.since in latest}
            latest |= {slot.since: slot for slot in with_period}
        return before

    def _start(self, slot: Slot) -> np.datetime64:
        before = self._before.get((slot.since, slot.time))
        return before.time if before else slot.since

    def _check_single(self, variable: xr.DataArray) -> None:
        for dim in self._fixed:
            if variable.sizes[dim] != 1:
                levels = variable[dim].values.tolist()
                raise DataError(
                    f"The weather's {self.name} has several values of {dim}: {', '.join(map(str, levels))}. "
                    f"Choose one, as in weather.sel({dim}={levels[0]!r})."
                )

    def _decode(self, slot: Slot) -> Floats:
        return decode(self._variable, slot.at | self._fixed, self._dims, f"The weather's {self.name}").ravel()


# Those of one dataset, by variable and form. Making one may read many fields, so a monitor keeps them between batches.
Sources = dict[tuple[str, str], Source]
