"""A sensor whose level creeps one way for days. Times are microseconds.

No reading tells whether the probe or the water has changed. So it is unknown on which side of a limit a reading lies,
if it would lie on the other without the drift.
"""

from typing import NamedTuple

import numpy as np

from cerlab.core.intervals import Ints
from cerlab.ontology.owl.terms import DRIFTING
from cerlab.ontology.readings.micros import DAY, HOUR, Floats
from cerlab.ontology.readings.spells import Spell, lasting_until

_WINDOWS = (80, 56, 40, 28, 20, 14, 10, 7, 5)  # In days. A change that is over sooner is an event.
_STRAY = 0.1  # By this share of the whole change, most days may lie off a straight line. A step lies further off.
_MOST_DAYS = 0.75


class _Trend(NamedTuple):
    origin: float
    level: float


class Drift:
    """Follows a sensor's daily medians. A change under `least` is none. `limits` are those that it is judged by.

    Attributes:
        spells: Each lasts until the level is back, or has stood for the longest window and so has come to stay.
    """

    def __init__(self, least: float, limits: list[float]) -> None:
        self._least, self._limits = least, sorted(limits)
        self._hours: Ints = np.empty(0, np.int64)  # Of the present day. Each has its first reading in `_samples`.
        self._samples: Floats = np.empty(0)
        self._days: Ints = np.empty(0, np.int64)
        self._medians: Floats = np.empty(0)
        self._origin = self._offset = 0.0
        self._last_crept = 0
        self.spells: list[Spell] = []

    @property
    def is_under_way(self) -> bool:
        return bool(self.spells) and self.spells[-1].end is None

    def doubts(self, times: Ints, values: Floats) -> Ints:
        """Takes in later readings, and gives the times of those that the drift may have carried across a limit."""
        offsets = np.zeros(len(times))
        days, firsts = np.unique(times // DAY, return_index=True)
        for day, first, stop in zip(days, firsts, [*firsts[1:], len(times)], strict=False):
            if len(self._hours) and day > self._hours[0] * HOUR // DAY:
                self._end_day(int(times[first]))
            self._sample(times[first:stop], values[first:stop])
            offsets[first:stop] = self._offset
        sides, true_sides = (np.searchsorted(self._limits, own) for own in (values, values - offsets))
        return np.asarray(times[sides != true_sides])

    def forget(self, time: int) -> None:
        self.spells = lasting_until(time, self.spells)

    def _sample(self, times: Ints, values: Floats) -> None:
        self._hours, firsts = np.unique(np.r_[self._hours, times // HOUR], return_index=True)
        self._samples = np.r_[self._samples, values][firsts]

    def _end_day(self, now: int) -> None:
        self._days = np.r_[self._days, self._hours[0] * HOUR // DAY][-max(_WINDOWS) :]
        self._medians = np.r_[self._medians, np.median(self._samples)][-max(_WINDOWS) :]
        self._hours, self._samples = self._hours[:0], self._samples[:0]
        is_back = abs(self._medians[-1] - self._origin) < self._least / 2
        if self.is_under_way and (is_back or now - self._last_crept > max(_WINDOWS) * DAY):
            self.spells[-1].end, self._offset = now, 0.0
            self._days, self._medians = self._days[-1:], self._medians[-1:]  # The way back is no new drift.
        elif trend := self._trend():
            if not self.is_under_way:
                self._origin = trend.origin
                self.spells.append(Spell(DRIFTING, now, now, value=trend.origin))
            self._offset, self._last_crept = trend.level - self._origin, now

    def _trend(self) -> _Trend | None:
        """The ends of the longest straight line that the last days follow, if they differ by enough."""
        if np.ptp(self._medians) < self._least:
            return None
        for window in _WINDOWS:
            if len(self._days) >= window:
                days, medians = self._days[-window:], self._medians[-window:]
                line = _line_through(days, medians)
                change, strays = abs(line[-1] - line[0]), np.abs(medians - line)
                is_straight = max(np.quantile(strays, _MOST_DAYS), strays[-1] / 2) <= _STRAY * change
                if is_straight and change >= self._least:
                    return _Trend(float(line[0]), float(line[-1]))
        return None


def _line_through(days: Ints, medians: Floats) -> Floats:
    """A straight line's value on each day. It goes by medians, so a day with an event does not tilt it."""
    half = len(days) // 2
    slope = np.median((medians[half:] - medians[:-half]) / (days[half:] - days[:-half]))
    rise = slope * (days - days[0])
    return np.asarray(rise + np.median(medians - rise))
