import numpy as np
import polars as pl
import pytest

from cerlab.fleet.enrichment import Enrichment
from cerlab.fleet.events import AT_FIXES
from cerlab.fleet.fixes import Tracks, check_fixes
from cerlab.fleet.motion import LONGEST_STEP, REACH
from cerlab.fleet.observations import Observations
from tests.fleet.drives import at, drive, positions, seconds

PARAMS = {
    "hardAcceleration": 3,
    "hardBraking": 3,
    "hardCornering": 3,
    "tankSize": 60,
    "stationRadius": 1,
    "maxSilence": 300,
    "restSpeed": 4,
}
PLAIN = Enrichment.of()
KINDS = {"tracker": lambda fixes: fixes, "no heading": lambda fixes: fixes.drop("heading_deg"), "positions": positions}
each_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)


def enriched(fixes):
    return PLAIN.enrich(Tracks.of(check_fixes(fixes)), None)


def events(fixes, **params):
    return Observations(enriched(fixes), PLAIN, PARAMS | params).events([*AT_FIXES, "signalLost"])


def abrupt(fixes, **params):
    found = events(fixes, **params).items()
    return {name[6:]: seconds(frame["time"]) for name, frame in found if name.startswith("abrupt") and len(frame)}


@each_kind
def test_an_abrupt_event_is_stamped_where_the_maneuver_begins(kind):
    assert abrupt(kind(drive([120, 120, 120, 60]))) == {"Deceleration": [10]}
    assert abrupt(kind(drive([130, 130, 130, 70, 10, 10]))) == {"Deceleration": [10]}
    assert abrupt(kind(drive([30, 30, 30, 90, 90]))) == {"Acceleration": [10]}
    assert abrupt(kind(drive([100] * 6, headings=[350, 350, 350, 40, 40, 40]))) == {"Cornering": [10]}


@each_kind
def test_thresholds_are_in_meters_per_second_squared(kind):
    braking, turning = kind(drive([90, 90, 90, 54, 54])), kind(drive([72] * 5, headings=[0, 0, 0, 28.65, 28.65]))
    assert [abrupt(braking, hardBraking=limit) for limit in (1.98, 2.02)] == [{"Deceleration": [10]}, {}]
    assert [abrupt(turning, hardCornering=limit) for limit in (1.98, 2.02)] == [{"Cornering": [10]}, {}]


@pytest.mark.parametrize("step", [0.1, 1, 5, 60])
@pytest.mark.parametrize("start", [(50, 8), (-17, 179.999)])
def test_speed_and_heading_come_from_positions(step, start):
    fixes = enriched(positions(drive([72] * 12, step, headings=90, start=start))).fixes
    assert fixes["speed_kmh"].to_numpy() == pytest.approx(72, abs=0.01)
    assert fixes["heading_deg"].to_numpy() == pytest.approx(90, abs=0.1)


def test_a_drive_over_the_pole_is_straight():
    north = np.arange(-5, 6) * 0.001 + 0.0005
    fixes = positions(drive([80] * 11)).with_columns(lat=90 - abs(north), lon=np.where(north < 0, 10.0, -170))
    assert enriched(fixes).fixes["speed_kmh"].to_numpy() == pytest.approx(80.06, abs=0.01)
    assert abrupt(fixes) == {}


def test_gaps_in_the_speed_column_are_filled_from_positions():
    fixes = drive([72] * 6).with_columns(speed_kmh=pl.Series([70, None, 70, -1, float("nan"), 70], dtype=pl.Float64))
    assert enriched(fixes).fixes["speed_kmh"].round().to_list() == [70, 72, 70, 72, 72, 70]


@pytest.mark.parametrize("step", [1, 2, 5, 30])
@pytest.mark.parametrize("meters", [1, 3, 6])
def test_jitter_at_rest_is_rest(step, meters):
    rng = np.random.default_rng(step)
    fixes = drive([0] * 600, step, off=rng.normal(0, meters, 600) + 1j * rng.normal(0, meters, 600))
    noisy = fixes.with_columns(speed_kmh=rng.uniform(0, 3, 600), heading_deg=rng.uniform(0, 360, 600))
    for variant in positions(fixes), noisy, noisy.drop("heading_deg"):
        assert abrupt(variant) == {}
        assert len(events(variant)["moving"]) == 0
        assert len(events(variant)["stopped"]) > 590


@each_kind
@pytest.mark.parametrize("step", [1, 5])
def test_noise_on_a_steady_drive_is_no_maneuver(kind, step):
    rng = np.random.default_rng(2)
    fixes = kind(drive([70] * 2000, step, off=rng.normal(0, 3, 2000) + 1j * rng.normal(0, 3, 2000)))
    assert abrupt(fixes) == {}
    assert events(fixes)["moving"]["speed_kmh"].is_between(50, 90).all()


