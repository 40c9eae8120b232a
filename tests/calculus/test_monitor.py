from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest

import cerlab
from cerlab.calculus.compile.conditions.timed import HoldsAt
from cerlab.calculus.online import monitor, snapshot
from tests.calculus.support import ON, brief, stream

ATHENS = ZoneInfo("Europe/Athens")
LONG = ON + "holdsFor(long(X)=true, I) :- holdsFor(on(X)=true, A), intDurGreater(A, 10, I)."
WAITING = """
initiatedAt(order(K)=waiting, T) :- happensAt(a(K), T).
terminatedAt(order(K)=waiting, T) :- happensAt(b(K), T).
fi(order(K)=waiting, order(K)=missed, 10).
"""


def watching(text=ON, window=20, **options):
    return cerlab.Monitor(cerlab.Rules(text), window=window, **options)


def step(watch, records, time):
    watch.push(stream(records))
    return watch.advance(time).select("id", "change", "fluent", "start", "end").rows()


def stored_cells(watch):
    return sum(frame.width * frame.height for frame in snapshot.take(watch._state).frames.values())


def test_a_late_termination_is_one_correction_and_a_too_late_event_is_shown():
    watch = watching()
    assert step(watch, "10 up a", 25) == [(0, "added", "on", 11, None)]
    assert step(watch, "20 down a, 3 up b", 30) == [(0, "changed", "on", 11, 21)]
    assert (watch.late.rows(), watch.late_count) == ([("up", ["b"], 3)], 1)
    assert "too late for the window: 1." in watch.result.notes[-1]
    assert step(watch, "", 60) == []
    assert brief(watch.result) == "on(a) 11-21"


def test_an_id_survives_growth_to_the_left_and_a_retraction_withdraws():
    watch = watching()
    step(watch, "10 up a", 12)
    assert step(watch, "5 up a", 13) == [(0, "changed", "on", 6, None)]
    watch.retract(stream("5 up a, 10 up a, 7 up nobody"))
    assert step(watch, "", 14) == [(0, "withdrawn", "on", 6, None)]
    assert brief(watch.result) == ""


def test_a_deadline_fires_as_the_clock_passes_with_no_event():
    watch = watching(WAITING, window=3)
    step(watch, "0 a x, 0 a y", 2)
    step(watch, "5 b x", 5)
    assert step(watch, "", 7) == step(watch, "", 9) == []
    watch.advance(10)
    assert brief(watch.result) == "order(x)=waiting 1-6, order(y)=missed 11-, order(y)=waiting 1-11"


def test_a_record_waits_for_its_time_and_a_long_jump_skips_nothing():
    watch = watching(window=5)
    assert step(watch, "8 up a, 12 down a", 7) == []
    assert step(watch, "", 100) == [(0, "added", "on", 9, 13)]
    assert watch.late.is_empty()


def test_a_duration_filter_corrects_history_from_before_the_window():
    watch = watching(LONG, window=2)
    step(watch, "1 up a", 2)
    found = {time: step(watch, "", time) for time in range(4, 16, 2)}
    assert {time: rows for time, rows in found.items() if rows} == {14: [(1, "added", "long", 2, None)]}


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        ("initiatedAt(f(X)=true, T) :- happensAt(up(X), T), holdsAt(long(X)=true, T).", "whole intervals"),
        ("happensAt(e(X), T) :- happensAt(up(X), T), queryTime(Q), Q - T > 3.", "queryTime"),
    ],
)
def test_a_rule_that_needs_forgotten_events_is_refused(rule, reason):
    with pytest.raises(cerlab.RuleError, match=f"line 5.*{reason}"):
        watching(f"{LONG}\n{rule}")


def test_a_rule_for_everybody_keeps_events_says_so_and_is_right():
    with pytest.warns(cerlab.CerlabWarning, match="line 4.*keeps every event"):
        watch = watching(ON + "initiatedAt(on(_)=true, T) :- happensAt(all, T).", window=2)
    for time in range(2, 22, 2):
        step(watch, {2: "1 all", 20: "19 down a"}.get(time, ""), time)
    assert brief(watch.result) == "on(a) 2-20"


