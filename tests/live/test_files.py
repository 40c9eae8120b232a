"""A followed file gives what the batch run gives, whatever else is in it."""

import json
import math
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from filelock import FileLock, Timeout

import cerlab
from cerlab import CerlabError, CerlabWarning, fleet, live
from cerlab.core.errors import unheard
from tests.live import pumps
from tests.live.pumps import QUICKLY, append, lines

pytestmark = pytest.mark.filterwarnings("ignore::cerlab.core.errors.CerlabWarning")

HEADER = "vehicle,time,lat,lon,speed_kmh\n"
BEGINNING = datetime(2025, 1, 15, 8, tzinfo=UTC)


def fix(vehicle, step, ahead=timedelta()):
    speed = 120 if step % 20 < 10 else 60
    time = BEGINNING + step * timedelta(seconds=5) + ahead
    north = sum(0.0015 if earlier % 20 < 10 else 0.00075 for earlier in range(1, step + 1))
    return f"{vehicle},{time.isoformat()},{48 + north:.5f},15.5,{speed}\n"


def follow_in_steps(path, steps, header=HEADER, **options):
    """The monitor after each of the `steps` has been appended and read."""
    path.write_text(header)
    monitor = fleet.Monitor(window="10m")
    changes = monitor.follow(path, every="0", **options)
    for step in steps:
        append(path, step)
        next(changes)
    changes.close()
    return monitor


def same_as_batch(monitor, text, path, **hints):
    path.write_text(text)
    monitor.close()
    expected = fleet.recognize(fleet.read_gps(path, **hints)).intervals
    return len(expected) > 0 and monitor.late_count == 0 and monitor.result.intervals.equals(expected)


BAD_LINES = [
    "garbage\n",
    HEADER,
    "van,0001-01-01T00:00:00Z,48.0,15.5,50\n",
    'van,"2025-01-15T08:00:01Z,48.0,15.5,50\n',
    "van,2025-01-15T08:00:02Z,480,15.5,50\n",
    "van,2025-01-15T08:00:03Z,48.0,15.5,50,1,2\n",
    b"\0\0\0\xff\n",
]


def test_a_reading_that_brings_only_a_bad_line(tmp_path):
    good = ["".join(fix("van", step) for step in range(start, start + 4)) for start in range(0, 32, 4)]
    steps = [line for pair in zip(good, BAD_LINES, strict=False) for line in pair] + good[-1:]
    monitor = follow_in_steps(tmp_path / "live.csv", steps)
    assert len(monitor.set_aside) + monitor.late_count == len(BAD_LINES)
    assert monitor.set_aside.row(1)[:2] == (HEADER.strip(), "It repeats the header.")
    monitor.close()
    (tmp_path / "good.csv").write_text(HEADER + "".join(good))
    assert monitor.result.intervals.equals(fleet.recognize(fleet.read_gps(tmp_path / "good.csv")).intervals)


@pytest.mark.parametrize("bad", BAD_LINES)
def test_a_bad_first_line_does_not_block_the_file(tmp_path, bad):
    good = "".join(fix("van", step) for step in range(12))
    monitor = follow_in_steps(tmp_path / "live.csv", [bad, good])
    assert monitor.now == BEGINNING + timedelta(seconds=55)
    assert len(monitor.set_aside) == 1 and monitor.result["highSpeed"]["start"].to_list() == [BEGINNING]


def test_one_tracker_two_hours_ahead_makes_no_other_late(tmp_path):
    steps = []
    for start in range(0, 200, 50):
        steps.append("".join(fix(van, step) for step in range(start, start + 50) for van in ("a", "b")))
        steps.append("".join(fix("fast", step, timedelta(hours=2)) for step in range(start, start + 50)))
    monitor = follow_in_steps(tmp_path / "live.csv", steps)
    assert monitor.now == BEGINNING + timedelta(seconds=995)
    assert monitor.set_aside["held"].sum() == 200
    assert same_as_batch(monitor, HEADER + "".join(steps), tmp_path / "whole.csv")


