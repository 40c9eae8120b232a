"""Fuel taken on and fuel spent, in the unit of the fixes' fuel column."""

from itertools import pairwise

import numpy as np
import polars as pl

from cerlab.core.columns import Frame
from cerlab.core.errors import DataError
from cerlab.core.files import Files
from cerlab.fleet.fixes import FULL_TANK, Tracks, check_fixes, micros
from cerlab.fleet.gauge import LEAST_REFUELING, evened

USUAL_SLOSH = 0.95  # the share of the readings whose slosh counts, which leaves out a sensor's wild values


def refuelings(fixes: Frame | Files, *, at_least: float | None = None) -> pl.DataFrame:
    """Each run of rising fuel levels that adds enough to be a refueling. Slosh is evened out first.

    Args:
        fixes: As for `fleet.recognize`, with a fuel level.
        at_least: The least that a refueling adds, in the unit of the fuel column. By default it is a tenth of the
            vehicle's highest level, or the swing of its slosh if that is more.

    Returns:
        `vehicle`, `start`, `end`, and the `amount` in the unit of the fuel column.
    """
    return _refuelings(_levels(fixes), at_least)


def fuel_spent(fixes: Frame | Files, *, at_least: float | None = None) -> pl.DataFrame:
    """The fuel that each vehicle took on and used, in the unit of the fuel column.

    Args:
        fixes, at_least: As for `fleet.refuelings`.

    Returns:
        `vehicle`, what it `refueled`, and what it `spent`: its first level plus the refuelings, less its last level.
    """
    levels, level = _levels(fixes), pl.col("level")
    added = _refuelings(levels, at_least).group_by("vehicle").agg(refueled=pl.col("amount").sum())
    fallen = levels.group_by("vehicle", maintain_order=True).agg(spent=level.first() - level.last())
    refueled = pl.col("refueled").fill_null(0)
    both = fallen.join(added, on="vehicle", how="left", maintain_order="left")
    return both.select("vehicle", refueled, pl.col("spent") + refueled)


def _levels(frame: Frame | Files) -> pl.DataFrame:
    """Each reading's `vehicle`, `time` and `level` without slosh, and the size of that `slosh`."""
    checked = check_fixes(frame)
    name = next((name for name in FULL_TANK if name in checked.columns), None)
    if name is None:
        raise DataError(f"fixes has no fuel level: none of the columns {', '.join(FULL_TANK)}.")
    tracks = Tracks.of(checked)
    fixes = tracks.fixes
    time, readings = (column.to_numpy() for column in fixes.select(micros(fixes), name))
    even = np.empty(len(fixes))
    for first, end in pairwise(tracks.firsts):
        even[first:end], _ = evened(time[first:end], readings[first:end])
    level = pl.Series(even, nan_to_null=True)
    return fixes.select("vehicle", "time", level=level, slosh=(pl.col(name) - level).abs()).drop_nulls()


def _refuelings(levels: pl.DataFrame, at_least: float | None) -> pl.DataFrame:
    level, time = pl.col("level"), pl.col("time")
    rise = level.diff().over("vehicle")
    swing = 2 * pl.col("slosh").quantile(USUAL_SLOSH)  # from trough to crest
    least = pl.max_horizontal(LEAST_REFUELING * level.max(), swing).over("vehicle")
    return (
        levels.with_columns(rise=rise, start=time.shift(), run=(rise < 0).fill_null(True).cum_sum())
        .with_columns(least=least if at_least is None else pl.lit(at_least))
        .filter(pl.col("rise") > 0)
        .group_by("run", maintain_order=True)
        .agg(pl.col("vehicle", "start", "least").first(), end=time.last(), amount=pl.col("rise").sum())
        .filter(pl.col("amount") >= pl.col("least"))
        .select("vehicle", "start", "end", "amount")
    )
