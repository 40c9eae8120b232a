"""A gauge's slosh is no refueling, and its last level counts."""

import numpy as np
import polars as pl
import pytest

from cerlab import fleet
from cerlab.fleet import gauge
from tests.fleet.drives import drive, reported, seconds, spans

SECONDS = np.arange(0, 2400, 4)
SLOSHES = {
    "waves": 4 * np.sin(SECONDS / 7),
    "noise": np.random.default_rng(1).normal(0, 2.5, len(SECONDS)),
    "to and fro": 3 * (-1.0) ** np.arange(len(SECONDS)),
}
each_slosh = pytest.mark.parametrize("slosh", SLOSHES.values(), ids=SLOSHES)


def past_stations(levels):
    fixes = drive([100] * len(levels), 4, fuel_l=list(levels))
    return fleet.recognize(fixes, stations=fixes.gather_every(10))


@each_slosh
@pytest.mark.parametrize("every", [1, 15])
def test_slosh_is_no_refueling_and_spends_nothing(slosh, every):
    fixes = drive([50] * len(slosh), 4, fuel_l=list(12 + slosh)).gather_every(every)
    assert fleet.refuelings(fixes).is_empty()
    assert abs(fleet.fuel_spent(fixes)["spent"].item()) <= 6


@each_slosh
def test_slosh_about_the_low_mark_gives_one_opportunity(slosh):
    assert past_stations(30.5 - SECONDS / 1200 + slosh)["reFuelOpportunity"]["ended_by"].to_list() == ["silence"]


def test_slosh_that_dips_below_the_low_mark_gives_none():
    assert past_stations(33 + SLOSHES["waves"])["reFuelOpportunity"].is_empty()


@each_slosh
def test_a_sloshing_tank_is_still_refueled(slosh):
    result = past_stations(np.where(SECONDS < 1200, 15, 50) + slosh)
    ((_, end),) = spans(result, "reFuelOpportunity")
    assert end == pytest.approx(1200, abs=8)
    assert fleet.refuelings(result.fixes)["amount"].to_list() == [pytest.approx(35, abs=6)]


@pytest.mark.parametrize("seed", range(3))
def test_sloshing_readings_become_the_median_of_their_neighbors(seed):
    rng = np.random.default_rng(seed)
    time, readings = rng.choice([1, 4, 30, 90], 400).cumsum(), rng.integers(10, 30, 400).astype(float)
    even, is_sloshing = gauge.evened(time * 10**6, readings)
    assert is_sloshing.mean() > 0.9
    for row in np.flatnonzero(is_sloshing):
        near = np.flatnonzero(abs(time - time[row]) <= gauge.MEDIAN_SPAN)
        half = max(min(row - near[0], near[-1] - row), gauge.MEDIAN_READINGS)
        is_neighbor = (abs(np.arange(400) - row) <= half) & (abs(time - time[row]) <= gauge.SLOSH_SPAN)
        assert even[row] == np.quantile(readings[is_neighbor], 0.5, method="lower")


def test_the_last_level_counts_between_readings():
    levels = [{0: 20.0, 60: 19.9, 120: 50.0}.get(second) for second in range(150)]
    fixes = drive([108] * 150, 1, fuel_l=levels)
    result = fleet.recognize(fixes, stations=fixes[30], params={"stationRadius": 100})
    assert spans(result, "reFuelOpportunity") == [(27, 120)]


def test_a_level_does_not_outlast_half_an_hour_or_a_break_in_the_fixes():
    def known_until(times):
        fixes = reported(times).with_columns(fuel_l=pl.when(pl.int_range(pl.len()) == 0).then(20.0))
        return seconds(fleet.recognize(fixes).inputs["fuelLevel"]["time"])[-1]

    assert known_until(range(0, 3600, 600)) == 1800
    assert known_until([0, 5, 10, 400, 405]) == 10


@pytest.mark.parametrize(("before", "after", "refueled"), [(40.0, 39.5, 0), (2.0, 45.0, 45)])
def test_a_sensor_that_briefly_reads_zero_is_no_refueling(before, after, refueled):
    fixes = drive([50] * 64, fuel_l=[before] * 30 + [0.0] * 4 + [after] * 30)
    assert fleet.refuelings(fixes)["amount"].sum() == refueled