def test_what_one_line_cannot_show_is_settled_by_those_around_it(tmp_path):
    """Here that is the unit of the speeds, and that 01/02 is the day after 31/01."""
    header, beginning = "vehicle;time;lat;lon;speed\n", datetime(2025, 1, 31, 23, 59)
    times = [beginning + timedelta(seconds=5 * step) for step in range(16)]
    steps = [f"007;{time:%d/%m/%Y %H:%M:%S};{48 + at * 0.0015:.4f};15.5;33.4\n" for at, time in enumerate(times)]
    monitor = follow_in_steps(tmp_path / "live.csv", steps, header)
    assert same_as_batch(monitor, header + "".join(steps), tmp_path / "whole.csv")
    assert monitor.result["highSpeed"]["vehicle", "top_speed_kmh"].row(0) == ("007", pytest.approx(120.24))


def test_a_column_that_may_name_the_vehicles_is_not_guessed_at(tmp_path):
    header = HEADER.replace("vehicle", "id")
    with pytest.raises(CerlabError, match="vehicle='id'"):
        follow_in_steps(tmp_path / "live.csv", ["".join(fix(f"van{number}", 0) for number in range(30))], header)


def test_a_fleets_changes_are_sent_at_once(tmp_path):
    (path := tmp_path / "live.csv").write_text(HEADER + "".join(fix("van", step) for step in range(12)))
    sent, finished = [], []
    with cerlab.follow(fleet.Monitor(window="10m", sink=finished.append), path, to=sent.append, every=QUICKLY) as run:
        run.catch_up()
    assert (sent[0]["change"], sent[0]["fluent"], sent[0]["args"]) == ("added", "highSpeed", ["van"])
    assert datetime.fromisoformat(sent[0]["end"]) == BEGINNING + timedelta(seconds=50)
    assert not finished


def test_a_checkpoint_of_an_earlier_release_keeps_its_place(tmp_path, monkeypatch):
    monitor = follow_in_steps(path := tmp_path / "live.csv", ["".join(fix("van", step) for step in range(12))])
    place = json.loads(monitor.extra.popitem()[1].item())["source"]
    saved = monitor._snapshot()
    saved.about["stage"]["bookmarks"] = {str(path): [place["offset"], place["digest"]]}
    monkeypatch.setattr(monitor, "_snapshot", lambda: saved)
    monitor.save(tmp_path / "checkpoint")
    append(path, fix("van", 12))
    with cerlab.follow(fleet.Monitor.load(tmp_path / "checkpoint"), path) as follower:
        assert follower.count == 1


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_stopping_and_going_on_from_a_checkpoint(tmp_path, form):
    given, path, checkpoint, sent = pumps.records(60), tmp_path / f"pumps.{form}", tmp_path / "checkpoint", []
    text = pl.DataFrame(given).write_csv() if form == "csv" else lines(given)
    path.write_text(text[:400])
    cerlab.follow(pumps.monitor(), path, checkpoint=checkpoint, to=sent.append).stop()
    with pytest.raises(CerlabError, match=r"make the feed with Monitor\.load"):
        cerlab.follow(pumps.monitor(), path, checkpoint=checkpoint)
    append(path, text[400:].rstrip())
    follower = cerlab.follow(cerlab.Monitor.load(checkpoint), path, checkpoint=checkpoint, to=sent.append, every="0")
    with pytest.raises(CerlabError, match="Another follower saves to"):
        cerlab.follow(cerlab.Monitor.load(checkpoint), path, checkpoint=checkpoint)
    follower.close()
    assert pumps.episodes(follower.feed.result) == pumps.rebuilt(sent) == pumps.batch(given)
    assert repr(follower) == f"No longer following {path}: 60 records." and not live.followers()


