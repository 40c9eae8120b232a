import numpy as np
import polars as pl
import pytest

from cerlab import CerlabError
from cerlab.simulate.tracker import Tracker
from tests.fleet.drives import METERS_PER_DEGREE, NOON, drive, seconds

FIXES = drive([72] * 2000, 1, fuel_l=30.0)


def meters_north(reports):
    return (reports["lat"] - FIXES["lat"]).to_numpy() * METERS_PER_DEGREE


def test_a_tracker_without_faults_changes_nothing():
    assert Tracker().report(FIXES).equals(FIXES)
    assert Tracker(noise_m=1).report(FIXES.clear()).equals(FIXES.clear())


def test_the_seed_decides_the_faults():
    tracker = Tracker(noise_m=3)
    assert tracker.report(FIXES, seed=1).equals(tracker.report(FIXES, seed=1))
    assert not tracker.report(FIXES, seed=1).equals(tracker.report(FIXES, seed=2))


def test_rounded_times_hide_the_true_step():
    reports = Tracker(every=4.9, round_times=True).report(FIXES)
    assert set(np.diff(seconds(reports["time"]))) == {4, 5}
    assert np.diff(reports["lat"]) * METERS_PER_DEGREE == pytest.approx(98, abs=0.01)


def test_nothing_is_reported_in_a_gap():
    times = seconds(Tracker(every=2.5).report(pl.concat([FIXES[:100], FIXES[500:]]))["time"])
    assert not [time for time in times if 99 < time < 500] and max(times) > 1990


def test_noise_and_holds_have_the_size_that_is_set():
    assert meters_north(Tracker(noise_m=5).report(FIXES)).std() == pytest.approx(5, rel=0.1)
    assert Tracker(hold_position=10).report(FIXES)["lat"].n_unique() == pytest.approx(190, rel=0.1)


def test_a_stray_comes_back_at_once_and_a_shift_stays():
    assert (meters_north(Tracker(strays=0.02).report(FIXES)) != 0).mean() == pytest.approx(0.02, abs=0.01)
    assert (meters_north(Tracker(shifts=0.02).report(FIXES)) != 0).mean() == pytest.approx(0.5, abs=0.2)


@pytest.mark.parametrize(
    "time",
    [
        pl.col("time").dt.convert_time_zone("Europe/Vienna"),
        pl.col("time") - NOON,
        (pl.col("time") - NOON).dt.total_seconds(),
    ],
)
def test_times_keep_their_type_and_other_columns_are_passed_on(time):
    fixes = FIXES.with_columns(time)
    reports = Tracker(every=5, readings=False).report(fixes)
    assert reports.schema == fixes.drop("speed_kmh", "heading_deg").schema
    assert len(reports) == 400 and reports["time"].is_in(fixes["time"].implode()).all()


@pytest.mark.parametrize("faults", [{"every": 0}, {"noise_m": -1}])
def test_a_fault_that_means_nothing_is_refused(faults):
    with pytest.raises(CerlabError, match=next(iter(faults))):
        Tracker(**faults)
