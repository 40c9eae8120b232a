import json
from datetime import timedelta
from itertools import pairwise

import numpy as np
import polars as pl
import pytest

import cerlab
from cerlab import CerlabError, fleet
from tests.fleet.drives import NOON, at, drive, positions, seconds, spans
from tests.needs import ROOT

STATIONS = pl.DataFrame({"lat": 50 + np.arange(-20, 20) * 0.01, "lon": 8.0})
PARAMS = {"speedLimit": 60, "stationRadius": 2000, "hardCornering": 1.5, "hardBraking": 2, "hardAcceleration": 2}
ECHO = "".join(
    f"happensAt(echo{event}(V), T) :- happensAt({event}(V), T).\n"
    for event in ("stopped", "abruptAcceleration", "abruptDeceleration", "abruptCornering", "closeToGas", "signalLost")
)
ECHO += "happensAt(echoFuel(V, L), T) :- happensAt(fuelLevel(V, L), T)."
RULES = cerlab.Rules(fleet.RULES.read_text(encoding="utf-8") + ECHO)


def rough_fixes(rng, vehicles=("a", "b", "c"), count=130):
    """Uneven steps, silences, jumps, rival rows, and speeds and headings that come and go."""
    tracks = []
    for vehicle in vehicles:
        steps = np.repeat(rng.choice([1, 2, 5, 11, 30, 5, 11, 400], count // 10), 10)
        steps = np.where(rng.random(count) < 0.06, rng.choice([45, 250, 590, 700, 2500, 4600], count), steps)
        speeds = np.clip(rng.normal(0, 22, count).cumsum() % 160 - 30, 0, None)
        headings = rng.normal(0, 25, count).cumsum() % 360
        off = (rng.random(count) < 0.05) * rng.choice([70, 400j, 9000], count) + rng.normal(0, 2, count)
        slosh = rng.normal(0, 3, count) * (rng.random() < 0.6)
        levels = np.where(
            rng.random(count) < rng.choice([0, 0.5]), np.nan, (55 - np.arange(count) / 2) % 40 + 10 + slosh
        )
        track = drive(speeds * steps, 1, headings=headings, off=off, vehicle=vehicle)
        tracks.append(
            track.with_columns(
                time=pl.Series([at(int(second)) for second in steps.cumsum()]),
                speed_kmh=pl.Series(np.where(rng.random(count) < rng.choice([0, 0.8, 1]), np.nan, speeds)),
                heading_deg=pl.Series(headings if rng.random() < 0.4 else np.full(count, np.nan)),
                fuel=levels,
                frozen_precipitation=rng.random(count) < 0.03,
            )
        )
    fixes = pl.concat(tracks)
    return pl.concat([fixes, fixes.sample(10, seed=1), fixes.sample(10, seed=2).with_columns(pl.col("lat") - 1e-4)])


def apply(known, changes):
    for row in changes.rows(named=True):
        assert (row["id"] in known) == (row["change"] != "added")
        known[row["id"]] = (row["fluent"], row["args"], row["value"], row["start"], row["end"])
        if row["change"] == "withdrawn":
            del known[row["id"]]


@pytest.mark.parametrize("seed", range(12))
def test_the_final_history_equals_the_batch_result(seed, tmp_path, monkeypatch):
    if seed in (1, 2, 3):  # As a large window is treated.
        for name in ("RUN_COST", "CHANGE_COST", "RECORD_COST", "STRETCH_COST"):
            monkeypatch.setattr(f"cerlab.calculus.online.reruns.{name}", 0)
        monkeypatch.setattr("cerlab.fleet.stage._FEW_FIXES", 0)
        monkeypatch.setattr("cerlab.fleet.stage._FEW", 1)
        monkeypatch.setattr("cerlab.fleet.stage._MOST_CHUNKS", 2)
    rng = np.random.default_rng(seed)
    step, window = [(400, 400), (300, 900), (700, 5000), (3000, 3000), (150, 450)][seed % 5]
    fixes = rough_fixes(rng, [1, 2, 3] if seed % 3 == 0 else "abc")
    wrong = fixes.sample(15, seed=seed).with_columns(pl.col("time") + timedelta(seconds=0.5), speed_kmh=150.0)
    inputs = {"stations": STATIONS, "rules": RULES, "params": PARAMS | {"maxSilence": [0, 60, 0, 5400][seed % 4]}}
    inputs["vehicles"] = fixes.head(1).select("vehicle", speedLimit=40)
    due = np.array(seconds(fixes["time"])) + rng.uniform(0, window - step, len(fixes)) * (rng.random(len(fixes)) < 0.3)
    wrong_due = np.array(seconds(wrong["time"]))
    last = due.max() + window
    monitor, known = fleet.Monitor(window=f"{window}s", incremental=seed != 7, **inputs), {}
    for before, now in pairwise([*range(0, int(last) + step, step), last + step + 8000]):
        monitor.push(fixes.filter((due > before) & (due <= now)).sample(fraction=1, shuffle=True, seed=1))
        monitor.push(wrong.filter((wrong_due > before) & (wrong_due <= now)))
        monitor.retract(wrong.filter((wrong_due + window - step > before) & (wrong_due + window - step <= now)))
        if rng.random() < 0.15:
            monitor.save(tmp_path / "checkpoint")
            monitor = fleet.Monitor.load(tmp_path / "checkpoint")
        apply(known, monitor.advance(at(now)))
    expected, found = fleet.recognize(fixes, **inputs), monitor.result
    assert monitor.late.is_empty()
    assert set(expected.intervals["fluent"]) >= {"highSpeed", "dangerousDriving"}
    assert found.intervals.equals(expected.intervals) and found.events.equals(expected.events)
    assert sorted(known.values()) == expected.intervals.rows()
    assert all(found[fluent].equals(expected[fluent]) for fluent in expected.fluents)
    assert found.coverage.equals(expected.coverage)
    assert found.fixes.select(expected.fixes.columns).equals(expected.fixes)


def test_the_sample_fleet_with_weather_and_a_checkpoint(simulated, tmp_path):
    weather = fleet.read_weather(ROOT / "datasets/fleet/weather.grib2")
    inputs = {"stations": simulated.stations, "vehicles": simulated.vehicles, "roads": simulated.roads}
    monitor = fleet.Monitor(window="1h", weather=weather, **inputs)
    for (begins,), batch in simulated.fixes.sort("time").group_by_dynamic("time", every="1h"):
        monitor.push(batch.to_pandas())
        monitor.advance(begins + timedelta(hours=1))
        monitor.save(tmp_path / "checkpoint", extra={"feed": batch.tail(1)})
        monitor = fleet.Monitor.load(tmp_path / "checkpoint", weather=weather)
    assert list(monitor.extra) == ["feed"] and monitor.result.roads.equals(simulated.roads)
    monitor.close()
    batch = fleet.recognize(simulated.fixes, weather=weather, **inputs)
    assert monitor.result.intervals.equals(batch.intervals) and monitor.result.coverage.equals(batch.coverage)
    with pytest.raises(CerlabError, match="Give weather= again"):
        fleet.Monitor.load(tmp_path / "checkpoint")


def test_a_late_fix_repairs_the_events_of_its_neighbors():
    fixes, monitor = drive([130, 130, 130, 70, 70], 3), fleet.Monitor(window="10m")
    monitor.push(fixes[[0, 1, 4]])
    monitor.advance(at(20))
    assert (spans(monitor.result, "highSpeed"), spans(monitor.result, "dangerousDriving")) == ([(0, 12)], [])
    monitor.push(fixes[[2, 3]])
    changes = monitor.advance(at(30))
    assert sorted(changes.select("fluent", "change").rows()) == [
        ("dangerousDriving", "added"),
        ("highSpeed", "changed"),
    ]
    assert (spans(monitor.result, "highSpeed"), spans(monitor.result, "dangerousDriving")) == ([(0, 9)], [(6, 9)])


def test_signal_lost_fires_as_the_clock_passes_and_a_late_fix_undoes_it():
    fixes, monitor = drive([100, 100], 200), fleet.Monitor(window="20m", params={"maxSilence": 300})
    monitor.push(fixes[0])
    assert [seconds(monitor.advance(at(now))["end"]) for now in (10, 299, 300)] == [[None], [], [0.001]]
    monitor.push(fixes[1])
    assert [seconds(monitor.advance(at(now))["end"]) for now in (310, 600)] == [[None], [200.001]]


def test_fixes_too_late_for_the_window_are_counted_and_change_nothing():
    monitor = fleet.Monitor(window="1m")
    monitor.push(drive([50, 50]))
    monitor.advance(at(600))
    monitor.push(drive([120, 120], vehicle="b"))
    assert monitor.advance(at(610)).is_empty()
    assert (monitor.late["vehicle"].to_list(), monitor.late_count) == (["b", "b"], 2)
    assert any("too late" in note for note in monitor.result.notes)


def test_whole_seconds():
    monitor = fleet.Monitor(window=60)
    monitor.advance(0)
    monitor.push(drive([80, 95, 80], 10).with_columns(time=pl.Series([1, 10, 20])))
    assert monitor.advance(30).select("start", "end").rows() == [(11, 21)]


LATER = drive([120, 120], vehicle="b", fuel=0.5)


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        (LATER.drop("lon"), "no column 'lon'"),
        (LATER.with_columns(lat=pl.Series([50, 500])), "lat must be from -90 to 90.*500"),
        (LATER.with_columns(pl.col("time").dt.replace_time_zone(None)), "without a zone"),
        (LATER.with_columns(pl.col("time").dt.replace(year=9999)), "out of range"),
        (LATER.with_columns(time=pl.Series([1, 2])), "window must be an integer"),
        (LATER.with_columns(fuel=40), "fuel_l"),
        (LATER.with_columns(frozen_precipitation=pl.lit("yes")), "frozen_precipitation"),
    ],
)
def test_a_bad_batch_is_refused_whole(batch, message):
    monitor = fleet.Monitor(window="1h")
    monitor.push(drive([100, 50], fuel=0.5))
    with pytest.raises(CerlabError, match=message):
        monitor.push(batch)
    assert monitor.advance(at(60))["args"].to_list() == [["a"]]
    with pytest.raises(CerlabError, match="before the last"):
        monitor.advance(NOON)


