"""One sensor's readings: how long each holds, and how it compares with a baseline. Times are microseconds."""

from functools import cached_property, partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cerlab.core.compiled import kernel
from cerlab.core.intervals import Ints
from cerlab.core.threads import in_parallel
from cerlab.ontology.readings.site import Baseline

SPACINGS = 15  # How many of the last spacings give the usual one.
SETTLED = 3  # With fewer readings, it is not known whether a gap follows the first.
MANY_READINGS = 20_000  # From which it pays to give half of the medians to a second thread.
_GRACE = 1.5  # One missing reading is a gap; a little jitter is not.
_CENTURY = 3_155_760_000_000_000


class Readings:
    """A frame of `key`, `time` and `value` in time order. The first `past` are there only to be looked back on."""

    def __init__(self, frame: pl.DataFrame, past: int = 0, max_gap: int | None = None) -> None:
        self.frame, self.past, self.max_gap = frame, past, max_gap
        self.fresh = frame.slice(past)
        self._compared: dict[Baseline, pl.Series] = {}

    @staticmethod
    def none() -> "Readings":
        return Readings(pl.DataFrame(schema={"key": pl.Int64, "time": pl.Int64, "value": pl.Float64}))

    @cached_property
    def times(self) -> Ints:
        return self.frame["time"].to_numpy(writable=True)

    @cached_property
    def until(self) -> Ints:
        """When each fresh reading goes stale."""
        until = self.times + self.max_gap if self.max_gap else _expiries(self.times)
        return until[self.past :]

    def compared_with(self, baseline: Baseline) -> pl.Series:
        """Each fresh reading's ratio to, or difference from, the baseline. It is null where that is unknown."""
        if baseline not in self._compared:
            values, medians = self.fresh["value"].to_numpy(), self._medians(baseline.window)
            with np.errstate(all="ignore"):
                compared = values / medians if baseline.is_ratio else values - medians
            self._compared[baseline] = pl.Series(np.where(np.isfinite(compared), compared, np.nan), nan_to_null=True)
        return self._compared[baseline]

    def _medians(self, window: int) -> NDArray[np.float64]:
        """The median of the window before each fresh reading, or NaN until its readings go back a quarter of it."""
        size = self.frame.height
        middle = size // 2 if size > MANY_READINGS else 0
        halves = in_parallel(
            partial(self._rolling_medians, window), [range(middle), range(middle, size)], worthwhile=middle > 0
        )
        medians = np.concatenate(halves)
        medians[self._lacking_history(window)] = np.nan
        return medians[self.past :]

    def _rolling_medians(self, window: int, rows: range) -> NDArray[np.float64]:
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

    def recent(self, memory: int) -> pl.DataFrame:
        """What later readings look back on: those within `memory` of the last, and enough to tell their spacing."""
        if self.frame.height <= SPACINGS:
            return self.frame
        first_remembered = int(np.searchsorted(self.times, self.times[-1] - memory))
        return self.frame.slice(min(first_remembered, self.frame.height - SPACINGS))


@kernel
def _expiries(times: Ints) -> Ints:
    """How long each reading may hold, by the median of the last spacings. The first has only the next to go by."""
    until = times + _CENTURY
    usual = 0
    for row in range(1, len(times)):
        first = max(0, row - SPACINGS)
        # The median stays as it is if the spacing that enters equals the one that leaves.
        if first == 0 or times[row] - times[row - 1] != times[first] - times[first - 1]:
            spacings = np.sort(np.diff(times[first : row + 1]))
            usual = spacings[(len(spacings) - 1) // 2]
        until[row] = times[row] + int(usual * _GRACE)
    if len(times) >= SETTLED:
        until[0] = times[0] + int((times[2] - times[1]) * _GRACE)
    return until
