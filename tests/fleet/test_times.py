"""Fixes in every kind of time, and vehicles of every type, give one answer in a batch and in a feed."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import cerlab
from cerlab import CerlabError, fleet
from cerlab.core.errors import CerlabWarning
from cerlab.core.feeds import Feed
from tests.calculus.kinds import KINDS
from tests.fleet.drives import at, drive
from tests.needs import ROOT

SPEEDS = [80, 95, 120, 70, 100, 100, 50, 110]
WATCHING = """
initiatedAt(flagged(V)=true, T) :- happensAt(moving(V, S), T), watched(V), speedLimit(V, Limit), S > Limit.
terminatedAt(flagged(V)=true, T) :- happensAt(signalLost(V), T).
initially(limited(V)=true) :- ownSpeedLimit(V, _).
terminatedAt(limited(V)=true, T) :- happensAt(signalLost(V), T).
"""


def drives(kind):
    """Two vehicles with a fix at every fourth step, the second from step 20 on."""
    fuel = [20.0, 19, 18, 17, 50, 49, 48, 47]
    return pl.concat(
        drive(SPEEDS, kind.seconds(4) % 60, vehicle=vehicle, fuel_l=fuel).with_columns(
            time=kind.column(range(first, first + 32, 4))
        )
        for vehicle, first in [(7, 0), (12, 20)]
    )


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_a_closed_feed_has_given_the_batch_answer(kind, tmp_path):
    fixes, params = drives(kind), {"maxSilence": kind.seconds(10)}
    batch = fleet.recognize(fixes, params=params)
    shift = 1 if kind.name == "integers" else 0
    spans = [(kind.time(start + shift), kind.time(end + shift)) for start, end in [(4, 12), (16, 24)]]
    *ended, (start, end) = batch["highSpeed"].filter(vehicle=7).select("start", "end").rows()
    assert (ended, start) == (spans, kind.time(28 + shift)) and start < end <= kind.time(29 + shift)
    assert batch["highSpeed"]["ended_by"].to_list() == ["rule", "rule", "silence"] * 2
    assert batch["highSpeed"]["top_speed_kmh"].to_list() == [120, 100, 110] * 2
    assert batch.episodes("highSpeed", bridge=kind.span(4), at_least=kind.span(24))["vehicle"].to_list() == [7, 12]
    assert fleet.refuelings(fixes).row(0) == (7, kind.time(12), kind.time(16), 33)
    assert len(batch.rerun({"maxSilence": kind.seconds(2)})["highSpeed"]) == 10

    monitor = fleet.Monitor(window=kind.span(12), params=params)
    due = np.r_[0:32:4, 20:52:4] + np.random.default_rng(1).integers(0, 8, len(fixes))
    for now in range(0, 40, 4):
        monitor.push(fixes.filter((due > now - 4) & (due <= now)))
        monitor.save(tmp_path / "checkpoint")
        monitor = fleet.Monitor.load(tmp_path / "checkpoint")
        monitor.advance(kind.time(now))
    monitor.push(fixes.filter(due > 36))
    monitor.close()
    assert_frame_equal(monitor.result["highSpeed"], batch["highSpeed"], check_exact=True)
    assert_frame_equal(monitor.result.intervals, batch.intervals, check_exact=True)
    assert_frame_equal(monitor.result.coverage, batch.coverage, check_exact=True)
    assert (monitor.late_count, monitor.now) == (0, batch.end)


def test_decimals_are_seconds():
    stamped = drive([100, 100, 40, 40], 2.5)
    found = fleet.recognize(stamped.with_columns(time=pl.Series([0, 2.5, 5, 7.5], dtype=pl.Float32)))
    assert found.fixes.drop("time").equals(fleet.recognize(stamped).fixes.drop("time"))
    assert found["dangerousDriving"].select("start", "end", "duration").rows() == [(2.5, 5.0, 2.5)]
    with pytest.raises(CerlabError, match="must be seconds"):
        fleet.recognize(stamped.with_columns(time=1.7e12))


@pytest.mark.parametrize("time", [5, 5.5, timedelta(seconds=5)])
def test_weather_needs_to_know_the_day(time):
    weather, fixes = fleet.read_weather(ROOT / "datasets/fleet/weather.grib2"), drive([100])
    monitor = fleet.Monitor(window="1h" if isinstance(time, timedelta) else 60, weather=weather)
    for take in (monitor.push, lambda rows: fleet.recognize(rows, weather=weather)):
        with pytest.raises(CerlabError, match="do not say what day it is"):
            take(fixes.with_columns(time=time))
    assert "temperature_c" in fleet.recognize(fixes.with_columns(time=date(2025, 1, 15)), weather=weather).fixes


@pytest.mark.parametrize("queries_before", [0, 3])
@pytest.mark.parametrize("ids", [pl.Int64, pl.UInt16, pl.String])
def test_vehicles_keep_their_type(ids, queries_before, tmp_path):
    fixes = pl.concat(drive([50, 70, 70], vehicle=vehicle) for vehicle in (7, 12)).cast({"vehicle": ids})
    options = {
        "rules": WATCHING,
        "vehicles": pl.DataFrame({"vehicle": [7], "speedLimit": [60]}),
        "facts": {"watched": pl.DataFrame({"vehicle": [7, 12]}).cast(ids)},
        "start": at(-40_000),
    }
    monitor = fleet.Monitor(window="1m", **options)
    for query in range(queries_before):
        monitor.advance(at(10_000 * query - 30_000))
    monitor.save(tmp_path / "checkpoint")
    monitor = fleet.Monitor.load(tmp_path / "checkpoint")
    monitor.push(fixes)
    monitor.close()
    batch = fleet.recognize(fixes, **options)
    assert batch["flagged"].select(pl.col("vehicle").cast(pl.Int64), "start", "end").rows() == [(7, at(5), at(10.001))]
    assert_frame_equal(monitor.result["flagged"], batch["flagged"])
    assert_frame_equal(monitor.result.intervals, batch.intervals)


def test_it_is_a_monitor_and_a_feed_that_ends(tmp_path):
    sunk = []
    monitor = fleet.Monitor(window="1m", sink=sunk.append)
    assert isinstance(monitor, cerlab.Monitor) and isinstance(monitor, Feed)
    monitor.push(drive([50, 100]))
    assert monitor.close().select("change", "start", "end").rows() == [("added", at(5), at(5.001))]
    assert pl.concat(sunk).select("start", "end").rows() == [(at(5), at(5.001))]
    assert monitor.close().is_empty() and fleet.Monitor(window=5).close().is_empty()
    with pytest.raises(CerlabError, match="is closed"):
        monitor.push(drive([50]))
    monitor.save(tmp_path / "checkpoint")
    with pytest.raises(CerlabError, match=r"Use fleet\.Monitor\.load"):
        cerlab.Monitor.load(tmp_path / "checkpoint")
    with pytest.raises(CerlabError, match=r"Use fleet\.Monitor\.load"):
        cerlab.Monitor.load(ROOT / "tests/released/checkpoints/version-1/fleet.zip")


def test_a_fix_for_which_a_rule_has_no_value_stops_nothing():
    rules = "initiatedAt(odd(V)=true, T) :- happensAt(moving(V, S), T), 100 / (S - 50) > 1."
    fixes, monitor = drive([40, 60, 50], 500), fleet.Monitor(rules, window="1m")
    monitor.advance(at(100))
    monitor.push(fixes)
    with pytest.warns(CerlabWarning, match="division by zero"):
        changes = monitor.advance(at(2000))
    assert changes.select("id", "change", "start").rows() == [(0, "added", at(500))]
    assert monitor.late_count == 1


def test_notes_keep_their_counts():
    fixes = drive([50, 50, 50])
    notes = fleet.recognize(pl.concat([fixes, fixes[:2]])).notes
    assert (notes[0].code, notes[0].count) == ("repeated", 2)
    assert {"lacking input", "empty fluent"} == {note.code for note in notes[1:]}


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_ice_counts_as_during_speeding_after_its_first_fix_and_up_to_its_last(kind):
    rules = fleet.RULES.read_text(encoding="utf-8").replace(
        "happensAt(iceOnRoad(V), T),", "happensAt(iceOnRoad(V), T), 1 > 2,"
    )
    fixes = drive([89, 91, 91, 89, 89], 4, frozen_precipitation=True).with_columns(time=kind.column(range(0, 20, 4)))
    notes = fleet.recognize(fixes, rules=rules, params={"maxSilence": kind.seconds(10)}).notes
    assert "at 5 of the fixes, 2 of them during highSpeed" in "".join(notes)