def test_a_failing_sink_loses_nothing():
    received, broken = [], [True]

    def sink(rows):
        if broken:
            raise OSError(broken.pop())
        received.append(rows)

    monitor = fleet.Monitor(window="1m", sink=sink)
    monitor.push(drive([100, 50]))
    monitor.advance(at(10))
    monitor.push(drive([100], vehicle="b").with_columns(time=at(17_999)))
    with pytest.raises(OSError, match="True"):
        monitor.advance(at(18_000))
    assert monitor.advance(at(18_000))["args"].to_list() == [["b"]]
    assert pl.concat(received)["args"].to_list() == [["a"]]


def test_with_a_sink_the_state_does_not_grow(tmp_path):
    hour, sizes = drive([100] * 20 + [50] * 100, 30, fuel=40), []
    monitor = fleet.Monitor(window="2h", sink=tmp_path / "history.jsonl")
    for hours in range(20):
        monitor.push(hour.with_columns(pl.col("time") + timedelta(hours=hours)))
        monitor.advance(at(3600 * hours + 3599))
        monitor.save(tmp_path / "checkpoint")
        sizes.append((len(monitor.result.fixes), (tmp_path / "checkpoint").stat().st_size))
    assert sizes[-1][0] == sizes[8][0] and sizes[-1][1] < 1.1 * sizes[8][1]
    sent = [json.loads(line) for line in (tmp_path / "history.jsonl").read_text().splitlines()]
    assert len(sent) + len(monitor.result.intervals) == 20 and len(sent) >= 15


