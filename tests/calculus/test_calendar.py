"""hour, weekday and daily, also across clock changes."""

import os
import random
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest

import cerlab
from tests.calculus.reference import Reference

MISSED = """
patient(ann). patient(bob).
happensAt(missed(P), T) :-
    happensAt(daily('10:00'), T), patient(P),
    \\+ (happensAt(medicine(P), T0), T0 =< T, T - T0 =< 10h).
"""
# Days on which the clocks go forward and back: by an hour, by half an hour, at midnight, and by a whole day.
CHANGES = [
    ("Europe/Berlin", date(2026, 3, 29)),
    ("Europe/Berlin", date(2026, 10, 25)),
    ("Australia/Lord_Howe", date(2026, 4, 5)),
    ("Australia/Lord_Howe", date(2026, 10, 4)),
    ("America/Havana", date(2026, 3, 8)),
    ("America/Havana", date(2011, 11, 13)),
    ("Pacific/Chatham", date(2026, 9, 27)),
    ("Pacific/Apia", date(2011, 12, 30)),
    ("Asia/Kathmandu", date(1969, 12, 31)),
]


def quarters(zone, day):
    """Each quarter of an hour of the days around one."""
    first = datetime(day.year, day.month, day.day, tzinfo=UTC) - timedelta(days=2)
    return [(first + timedelta(minutes=15 * step)).astimezone(ZoneInfo(zone)) for step in range(4 * 24 * 4)]


def ticks(times, zone):
    column = pl.Series([time.astimezone(UTC) for time in times]).dt.convert_time_zone(zone)
    return {"tick": pl.DataFrame({"time": column, "who": "a"})}


@pytest.mark.parametrize(("zone", "day"), CHANGES)
def test_the_calendar_is_that_of_the_clock_on_the_wall(zone, day):
    times = quarters(zone, day)
    rules = cerlab.Rules("""
        happensAt(at(H, D), T) :- happensAt(tick(_), T), hour(T, H), weekday(T, D).
        happensAt(midnight, T) :- happensAt(daily('0:00'), T).
        happensAt(early, T) :- happensAt(daily('02:30'), T).
        happensAt(turn, T) :- happensAt(daily(everyHour), T).
    """)
    result = cerlab.recognize(rules, ticks(times[1:], zone), start=times[0])
    assert result["at"].sort("time").select("h", "d").rows() == [(time.hour, time.isoweekday()) for time in times[1:]]

    def found(name):
        return result[name]["time"].dt.epoch("s").to_list()

    steps = list(zip(times, times[1:]))  # noqa: B905, RUF007
    assert found("turn") == [later.timestamp() for earlier, later in steps if earlier.hour != later.hour]
    for name, since_midnight in (("midnight", timedelta()), ("early", timedelta(hours=2.5))):
        days = [(time.replace(tzinfo=None) - since_midnight).date() for time in times]
        firsts = [time for at, time in enumerate(times) if at and days[at] > max(days[:at])]
        assert found(name) == [time.timestamp() for time in firsts]


def seeded_rules(rng):
    """Text with {} for a length of time."""

    def daily():
        return f"daily({rng.choice(['everyHour', *map(repr, ['0:00', '01:45', '02:15', '02:30', '10:00'])])})"

    def test(time):
        hour, day = rng.choice([1, 2, 3, 12]), rng.choice([1, 5, 6, 7])
        return rng.choice(
            [f"hour({time}, H), H > {hour}", f"\\+ hour({time}, {hour})", f"weekday({time}, D), D < {day}"]
        )

    return f"""
        who(a).
        initiatedAt(on(X)=true, T) :- happensAt(tick(X), T), {test("T")}.
        terminatedAt(on(X)=true, T) :- happensAt({daily()}, T), who(X).
        happensAt(idle(X), T) :- happensAt({daily()}, T), who(X), \\+ (happensAt(tick(X), T0), T0 =< T, T - T0 < {{}}).
        happensAt(soon(X), T) :- happensAt(tick(X), T), happensAt({daily()}, T0), T0 < T, T - T0 < {{}}, {test("T0")}.
    """


@pytest.mark.parametrize("seed", range(int(os.environ.get("CERLAB_SEEDS", 6))))
def test_batch_and_monitor_agree_with_the_reference(seed):
    rng = random.Random(seed)
    zone, day = rng.choice(CHANGES)
    times, text, length = quarters(zone, day)[130:260], seeded_rules(rng), rng.randint(2, 12)
    steps, end = sorted(rng.sample(range(1, len(times)), 15)), len(times) - 1
    reference = Reference(
        text.format(length, length),
        [(step, ("tick", "a")) for step in steps],
        [("=", ("on", "a"), "true"), ("idle", "a"), ("soon", "a")],
        0,
        end,
        wall=lambda step: times[step].replace(tzinfo=None),
    )
    intervals, events = reference.result()
    # With integers, an episode shows a tick after its cause.
    expected = [(start - 1, stop and stop - 1) for *_, start, stop in intervals], [(name, at) for name, _, at in events]

    rules, records = cerlab.Rules(text.format(900 * length, 900 * length)), ticks([times[at] for at in steps], zone)
    monitor = cerlab.Monitor(rules, window="3h", start=times[0])
    monitor.push(records)
    for step in [*range(0, end, 11), end]:
        monitor.advance(times[step])
    as_steps = (pl.col("^(time|start|end)$").dt.epoch("s") - int(times[0].timestamp())) // 900
    for result in (cerlab.recognize(rules, records, start=times[0], end=times[-1]), monitor.result):
        assert (result.intervals.select(as_steps).rows(), result.events.select("event", as_steps).rows()) == expected


