"""The events that a change to the fixes adds and withdraws."""

import math
from collections.abc import Callable

import numpy as np
import polars as pl

from cerlab.fleet.fixes import MICROS, Tracks, micros
from cerlab.fleet.gauge import GAUGE_AHEAD, GAUGE_BEHIND
from cerlab.fleet.motion import LONG_STEP, NEARBY, REACH, add_motion, toward_nearby
from cerlab.fleet.silence import AUTOMATIC, NEIGHBORS, RHYTHM_SPAN

Frames = dict[str, pl.DataFrame]
Derive = Callable[[Tracks], Frames]


def applied(fixes: pl.DataFrame, orders: pl.DataFrame) -> pl.DataFrame:
    """The fixes after the orders, where one marked `withdrawn` removes what came before for its vehicle and time."""
    both = pl.concat([fixes.with_columns(withdrawn=False), orders], how="diagonal_relaxed")
    if orders["withdrawn"].any():
        both = both.filter(pl.col("withdrawn").cum_sum(reverse=True).over("vehicle", "time") == 0)
    return both.drop("withdrawn")


def repairs(
    fixes: pl.DataFrame, orders: pl.DataFrame, silence: float, derive: Derive, derive_fuel: Derive | None
) -> tuple[Frames, Frames]:
    """The events to push and those to retract. `derive` needs tracks with their motion, and `derive_fuel` does not.

    Events are derived with and without the orders, from just enough earlier fixes. The cut spoils the events next to
    it, but the orders do not reach that far, so those are the same on both sides and cancel out.
    """
    earlier = _earlier(fixes, orders, silence)
    near = fixes[earlier.filter(_is_within_reach_of_motion())["row"]]
    old, new = (derive(add_motion(Tracks.of(side))) for side in (near, applied(near, orders)))
    if derive_fuel:
        near = fixes[earlier.filter(pl.col("before") <= (GAUGE_AHEAD + GAUGE_BEHIND) * MICROS)["row"]]
        old |= derive_fuel(Tracks.of(near))
        new |= derive_fuel(Tracks.of(applied(near, orders)))
    return without(new, old), without(old, new)


def _earlier(fixes: pl.DataFrame, orders: pl.DataFrame, silence: float) -> pl.DataFrame:
    """The fixes that the orders may bear on, sorted, each with its `row` and its time `before` its vehicle's orders."""
    time = micros(fixes)
    earliest = orders.group_by("vehicle").agg(earliest=time.min()).sort("vehicle").with_row_index("number")
    rows = fixes.select("vehicle", "time", "lat", "lon").with_row_index("row").join(earliest, on="vehicle")
    rows = rows.select("row", "number", "lat", "lon", before=pl.col("earliest") - time)
    rows = rows.filter(pl.col("before") <= memory(silence))
    # The fixes are nearly in time order, which makes this much quicker than a sort by Polars.
    return rows[np.lexsort((-rows["before"].to_numpy(), rows["number"].to_numpy()))]


def _is_within_reach_of_motion() -> pl.Expr:
    before = pl.col("before").clip(lower_bound=0)
    is_last = pl.col("number").ne_missing(pl.col("number").shift(-1))
    length = before - pl.when(is_last).then(0).otherwise(before.shift(-1))
    repeats = (pl.col("lat") == pl.col("lat").shift(-1)) & (pl.col("lon") == pl.col("lon").shift(-1))
    rhythm = (NEIGHBORS + 1) * LONG_STEP  # A silence depends on the motion of so many fixes after it.
    return toward_nearby(length, repeats).cum_sum(reverse=True).over("number") <= (2 * NEARBY + rhythm) * MICROS


def reach(silence: float) -> int:
    """How many seconds before a fix there may be events that it decides, if `maxSilence` is `silence`."""
    return max(REACH, GAUGE_AHEAD, RHYTHM_SPAN + REACH if silence == AUTOMATIC else math.ceil(silence))


def memory(silence: float) -> int:
    """How many microseconds of earlier fixes a repair may need: those that it reaches, and those they depend on."""
    return (reach(silence) + max(REACH, GAUGE_BEHIND, RHYTHM_SPAN if silence == AUTOMATIC else 0)) * MICROS


def without(these: Frames, those: Frames) -> Frames:
    """For each name, the rows of `these` that are not among `those`."""
    rest = dict(these)
    for name, frame in these.items():
        if len(frame) and len(those[name]):  # Most events are rare, and a join takes its time even without rows.
            rest[name] = frame.join(those[name], on=frame.columns, how="anti")
    return rest
