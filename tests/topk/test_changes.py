"""The sensor that changed last: in a ranking, on a feed, in explanations, and as something to learn from."""

import pickle
import random
from datetime import datetime, timedelta

import polars as pl
import pytest

from cerlab import topk
from cerlab.core.errors import CerlabWarning, DataError, LimitError
from cerlab.views import display, ranks
from tests.topk.builders import KITCHEN, TEA, frame, stages

READS, SPANS = ["time", "end", "primitive", "entity"], ["event", "start", "end"]
OPTIONS = {"k": 3, "window": 4, "step": 2, "per_entity": True}
DAYS = range(0, 4000, 1000)


@pytest.fixture(scope="module")
def doors():
    return topk.Catalog.build(stages(**{door: (1.0, {f"{door} (last change)": 1.0}) for door in "abc"}))


@pytest.mark.parametrize("seed", range(10))
def test_the_last_change_ranks_long_after_the_window(doors, seed):
    draw = random.Random(seed)
    starts = sorted(draw.sample(range(60), 8))
    rows = [(start, start + draw.choice([0, 1, 5, 30]), draw.choice("abc"), draw.choice("xy")) for start in starts]
    expected = []
    for now in range(0, 101, 2):
        for entity in "xy":
            changes = [(time, row[2]) for row in rows for time in row[:2] if time <= now and row[3] == entity]
            expected += sorted({(now, entity, door) for time, door in changes if time == max(changes)[0]})
    batch = topk.rank(doors, frame(rows, READS), **OPTIONS, end=100)
    assert batch.select("time", "entity", "event").rows() == expected

    pushes = [(row[0], {**dict(zip(READS, row, strict=True)), "end": None}) for row in rows]
    pushes += [(row[1], dict(zip(READS, row, strict=True))) for row in rows]
    ranker = topk.Ranker(doors, **OPTIONS)
    live = [ranker.push(read) for _, read in sorted(pushes, key=lambda push: push[0])]
    assert pl.concat([*live, ranker.advance(100)]).equals(batch)


def test_a_late_read_is_the_last_change_only_if_none_is_later(doors):
    ranker = topk.Ranker(doors, **OPTIONS)
    ranker.advance(100)
    ranker.push(frame([(20, 30, "b", "x"), (1, 2, "a", "x")], READS))
    assert ranker.advance(104).select("time", "event").rows() == [(102, "b"), (104, "b")]


def test_silence_counts_towards_the_limit_on_windows(doors):
    with pytest.raises(LimitError, match="windows to rank"):
        topk.rank(doors, frame([(0, 0, "a", "x")], READS), **OPTIONS, end=10**9)


@pytest.fixture(scope="module")
def home():
    """No sensor is on the bed. The bedroom door is left open all day, and a cupboard for good."""
    rows = [(0, 4400, "cupboard", "Ada")]
    runs = []
    for day in DAYS:
        rows += [(day + 300, day + 1000, "bedroom", "Ada"), (day + 310, day + 320, "kettle", "Ada")]
        rows += [(day + 500, day + 502, "front", "Ada")]
        runs += [("tea", day + 305, day + 330), ("out", day + 500, day + 1000), ("sleep", day + 1000, day + 1300)]
    reads = frame(rows, READS)
    catalog = topk.Catalog.build(topk.stages_from_logs(reads, frame(runs, SPANS)))
    with pytest.warns(CerlabWarning, match="not in the catalog: 'cupboard'"):
        return topk.recognize(catalog, reads, window=4, step=2, end=4200)


def test_sleep_is_learned_from_the_door_that_shut_before_it(home):
    nights = home["sleep"].filter(pl.col("start") >= 1000).select("start", "end")
    assert nights.rows() == [(1000, 1310), (2000, 2310), (3000, 3310), (4000, None)]
    assert "bedroom gave" in str(home.why("sleep", at=1200))
    assert "as the last to change: no sensor has gone on or off since 1000." in str(home.why("sleep", at=1200))
    assert "The last change, of front, gave nothing." in str(home.why_not("sleep", at=1700))