def test_a_feed_that_does_not_fit_the_source_does_not_use_it_up(tmp_path):
    (path := tmp_path / "pumps.jsonl").write_text(lines(pumps.records(30)))
    with pytest.raises(CerlabError, match=r"refuses all of the first 30 records.*window must be an integer"):
        cerlab.follow(cerlab.Monitor(pumps.RULES, window="1h"), path, checkpoint=tmp_path / "checkpoint")
    assert cerlab.Monitor.load(tmp_path / "checkpoint").set_aside.is_empty()


def test_nor_does_a_misspelt_entity(tmp_path):
    (path := tmp_path / "ovens.csv").write_text("time,OVEN,celsius\n" + "".join(f"{n},o1,60\n" for n in range(30)))
    monitor = cerlab.Monitor(cerlab.Rules("hot when celsius > 30."), window=10)
    with pytest.raises(CerlabError, match=r"first 30 records.*Did you mean 'OVEN'"), unheard():
        cerlab.follow(monitor, path, by="oven", checkpoint=tmp_path / "checkpoint")
    with cerlab.follow(cerlab.Monitor.load(tmp_path / "checkpoint"), path, by="OVEN") as follower:
        assert follower.count == 30


def test_each_kind_of_json_record_has_its_own_fields_and_types(tmp_path):
    rules = cerlab.Rules("""
        initiatedAt(hot(X)=true, T) :- happensAt(heat(X, V), T), V > 5.
        terminatedAt(hot(X)=true, T) :- happensAt(mode(off, X), T).""")
    given = [
        {"event": "heat", "ts": 1736928000, "unit": "007", "value": 9},
        {"event": "heat", "ts": 1736928001, "unit": "007", "value": "9.5"},
        [{"event": "mode", "ts": 1736928060, "value": "off", "unit": "007"}],
        "no record",
        {"event": "heat", "ts": "soon", "unit": "007", "value": 9},
    ]
    (path := tmp_path / "log").write_text(lines(given) + "{broken\n")
    cerlab.follow(monitor := cerlab.Monitor(rules, window="1h"), path, every="0").close()
    assert pumps.episodes(monitor.result) == [("007", BEGINNING, BEGINNING + timedelta(minutes=1))]
    assert len(monitor.set_aside) == 3


