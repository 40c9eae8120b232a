"""A tracker's faults are no offences, and do not hide the real ones."""

import numpy as np
import polars as pl
import pytest

from cerlab import fleet
from cerlab.fleet.motion import NEARBY, REACH, toward_nearby
from cerlab.fleet.motion.flicker import supported_speed
from cerlab.fleet.motion.track import FIX
from cerlab.simulate.tracker import Tracker
from tests.fleet.drives import IDLING, at, drive, positions, reported, seconds, spans
from tests.fleet.test_motion import abrupt, each_kind, enriched

FAULTS = {
    "4.9 s rounded": Tracker(every=4.9, round_times=True),
    "4.98 s rounded": Tracker(every=4.98, round_times=True),
    "5.1 s rounded": Tracker(every=5.1, round_times=True),
    "5 s jittered and rounded": Tracker(every=5, clock_error=0.7, round_times=True),
    "1.3 s rounded": Tracker(every=1.3, round_times=True),
    "1 s jittered": Tracker(clock_error=0.3),
    "10 s jittered": Tracker(every=10, clock_error=1),
    "held 12 s": Tracker(hold_position=12),
    "held 40 s": Tracker(every=10, hold_position=40),
    "held at 10 Hz": Tracker(every=0.1, hold_position=1),
    "4 decimals": Tracker(decimals=4),
    "3 decimals": Tracker(decimals=3),
    "3 decimals at 10 s": Tracker(every=10, decimals=3),
    "noisy": Tracker(noise_m=5),
    "noisy at 5 Hz": Tracker(every=0.2, noise_m=3),
    "noisy at 5 s": Tracker(every=5, noise_m=5),
    "jumping": Tracker(strays=0.005, shifts=0.005),
}
each_fault = pytest.mark.parametrize("tracker", FAULTS.values(), ids=FAULTS)


def with_speeds(fixes, speeds):
    return fixes.with_columns(speed_kmh=pl.Series(speeds, dtype=pl.Float64))


def reasons(fixes):
    return dict(enriched(fixes).fixes.select("set_aside").with_row_index().drop_nulls().rows())


@each_fault
def test_an_hour_at_85_is_no_speeding_and_85_km(tracker):
    result = fleet.recognize(positions(tracker.report(drive([85] * 3601, 1, headings=35))))
    assert result["highSpeed"].is_empty()
    assert all(result.inputs[name].is_empty() for name in result.inputs.names if name.startswith(("abrupt", "stop")))
    assert result.fixes["step_m"].sum() == pytest.approx(85_000, rel=0.025)


@each_fault
def test_an_hour_at_105_is_speeding_all_along(tracker):
    result = fleet.recognize(positions(tracker.report(drive([105] * 3601, 1, headings=35))))
    assert result["highSpeed"]["distance_km"].sum() == pytest.approx(105, rel=0.03)
    assert len(result["highSpeed"]) <= 3
    assert result["highSpeed"]["top_speed_kmh"].max() == pytest.approx(105, abs=5)


def test_a_clean_track_at_mixed_rates_keeps_its_speed():
    times = np.cumsum([0.2] * 50 + [1, 2, 5, 3] * 10 + [60] * 5 + [5, 6] * 10)
    fixes = positions(drive(91 * np.diff(times, prepend=0), 1)).with_columns(time=times)
    assert enriched(fixes).fixes["speed_kmh"].to_numpy() == pytest.approx(91, abs=0.01)


@each_kind
@pytest.mark.parametrize("step", [5, 10, 60])
def test_a_plausible_single_fast_fix_is_an_episode(kind, step):
    assert len(fleet.recognize(kind(drive([86] * 9 + [100] + [86] * 9, step)))["highSpeed"]) == 1


@pytest.mark.parametrize("step", [15, 60, 300])
def test_a_long_fast_step_is_an_episode_just_where_it_was_driven(step):
    result = fleet.recognize(positions(drive([80] * 9 + [100] * 2 + [80] * 9, step)))
    assert spans(result, "highSpeed") == [(8 * step, 10 * step)]
    assert result["highSpeed"]["distance_km"].item() == pytest.approx(100 * 2 * step / 3600, rel=0.001)