def begun(window):
    """A monitor that has been told the time, and so does not wait for a second vehicle to bear out the first."""
    monitor = fleet.Monitor(window=window)
    monitor.advance(at(0))
    return monitor


def test_following_a_file_through_half_lines_a_restart_and_a_rotation(tmp_path):
    fixes = positions(drive([120, 120, 120, 120, 60, 60, 60, 60, 100, 100, 100, 100]))
    header, *rows = fixes.write_csv(line_terminator="\r\n").encode().splitlines(keepends=True)
    (path := tmp_path / "live.csv").write_bytes(b"")
    monitor = begun("20s")
    feed = monitor.follow(path, every="0")
    assert next(feed).columns == ["id", "change", "fluent", "args", "value", "start", "end"]
    path.write_bytes(b"\xef\xbb\xbf" + header + b"".join(rows[:3]) + rows[3][:-8])
    assert next(feed)["change"].to_list() == ["added"] and monitor.now == at(10)
    assert next(feed).is_empty()
    with path.open("ab") as file:
        file.write(rows[3][-8:] + b"".join(rows[4:8]))
    next(feed)
    monitor.save(tmp_path / "checkpoint")
    monitor = fleet.Monitor.load(tmp_path / "checkpoint")
    feed = monitor.follow(path, every="0")
    assert next(feed).is_empty()
    path.write_bytes(header + b"".join(rows[8:]))
    with pytest.warns(cerlab.CerlabWarning, match="was replaced, and the old file is gone"):
        next(feed)
    next(monitor.follow(path, clock=lambda: at(1000)))
    assert monitor.late.is_empty()
    assert monitor.result.intervals.equals(fleet.recognize(fixes).intervals)


def test_following_a_file_with_a_title_and_old_line_ends(tmp_path):
    (path := tmp_path / "live.csv").write_bytes(b"Trips\r" + drive([100, 50]).write_csv(line_terminator="\r").encode())
    with pytest.raises(CerlabError, match="header=1"):
        next(fleet.Monitor(window="1h").follow(path))
    assert seconds(next(begun("1h").follow(path, header=2))["end"]) == [5]


def test_a_fix_dated_in_the_future_does_not_move_the_clock(tmp_path):
    fixes = drive([50, 50])
    pl.concat([fixes, fixes[1].with_columns(pl.col("time").dt.replace(year=2199))]).write_csv(tmp_path / "live.csv")
    with pytest.warns(cerlab.CerlabWarning, match="dated far ahead"):
        next((monitor := begun("1h")).follow(tmp_path / "live.csv"))
    assert monitor.now == at(5)


def test_files_that_are_not_right_are_named(tmp_path):
    with pytest.raises(CerlabError, match=r"nowhere\.csv"):
        next(fleet.Monitor(window="1h").follow(tmp_path / "nowhere.csv"))
    (tmp_path / "notes.csv").write_text("a,b\n1,2\n")
    with pytest.raises(CerlabError, match=r"The new rows of .*notes\.csv"):
        next(fleet.Monitor(window="1h").follow(tmp_path / "notes.csv"))
    cerlab.Monitor(RULES, window="1h").save(tmp_path / "plain")
    with pytest.raises(CerlabError, match="not a fleet monitor's"):
        fleet.Monitor.load(tmp_path / "plain")
