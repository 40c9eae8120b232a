"""Trips and stops of drives in round numbers. 72 km/h is 20 m/s, and fixes are 10 s apart."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from cerlab import fleet
from cerlab.core.errors import DataError
from cerlab.simulate import harbor
from tests.fleet.drives import at, drive, positions, reported, seconds

GO, STAND = [72], [0]


def spans(frame):
    return list(zip(seconds(frame["start"]), seconds(frame["end"]), strict=True))


def errand(rest, **options):
    """Five minutes of driving, so many fixes at rest, and five more minutes."""
    return drive(GO * 31 + STAND * rest + GO * 30, 10, **options)


def test_a_stop_parts_two_trips():
    fixes = errand(61)
    trips, stops = fleet.trips(fixes), fleet.stops(fixes)
    assert (spans(trips), spans(stops)) == ([(0, 310), (910, 1210)], [(310, 910)])
    assert trips["distance_km"].to_list() == pytest.approx([6, 6], abs=0.11)
    assert trips["top_speed_kmh"].to_list() == [72, 72]
    assert trips["start_lat"].to_list() == [fixes["lat"][0], stops["lat"].item()]
    assert trips["end_lat"].to_list() == [stops["lat"].item(), fixes["lat"][-1]]


def test_a_red_light_is_no_stop():
    assert (spans(fleet.trips(errand(10))), spans(fleet.stops(errand(10)))) == ([(0, 700)], [])
    assert len(fleet.trips(errand(10), stop="1m")) == len(fleet.trips(errand(10), stop=60)) == 2


def test_a_stop_that_never_ends_and_a_vehicle_that_never_moves():
    assert spans(fleet.stops(drive(GO * 10 + STAND * 40, 10))) == [(100, 490)]
    parked = drive(STAND * 40, 10)
    assert spans(fleet.stops(parked)) == [(0, 390)]
    assert fleet.trips(parked).schema == fleet.trips(errand(10)).schema
    assert (
        fleet.trips(parked).is_empty() and fleet.trips(parked.clear()).is_empty() and fleet.stops(parked[0]).is_empty()
    )


def test_noise_and_a_stray_fix_make_no_trip_of_a_stop():
    rng = np.random.default_rng(1)
    off = 8 * (rng.standard_normal(260) + 1j * rng.standard_normal(260))
    off[120] += 3000
    fixes = positions(errand(199, off=off))
    assert len(fleet.trips(fixes)) == 2
    assert spans(fleet.stops(fixes)) == [pytest.approx((310, 2290), abs=30)]


def test_moving_across_the_yard_is_part_of_the_stop():
    fixes = drive(GO * 31 + STAND * 40 + [10] * 3 + STAND * 40 + [10] * 3 + STAND * 40 + GO * 30, 10)
    assert (len(fleet.trips(fixes)), len(fleet.stops(fixes))) == (2, 1)


def test_a_long_silence_ends_a_trip_and_a_short_one_is_not_counted():
    fixes = reported(np.r_[0:301:10, 420:721:10, 3000:3301:10], 72)
    trips = fleet.trips(fixes)
    assert spans(trips) == [(0, 720), (3000, 3300)]
    assert trips["observed"].dt.total_seconds().to_list() == [600, 300]
    assert trips["distance_km"].to_list() == pytest.approx([12, 6])
    assert fleet.stops(fixes).is_empty()


def test_a_tracker_that_is_off_overnight():
    fixes = errand(2).with_columns(
        time=pl.when(pl.col("time") > at(310)).then(pl.col("time") + timedelta(hours=8)).otherwise("time")
    )
    assert len(fleet.trips(fixes)) == 2
    assert fleet.stops(fixes).select("duration", "observed").rows() == [(timedelta(hours=8, seconds=10), timedelta(0))]


def test_vehicles_stay_apart_and_times_keep_their_kind():
    fixes = pl.concat([errand(10, vehicle=2), errand(10, vehicle=1)]).with_columns(
        time=(pl.col("time") - at(0)).dt.total_seconds()
    )
    assert fleet.trips(fixes).select("vehicle", "start", "end", "observed").rows() == [
        (1, 0, 700, 700),
        (2, 0, 700, 700),
    ]


def test_simulated_ships_stop_and_meet_as_planted():
    ships = harbor.simulate()
    stops, meetings = fleet.stops(ships.fixes), ships.planted.drop_nulls()
    planted = ships.planted.unpivot(["vehicle", "other"], index=["start", "end"]).drop_nulls().sort("value")
    assert stops["vehicle"].to_list() == planted["value"].to_list()
    for edge in ("start", "end"):
        assert (stops[edge] - planted[edge]).abs().max() <= timedelta(seconds=90)
    long = fleet.encounters(ships.fixes, within_m=100).filter(pl.col("duration") > timedelta(minutes=10))
    assert sorted(long.select("vehicle", "other").rows()) == meetings.select("vehicle", "other").rows()


@pytest.mark.parametrize("options", [{"stop": 0}, {"stop": "soon"}, {"within_m": -1}, {"max_silence": -5}])
def test_bad_options_are_named(options):
    with pytest.raises(DataError, match=next(iter(options))):
        fleet.trips(errand(10), **options)
