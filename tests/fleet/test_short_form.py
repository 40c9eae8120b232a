"""Short rules over a fleet's fixes."""

import polars as pl
import pytest

from cerlab import fleet
from tests.fleet.drives import at, drive, reported, spans
from tests.needs import ROOT

SHORT = """
aggressive when count(abruptDeceleration, 20m) >= 2.
daySpeeding when highSpeed and hour >= 8 for 20s.
fast when mean(speed, 1m) > 80 until speed < 30 for 30s.
calm when count(abruptDeceleration, 10m) = 0 and not stopped.
"""


@pytest.fixture(scope="module")
def sample():
    fixes = fleet.read_gps(ROOT / "datasets/fleet/gps.csv").drop("fuel")
    return fixes.filter(pl.col("vehicle").is_in(["van-05", "van-07"]))


def test_a_short_rule_finds_what_the_shipped_one_does(sample):
    result = fleet.recognize(sample, rules="same when highSpeed. own when speed > limit.")
    episodes = [result[name].select("vehicle", "start", "end", "distance_km") for name in ("highSpeed", "same", "own")]
    assert len(episodes[0]) and episodes[0].equals(episodes[1]) and episodes[0].equals(episodes[2])
    assert result.fluents == ["same", "own", "highSpeed"]


def test_signal_lost_ends_readings_windows_and_episodes():
    fixes = reported([*range(0, 60, 5), *range(600, 660, 5)], rpm=3000)
    rules = "a when rpm > 0. b when mean(speed, 1h) > 50 until speed < 5. c when count(abruptDeceleration, 10s) = 0."
    result = fleet.recognize(fixes, rules=rules)
    assert spans(result, "a") == spans(result, "b") == [(0, 55.001), (600, 655.001)]
    assert spans(result, "c") == [(10, 55.001), (610, 655.001)]
    assert "but a was not observed from 12:00:55.001" in str(result.why_not("b", "a", at=at(100)))


def test_a_column_falls_silent_only_while_the_fixes_go_on():
    stopped_probe = drive([50] * 20, rpm=[3000] * 8 + [None] * 12)
    assert spans(fleet.recognize(stopped_probe, rules="a when rpm > 0."), "a") == [(0, 55)]
    slower_when_parked = reported([*range(0, 40, 5), *range(640, 4000, 600)], 0, rpm=800)
    assert spans(fleet.recognize(slower_when_parked, rules="idle when rpm > 0 and speed < 1."), "idle") == [
        (0, 3640.001)
    ]


def test_stopped_and_moving_last_from_fix_to_fix():
    fixes = drive([30, 20, 10, 0, 0, 0, 0, 10, 20, 30], rpm=900)
    result = fleet.recognize(
        fixes, rules="idle when stopped and rpm > 0 for 15s. going when moving. on when moving > 0."
    )
    assert spans(result, "idle") == [(15, 35)]
    assert spans(result, "going") == spans(result, "on") == [(0, 15), (35, 45.001)]
    assert "stopped held from 12:00:15 until 12:00:35" in str(result.why("idle", "a", at=at(20)))
    assert result.rerun(rules=result.rules.text).rules.text.count("observedFrom") == 1


def test_zones_are_named_with_or_without_their_argument():
    zones = fleet.read_zones(ROOT / "datasets/fleet/zones.geojson")
    fixes = fleet.read_gps(ROOT / "datasets/fleet/gps.csv").drop("fuel")
    name = zones["zone"][0]
    result = fleet.recognize(fixes, zones=zones, rules=f"there when inZone('{name}').")
    assert len(result["there"]) == len(result["inZone"].filter(zone=name)) > 0
    assert len(fleet.recognize(fixes, zones=zones, rules="inside when inZone.")["inside"]) >= len(result["there"])


def test_a_live_fleet_agrees_with_the_batch(sample, tmp_path):
    expected = fleet.recognize(sample, rules=SHORT)
    assert all(expected.counts()[name] for name in ("aggressive", "daySpeeding", "fast", "calm"))
    monitor = fleet.Monitor(rules=SHORT, window="1h")
    for number, (_, batch) in enumerate(sample.sort("time").group_by_dynamic("time", every="25m")):
        monitor.push(batch)
        monitor.advance(batch["time"].max())
        if number == 2:
            monitor.save(tmp_path / "saved")
            monitor = fleet.Monitor.load(tmp_path / "saved")
    monitor.close()
    assert monitor.result.intervals.equals(expected.intervals)