@each_kind
@pytest.mark.parametrize("fixes_off", [1, 2, 4, 99], ids="{} fixes off".format)
@pytest.mark.parametrize("step", [1, 5])
@pytest.mark.parametrize("speed", [0, 70])
def test_a_jump_in_position_gives_no_event(kind, fixes_off, step, speed):
    for way in [40, 80j, -80j, 150 + 150j, 400, 300j, -300j, 3000, 2e6j]:
        off = np.zeros(40, complex)
        off[20 : 20 + fixes_off] = way
        fixes = kind(drive([speed] * 40, step, off=off))
        assert abrupt(fixes) == {}, way
        assert events(fixes)["moving"]["speed_kmh"].is_between(speed - 1, speed + 1).all(), way


@pytest.mark.parametrize("where", [0, 1, 2, -3, -2, -1])
@pytest.mark.parametrize("way", [300, 200j, 5000])
def test_a_jump_at_either_end_gives_no_event(where, way):
    off = np.zeros(12, complex)
    off[where] = way if where < 0 else -way
    fixes = positions(drive([70] * 12, off=off))
    assert abrupt(fixes) == {}
    assert events(fixes)["moving"]["speed_kmh"].max() < 71


@pytest.mark.parametrize("way", [1500, 1500j, 9000])
def test_a_stray_fix_among_sparse_ones_is_no_speeding(way):
    fixes = positions(drive([50] * 9, 60, off=np.eye(9)[4] * way))
    assert enriched(fixes).fixes["stray"].arg_true().to_list() == [4]
    assert events(fixes)["moving"]["speed_kmh"].max() < 51


def test_a_position_that_is_reported_twice_is_no_stop():
    fixes = positions(drive([80] * 10, off=np.eye(10)[5] * -80j / 3.6 * 5))
    assert (abrupt(fixes), len(events(fixes)["stopped"])) == ({}, 0)
    assert events(fixes)["moving"]["speed_kmh"].max() < 81


def test_one_wrong_speed_reading_is_no_maneuver():
    assert abrupt(drive([100] * 6, 1).with_columns(speed_kmh=pl.Series([100, 100, 100, 0, 100, 100]))) == {}


@each_kind
def test_repeated_rows_and_row_order_change_nothing(kind):
    fixes = kind(pl.concat([drive([120, 120, 120, 60, 60]), drive([0, 20, 40, 40], vehicle="b")]))
    expected = events(fixes)
    found = events(pl.concat([fixes, fixes[2:7]]).sample(fraction=1, shuffle=True, seed=1))
    assert all(found[name].equals(frame) for name, frame in expected.items())


def test_of_rival_rows_the_same_one_is_kept_in_any_order():
    rivals = pl.concat([drive([50]), drive([60]), drive([0]).with_columns(speed_kmh=pl.lit(None, pl.Float64))])
    assert [enriched(rows).fixes["speed_kmh"].to_list() for rows in (rivals, rivals.reverse())] == [[50], [50]]


@each_kind
def test_sparse_fixes_give_speeds_but_no_maneuvers(kind):
    fixes = kind(drive([100, 100, 0, 110, 20, 20], 30, headings=[0, 0, 0, 90, 180, 180]))
    assert abrupt(fixes, hardAcceleration=0.1, hardBraking=0.1, hardCornering=0.1) == {}
    read, plotted = [100, 100, 110, 20, 20], [100, 110, 20, 20, 20]  # A long step's speed is dated from its beginning.
    assert events(fixes)["moving"]["speed_kmh"].round().to_list() == (read if "speed_kmh" in fixes else plotted)


def test_nothing_carries_over_from_one_vehicle_to_the_next():
    later = drive([10, 10], vehicle="b").with_columns(time=pl.Series([at(10), at(15)]))
    assert abrupt(pl.concat([drive([120, 120]), later])) == {}


def test_signal_lost_follows_each_silence():
    fixes = drive([50] * 4).with_columns(time=pl.Series([at(0), at(300), at(601), at(610)]))
    assert seconds(events(fixes)["signalLost"]["time"]) == [300.001, 610.001]


@pytest.mark.parametrize("seed", range(5))
def test_a_fix_depends_only_on_those_within_reach(seed):
    rng = np.random.default_rng(seed)
    times = rng.choice([1, 5, 12, LONGEST_STEP], 120, p=[0.2, 0.2, 0.1, 0.5]).cumsum()
    off = rng.choice([0, 0, 100, 20_000], 120) * np.exp(6j * rng.random(120))
    fixes = positions(drive(rng.uniform(0, 90, 120), off=off)).with_columns(time=pl.Series([at(int(t)) for t in times]))
    whole = enriched(fixes).fixes
    for row, time in enumerate(times.tolist()):
        near = enriched(fixes.filter(pl.col("time").is_between(at(time - REACH), at(time + REACH)))).fixes
        assert near.filter(time=at(time)).row(0) == whole.row(row)