@pytest.mark.parametrize(
    "tracker",
    [Tracker(noise_kmh=1), Tracker(noise_kmh=2), Tracker(every=5, noise_m=10, noise_kmh=2)]
    + [Tracker(noise_m=meters, readings=False) for meters in (1, 3, 10)],
    ids=["1 km/h", "2 km/h", "2 km/h at 5 s", "1 m", "3 m", "10 m"],
)
@pytest.mark.parametrize(("speed", "share"), [(88, 0), (97, 1)])
def test_noise_neither_lifts_a_cruise_over_the_limit_nor_hides_one_above_it(tracker, speed, share):
    result = fleet.recognize(tracker.report(drive([speed] * 1801, 1, headings=35)))
    assert result["highSpeed"]["duration"].sum().total_seconds() / 1800 == pytest.approx(share, abs=0.01 + 0.1 * share)
    assert (result.fixes["sure_kmh"] <= result.fixes["speed_kmh"]).all()


def test_the_speed_before_a_gap_is_not_that_of_the_gap():
    fixes = positions(drive([70] * 60 + [120] * 120, 1))
    assert enriched(pl.concat([fixes[:60], fixes[120:]])).fixes["speed_kmh"][:60].max() == pytest.approx(70, abs=0.1)


@pytest.mark.parametrize("step", [1, 5, 15])
@pytest.mark.parametrize("seed", range(3))
def test_jumps_among_the_repeats_of_a_parked_position_are_no_speeding(step, seed):
    flickers = np.random.default_rng(seed).random(600) < 0.05
    fixes = positions(drive([0] * 600, step, off=flickers.cumsum() % 3 * 0.5))
    assert fleet.recognize(Tracker(strays=0.005, shifts=0.005).report(fixes, seed=seed))["highSpeed"].is_empty()


def test_a_jump_that_stays_in_flowing_traffic_is_no_speeding():
    fixes = positions(drive([75] * 20, 15, off=(60 + 170j) * (np.arange(20) > 9)))
    assert fleet.recognize(fixes)["highSpeed"].is_empty()


@each_kind
@pytest.mark.parametrize("noise", [0, 1])
def test_braking_from_120_to_60_in_five_seconds_is_dangerous(kind, noise):
    fixes = Tracker(noise_m=noise).report(drive([120] * 20 + [60] * 20))
    assert spans(fleet.recognize(kind(fixes)), "dangerousDriving") == [(95, 100)]


@pytest.mark.parametrize("step", [1, 2, 5, 10])
@pytest.mark.parametrize("over", [1, 2], ids="over {} steps".format)
@pytest.mark.parametrize("direction", [1, 1j, -1, -1j])
def test_a_position_that_jumps_in_a_town_and_stays_gives_nothing(step, over, direction):
    turns = np.repeat([0, 90, 180, 90], 10)
    headings = np.convolve(turns, np.ones(3) / 3, "same") if step < 5 else turns
    for where in range(17, 23):
        off = np.clip((np.arange(40) - where) / over, 0, 1) * 80 * step * over * direction
        result = fleet.recognize(positions(drive([20, 25, 30, 25] * 10, step, headings=headings, off=off)))
        assert result["highSpeed"].is_empty(), where
        assert result.inputs["abruptAcceleration"].is_empty() and result.inputs["abruptDeceleration"].is_empty()
        assert result.fixes["speed_kmh"].max() < 35


@pytest.mark.parametrize("step", [1, 5, 120])
@pytest.mark.parametrize("wrong", [[175], [175, 180], [210, 165]])
def test_a_reading_that_the_positions_contradict_is_set_aside(step, wrong):
    fixes = with_speeds(drive([99] * (6 + len(wrong)), step), [99, 98, 93, *wrong, 92, 98, 99])
    assert reasons(fixes) == dict.fromkeys(range(3, 3 + len(wrong)), "wrong speed")
    assert enriched(fixes).fixes["speed_kmh"][3] == pytest.approx(99, abs=0.1)
    assert abrupt(fixes, hardAcceleration=6, hardBraking=6) == {}


def test_a_reading_that_the_positions_bear_out_is_kept():
    assert reasons(drive([99, 87, 175, 80, 99], 120)) == {}


