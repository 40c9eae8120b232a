"""A checkpoint of format version 1 goes on by today's idea of silence.

`silences-version-1.zip` is a fleet.Monitor(window="10m") of release 0.1.0
that was given the `FIXES` each minute up to `SAVED`.
"""

from pathlib import Path

import polars as pl

from cerlab import fleet
from tests.fleet.drives import at, reported, seconds

SAVED = 7200
SETTLED = SAVED - 600 - 41 * 60  # as far back as that release's corrections reached
FIXES = pl.concat(
    reported(times, vehicle=vehicle)
    for vehicle, times in {
        "long gone": range(60, 600, 60),
        "gone at the edge": range(60, SETTLED - 100, 60),
        "gone": range(60, 6000, 60),
        "just gone": range(60, SAVED - 100, 60),
        "slow": range(4800, 12_000, 600),
    }.items()
)


def test_silences_that_the_window_still_holds_are_dated_anew(tmp_path):
    monitor = fleet.Monitor.load(Path(__file__).with_name("silences-version-1.zip"))
    for now in range(SAVED + 600, 12_000, 600):
        monitor.save(tmp_path / "checkpoint")
        monitor = fleet.Monitor.load(tmp_path / "checkpoint")
        monitor.push(FIXES.filter(pl.col("time").is_between(at(now - 600), at(now), "right")))
        monitor.advance(at(now))
    monitor.close()
    found = monitor.result["highSpeed"]
    assert list(zip(found["vehicle"], seconds(found["end"]), strict=True)) == [
        ("gone", 5940.001),
        ("gone at the edge", SETTLED + 1e-6),
        ("just gone", 7080.001),
        ("long gone", 540 + 300),
        ("slow", 11_400.001),
    ]
