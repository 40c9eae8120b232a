"""Every kind of time, in functions, scripts and streams."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from random import Random

import polars as pl
import pytest

from cerlab import esp
from cerlab.core.errors import DataError
from cerlab.core.feeds import Feed
from tests.esp import definition
from tests.esp.example import at, ids, track

# For each kind: the time at so many steps, the length of so many, and the column's type.
KINDS = {
    "integer": (lambda n: n, lambda n: n, pl.Int32),
    "decimal": (lambda n: 100 + n / 10, lambda n: n / 10, pl.Float64),
    "32-bit decimal": (lambda n: 100 + n / 10, lambda n: n / 10, pl.Float32),
    "exact decimal": (lambda n: Decimal(n) / 10, lambda n: n / 10, pl.Decimal(9, 1)),
    "timestamp": (lambda n: datetime(2026, 1, 1, 0, 0, n), lambda n: f"{n}s", pl.Datetime("ms")),
    "zoned timestamp": (at, lambda n: f"{n}s", pl.Datetime("ns", "UTC")),
    "date": (lambda n: date(2026, 1, 1 + n), lambda n: f"{n}d", pl.Date),
    "offset": (lambda n: timedelta(seconds=n), lambda n: f"{n}s", pl.Duration("ms")),
}


def instants(dtype=None, **times):
    return pl.DataFrame({"time": pl.Series(list(times.values()), dtype=dtype), "id": list(times)})


def unanswered(**options):
    return esp.Pipeline({"Out": esp.Task(esp.and_not_then, "A", "B", **options)})


@pytest.mark.parametrize("kind", KINDS)
def test_a_limit_is_met_exactly_in_every_kind_of_time(kind):
    time, length, dtype = KINDS[kind]
    calls, answers = instants(dtype, x=time(1), y=time(5)), instants(dtype, b=time(4), c=time(9))
    groups = esp.and_then(calls, answers, within=length(3))
    assert (ids(groups), groups["start"].dtype) == ("x+b", dtype)
    stream = unanswered(within=length(3)).stream()
    stream.push({"A": calls, "B": answers})
    watermarks = [float(time(n)) if kind == "exact decimal" else time(n) for n in (8, 9)]
    assert [ids(stream.advance(watermark)["Out"]) for watermark in watermarks] == ["", "y"]


@pytest.mark.parametrize("kind", definition.JOINS)
def test_tenths_match_as_whole_numbers_do(kind):
    random, join = Random(kind), getattr(esp, kind)
    for _ in range(10):
        whole = [definition.random_track(random, letter) for letter in "ab"]
        tenths = [frame.with_columns(pl.col("^(start|time|peak|end)$") / 10) for frame in whole]
        expected = join(*whole, when="start1 < end0 + 3, end1 >= start0 - 1")
        assert ids(join(*tenths, when="start1 < end0 + 0.3, end1 >= start0 - 0.1")) == ids(expected)


def test_limits_that_hold_no_whole_number_are_no_contradiction():
    a, b = instants(a=0.0), instants(b=0.1, c=0.3, d=0.8)
    assert ids(esp.and_(a, b, within=(0.2, 0.7))) == "a+c"
    assert ids(esp.and_(a, b, when="start0 < start1 < start0 + 0.3")) == "a+b"
    assert ids(esp.and_(a, b, within=0.7 - 0.4)) == "a+b a+c"
    spans = pl.DataFrame({"start": [0.1, 0.1, 0.1], "end": [0.2, 0.3, None], "id": ["short", "fit", "open"]})
    assert ids(esp.filter(spans, min_duration=0.2, max_duration=0.7)) == "fit"
    with pytest.raises(DataError, match="contradict"):
        esp.and_(a, b, within=(0.7, 0.2))


def test_numbers_and_durations_in_one_limit_are_compared_by_the_unit():
    tracks = {"A": instants(x=0, y=10_000), "B": instants(b=1500)}
    assert ids(unanswered(within=("1s", 2000)).run(tracks, unit="ms")["Out"]) == "y"


def test_integers_and_decimals_share_a_track():
    merged = esp.or_(instants(a=100, c=101), instants(pl.Float32, b=100.1))
    assert merged.select("time", "id").rows() == [(100, "a"), (100.1, "b"), (101, "c")]


def test_a_stream_of_integers_may_go_on_in_decimals():
    stream = unanswered(within=2).stream(lateness=0)
    stream.push({"A": instants(x=1, y=3), "B": instants(b=2)})
    output = stream.push({"A": instants(late=2.5, z=3.5), "B": instants(c=5.25)})
    assert (ids(stream.late["A"]), ids(output["Out"])) == ("late", "y")


@pytest.mark.parametrize(
    ("unit", "seen"),
    [(None, "t.startTime == 0.1 and t.duration == 0.2"), ("s", "t.startTime == 100000 and t.duration == 200000")],
)
def test_a_script_sees_decimal_times_as_they_are_or_in_microseconds(unit, seen):
    script = esp.Lua(f"function pred(r) local t = r.timestamp return {seen} end")
    spans = pl.DataFrame({"start": [0.1, 0.1], "end": [0.3, None], "id": ["closed", "open"]})
    pipeline = esp.Pipeline({"Out": esp.Task(esp.filter, "A", where=script)})
    assert ids(pipeline.run({"A": spans}, unit=unit)["Out"]) == "closed"


def test_a_watermark_may_be_text_in_the_zone_of_the_tracks():
    stream = unanswered(within="10s").stream()
    stream.push({"A": track(y=0)})
    assert ids(stream.advance("2026-03-01 12:00:11")["Out"]) == "y"
    with pytest.raises(DataError, match="The watermark must be a datetime"):
        stream.advance(12)


def test_a_stream_is_a_feed():
    stream = unanswered(within=1).stream()
    assert isinstance(stream, Feed)
    stream.advance(5)
    stream.push({"A": instants(x=1, y=2, z=5), "B": instants(b=4)})
    assert (stream.late_count, stream.late_counts) == (3, {"A": 2, "B": 1})
    assert ids(stream.close()["Out"]) == "z"
    with pytest.raises(DataError, match="stream is closed"):
        stream.advance(9)