def test_a_speed_that_drops_out_does_not_end_the_speeding():
    result = fleet.recognize(with_speeds(drive([100] * 7), [100, 101, 100, 0, 100, 99, 100]))
    assert len(result["highSpeed"]) == 1 and result["dangerousDriving"].is_empty()


def test_wild_bearings_on_a_straight_road_are_no_cornering():
    fixes = drive([100] * 7).with_columns(heading_deg=pl.Series([5.0, 4, 3, 179, 21, 2, 3]))
    assert abrupt(fixes) == {}
    assert reasons(fixes)[3] == "wrong heading"
    assert enriched(fixes).fixes["heading_deg"].gather(3).radians().cos().item() == pytest.approx(1)


def test_a_stuck_heading_hides_no_corner():
    assert abrupt(drive([100] * 12, headings=[0] * 6 + [50] * 6).with_columns(heading_deg=0.0)) == {"Cornering": [25]}


@pytest.mark.parametrize("hold_position", [0, 8])
def test_held_readings_do_not_make_gentle_driving_abrupt(hold_position):
    time = np.arange(600)
    fixes = drive(60 + 40 * np.sin(time / 8), 1, headings=40 * np.sin(time / 11) % 360)
    assert abrupt(Tracker(hold_readings=8, hold_position=hold_position).report(fixes)) == {}


def test_noisy_readings_are_no_maneuvers_but_hard_braking_among_them_is():
    fixes = drive([100] * 300 + [75, 50, 25] + [25] * 300, 1)
    assert abrupt(Tracker(noise_kmh=3, noise_deg=3).report(fixes)) == {"Deceleration": [pytest.approx(299, abs=2)]}


@pytest.mark.parametrize("step", [1, 5, 30])
@pytest.mark.parametrize(("stuck", "true"), [(100, 50), (0, 100)])
def test_a_stuck_speed_gives_way_to_the_positions(step, stuck, true):
    fixes = enriched(with_speeds(drive([true] * 200, step), [stuck] * 200)).fixes[15:-15]
    if stuck == 0 and step == 30:  # A bus may well stand at each of its sparse fixes.
        assert fixes["step_m"].to_numpy() == pytest.approx(true / 3.6 * step)
    else:
        assert fixes["speed_kmh"].to_numpy() == pytest.approx(true, abs=0.1)
        assert set(fixes["set_aside"]) == {"held speed"}


def test_a_tracker_that_freezes_at_speed_does_not_speed_on():
    result = fleet.recognize(with_speeds(drive([100] * 12 + [0] * 720), [100] * 732))
    assert spans(result, "highSpeed") == [(0, 55.001)]
    assert result.inputs["stopped"].is_empty()
    assert result["dangerousDriving"].is_empty()


def test_a_jump_while_a_parked_position_repeats_is_no_drive():
    off = np.r_[np.arange(10) * 0.5, [5] * 30, 2000 + np.arange(20) * 0.5]
    assert enriched(positions(drive([0] * 60, 1, off=off))).fixes["speed_kmh"].max() < 4


def test_positions_that_freeze_in_a_tunnel_are_no_braking():
    off = np.r_[np.zeros(20), -np.arange(1, 41), np.zeros(20)] * 100j / 3.6 * 5
    fixes = positions(drive([100] * 80, off=off)).with_columns(pl.col("lat").round(7))
    assert abrupt(fixes) == {}
    assert enriched(fixes).fixes["speed_kmh"].max() < 101


@pytest.mark.parametrize("step", [1, 5, 30])
@pytest.mark.parametrize("fixes_parked", [3, 50, 500])
def test_a_parked_vehicle_whose_position_never_changes_is_at_rest(step, fixes_parked):
    speeds = [30, 30, 30, 20, 10, *[0] * fixes_parked, 10, 20, 30, 30, 30]
    assert reasons(positions(drive(speeds, step))) == {}
    if fixes_parked * step > 5:
        assert len(fleet.recognize(positions(drive(speeds, step)), rules=IDLING)["idle"]) == 1


