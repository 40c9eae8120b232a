"""Unobserved time is never counted, and what counts as silence follows each tracker's rhythm."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from cerlab import fleet
from tests.fleet.drives import IDLING, at, positions, reported, seconds, spans
from tests.fleet.feeds import assert_as_in_batch

JUST = 0.001  # from a last fix to signalLost


def speeding(times, speeds=100, **params):
    return spans(fleet.recognize(reported(times, speeds), params=params), "highSpeed")


def test_a_file_that_ends_30_seconds_into_speeding():
    result = fleet.recognize(reported(range(0, 95, 5), [70] * 12 + [100] * 7))
    duration, ended_by = result["highSpeed"].select("duration", "ended_by").row(0)
    assert (duration, ended_by) == (timedelta(seconds=30 + JUST), "silence")


def test_an_episode_that_begins_at_the_last_fix_exists():
    assert speeding([0, 5, 10], [80, 80, 95]) == [(10, 10 + JUST)]
    assert speeding([0]) == [(0, JUST)]


@pytest.mark.parametrize("kind", [pl.DataFrame.clone, positions], ids=["speeds", "positions"])
@pytest.mark.parametrize("jitter", [0, 0.15])
@pytest.mark.parametrize("minutes", [10, 15, 30])
def test_two_hours_of_speeding_with_few_fixes_are_one_episode(minutes, jitter, kind):
    times = np.arange(0, 7201, 60 * minutes)
    times[1:-1] += (np.random.default_rng(minutes).uniform(-jitter, jitter, len(times) - 2) * 60 * minutes).astype(int)
    result = fleet.recognize(kind(reported(times)))
    assert spans(result, "highSpeed") == [(0, 7200 + JUST)]
    assert result["highSpeed"]["distance_km"].item() == pytest.approx(200)


@pytest.mark.parametrize("step", [1, 5, 60, 600, 1800])
@pytest.mark.parametrize("dropped", [1, 6, 10])
def test_one_dropped_fix_is_no_silence(step, dropped):
    assert speeding(np.delete(np.arange(12) * step, dropped)) == [(0, 11 * step + JUST)]


@pytest.mark.parametrize(("step", "gap"), [(1, 40), (5, 120), (60, 280), (600, 3000), (1800, 7200)])
def test_a_gap_that_breaks_the_rhythm_is_not_counted(step, gap):
    before = np.arange(8) * step
    after = before + before[-1] + gap
    assert speeding([*before, *after]) == [(0, before[-1] + JUST), (after[0], after[-1] + JUST)]


def test_each_vehicle_has_its_own_rhythm():
    quick, slow = reported([0, 1, 2, 3, 603, 604], vehicle="quick"), reported([0, 600, 1200, 1800], vehicle="slow")
    assert fleet.recognize(pl.concat([quick, slow]))["highSpeed"]["vehicle"].to_list() == ["quick", "quick", "slow"]


def test_a_lone_fix_between_two_silences_makes_no_rhythm():
    assert speeding([0, 5, 10, 1210, 2410, 2415]) == [(0, 10 + JUST), (1210, 1210 + JUST), (2410, 2415 + JUST)]
    assert speeding([0, 1800]) == [(0, JUST), (1800, 1800 + JUST)]


def test_a_tracker_may_change_its_rate_during_a_drive():
    assert speeding([*range(20), *range(140, 1000, 120), *range(981, 999)]) == [(0, 998 + JUST)]


PARKING = reported([*range(0, 60, 5), *range(655, 4000, 600), *range(4255, 4300, 5)], [40] * 10 + [0] * 8 + [40] * 9)


def test_a_tracker_that_slows_down_when_parked_is_observed_throughout():
    result = fleet.recognize(PARKING, rules=IDLING)
    assert (spans(result, "idle"), result["idle"]["ended_by"].to_list()) == ([(50, 4255)], ["rule"])


def test_the_rhythm_of_parking_does_not_excuse_a_gap_in_a_drive():
    assert speeding([*range(0, 60, 5), *range(655, 4000, 600)], [100] * 12 + [0] * 6) == [(0, 55 + JUST)]
    after_parking = speeding([*range(0, 3600, 600), *range(3600, 3630, 5), 4200, 4205], [0] * 6 + [100] * 8)
    assert after_parking == [(3600, 3625 + JUST), (4200, 4205 + JUST)]


def test_the_users_longest_silence_replaces_the_rhythm():
    assert speeding([0, 1, 2, 200, 201], maxSilence=198) == [(0, 201 + JUST)]
    assert len(speeding([0, 600, 1200], maxSilence="5m")) == 3
    result = fleet.recognize(reported([0, 600, 1200]), params={"maxSilence": 300})
    assert len(result.rerun({"maxSilence": 0})["highSpeed"]) == 1


def test_what_ended_an_episode():
    fixes = reported([0, 5, 10, 15, 900, 905], [100, 80, 100, 100, 100, 100])
    assert fleet.recognize(fixes)["highSpeed"]["ended_by"].to_list() == ["rule", "silence", "silence"]
    monitor = fleet.Monitor(window="1h")
    monitor.push(fixes)
    monitor.advance(at(910))
    assert monitor.result["highSpeed"]["ended_by"].to_list() == ["rule", "silence", None]
    assert fleet.recognize(fixes).episodes("highSpeed", bridge="10s")["ended_by"].to_list() == ["silence"] * 2


def test_the_speed_that_counts_as_rest_is_a_parameter():
    result = fleet.recognize(reported(range(0, 360, 60), [8, 3, 2, 0.5, 0.5, 3]), rules=IDLING)
    assert spans(result, "idle") == [(60, 300 + JUST)]
    assert spans(result.rerun({"restSpeed": 1}), "idle") == [(180, 300)]


def live(fixes, until, **options):
    """Each change that a monitor reports as the fixes come, with the minute at which it does."""
    monitor, changes = fleet.Monitor(window="5m", **options), []
    for now in range(0, until, 60):
        monitor.push(fixes.filter(pl.col("time").is_between(at(now - 60), at(now), "right")))
        found = monitor.advance(at(now))
        changes += [(now // 60, *row) for row in zip(found["change"], seconds(found["end"]), strict=True)]
    return changes


def test_a_monitor_ends_an_episode_at_the_last_fix_once_the_silence_is_real():
    assert live(reported(range(0, 241, 60)), 600) == [(0, "added", None), (8, "changed", 240 + JUST)]


def test_a_monitor_waits_for_a_slow_tracker_from_its_first_fix():
    assert live(reported([0, 600, 1200]), 3600) == [(0, "added", None), (55, "changed", 1200 + JUST)]


def test_a_monitor_waits_for_a_tracker_that_has_parked():
    assert live(PARKING, 4400, rules=IDLING) == [(1, "added", None), (71, "changed", 4255)]
    assert live(PARKING.head(12), 3000, rules=IDLING) == [(1, "added", None), (41, "changed", 55 + JUST)]


def test_a_monitor_waits_out_a_silence_that_is_longer_than_its_window():
    changes = live(reported([0, 5]), 5600, params={"maxSilence": "90m"})
    assert changes == [(0, "added", None), (91, "changed", 5 + JUST)]


def bursts(count, step, period, number=8):
    return (np.arange(number)[:, None] * period + np.arange(count) * step).ravel()


@pytest.mark.parametrize(("count", "step", "period"), [(3, 1, 60), (10, 1, 60), (10, 5, 300), (60, 1, 900)])
def test_the_pauses_between_a_trackers_bursts_are_no_silences(count, step, period):
    times = bursts(count, step, period)
    for fixes in reported(times), positions(reported(times)):
        result = fleet.recognize(fixes)
        assert spans(result, "highSpeed") == [(0, times[-1] + JUST)]
        assert result["highSpeed"]["distance_km"].item() == pytest.approx(times[-1] / 36, rel=0.001)


def test_a_gap_that_breaks_the_pace_of_bursts_is_a_silence():
    times = bursts(10, 1, 60)
    assert speeding([*times, *(times + 1000)]) == [(0, 429 + JUST), (1000, 1429 + JUST)]


def test_regular_drives_are_no_bursts():
    assert len(speeding(bursts(60, 5, 900))) == 8


def test_a_monitor_joins_bursts_as_a_batch_run_does(tmp_path):
    times = bursts(20, 5, 240, 14)
    assert len(assert_as_in_batch(reported(times), tmp_path, step=200)["highSpeed"]) == 1
