"""How far the abrupt events agree with the accelerometer marks of the DrivePlotR drives."""

import polars as pl

from benchmarks.harness import reference, report
from cerlab import fleet

ABRUPT = ("abruptAcceleration", "abruptDeceleration", "abruptCornering")
TOLERANCE = "3s"


def near(these, those):
    """How many of these moments have one of those on the same drive within the tolerance."""
    matched = these.sort("time").join_asof(
        those.with_columns(found=True).sort("time"),
        on="time",
        by="vehicle",
        strategy="nearest",
        tolerance=TOLERANCE,
        check_sortedness=False,
    )
    return matched["found"].count()


def main():
    fixes = fleet.read_gps(reference("data/gps/driveplotr/nds_data.csv"))
    marks = fixes.drop_nulls("accel_event").select("vehicle", "time")
    for threshold in 3.5, 3.0, 2.5, 2.0:
        params = dict.fromkeys(("hardAcceleration", "hardBraking", "hardCornering"), threshold)
        inputs = fleet.recognize(fixes, params=params).inputs
        events = pl.concat(inputs[name] for name in ABRUPT)
        detail = f"({near(events, marks)} of {len(events)}; {near(marks, events)} of {len(marks)} marks have an event)"
        report(f"events over {threshold} m/s² near a mark", 100 * near(events, marks) / len(events), "%", detail=detail)
    report("all fixes near a mark", 100 * near(fixes, marks) / len(fixes), "%")