@pytest.mark.parametrize("noise", [0, 3])
def test_two_stops_334_m_apart_are_two(noise):
    fixes = pl.DataFrame({"vehicle": "van", "time": [at(10 * n) for n in range(6)], "lon": 8.0})
    fixes = Tracker(noise_m=noise).report(fixes.with_columns(lat=pl.Series([50.0] * 3 + [50.003] * 3)))
    result = fleet.recognize(fixes, rules=IDLING)
    assert seconds(result["idle"]["start"]) == [0, 40]
    assert result.fixes["step_m"].sum() == pytest.approx(334, abs=0.5 + 5 * noise)
    assert fleet.recognize(fixes)["highSpeed"].is_empty() and abrupt(fixes) == {}


@pytest.mark.parametrize("kmh", [1, 2, 3, 5])
@pytest.mark.parametrize(("step", "noise"), [(1, 0), (1, 2), (10, 0), (10, 2), (60, 2), (180, 2)])
def test_ships_and_walkers_keep_their_slow_speed(kmh, step, noise):
    fixes = enriched(positions(Tracker(noise_m=noise).report(drive([kmh] * 400, step, headings=70)))).fixes
    assert fixes["speed_kmh"].median() == pytest.approx(kmh, rel=0.1)
    assert fixes["step_m"].sum() == pytest.approx(kmh / 3.6 * step * 399, rel=0.1)


@each_kind
def test_a_parked_vehicle_covers_next_to_no_distance(kind):
    fixes = Tracker(noise_m=4, noise_kmh=1).report(drive([0] * 720))
    assert enriched(kind(fixes)).fixes["step_m"].sum() < 30


def rough_track(rng):
    """Stretches of driving and standing, each with a tracker of its own, and now and then a long step."""
    parts, start = [], 0.0
    speeds = np.clip(45 + 60 * np.sin(rng.normal(0, 0.05, 6000).cumsum()), 0, None).round()
    whole = drive(speeds, 1, headings=rng.normal(0, 2, 6000).cumsum().round() % 360).with_columns(
        time=np.arange(6000.0)
    )
    while start < 6000:
        length = rng.choice([100, 400, 1500])
        tracker = Tracker(
            every=rng.choice([1, 1.3, 5, 11, 30, 100, 290, 590]),
            round_times=True,
            hold_position=rng.choice([0, 0, 10, 80]),
            hold_readings=rng.choice([0, 0, 10, 100]),
            noise_m=rng.choice([0, 8]),
            noise_kmh=rng.choice([0, 2]),
            **dict.fromkeys(["strays", "shifts", "wrong_speeds", "wrong_headings"], rng.choice([0, 0.05])),
            readings=rng.random() < 0.5,
        )
        parts.append(tracker.report(whole.slice(int(start), length), seed=int(start)))
        start += length
    return pl.concat(parts, how="diagonal").unique("time", keep="first").sort("time")


@pytest.mark.parametrize("seed", range(4))
def test_a_fix_among_faults_depends_only_on_those_nearby(seed):
    rng = np.random.default_rng(seed)
    fixes = rough_track(rng)
    time, whole = pl.col("time"), enriched(fixes).fixes
    repeats = (pl.col("lat") == pl.col("lat").shift()) & (pl.col("lon") == pl.col("lon").shift())
    counted = fixes.select(toward_nearby((time.diff() * 1e6).cast(pl.Int64), repeats).fill_null(0).cum_sum() / 1e6)
    counted = counted.to_series()
    for row in rng.choice(len(fixes), 60).tolist():
        is_near = ((counted - counted[row]).abs() <= NEARBY) & ((fixes["time"] - fixes["time"][row]).abs() <= REACH)
        assert enriched(fixes.filter(is_near)).fixes.filter(time=fixes["time"][row]).row(0) == whole.row(row)


@each_kind
@pytest.mark.parametrize(
    ("step", "unit", "cut"),
    [(80, 60, np.floor), (90, 60, np.floor), (15, 10, np.floor), (1.5, 1, np.round), (2.5, 1, np.round)],
)
@pytest.mark.parametrize(("speed", "episodes"), [(80, 0), (120, 1)])
def test_a_coarse_clock_neither_makes_nor_hides_speeding(kind, step, unit, cut, speed, episodes):
    times = np.arange(120) * step
    fixes = reported(times, speed).with_columns(time=pl.Series([at(time) for time in cut(times / unit) * unit]))
    result = fleet.recognize(kind(fixes))
    assert len(result["highSpeed"]) == episodes
    assert "held speed" not in result.fixes["set_aside"].to_list()


