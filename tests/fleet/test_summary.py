"""Totals and rates of drives in round numbers. At 72 and 108 km/h a step of 10 s is 200 and 300 m."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from cerlab import fleet
from cerlab.core.errors import DataError
from tests.fleet.drives import IDLING, at, drive, reported

SPEEDS = [72] * 20 + [108] * 10 + [72] * 21  # highSpeed from second 200 to 300, in 11 km


def summary(fixes, by="vehicle", **options):
    table = fleet.recognize(fixes, **options).summary(by)
    return table.with_columns(pl.selectors.duration().dt.total_seconds(), pl.selectors.float().round(2))


def test_by_vehicle():
    fixes = pl.concat([drive(SPEEDS, 10), drive([0] * 11, 10, vehicle="parked")])
    columns = "vehicle", "distance_km", "driving", "observed", "^highSpeed_.*$"
    assert summary(fixes).select(columns).rows() == [
        ("a", 11, 500, 500, 1, 100, 11, 9.09),
        ("parked", 0, 0, 100, 0, 0, 0, None),
    ]


def test_a_driver_who_takes_over_during_an_episode():
    fixes = drive(SPEEDS, 10, driver=["Ann"] * 26 + ["Bo"] * 20 + [None] * 5)
    table = summary(fixes, "driver").select(
        "driver", "observed", "distance_km", "highSpeed_count", "highSpeed_duration"
    )
    assert table.rows() == [("Ann", 260, 5.9, 1, 60), ("Bo", 200, 4.3, 0, 40), (None, 40, 0.8, 0, 0)]
    assert summary(fixes, ["vehicle", "driver"]).columns[:3] == ["vehicle", "driver", "distance_km"]


def test_hours_are_local_and_divide_a_step():
    fixes = reported(np.arange(4) * 1200, 60).with_columns(pl.col("time").dt.convert_time_zone("Asia/Kathmandu"))
    assert summary(fixes, "hour").select("hour", "observed", "distance_km").rows() == [(17, 900, 15), (18, 2700, 45)]


def test_a_silence_counts_for_nothing():
    fixes = reported(np.r_[0:101:10, 300:401:10], 108)
    lasting = "initiatedAt(seen(V)=true, T) :- happensAt(moving(V, _), T)."  # It holds on through the silence.
    table = summary(fixes, rules=lasting).select("observed", "distance_km", "seen_count", "seen_duration")
    assert table.rows() == [(200, 6, 1, 200)]


def test_what_could_not_be_judged_is_null():
    sparse = summary(drive([72] * 20, 60)).row(0, named=True)
    assert (sparse["highSpeed_count"], sparse["highSpeed_per_100km"]) == (0, 0)
    for fluent in ("dangerousDriving", "reFuelOpportunity"):
        assert [sparse[f"{fluent}_{name}"] for name in ("count", "duration", "per_100km")] == [None] * 3


def test_only_the_time_of_the_run_is_exposure():
    with pytest.warns(match="outside|ignored"):
        table = summary(drive(SPEEDS, 10), start=at(55), end=at(155))
    assert table.select("observed", "distance_km", "highSpeed_count").rows() == [(100, 2, 0)]


@pytest.mark.parametrize("dtype", [pl.Int64, pl.Float64])
def test_times_that_are_numbers(dtype):
    fixes = drive(SPEEDS, 10).with_columns(time=(pl.col("time") - at(0)).dt.total_seconds().cast(dtype))
    assert summary(fixes, "hour").select("hour", "observed", "highSpeed_duration").rows() == [(0, 500, 100)]


def test_any_grouping_adds_up_to_the_same(simulated):
    result = fleet.recognize(
        simulated.fixes.drop("fuel").with_columns(observed=pl.int_range(pl.len()) // 77 % 5), rules=IDLING
    )
    episodes = result["idle"]
    for by in ("vehicle", "hour", "observed"):
        totals = result.summary(by).select("observed", "idle_count", "idle_duration", "distance_km").sum().row(0)
        assert totals[:2] == (result.coverage["observed"].sum(), len(episodes))
        assert abs(totals[2] - episodes["duration"].sum()) < timedelta(seconds=1)
        assert totals[3] == pytest.approx(fleet.trips(simulated.fixes)["distance_km"].sum(), rel=0.01)


def test_a_monitor_has_a_summary_too():
    monitor = fleet.Monitor(window="10m")
    monitor.push(drive(SPEEDS, 10))
    monitor.close()
    assert monitor.result.summary().equals(fleet.recognize(drive(SPEEDS, 10)).summary())


def test_episodes_that_went_to_a_sink_are_not_taken_for_none():
    monitor = fleet.Monitor(window="1m", sink=[].append)
    monitor.push(drive(SPEEDS, 10))
    monitor.close()
    with pytest.raises(DataError, match="gone to its sink"):
        monitor.result.summary()


def test_no_fixes_and_no_such_column():
    assert summary(drive(SPEEDS, 10).clear(), "hour").is_empty()
    with pytest.raises(DataError, match="Did you mean 'driver'"):
        summary(drive(SPEEDS, 10, driver="Ann"), "drivr")
