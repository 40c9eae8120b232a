"""One sensor's readings: how long each holds, and how it compares with a baseline. Times are microseconds."""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import polars as pl

from cerlab.core.compiled import kernel
from cerlab.core.intervals import Ints
from cerlab.core.threads import in_parallel
from cerlab.ontology.readings.checks import LONGEST_DOUBT
from cerlab.ontology.readings.micros import HOUR, NEVER, Floats
from cerlab.ontology.readings.site import Baseline
from cerlab.ontology.readings.usual import Hours, hours_on_the_wall

SPACINGS = 15  # How many of the last spacings give the usual one.
SETTLED = 3  # With fewer readings, it is not known whether a gap follows the first.
MANY_READINGS = 20_000  # From which it pays to give half of the medians to a second thread.
LONGEST_FIRST_HOLD = 25 * HOUR  # As in the short form: a daily sample still gets its second reading in time.
_GRACE = 1.5  # One missing reading is a gap; a little jitter is not.
# Evidence outlasts two missing readings. A fast logger loses more at a time, so there it outlasts up to nine.
_FEWEST_STEPS, _MOST_STEPS, _BRIEF = 3.5, 10, HOUR // 12


class Habits(NamedTuple):
    """What is known of a sensor before it has read anything.

    Attributes:
        max_gap: How long a reading holds, if the mapping says so.
        zone: That of its times.
        wet: 1 if wet weather raises its readings, -1 if it lowers them, or else 0.
        baselines: Those that its readings may be compared with.
        is_evidence: Whether its readings are to show events, and so hold through a few missing ones.
    """

    max_gap: int | None = None
    zone: str | None = None
    wet: int = 0
    baselines: tuple[Baseline, ...] = ()
    is_evidence: bool = False