def test_columns_as_signals_and_a_preparation(tmp_path):
    rules = cerlab.Rules("busy when flow > 5 and level < 2.")
    table = pl.DataFrame({"time": range(8), "pump": ["a", "b"] * 4, "flow": [1, 9, 9, 9, 9, 1, 1, 1], "level": 1})
    table.with_columns(pl.col("flow") * 10).write_csv(path := tmp_path / "pumps.csv")
    append(path, "8,a,,1\n")
    monitor = cerlab.Monitor(rules, window=20)
    cerlab.follow(monitor, path, by="pump", prepare=lambda row: row | {"flow": row["flow"] // 10}, every="0").close()
    assert pumps.episodes(monitor.result) == pumps.episodes(cerlab.recognize(rules, cerlab.signals(table, by="pump")))
    assert len(monitor.result.intervals) == 2 and "TypeError" in monitor.set_aside["reason"].item()


def test_the_clock_runs_in_silence_but_not_while_the_file_is_away(tmp_path):
    (path := tmp_path / "pumps.jsonl").write_text(lines(pumps.records(5)))
    monitor, present = pumps.monitor(), [3]
    with cerlab.follow(monitor, path, clock=lambda: present[0], every=QUICKLY) as follower:
        assert monitor.now == 5
        path.rename(tmp_path / "away")
        pumps.eventually(lambda: follower.notes)
        present[0] = 100
        with pytest.raises(CerlabError, match=r"has not caught up.*Waiting for it"):
            follower.catch_up("100ms")
        assert monitor.now == 5
        (tmp_path / "away").rename(path)
        follower.catch_up()
        assert monitor.now == 100


def test_what_ends_a_follower_is_raised_and_loses_nothing(tmp_path):
    given, history, is_broken = pumps.records(90), [], [True]

    def sink(frame):
        if is_broken:
            raise OSError("The database is down.")
        history.append(frame)

    (path := tmp_path / "pumps.jsonl").write_text(lines(given[:10]))
    follower = cerlab.follow(cerlab.Monitor(pumps.RULES, window=20, sink=sink), path, every=QUICKLY)
    with pytest.warns(CerlabWarning, match="has ended with OSError"), pytest.raises(OSError, match="database"):
        for part in (given[10:60], given[60:]):
            append(path, lines(part))
            follower.catch_up()
    is_broken.clear()
    path.write_text(lines(given))
    follower.close()
    found = pl.concat(history)["args", "start", "end"].rows()
    assert sorted((args[0], start, end) for args, start, end in found) == pumps.batch(given)


def test_a_replay_is_paced_by_the_clock(tmp_path, monkeypatch):
    pauses = []
    monkeypatch.setattr("cerlab.core.pacing.time", type("Frozen", (), {"monotonic": lambda: 0}))
    monkeypatch.setattr("cerlab.calculus.online.replay.sleep", pauses.append)
    events = {"start": pl.DataFrame({"time": [BEGINNING], "pump": ["p"]})}
    list(cerlab.replay(pumps.RULES, events, window="2m", step="1m", start=BEGINNING, end="2025-01-15 08:03", speed=30))
    assert pauses == pytest.approx([0, 2, 4])


def test_records_are_published_when_they_are_due():
    late = pl.DataFrame({"time": [1, 2], "pump": ["late", "never"], "arrival": [4, 10**12]})
    sent = []
    publisher = live.publish({"stop": late, "start": pl.DataFrame({"time": [3], "pump": ["p"]})}, sent.append, speed=99)
    pumps.eventually(lambda: publisher.sent == 2)
    publisher.stop()
    assert sent == [{"event": "start", "time": 3, "pump": "p"}, {"event": "stop", "time": 1, "pump": "late"}]
    for speed in (0, -1, math.nan, "fast"):
        with pytest.raises(CerlabError, match="speed must be"):
            live.publish(late, sent.append, speed=speed)


def test_a_line_above_the_header_is_not_taken_for_it(tmp_path):
    (path := tmp_path / "pumps.csv").write_text("sep=,\n" + pl.DataFrame(pumps.records(30)).write_csv())
    with pytest.raises(CerlabError, match="header=2"):
        cerlab.follow(pumps.monitor(), path, time="column_2")
    with cerlab.follow(pumps.monitor(), path, header=2) as follower:
        assert pumps.episodes(follower.result) == pumps.batch(pumps.records(30))


def test_the_checkpoint_of_another_process_is_refused_until_that_lets_go(tmp_path):
    (path := tmp_path / "pumps.jsonl").write_text("")
    other = FileLock(tmp_path / ".saved.lock")  # To the system, each such lock is another holder.
    with other, pytest.raises(cerlab.CerlabError, match="Another process"):
        cerlab.follow(pumps.monitor(), path, checkpoint=tmp_path / "saved")
    with cerlab.follow(pumps.monitor(), path, checkpoint=tmp_path / "saved"), pytest.raises(Timeout):
        other.acquire(timeout=0)
    with other.acquire(timeout=0):
        assert other.is_locked


@pytest.mark.parametrize("garbled", ["13o0", "1.2.3"])
def test_a_garbled_number_spoils_no_other_line(tmp_path, garbled):
    def rows(times, flow=1600):
        return "".join(f"{time},w,{flow}\n" for time in times)

    (path := tmp_path / "flows.csv").write_text("time,site,flow\n" + rows(range(40), 1300))
    monitor = cerlab.Monitor(cerlab.Rules("high when flow > 1400."), window=10)
    for more in "", rows(range(40, 45)) + rows([45], garbled) + rows(range(46, 50)), rows(range(50, 60), 1300):
        append(path, more)
        with unheard():
            cerlab.follow(monitor, path, by="site", every="0").stop()
    assert monitor.result["high"].select("start", "end").rows() == [(41, 51)]
    assert [garbled in record for record in monitor.set_aside["record"]] == [True]
