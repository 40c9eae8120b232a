"""The peaks of speed that noise cannot explain.

Noise makes small peaks of its own, and each one that crossed a limit would be an offense. So a brief peak is lowered
by a margin. Its slopes are left as they are, and an episode that remains keeps its beginning and its end.
"""

import numpy as np

from cerlab.core.compiled import kernel, row_kernel
from cerlab.fleet.motion.track import STEERING_SPEED, seconds, within
from cerlab.geo.gps import KMH
from cerlab.geo.sphere import Array

KEPT_UP = 30  # seconds for which noise does not keep a speed up; a sure speed also vouches for the fixes this near
WIDEST_MARGIN = 6.0  # km/h
WARM_UP, COLD_FACTOR = 20, 10  # For so many seconds, a receiver that has just started errs this many times as much.

# The km/h of a fix: the least that the data support, the middle of what they allow, and what noise can add to a peak.
ESTIMATE = np.dtype([("least", np.float64), ("middle", np.float64), ("margin", np.float64)])


@kernel
def confirmed(fixes: Array, estimates: Array) -> Array:
    """The km/h of the `fixes` by their `estimates`. Every run of them above a limit holds one that surely is."""
    sure = np.empty(len(fixes))
    for i in range(len(fixes)):
        sure[i] = _sure(fixes, estimates, i) if estimates[i].margin > 0 else estimates[i].least
    kmh = sure.copy()
    for i in range(len(fixes)):
        if estimates[i].middle > sure[i]:
            kmh[i] = max(_vouched(fixes, estimates, sure, i, -1), _vouched(fixes, estimates, sure, i, 1))
    return kmh


@row_kernel
def _sure(fixes: Array, estimates: Array, i: int) -> float:
    """The speed that noise cannot have feigned at fix i. Slow speeds are left alone, so that no stop is made up."""
    least, margin = estimates[i].least, min(estimates[i].margin, WIDEST_MARGIN)
    if seconds(fixes, 0, i) < WARM_UP:
        margin *= COLD_FACTOR
    return float(max(least - margin, _kept_up(fixes, estimates, i), min(least, STEERING_SPEED * KMH)))


@row_kernel
def _kept_up(fixes: Array, estimates: Array, i: int) -> float:
    """The highest speed that lasts for `KEPT_UP` through fix i. The stretch grows toward its faster neighbor."""
    earliest, latest = within(fixes, i, KEPT_UP)
    first, last, lowest = i, i, estimates[i].least
    while seconds(fixes, first, last) < KEPT_UP and (first > earliest or last < latest):
        if last == latest or (first > earliest and estimates[first - 1].least >= estimates[last + 1].least):
            first -= 1
        else:
            last += 1
        lowest = np.fmin(lowest, np.fmin(estimates[first].least, estimates[last].least))
    return float(lowest)


@row_kernel
def _vouched(fixes: Array, estimates: Array, sure: Array, i: int, direction: int) -> float:
    """The highest speed that fix i shares, without a dip, with a fix in this direction whose speed is sure."""
    best, shared, j = sure[i], estimates[i].middle, i + direction
    while shared > best and 0 <= j < len(fixes) and abs(seconds(fixes, i, j)) <= KEPT_UP:
        shared = np.fmin(shared, estimates[j].middle)
        if sure[j] > best:
            best = max(best, min(shared, sure[j]))
        j += direction
    return float(best)