@pytest.mark.parametrize(("step", "jump"), [(15, 100), (30, 500), (60, 500)])
def test_one_last_position_does_not_overrule_a_steady_reading(step, jump):
    fixes = drive([70] * 40, step, off=1j * jump * (np.arange(40) == 39))
    assert fleet.recognize(fixes).fixes["speed_kmh"].max() == 70


@pytest.mark.parametrize(("step", "way"), [(10, 60), (30, 300), (120, 1000)])
def test_a_move_between_two_readings_of_rest_parts_two_stops(step, way):
    result = fleet.recognize(drive([0] * 20, step, off=way * (np.arange(20) > 9)), rules=IDLING)
    assert spans(result, "idle") == [(0, 9 * step), (10 * step, pytest.approx(19 * step + 0.001))]
    assert result.fixes["step_m"].sum() == pytest.approx(way, rel=0.01)
    assert result["idle"]["distance_km"].sum() == 0


@pytest.mark.parametrize(("step", "off"), [(10, 300 * (np.arange(20) > 9)), (30, 300 * (np.arange(20) == 9))])
def test_a_parked_jump_does_not_overrule_readings_of_rest(step, off):
    assert len(fleet.recognize(drive([0] * 20, step, off=off), rules=IDLING)["idle"]) == 1


@each_kind
@pytest.mark.parametrize("frozen", [150, 500])
def test_a_tracker_that_freezes_in_mid_drive_is_not_parked(kind, frozen):
    fixes = drive(110 + 3 * np.sin(np.arange(1200) / 15), 1)
    shown = np.r_[0:300, [300] * frozen, 300 + frozen : 1200]
    result = fleet.recognize(kind(fixes[shown].with_columns(fixes["time"])))
    assert result.inputs["stopped"].is_empty()
    assert result["highSpeed"]["distance_km"].to_list() == [pytest.approx(36.6, rel=0.02)]