def test_a_skipped_time_comes_with_the_change_and_a_repeated_one_once():
    rules = cerlab.Rules("happensAt(ring, T) :- happensAt(daily('02:30'), T), \\+ happensAt(tick(_), T).")
    rings = []
    for zone, day in CHANGES[:2]:
        times = quarters(zone, day)
        found = cerlab.recognize(rules, ticks([times[0], times[-1]], zone))["ring"]["time"]
        rings += [f"{time:%H:%M %Z}" for time in found if time.date() == day]
    assert rings == ["03:00 CEST", "02:30 CEST"]


def medicine():
    times = [datetime(2026, 3, 28, 8), datetime(2026, 3, 29, 10), datetime(2026, 3, 30, 10, 1)]
    column = pl.Series(times).dt.replace_time_zone("Europe/Berlin")
    return {"medicine": pl.DataFrame({"time": column, "patient": "ann"})}


def test_no_medicine_by_ten_is_one_rule():
    result = cerlab.recognize(cerlab.Rules(MISSED), medicine())
    missed = [(who, f"{time:%d %H:%M}") for who, time in result["missed"].rows()]
    assert missed == [("ann", "30 10:00"), ("bob", "28 10:00"), ("bob", "29 10:00"), ("bob", "30 10:00")]
    assert (result.rules.input_events, result.notes) == (["medicine"], [])
    assert "daily(10:00) did happen then" in str(result.why("missed", "ann", at="2026-03-30 10:00"))
    assert "input medicine(patient=ann) at 10:00:00" in str(result.why_not("missed", "ann", at="2026-03-29 10:00"))


def test_a_monitor_rings_with_no_record_and_after_a_checkpoint(tmp_path):
    monitor = cerlab.Monitor(cerlab.Rules(MISSED), window="1h")
    monitor.push(medicine())
    for hour in range(0, 51, 5):
        monitor.advance(medicine()["medicine"]["time"][0].astimezone(UTC) + timedelta(hours=hour))
        monitor.save(tmp_path / "saved")
        monitor = cerlab.Monitor.load(tmp_path / "saved")
    assert monitor.result.events.equals(cerlab.recognize(cerlab.Rules(MISSED), medicine()).events)


def test_the_calendar_is_read_at_earlier_times_too():
    rules = cerlab.Rules("""
        happensAt(after(H), T) :- happensAt(medicine(_), T),
            happensAt(daily('09:30'), T0), T0 < T, T - T0 < 1h, hour(T0, H).
        happensAt(later, T) :- happensAt(daily('09:30'), T0), T is T0 + 30m.
    """)
    result = cerlab.recognize(rules, medicine())
    assert [(hour, time.day) for hour, time in result["after"].rows()] == [(9, 29), (9, 30)]
    assert [f"{time:%d %H:%M}" for time in result["later"]["time"]] == ["28 10:00", "29 10:00", "30 10:00"]


def test_dates_and_timestamps_without_a_zone_have_a_calendar():
    rules = cerlab.Rules("happensAt(sunday(X), T) :- happensAt(tick(X), T), weekday(T, 7), hour(T, 0).")
    days = pl.DataFrame({"time": [date(2026, 5, 2), date(2026, 5, 3)], "who": "a"})
    assert cerlab.recognize(rules, {"tick": days})["sunday"].rows() == [("a", datetime(2026, 5, 3))]


@pytest.mark.parametrize("time", [5, 5.5, timedelta(seconds=5)])
@pytest.mark.parametrize(
    "text",
    [
        "happensAt(e(X), T) :- happensAt(tick(X), T), X = nobody, hour(T, 3).",
        "happensAt(e(X), T) :- happensAt(daily('10:00'), T), happensAt(tick(X), T).",
        "e when tick and weekday = 1.",
    ],
)
def test_other_kinds_of_time_have_no_calendar(text, time):
    events = {"tick": pl.DataFrame({"time": [time], "who": "a"})}
    with pytest.raises(cerlab.RuleError, match=r"line 1.*needs a calendar, but the data has"):
        cerlab.recognize(cerlab.Rules(text), events)
    with pytest.raises(cerlab.RuleError, match="needs a calendar"):
        cerlab.Monitor(cerlab.Rules(text), window=time).push(events)


@pytest.mark.parametrize(
    ("condition", "advice"),
    [
        ("happensAt(daily('24:00'), T)", "from '00:00' to '23:59'"),
        ("happensAt(daily(10), T)", r"as in daily\('10:00'\)"),
        ("weekday(T, monday)", "from 1 for Monday to 7"),
        ("hour(T, 24)", "from 0 to 23"),
    ],
)
def test_mistakes(condition, advice):
    with pytest.raises(cerlab.RuleError, match=advice):
        cerlab.Rules(f"happensAt(e, T) :- happensAt(tick, T), {condition}.")


def test_the_users_own_hour_and_daily_stay_theirs():
    rules = cerlab.Rules("hour(a, 3). happensAt(e(X, H), T) :- happensAt(daily(X), T), hour(X, H).")
    assert cerlab.recognize(rules, {"daily": pl.DataFrame({"time": [1], "who": "a"})})["e"].rows() == [("a", 3, 1)]
