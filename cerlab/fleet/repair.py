"""The events that a change to the fixes adds and withdraws."""

import math
from collections.abc import Callable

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
    time = micros(fixes)
    earliest = orders.group_by("vehicle").agg(earliest=time.min())
    earlier = fixes.join(earliest, on="vehicle").filter(time >= pl.col("earliest") - memory(silence))
    earlier = earlier.sort("vehicle", "time")
    next_time = time.clip(upper_bound="earliest").shift(-1).fill_null(pl.col("earliest"))
    repeats = (pl.col("lat") == pl.col("lat").shift(-1)) & (pl.col("lon") == pl.col("lon").shift(-1))
    step = toward_nearby(next_time - time, repeats)
    rhythm = (NEIGHBORS + 1) * LONG_STEP  # A silence depends on the motion of so many fixes after it.
    is_in_reach = step.cum_sum(reverse=True).over("vehicle") <= (2 * NEARBY + rhythm) * MICROS
    near = earlier.filter(is_in_reach).drop("earliest")
    old, new = (derive(add_motion(Tracks.of(side))) for side in (near, applied(near, orders)))
    if derive_fuel:
        near = earlier.filter(time >= pl.col("earliest") - (GAUGE_AHEAD + GAUGE_BEHIND) * MICROS).drop("earliest")
        old |= derive_fuel(Tracks.of(near))
        new |= derive_fuel(Tracks.of(applied(near, orders)))
    return without(new, old), without(old, new)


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
