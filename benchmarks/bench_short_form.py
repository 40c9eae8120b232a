"""A sliding mean in the short form over a million readings, from table to episodes, against Polars written for it."""

from datetime import UTC, datetime

import numpy as np
import polars as pl

import cerlab
from benchmarks.harness import agree, best_of, report

READINGS = 1_000_000
LIMIT = 110.001  # No mean of sixty whole numbers lies so near that rounding could decide.


def plant():
    """A simulated flow, read each minute. So a reading leaves the window just when another enters."""
    minutes = np.arange(READINGS)
    flow = 100 + 30 * np.sin(minutes / 500) + np.random.default_rng(0).normal(0, 10, READINGS)
    table = pl.DataFrame({"minute": minutes, "flow": flow.round()})
    return table.select("flow", time=datetime(2024, 1, 1, tzinfo=UTC) + pl.duration(minutes="minute"))


def by_polars(table):
    is_high = pl.col("flow").rolling_mean_by("time", "1h") > LIMIT
    changes = table.select("time", is_high=is_high).filter(pl.col("is_high").ne_missing(pl.col("is_high").shift()))
    return changes.select("is_high", start="time", end=pl.col("time").shift(-1)).filter("is_high").drop("is_high")


def by_rule(text, table):
    return cerlab.recognize(cerlab.Rules(text), cerlab.signals(table))["high"].select("start", "end")


def main():
    table = plant()
    ours_s, ours = best_of(lambda: by_rule(f"high when mean(flow, 1h) > {LIMIT}.", table))
    polars_s, expected = best_of(lambda: by_polars(table))
    agree(ours.equals(expected), "the short form and Polars")
    report("a sliding mean over a million readings", ours_s, "s", at_most=1, detail=f"({len(ours):,} episodes)")
    report("the same", ours_s / polars_s, "x Polars written for this rule")
    storm = "high when flow > 1.2 * median(flow, 3d) for 30m until flow < 1.1 * median(flow, 3d) for 1h."
    report("two medians over 3 days, with for and until", best_of(lambda: by_rule(storm, table), runs=2)[0], "s")
