"""What a sensor usually reads at each hour of the day in dry weather."""

from typing import NamedTuple

import numpy as np
import polars as pl

from cerlab.core.compiled import kernel
from cerlab.core.intervals import Ints
from cerlab.ontology.readings.micros import HOUR, Flags, Floats

_WARM_UP_HOURS = 24
_WET = 1.4  # An hour that is so many times off its baseline, in the way of wet weather, is wet.
_STORM_HOURS = 8  # So long a wet stretch teaches the baseline nothing. A shorter one may be a daily peak.
_LEAST_DRY_SHARE = 0.1  # With less of the window left to learn from, the change has come to stay.


class Hours(NamedTuple):
    """The hours that have readings: the `number` of each, its `median`, and whether it is wet and is learned from."""

    number: Ints = np.empty(0, np.int64)
    median: Floats = np.empty(0)
    is_wet: Flags = np.empty(0, np.bool_)
    is_learned: Flags = np.empty(0, np.bool_)

    def followed_by(self, hours: Ints, values: pl.Series, window: int, wet: int) -> tuple["Hours", Floats]:
        """These hours with those of later readings, and the baseline of each reading, which is NaN during warm-up.

        `window` is in microseconds. `wet` is 1 if wet weather raises the readings, -1 if it lowers them, or else 0.
        """
        later = pl.DataFrame({"hour": hours, "value": values}).group_by("hour").median().sort("hour")
        all_hours = Hours(
            np.r_[self.number, later["hour"].to_numpy()],
            np.r_[self.median, later["value"].to_numpy()],
            np.r_[self.is_wet, np.zeros(later.height, np.bool_)],
            np.r_[self.is_learned, np.ones(later.height, np.bool_)],
        )
        length = max(window // HOUR, 1)
        baselines = _baselines(*all_hours, len(self.number), length, wet)
        is_kept = all_hours.number >= all_hours.number[-1:] - length
        kept = Hours._make(column[is_kept] for column in all_hours)
        return kept, baselines[np.searchsorted(all_hours.number, hours)]


def hours_on_the_wall(times: Ints, zone: str | None) -> Ints:
    """People, and so sewers, follow the clock on the wall."""
    if zone not in (None, "UTC"):
        times = pl.Series(times).cast(pl.Datetime("us", zone)).dt.replace_time_zone(None).to_physical().to_numpy()
    return times // HOUR


@kernel
def _hours_seen(numbers: Ints) -> float:
    """The hours that these span, less their gaps. A slow logger's usual step is no gap."""
    if not 1 < len(numbers) <= _WARM_UP_HOURS:
        return len(numbers) - 1.0
    steps = np.diff(numbers)
    return float(np.minimum(steps, np.median(steps)).sum())


@kernel
def _baselines(
    numbers: Ints, medians: Floats, is_wet: Flags, is_learned: Flags, first: int, window: int, wet: int
) -> Floats:
    """The median of the same hour on the days before, outside storms. It fills in the flags from `first` on.

    The median of all hours counts as one more day, so that one odd day is outvoted from the third day on.
    """
    baselines = np.full(len(numbers), np.nan)
    for row in range(first, len(numbers)):
        oldest = int(np.searchsorted(numbers, numbers[row] - window))
        if _hours_seen(numbers[oldest : row + 1]) < min(_WARM_UP_HOURS, window / 4):
            continue
        if is_learned[oldest:row].mean() < _LEAST_DRY_SHARE:
            is_learned[oldest:row], is_wet[oldest:row] = True, False
        before, counts = medians[oldest:row], is_learned[oldest:row]
        is_same_hour = (numbers[row] - numbers[oldest:row]) % 24 == 0
        baselines[row] = np.median(np.append(before[counts & is_same_hour], np.median(before[counts])))
        is_high, is_low = medians[row] > _WET * baselines[row], medians[row] < baselines[row] / _WET
        is_wet[row] = (wet > 0 and is_high) or (wet < 0 and is_low)
        since = row
        while since > oldest and is_wet[since] and is_wet[since - 1]:
            since -= 1
        if numbers[row] - numbers[since] >= _STORM_HOURS:
            is_learned[since : row + 1] = False
    return baselines
