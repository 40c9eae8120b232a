"""The events that a change to the fixes adds and withdraws."""

from collections.abc import Callable

import polars as pl

from cerlab.fleet.fixes import MICROS, Tracks, micros
from cerlab.fleet.motion import NEARBY, REACH, REST_SPAN, add_motion

Frames = dict[str, pl.DataFrame]


def applied(fixes: pl.DataFrame, orders: pl.DataFrame) -> pl.DataFrame:
    """The fixes after the orders, where one marked `withdrawn` removes what came before for its vehicle and time."""
    both = pl.concat([fixes.with_columns(withdrawn=False), orders], how="diagonal_relaxed")
    if orders["withdrawn"].any():
        both = both.filter(pl.col("withdrawn").cum_sum(reverse=True).over("vehicle", "time") == 0)
    return both.drop("withdrawn")


def repairs(
    fixes: pl.DataFrame, orders: pl.DataFrame, silence: float, derive: Callable[[Tracks], Frames]
) -> tuple[Frames, Frames]:
    """The events to push and those to retract.

    Events are derived with and without the orders, from just enough earlier fixes. The cut spoils the events next to
    it, but the orders do not reach that far, so those are the same on both sides and cancel out.
    """
    time = micros(fixes)
    earliest = orders.group_by("vehicle").agg(earliest=time.min())
    near = fixes.join(earliest, on="vehicle").filter(time >= pl.col("earliest") - memory(silence))
    next_time = time.clip(upper_bound="earliest").shift(-1).fill_null(pl.col("earliest"))
    # A long step hides what lies behind it no less than one of REST_SPAN does.
    step = (next_time - time).clip(0, REST_SPAN * MICROS)
    is_in_reach = step.cum_sum(reverse=True).over("vehicle") <= 2 * NEARBY * MICROS
    near = near.sort("vehicle", "time").filter(is_in_reach).drop("earliest")
    old, new = (derive(add_motion(Tracks.of(side))) for side in (near, applied(near, orders)))
    return _without(new, old), _without(old, new)


def memory(silence: float) -> int:
    """How many microseconds of earlier fixes a repair may need."""
    return round(max(2 * REACH, silence) * MICROS)


def _without(these: Frames, those: Frames) -> Frames:
    rest = dict(these)
    for name, frame in these.items():
        if len(frame) and len(those[name]):  # Most events are rare, and a join takes its time even without rows.
            rest[name] = frame.join(those[name], on=frame.columns, how="anti")
    return rest