def frozen_for(seconds, step, speed=100):
    """A drive whose tracker repeats its fix of the 600th second for so long."""
    fixes = drive([speed] * ((1200 + seconds) // step), step)
    first, new = 600 // step, (600 + seconds) // step
    return fixes[np.r_[0:first, [first] * (new - first), new : len(fixes)]].with_columns(fixes["time"])


@each_kind
@pytest.mark.parametrize(("frozen", "step"), [(900, 1), (900, 60), (2400, 10), (20_000, 10), (7200, 60)])
def test_a_long_freeze_is_unobserved_and_no_stop(kind, frozen, step):
    result = fleet.recognize(kind(frozen_for(frozen, step)))
    assert result.inputs["stopped"].is_empty()
    assert len(result["highSpeed"]) == 2 and len(result.inputs["signalLost"]) == 3
    assert result.coverage["observed"].item().total_seconds() == pytest.approx(1200, abs=2 * step + 2)
    assert "frozen tracker" in result.coverage["reasons"].item()


def test_a_freeze_that_reads_as_rest_is_no_stop():
    fixes = with_speeds(frozen_for(900, 10), [100] * 61 + [0] * 89 + [100] * 60)
    assert fleet.recognize(fixes, rules=IDLING)["idle"].is_empty()


@each_kind
def test_a_parked_tracker_that_wakes_late_was_not_frozen(kind):
    fixes = drive([50] * 30 + [0] * 90 + [50] * 30, 10, off=1500j * (np.arange(150) >= 120))
    assert fleet.recognize(kind(fixes), rules=IDLING)["idle"]["duration"].max().total_seconds() >= 880


@each_kind
@pytest.mark.parametrize("step", [14, 20, 25, 30, 37, 45, 50, 70, 90, 150])
@pytest.mark.parametrize(("speed", "episodes"), [(85, 0), (95, 1)])
def test_a_clock_cut_to_the_minute_tells_85_from_95(kind, step, speed, episodes):
    fixes = drive([speed] * (3600 // step), step).with_columns(pl.col("time").dt.truncate("1m"))
    result = fleet.recognize(kind(fixes))
    assert len(result["highSpeed"]) == episodes
    assert result.fixes["speed_kmh"].max() <= speed + 0.1


def test_a_fast_minute_on_an_exact_clock_is_an_episode():
    assert len(fleet.recognize(positions(drive([60] * 10 + [120] + [60] * 10, 60)))["highSpeed"]) == 1


@pytest.mark.parametrize(("code", "first", "count"), [(255, 50, 4), (255, 0, 4), (255, 50, 15), (0, 50, 5)])
def test_a_run_of_codes_for_no_speed_is_set_aside(code, first, count):
    true = 70 + np.sin(np.arange(120) / 5)
    given = true.copy()
    given[first : first + count] = code
    fixes = with_speeds(drive(true, 1), given)
    assert enriched(fixes).fixes["speed_kmh"].to_numpy() == pytest.approx(true, abs=2)
    assert abrupt(fixes) == {}


@each_kind
def test_a_backlog_that_is_dated_when_it_was_sent_is_no_offence(kind):
    times = np.r_[np.arange(20) * 10, 245 + np.arange(6), 260 + np.arange(20) * 10]
    speeds = [30] * 20 + [30, 15, 28, 15, 30, 30] + [30] * 20
    fixes = kind(drive(speeds, 10).with_columns(time=pl.Series([at(int(time)) for time in times])))
    assert enriched(fixes).fixes["speed_kmh"].max() < 35
    assert abrupt(fixes) == {}


def test_the_way_back_from_a_held_jump_is_no_speeding():
    fixes = positions(drive([80] * 120, 1))
    shown = np.r_[0:50, [20] * 20, 70:120]  # A cell tower stands where the vehicle was half a minute ago.
    assert enriched(fixes[shown].with_columns(fixes["time"])).fixes["speed_kmh"].max() < 85


def test_faster_driving_on_one_side_does_not_lift_a_reading():
    speeds = np.array([60, 50, 40, 28.5, 28.5, 28.5, 28.5])
    fixes = np.zeros(len(speeds), FIX)
    fixes["time"] = np.arange(len(speeds)) * 2_000_000
    least, most = supported_speed(fixes, speeds, 3, 2.0)
    assert least <= (least + most) / 2 <= 28.5


@pytest.mark.parametrize(("speed", "step"), [(20, 1), (30, 10), (50, 30), (100, 60)])
def test_positions_that_freeze_until_the_end_are_no_stop(speed, step):
    result = fleet.recognize(positions(frozen_for(3600, step, speed).head(4200 // step)), rules=IDLING)
    assert result["idle"].is_empty()
    assert result.coverage["observed"].item().total_seconds() == pytest.approx(600, abs=step + 1)


@pytest.mark.parametrize("step", [1, 5, 10, 30, 60])
@pytest.mark.parametrize("phase", [0, 3, 7])
def test_a_vehicle_that_brakes_briskly_and_stays_is_parked(step, phase):
    speeds = np.r_[[100] * 600, np.arange(100, 0, -2.5 * 3.6), [0] * 900]
    fixes = positions(drive(speeds, 1)).gather_every(step, offset=phase)
    assert len(fleet.recognize(fixes, rules=IDLING)["idle"]) == 1


@pytest.mark.parametrize("step", [20, 30, 37])
def test_several_fixes_in_a_minute_do_not_overstate_a_drive_that_turns(step):
    true = drive(110 + 10 * np.sin(np.arange(3600) / 200), 1, headings=90 + 30 * np.sin(np.arange(3600) / 150))
    fixes = positions(true.gather_every(step).with_columns(pl.col("time").dt.truncate("1m")))
    speeds = fleet.recognize(fixes.sample(fraction=1, shuffle=True, seed=1)).fixes["speed_kmh"]
    assert 105 < speeds.max() <= 120


@pytest.mark.parametrize(("step", "noise_m"), [(1, 0), (5, 0), (5, 10)])
@pytest.mark.parametrize("limit", [10, 30])
def test_noisy_readings_neither_make_nor_hide_speeding_under_a_low_limit(limit, step, noise_m):
    def speeding(speed):
        fixes = Tracker(every=step, noise_kmh=1, noise_m=noise_m).report(drive([speed] * 3601, 1))
        result = fleet.recognize(fixes, params={"speedLimit": limit})
        assert result.inputs["stopped"].is_empty()
        return result["highSpeed"]["duration"].sum().total_seconds() / 3600

    assert speeding(limit - 1.5) < 0.005
    assert speeding(limit - 0.5) < 0.02  # Three readings in ten are then over the limit.
    assert speeding(limit + 4) > 0.9


def test_a_low_speed_that_freezes_with_the_position_is_no_stop():
    assert fleet.recognize(frozen_for(3600, 10, 25).head(420), rules=IDLING)["idle"].is_empty()


@each_kind
def test_a_slow_tracker_that_freezes_is_neither_parked_nor_speeding(kind):
    fixes = drive([100] * 40, 900)
    result = fleet.recognize(kind(fixes[np.r_[0:10, [10] * 20, 30:40]].with_columns(fixes["time"])))
    assert result.inputs["stopped"].is_empty()
    assert result["highSpeed"]["duration"].sum().total_seconds() == pytest.approx(18 * 900, abs=901)


@pytest.mark.parametrize("code", [255, 999])
@pytest.mark.parametrize("step", [5, 60, 900])
@pytest.mark.parametrize(("others", "count"), [(None, 1), (50, 1), (50, 3), (50, 20)])
def test_a_code_for_no_speed_is_no_speeding_whatever_is_around_it(code, step, others, count):
    given = [others] * 8 + [code] * count + [others] * (20 - count)
    fixes = enriched(with_speeds(drive([50] * 28, step), given)).fixes
    assert fixes["speed_kmh"].to_numpy() == pytest.approx(50, abs=0.1)


def test_a_single_fix_with_such_a_code_has_no_known_speed():
    assert enriched(with_speeds(drive([50]), [999])).fixes["speed_kmh"].to_list() == [None]


def test_the_only_reading_of_a_track_is_checked_against_the_positions():
    assert reasons(with_speeds(drive([50] * 9), [None] * 4 + [150] + [None] * 4)) == {4: "wrong speed"}


@pytest.mark.parametrize("step", [5, 900])
def test_an_aircraft_keeps_its_speed(step):
    assert enriched(drive(800 + np.arange(9), step)).fixes["speed_kmh"].to_list() == list(range(800, 809))


@pytest.mark.parametrize("step", [20, 30])
@pytest.mark.parametrize(("speed", "episodes"), [(87, 0), (95, 1)])
def test_jitter_among_the_fixes_of_a_minute_is_no_speeding(step, speed, episodes):
    times = np.arange(10, 3600, step) + np.random.default_rng(0).uniform(-2, 2, 3600 // step)
    fixes = positions(reported(times, speed)).with_columns(pl.col("time").dt.truncate("1m"))
    assert len(fleet.recognize(fixes)["highSpeed"]) == episodes


@pytest.mark.parametrize("step", [15, 30, 120])
def test_noisy_readings_that_are_far_apart_do_not_outvote_steady_positions(step):
    def speeding(speed):
        result = fleet.recognize(Tracker(noise_kmh=1).report(drive([speed] * 400, step)))
        return result["highSpeed"]["duration"].sum().total_seconds() / (400 * step)

    assert speeding(89) < 0.01  # One reading in six is over the limit.
    assert speeding(93) > 0.99


@pytest.mark.parametrize("seconds", [12, 60, 300])
def test_slowing_down_while_the_whole_report_is_frozen_is_no_hard_braking(seconds):
    wander = np.sin(np.arange(100) / 7)  # No reading repeats by chance.
    fixes = drive(np.r_[120 + wander, np.linspace(120, 102, seconds), 102 + wander], 1)
    shown = np.r_[0:100, [99] * seconds, 100 + seconds : len(fixes)]
    assert enriched(fixes[shown].with_columns(fixes["time"])).fixes["acceleration"].min() > -2