@pytest.mark.parametrize(
    "bad",
    [
        {"down": pl.DataFrame({"when": [4], "x0": ["a"]})},
        {"down": pl.DataFrame({"time": [4], "x0": [None]})},
        {"down": pl.DataFrame({"time": [4], "x0": ["a"], "x1": [1]})},
        {"down": pl.DataFrame({"time": [datetime(2026, 1, 1)], "x0": ["a"]})},
        {"up": pl.DataFrame({"time": [4], "x0": [7.5]})},
        {"level": pl.DataFrame({"time": [4], "x0": ["a"], "x1": ["high"]})},
    ],
)
def test_a_bad_batch_is_refused_whole(bad):
    watch = watching(ON + "initiatedAt(on(X)=true, T) :- happensAt(level(X, N), T), N > 1.")
    step(watch, "1 up a", 2)
    with pytest.raises(cerlab.CerlabError):
        watch.push(stream("3 up b, 3 down a") | bad)
    assert step(watch, "", 5) == []


def test_a_record_that_divides_by_zero_is_set_aside():
    watch = watching("initiatedAt(f(X)=true, T) :- happensAt(level(X, N), T), 10 / N > 1.")
    with pytest.warns(cerlab.CerlabWarning, match="division by zero"):
        assert step(watch, "1 level a 0, 2 level b 2, 5 level c 0", 3) == [(0, "added", "f", 3, None)]
    with pytest.warns(cerlab.CerlabWarning, match="Set 1 record aside"):
        assert step(watch, "6 level d 1", 7) == [(1, "added", "f", 7, None)]
    assert watch.set_aside["record"].str.json_path_match("$.time").to_list() == ["1", "5"]


def test_a_failing_sink_loses_nothing():
    sunk, failures = [], [OSError("full")]

    def sink(rows):
        if failures:
            raise failures.pop()
        sunk.append(rows)

    watch = watching(window=5, sink=sink)
    step(watch, "1 up a, 2 down a", 10)
    with pytest.raises(OSError, match="full"):
        watch.advance(20)
    watch.advance(20)
    assert pl.concat(sunk).rows() == [(0, "on", ["a"], "true", 2, 3)]
    assert brief(watch.result) == ""


def test_derived_events_go_to_their_own_sink():
    sunk = []
    watch = watching(ON + "happensAt(woke(X), T) :- happensAt(start(on(X)=true), T).", 5, event_sink=sunk.append)
    step(watch, "1 up a", 5)
    step(watch, "9 up b", 10)
    assert (pl.concat(sunk).rows(), brief(watch.result, "woke")) == ([("woke", ["a"], 1)], "woke(b) 9")


def test_the_clock_does_not_go_back():
    watch = watching()
    watch.advance(10)
    with pytest.raises(cerlab.CerlabError, match="before the last"):
        watch.advance(9)


def test_a_misspelt_name_is_warned_of():
    with pytest.warns(cerlab.CerlabWarning, match="Did you mean 'down'"):
        watching().push(stream("1 downn a"))


def test_zones_are_kept_and_text_times_are_read_in_them():
    watch = watching(WAITING, window="1m", start="2026-03-01 11:00")
    watch.push({"a": pl.DataFrame({"time": [datetime(2026, 3, 1, 12, tzinfo=ATHENS)], "k": ["x"]})})
    changes = watch.advance("2026-03-01 12:00:30")
    assert changes["start"].dtype == pl.Datetime("us", "Europe/Athens")
    assert changes.filter(value="missed")["start"].item() == datetime(2026, 3, 1, 12, 0, 10, tzinfo=ATHENS)
    with pytest.raises(cerlab.CerlabError, match="window must be an integer"):
        watch.push(stream("1 a x"))