def test_an_activity_is_not_drawn_out_over_the_unlabeled_time_that_follows_it(home):
    assert home["tea"].select("start", "end").rows() == [(day + 310, day + 324) for day in DAYS]


@pytest.mark.parametrize("entity", [(), ("Ada",)])
def test_activities_are_scored_by_time(home, entity):
    labels = [("sleep", 1001, 1300, *entity), ("tea", 1305, 1330, *entity), ("out", 1500, 1600, *entity)]
    assert home.confusion(frame(labels, [*SPANS, "entity"])).rows() == [
        ("out", "out", 100),
        ("sleep", "sleep", 299),
        ("tea", "out", 6),
        ("tea", "sleep", 5),
        ("tea", "tea", 14),
        (None, "out", 170),
        (None, "sleep", 5),
    ]


def test_labels_of_someone_else_are_refused(home):
    with pytest.raises(DataError, match="share no entity and time"):
        home.confusion(frame([("tea", 0, 900, "Ben")], [*SPANS, "entity"]))


def test_instants_are_learned_beside_a_read_that_lasts_all_night():
    rows = [(0, 30_000, "bed", "Ada"), *((time, time, "cup", "Ada") for time in (31_010, 31_050, 40_000))]
    runs = frame([("sleep", 0, 30_000), ("tea", 31_000, 31_100), ("call", 50_000, 50_100)], SPANS)
    with pytest.warns(CerlabWarning, match="No read tells of 'call'"):
        learned = topk.stages_from_logs(frame(rows, READS), runs, last_change=False)
    assert learned.select("event", "primitive").rows() == [("sleep", "bed"), ("tea", "cup")]


def test_the_time_of_day_does_not_last_as_long_as_an_open_door():
    opened, shut = datetime(2026, 3, 2, 7), datetime(2026, 3, 4, 23)
    reads = topk.with_time_of_day(frame([(opened, shut, "door", "Ada")], READS))
    assert reads.select(READS[:3]).rows() == [
        (opened, shut, "door"),
        (opened, opened, "06-09 h"),
        (shut, shut, "21-24 h"),
    ]


@pytest.mark.parametrize("score", ["sum", "min", "max"])
def test_only_shares_that_add_up_to_the_score_are_stacked(score):
    reads = pl.concat([TEA, TEA.tail(1).with_columns(primitive=pl.lit("pan"))])
    chart = ranks.evidence(
        topk.rank(topk.Catalog.build(KITCHEN), reads, k=2, window=3, step=3, score=score, explain=True)
    )
    assert any(bar["x"] > 0 for bar in chart.layer[0].data["values"]) == (score == "sum")
    assert "<svg" in display.to_svg(chart)


def hour(count):
    return datetime(2026, 3, 2) + timedelta(hours=count)


def doors_at(*changes):
    return frame([(hour(time), hour(time), door, entity) for time, door, entity in changes], READS)


def test_a_loggers_outage_is_unknown_and_a_night_is_not(doors):
    reads = doors_at((0, "a", "x"), (10, "b", "x"), (82, "c", "x"), *((time, "b", "y") for time in range(0, 111, 10)))
    with pytest.warns(CerlabWarning, match="Nothing is known of 2 silences"):
        result = topk.recognize(doors, reads, window="1h", step="1h")
    assert result.silences.rows() == [("x", hour(11), hour(82)), ("x", hour(83), None)]
    assert result["a"].select("start", "end").rows() == [(hour(0), hour(10))]
    assert result["b"].select("entity", "start", "end").rows() == [("x", hour(10), hour(11)), ("y", hour(0), None)]
    assert "the logger may have been off" in str(result.why("b", "x", at=hour(10)))
    assert str(result.why_not("a", "x", at=hour(20))).startswith("Nothing is known of a(x)")
    assert result.ranking("x", at=hour(20)).is_empty()
    labels = frame([("b", hour(10), hour(82), "x")], [*SPANS, "entity"])
    assert result.confusion(labels).rows() == [("b", "b", timedelta(hours=1))]