class Readings:
    """A frame of `key`, `time` and `value` in time order. The first `past` are there only to be looked back on.

    Attributes:
        provisional: How many of the last may yet turn out to be bad. Those that do not are fresh again next time.
        stops: Times in order, past which no earlier reading holds.
    """

    def __init__(self, frame: pl.DataFrame, past: int = 0, habits: Habits | None = None) -> None:
        self.frame, self.past, self.habits = frame, past, habits or Habits()
        self.fresh = frame.slice(past)
        self.provisional = 0
        self.stops: Ints = np.empty(0, np.int64)
        self._forgotten: dict[Baseline, Hours] = {}  # What is left of the readings before the frame.
        self._baselines: dict[Baseline, Floats] = {}

    @staticmethod
    def none(habits: Habits | None = None) -> "Readings":
        return Readings(pl.DataFrame(schema={"key": pl.Int64, "time": pl.Int64, "value": pl.Float64}), 0, habits)

    def followed_by(self, fresh: pl.DataFrame) -> "Readings":
        """Later readings, with as many of these as they look back on. The provisional ones are left out."""
        final = self.frame.height - self.provisional
        # A sensor's first few readings are taken in anew until their spacing is known.
        if final < SETTLED:
            return Readings(pl.concat([self.frame[:final], fresh], rechunk=True), 0, self.habits)
        first = self._first_needed(final)
        later = Readings(pl.concat([self.frame[first:final], fresh], rechunk=True), final - first, self.habits)
        later._forgotten = self._forgotten
        if first:
            usual = [baseline for baseline in self.habits.baselines if baseline.is_by_hour]
            later._forgotten = {baseline: self._by_hour(baseline, first)[0] for baseline in usual}
        return later

    def _first_needed(self, final: int) -> int:
        """The first row that the medians and the spacing need. An hour is kept whole."""
        memory = max((own.window for own in self.habits.baselines if not own.is_by_hour), default=0)
        first_remembered = int(np.searchsorted(self.times, self.times[final - 1] - memory))
        first = max(0, min(first_remembered, final - SPACINGS))
        return int(np.searchsorted(self._hours, self._hours[first]))

    @cached_property
    def times(self) -> Ints:
        return self.frame["time"].to_numpy(writable=True)

    @cached_property
    def _hours(self) -> Ints:
        return np.maximum.accumulate(hours_on_the_wall(self.times, self.habits.zone))

    @cached_property
    def until(self) -> Ints:
        """When each fresh reading goes stale."""
        until = self.times + (self.habits.max_gap or self._holds())
        if len(self.stops):
            until = np.minimum(until, np.r_[self.stops, NEVER][np.searchsorted(self.stops, self.times, "right")])
        return until[self.past :]

    def _holds(self) -> Ints:
        steps = usual_steps(self.times)
        if len(steps) >= SETTLED and self._is_first_hold_known():  # The first has only the next to go by.
            steps[0] = self.times[2] - self.times[1]
        if self.habits.is_evidence:
            return patience(steps)
        return np.where(steps > 0, (steps * _GRACE).astype(np.int64), NEVER)

    def _is_first_hold_known(self) -> bool:
        """Whether the next two readings came in time for it. Evidence cannot stay in doubt for ever."""
        return not self.habits.is_evidence or bool(np.diff(self.times[:SETTLED]).max() <= LONGEST_DOUBT)

    def compared_with(self, baseline: Baseline) -> pl.Series:
        """Each fresh reading's ratio to, or difference from, the baseline. It is null where that is unknown."""
        values, levels = self.fresh["value"].to_numpy(), self.levels(baseline)
        with np.errstate(all="ignore"):
            compared = values / levels if baseline.is_ratio else values - levels
        return pl.Series(np.where(np.isfinite(compared), compared, np.nan), nan_to_null=True)

    @property
    def has_baselines(self) -> bool:
        """Whether each fresh reading can be compared with every baseline that has been asked for so far."""
        return not any(self.compared_with(baseline).has_nulls() for baseline in self._baselines)

    def levels(self, baseline: Baseline) -> Floats:
        """The baseline at each fresh reading, or NaN."""
        if baseline not in self._baselines:
            size = self.frame.height
            levels = self._by_hour(baseline, size)[1] if baseline.is_by_hour else self._medians(baseline.window)
            self._baselines[baseline] = levels[self.past :]
        return self._baselines[baseline]

    def _by_hour(self, baseline: Baseline, rows: int) -> tuple[Hours, Floats]:
        earlier = self._forgotten.get(baseline, Hours())
        return earlier.followed_by(self._hours[:rows], self.frame["value"][:rows], baseline.window, self.habits.wet)

    def _medians(self, window: int) -> Floats:
        """The median of the window before each reading, or NaN until its readings go back a quarter of it."""
        size = self.frame.height
        middle = size // 2 if size > MANY_READINGS else 0
        halves = in_parallel(
            partial(self._rolling_medians, window), [range(middle), range(middle, size)], worthwhile=middle > 0
        )
        medians = np.concatenate(halves)
        medians[self._lacking_history(window)] = np.nan
        return medians

    def _rolling_medians(self, window: int, rows: range) -> Floats:
        if not rows:
            return np.empty(0)
        first = int(np.searchsorted(self.times, self.times[rows.start] - window))
        needed = self.frame[first : rows.stop]
        rolling = needed["value"].rolling_median_by(needed["time"].set_sorted(), f"{window}i", closed="left")
        return rolling.to_numpy()[rows.start - first :]

    def _lacking_history(self, window: int) -> Ints:
        """The rows whose window has no reading but in its last quarter."""
        times = self.times
        # Searching for every row is slow. Only a gap of half a window can leave the rest of one empty.
        has_long_gap = (np.diff(times) > window // 2).any()
        suspects = times if has_long_gap else times[times - times[:1] <= window]
        oldest = times[np.searchsorted(times, suspects - window)]
        return np.flatnonzero(suspects - oldest < window / 4)


def patience(steps: Ints) -> Ints:
    """How long a reading is evidence, by its sensor's usual step. That is 0 while it is unknown."""
    holds = np.clip(_BRIEF, (steps * _FEWEST_STEPS).astype(np.int64), steps * _MOST_STEPS)
    return np.where(steps > 0, holds, LONGEST_FIRST_HOLD)


@kernel
def usual_steps(times: Ints) -> Ints:
    """The median of the last spacings up to each reading. For the first it is 0."""
    steps = np.zeros_like(times)
    usual = 0
    for row in range(1, len(times)):
        first = max(0, row - SPACINGS)
        # The median stays as it is if the spacing that enters equals the one that leaves.
        if first == 0 or times[row] - times[row - 1] != times[first] - times[first - 1]:
            spacings = np.sort(np.diff(times[first : row + 1]))
            usual = spacings[(len(spacings) - 1) // 2]
        steps[row] = usual
    return steps