def test_with_a_sink_state_does_not_grow_though_one_entity_stays_open(monkeypatch):
    monkeypatch.setattr(monitor, "MIN_SYMBOLS_TO_COMPACT", 20)
    rules = LONG + "\ninitiatedAt(on(X)=true, T) :- happensAt(note(X, _), T)."
    sunk, sizes = [], []
    watch = watching(rules, window=30, sink=sunk.append)
    step(watch, "1 up stuck", 1)
    for time in range(20, 4020, 20):
        step(watch, f"{time - 15} note a text{time}, {time - 1} down a", time)
        sizes.append((stored_cells(watch), len(watch._state.background.symbols.terms)))
    assert sizes[-1][0] == sizes[20][0]
    assert max(symbols for _, symbols in sizes) < 50
    assert len(pl.concat(sunk)) + len(watch.result.intervals) == 2 * 200 + 2


@pytest.mark.usefixtures("always_rerun")
def test_old_events_are_solved_again_only_where_a_fluent_changed(monkeypatch):
    watch = watching(ON + "initiatedAt(f(X)=true, T) :- happensAt(ping(X), T), holdsAt(on(X)=true, T).", 200)
    pings = [f"{time} ping {unit}" for time in range(1, 101) for unit in "ab"]
    step(watch, ", ".join(["1 up c", "2 down c", *pings]), 100)
    solved, holds_at = [], HoldsAt.solve
    monkeypatch.setattr(HoldsAt, "solve", lambda *call: solved.append(call[1].size) or holds_at(*call))
    step(watch, "50 up a, 53 down a, 101 ping b", 101)
    assert brief(watch.result, "f") == "f(a) 52-"
    assert 0 < solved[0] < 10 and max(solved) <= 52  # As f(a) lasts on, the later pings of a are read too.


def test_replay_waits_for_late_arrivals_and_cuts_results_to_the_window():
    noon = datetime(2026, 3, 1, 12, tzinfo=ATHENS)

    def at(*minutes):
        return [noon + timedelta(minutes=minute) for minute in minutes]

    events = {
        "up": pl.DataFrame({"time": at(0), "unit": "a"}),
        "down": pl.DataFrame({"time": at(18), "unit": "a", "arrival": at(25)}),
    }
    results = dict(cerlab.replay(cerlab.Rules(ON), events, window="15m", step="10m"))
    assert list(results) == at(10, 20, 25)
    found = [result["on"].select("start", "end").row(0) for result in results.values()]
    assert found == [(noon, None), (*at(5), None), (*at(10, 18),)]


def test_replay_refuses_a_step_that_would_skip_records():
    with pytest.raises(cerlab.CerlabError, match="longer than the window"):
        cerlab.replay(cerlab.Rules(ON), stream("1 up a, 9 down a"), window=2, step=3)


@pytest.mark.parametrize("form", ["points", "intervals"])
def test_input_fluents_with_timestamps_give_the_batch_answer(form):
    rules = cerlab.Rules(
        "holdsFor(f(X)=true, I) :- holdsFor(busy(X)=true, I). happensAt(e(X), T) :- happensAt(end(busy(X)=true), T)."
    )
    times = pl.Series([datetime(2026, 1, 1) + timedelta(seconds=second) for second in (0, 10, 20, 50, 70, 80)])
    frame = pl.DataFrame(
        {"time": times} if form == "points" else {"start": times, "end": times + timedelta(seconds=10)}
    )
    events, last = {"busy": frame.with_columns(unit=pl.lit("a"))}, times[0] + timedelta(seconds=99)
    watch = cerlab.Monitor(rules, window="3s", tick="10s")
    watch.push(events)
    for second in range(0, 100, 3):
        watch.advance(times[0] + timedelta(seconds=second))
    batch = cerlab.recognize(rules, events, tick="10s", end=last)
    assert batch["f"]["duration"].dt.total_seconds().to_list() == [30, 10, 20]
    assert brief(watch.result) == brief(batch)


def test_times_must_be_of_the_windows_kind():
    with pytest.raises(cerlab.CerlabError, match="start must be a datetime"):
        watching(window="1h", start=5)
    with pytest.raises(cerlab.CerlabError, match="query time must be a datetime"):
        watching(window="1h").advance(5)