def test_max_silence_allows_a_weekend_away(doors):
    result = topk.recognize(doors, doors_at((0, "a", "x"), (72, "b", "x")), window="1h", step="1h", max_silence="4d")
    for same in (result, pickle.loads(pickle.dumps(result)), result.with_reads(result.reads)):
        assert same["a"].select("start", "end").rows() == [(hour(0), hour(72))] and same.silences.is_empty()


@pytest.mark.parametrize(("max_silence", "last"), [(None, 24), (timedelta(hours=6), 6)])
def test_a_feed_lets_go_of_a_last_change(doors, tmp_path, max_silence, last):
    ranker = topk.Ranker(doors, k=1, window="1h", step="1h", max_silence=max_silence)
    ranker.push(doors_at((0, "a", "x")))
    ranker.save(tmp_path / "ranker")
    assert topk.Ranker.load(tmp_path / "ranker", doors).advance(hour(72))["time"].max() == hour(last)


def test_an_outage_does_not_spoil_what_is_learned():
    days = [0, 24, 48, 480]
    reads = [
        (hour(day + time), hour(day + time + 0.1), door, "x") for day in days for time, door in [(0, "a"), (8, "b")]
    ]
    runs = [
        (name, hour(day + start), hour(day + end))
        for day in days
        for name, start, end in [("sleep", 0, 8), ("out", 8, 24)]
    ]
    learned = topk.stages_from_logs(frame(reads, READS), frame(runs, SPANS))
    assert "b (last change)" in learned.filter(event="out")["primitive"]


def thermometer(start, end):
    """Reports every 10 minutes or so, of which some are lost."""
    draw = random.Random(0)
    times = [start + tenth / 6 + draw.uniform(0, 0.005) for tenth in range((end - start) * 6) if tenth % 17 != 5]
    return doors_at(*((time, "thermometer", "x") for time in times))


@pytest.mark.filterwarnings("ignore:Ignored")
def test_a_sensor_that_reports_by_the_clock_is_no_change_and_tells_an_absence_from_an_outage(doors):
    changes = doors_at((1, "a", "x"), (9, "b", "x"), (60, "c", "x"), (120, "a", "x"))
    reads = pl.concat([changes, thermometer(0, 70), thermometer(119, 121)])
    with pytest.warns(CerlabWarning, match="Nothing is known of 1 silence"):
        result = topk.recognize(doors, reads, window="1h", step="1h")
    assert result.intervals.select("fluent", "start", "end").rows() == [
        ("a", hour(1), hour(9)),
        ("a", hour(120), None),
        ("b", hour(9), hour(60)),
        ("c", hour(60), hour(71)),
    ]
    assert "b gave 1 as the last to change" in str(result.why("b", at=hour(50)))


@pytest.mark.filterwarnings("ignore:Ignored")
def test_a_feed_learns_and_remembers_which_sensor_is_a_clock(doors, tmp_path):
    ranker = topk.Ranker(doors, k=1, window="1h", step="1h")
    for read in thermometer(0, 3).iter_rows(named=True):
        ranker.push(read)
    ranker.save(tmp_path / "ranker")
    ranker = topk.Ranker.load(tmp_path / "ranker", doors)
    reads = pl.concat([doors_at((3.1, "a", "x")), thermometer(3, 5)]).sort("time")
    ranked = pl.concat([ranker.push(reads), ranker.advance(hour(5))])
    assert ranked.select("time", "event").rows() == [(hour(4), "a"), (hour(5), "a")]


@pytest.mark.parametrize("length", [0, 0.1])
def test_nothing_is_learned_from_a_thermometer(length):
    days = [0, 24, 48]
    doors = [(day + time, door) for day in days for time, door in [(0, "a"), (8, "b")]]
    reads = frame([(hour(time), hour(time + length), door, "x") for time, door in doors], READS)
    spans = [("sleep", 0, 7.9), ("out", 8, 23.9)]
    runs = frame([(name, hour(day + start), hour(day + end)) for day in days for name, start, end in spans], SPANS)
    learned = topk.stages_from_logs(pl.concat([reads, thermometer(0, 72)]), runs)
    assert learned.equals(topk.stages_from_logs(reads, runs))
