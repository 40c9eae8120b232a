"""Reading a clean CSV of 4 million fixes, against a bare Polars read that parses the dates."""

import tempfile
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import agree, best_of, report
from cerlab.readers import read_gps

VEHICLES, FIXES_EACH, STEP_S = 400, 10_000, 5
# Rows in time order cost a sort, which the bare read does not do.
CASES = [("vehicle", "%Y-%m-%dT%H:%M:%SZ"), ("time", "%Y-%m-%dT%H:%M:%S%:z"), ("time", "%Y-%m-%d %H:%M:%S")]


def fixes():
    """Vehicles that drive north at changing speeds."""
    random = np.random.default_rng(5)
    shape = (VEHICLES, FIXES_EACH)
    speed = (60 + 40 * np.sin(np.arange(FIXES_EACH) / 50 + random.uniform(0, 6, (VEHICLES, 1)))).round(1)
    seconds = pl.Series(np.tile(np.arange(FIXES_EACH) * STEP_S, VEHICLES))
    return pl.DataFrame(
        {
            "vehicle": pl.Series([f"truck-{number:03}" for number in range(VEHICLES)]).gather(
                np.repeat(np.arange(VEHICLES), FIXES_EACH)
            ),
            "lat": (45 + np.cumsum(speed * STEP_S / 3600 / 111.195, axis=1)).round(6).ravel(),
            "lon": (random.uniform(5, 15, (VEHICLES, 1)) + random.normal(0, 1e-5, shape)).round(6).ravel(),
            "speed_kmh": speed.ravel(),
            "heading_deg": (random.normal(0, 2, shape) % 360).round(1).ravel(),
            "fuel": np.tile(np.linspace(400, 100, FIXES_EACH).round(1), VEHICLES),
        }
    ).select(
        "vehicle",
        (datetime(2024, 1, 15, tzinfo=UTC) + pl.duration(seconds=seconds)).alias("time"),
        pl.exclude("vehicle"),
    )


def main():
    written = fixes()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "fixes.csv"
        for order, form in CASES:
            written.sort(order, maintain_order=True).write_csv(path, datetime_format=form)
            bare_s, bare = best_of(lambda: pl.read_csv(path, try_parse_dates=True), runs=3)
            ours_s, ours = best_of(lambda: read_gps(path), runs=3)
            agree(ours.equals(bare.sort("vehicle", "time")), "read_gps and polars.read_csv")
            detail = f"({ours_s:.2f} s against {bare_s:.2f} s, {path.stat().st_size / 1e6:.0f} MB)"
            report(f"read_gps, by {order}, {form}", ours_s / bare_s, "x polars.read_csv", at_most=1.2, detail=detail)
