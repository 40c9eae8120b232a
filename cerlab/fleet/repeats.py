"""The positions that a tracker repeats, and that may yet turn out to be a freeze or a stop.

That rests on how the vehicle came there and on the next new position, however far apart the two are. So a monitor
keeps track of each such repeat, as a `vehicle` and the microseconds `since` and `until` which it has lasted.
"""

import numpy as np
import polars as pl

from cerlab.core.compiled import kernel
from cerlab.core.time import MICROS
from cerlab.fleet.fixes import Tracks, micros
from cerlab.fleet.motion import LONGEST_STEP, SLOWEST_RHYTHM
from cerlab.fleet.motion.frozen import is_stuck
from cerlab.fleet.motion.path import LONGEST_HOLD
from cerlab.fleet.motion.track import STEERING_SPEED
from cerlab.geo.sphere import Array, between

APPROACH = 2 * SLOWEST_RHYTHM * MICROS  # The two steps before a repeat show how the vehicle came there.
_LINK = LONGEST_STEP // 2 * MICROS  # With a fix in each stretch of this length, a track stays unbroken.


def find_repeats(tracks: Tracks) -> pl.DataFrame:
    """The repeats in `tracks` whose speeds are still as they were read."""
    time = tracks.micros
    lat, lon, speed = (tracks.fixes[name].to_numpy(writable=True) for name in ("lat", "lon", "speed_kmh"))
    first, last = _find(tracks.firsts, time.copy(), lat, lon, speed).T
    return pl.DataFrame({"vehicle": tracks.fixes["vehicle"].gather(first), "since": time[first], "until": time[last]})


@kernel
def _find(firsts: Array, time: Array, lat: Array, lon: Array, speed: Array) -> Array:
    """The first and last row of each repeat."""
    rows, count = np.empty((len(time) // 2, 2), np.int64), 0
    for vehicle in range(len(firsts) - 1):
        first, end = firsts[vehicle], firsts[vehicle + 1]
        for new in range(first + 1, end + 1):
            if new < end and lat[new] == lat[first] and lon[new] == lon[first]:
                continue
            if first > firsts[vehicle] and time[new - 1] - time[first] > LONGEST_HOLD * MICROS:
                way = between(lat[first - 1], lon[first - 1], lat[first], lon[first])
                is_driven_to = way > STEERING_SPEED * (time[first] - time[first - 1]) / MICROS
                if is_driven_to and is_stuck(speed[first + 1 : new]):
                    rows[count] = first, new - 1
                    count += 1
            first = new
    return rows[:count]


def with_found(repeats: pl.DataFrame, found: pl.DataFrame) -> pl.DataFrame:
    """The known `repeats` and those just `found`, some of which are known ones that have grown."""
    if found.is_empty():
        return repeats
    return pl.concat([repeats, found]).group_by("vehicle", "since").agg(pl.max("until"))


def still_open(repeats: pl.DataFrame, horizon: int) -> pl.DataFrame:
    """The `repeats` that a fix after the `horizon` can still decide."""
    return repeats.filter(pl.col("until") >= horizon - SLOWEST_RHYTHM * MICROS) if len(repeats) else repeats


def is_from_approach_on(frame: pl.DataFrame, time: pl.Expr, repeats: pl.DataFrame) -> pl.Series:
    """Which rows of a `frame` have a `time` in or after the approach to one of their vehicle's `repeats`."""
    earliest = repeats.group_by("vehicle").agg(pl.min("since"))
    rows = frame.select("vehicle", time=time).join(earliest, on="vehicle", how="left", maintain_order="left")
    return (rows["time"] >= rows["since"] - APPROACH).fill_null(False)


def outlines(fixes: pl.DataFrame, repeats: pl.DataFrame) -> pl.Series:
    """Which of the `fixes` show how one of the `repeats` began, or are needed to link that to the present."""
    rows = fixes.select("vehicle", time=micros(fixes)).with_row_index().join(repeats, on="vehicle")
    after = pl.col("time") - pl.col("since")
    is_link = (after > 0) & (pl.col("time") == pl.col("time").min().over("vehicle", "since", after // _LINK))
    needed = rows.filter(after.is_between(-APPROACH, _LINK) | is_link)["index"]
    return pl.repeat(False, len(fixes), eager=True).scatter(needed, True)
