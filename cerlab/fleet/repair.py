"""The events that a change to the fixes adds and withdraws."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from cerlab.core.time import MICROS
from cerlab.fleet.events import OF_FUEL, OF_PAIRS
from cerlab.fleet.fixes import FULL_TANK, Tracks, micros
from cerlab.fleet.gauge import GAUGE_AHEAD, GAUGE_BEHIND
from cerlab.fleet.motion import LONG_STEP, NEARBY, REACH, toward_nearby
from cerlab.fleet.repeats import find_repeats
from cerlab.fleet.roads import ROAD_REACH
from cerlab.fleet.silence import AUTOMATIC, NEIGHBORS, RHYTHM_SPAN

Frames = dict[str, pl.DataFrame]
Derive = Callable[[Tracks, list[str]], Frames]  # the named events, from tracks that do not have their motion yet


class Repairs(NamedTuple):
    """The events to push and those to retract, by name."""

    added: Frames
    removed: Frames

    def moved_silences(self, up_to: int) -> pl.Series:
        """The vehicles with a silence that comes or goes after a fix `up_to` that microsecond."""
        changed = pl.concat([self.added["signalLost"], self.removed["signalLost"]])
        return changed.filter(pl.col("fix") <= up_to)["vehicle"]


def applied(fixes: pl.DataFrame, orders: pl.DataFrame) -> pl.DataFrame:
    """The fixes after the orders, where one marked `withdrawn` removes what came before for its vehicle and time."""
    both = pl.concat([fixes.with_columns(withdrawn=False), orders], how="diagonal_relaxed")
    if orders["withdrawn"].any():
        both = both.filter(pl.col("withdrawn").cum_sum(reverse=True).over("vehicle", "time") == 0)
    return both.drop("withdrawn")


def repairs(
    fixes: pl.DataFrame,
    orders: pl.DataFrame,
    repeats: pl.DataFrame,
    silence: float,
    names: Sequence[str],
    derive: Derive,
) -> tuple[Repairs, pl.DataFrame]:
    """How the events of these `names` change if `maxSilence` is `silence`, and the repeats near the change.

    Events are derived with and without the `orders`, from just enough earlier `fixes`. The cut spoils the events next
    to it, but the orders do not reach that far, so those are the same on both sides and cancel out. Only its
    beginning tells whether one of the `repeats` is a freeze, so no cut goes through it.
    """
    earliest = orders.group_by("vehicle").agg(earliest=micros(orders).min())
    if len(repeats):
        earliest = earliest.join(repeats, on="vehicle", how="left")
        earliest = earliest.group_by("vehicle").agg(earliest=pl.min_horizontal("earliest", "since").min())
    earlier = _earlier(fixes, earliest, silence)
    near = fixes[earlier.filter(_is_within_reach_of_motion())["row"]]
    has_fuel = bool(FULL_TANK.keys() & set(fixes.columns))
    of_fuel = [name for name in names if name in OF_FUEL and has_fuel]
    of_pairs = [name for name in names if name in OF_PAIRS]
    cuts = [(near, [name for name in names if name not in (*of_fuel, *of_pairs)])]
    if of_fuel:
        gauged = earlier.filter(pl.col("before") <= (GAUGE_AHEAD + GAUGE_BEHIND) * MICROS)
        cuts.append((fixes[gauged["row"]], of_fuel))
    if of_pairs:
        cuts.append((_around_pairs(fixes, near, orders, silence), of_pairs))
    old: Frames = {}
    new: Frames = {}
    for cut, named in cuts:
        changed = Tracks.of(applied(cut, orders))
        old |= derive(Tracks.of(cut), named)
        new |= derive(changed, named)
        if cut is near:
            found = find_repeats(changed)
    return Repairs(without(new, old), without(old, new)), found


def _around_pairs(fixes: pl.DataFrame, near: pl.DataFrame, orders: pl.DataFrame, silence: float) -> pl.DataFrame:
    """The fixes that show where every vehicle was since the first of those that are `near` the orders."""
    times = pl.concat([frame.select(micros(frame)) for frame in (near, orders)]).to_series()
    earliest = fixes.select(pl.col("vehicle").unique()).with_columns(earliest=pl.lit(times.min(), pl.Int64))
    return fixes[_earlier(fixes, earliest, silence).filter(_is_within_reach_of_motion())["row"]]


def _earlier(fixes: pl.DataFrame, earliest: pl.DataFrame, silence: float) -> pl.DataFrame:
    """The fixes that bear on each `vehicle` from its `earliest` time on, sorted, with `row` and time `before` that."""
    numbered = earliest.sort("vehicle").with_row_index("number")
    rows = fixes.select("vehicle", "time", "lat", "lon").with_row_index("row").join(numbered, on="vehicle")
    rows = rows.select("row", "number", "lat", "lon", before=pl.col("earliest") - micros(fixes))
    rows = rows.filter(pl.col("before") <= memory(silence))
    # The fixes are nearly in time order, which makes this much quicker than a sort by Polars.
    return rows[np.lexsort((-rows["before"].to_numpy(), rows["number"].to_numpy()))]


def _is_within_reach_of_motion() -> pl.Expr:
    before = pl.col("before").clip(lower_bound=0)
    is_last = pl.col("number").ne_missing(pl.col("number").shift(-1))
    length = before - pl.when(is_last).then(0).otherwise(before.shift(-1))
    repeats = (pl.col("lat") == pl.col("lat").shift(-1)) & (pl.col("lon") == pl.col("lon").shift(-1))
    rhythm = (NEIGHBORS + 1) * LONG_STEP  # A silence depends on the motion of so many fixes after it.
    needed = 2 * max(NEARBY, ROAD_REACH) + rhythm
    return toward_nearby(length, repeats).cum_sum(reverse=True).over("number") <= needed * MICROS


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
