"""Reads with an end: in a ranking, on a feed, and as something to learn from."""

import math
from datetime import datetime, timedelta

import polars as pl
import pytest

from cerlab import topk
from cerlab.core.errors import DataError, LimitError
from cerlab.simulate import home
from tests.topk.builders import KITCHEN, TEA, frame

LASTING = ["start", "end", "primitive"]
SPANS = ["event", "start", "end"]
OPTIONS = {"k": 1, "window": 2, "step": 1}
KETTLE = {"time": 1, "entity": "Ada", "primitive": "kettle"}


def lasting(*rows):
    return frame(rows, LASTING).with_columns(entity=pl.lit("Ada"))


@pytest.fixture(scope="module")
def kitchen():
    return topk.Catalog.build(KITCHEN)


def test_a_read_counts_from_its_start_until_one_window_after_its_end(kitchen):
    ranks = topk.rank(kitchen, lasting((1, 5, "kettle")), **OPTIONS, end=50)
    assert ranks["time"].to_list() == [1, 2, 3, 4, 5, 6]


def test_a_log_may_hold_a_read_both_without_and_with_its_end(kitchen):
    ranks = topk.rank(kitchen, lasting((1, 3, "kettle"), (1, None, "kettle")), **OPTIONS, end=50)
    assert ranks["time"].to_list() == [1, 2, 3, 4]


def test_an_end_that_comes_late_stops_the_read_and_is_counted(kitchen):
    ranker = topk.Ranker(kitchen, **OPTIONS)
    ranker.push(KETTLE | {"end": None})
    assert len(ranker.advance(9)) == 9
    ranker.push(KETTLE | {"end": 3})
    assert ranker.advance(50).is_empty()
    assert ranker.late_count == 1


def test_a_read_that_is_only_told_at_its_end_is_late_and_counts_from_then_on(kitchen):
    ranker = topk.Ranker(kitchen, **OPTIONS)
    ranker.advance(9)
    ranker.push(KETTLE | {"end": 11})
    assert ranker.advance(50)["time"].to_list() == [10, 11, 12]
    assert ranker.late_count == 1


def test_in_a_list_a_read_that_names_no_end_is_an_instant(kitchen):
    ranker = topk.Ranker(kitchen, **OPTIONS)
    ranker.push([KETTLE, KETTLE | {"primitive": "cup", "end": 3}])
    assert ranker.advance(50)["score"].to_list() == [0.25, 0.25, 0.1, 0.1]


def test_bad_ends_are_refused(kitchen):
    with pytest.raises(DataError, match="end must be no earlier than the read's time, but row 1"):
        topk.rank(kitchen, lasting((1, 2, "cup"), (5, 4, "cup")), **OPTIONS)
    with pytest.raises(LimitError, match="longer step"):
        topk.rank(kitchen, lasting((1, 10**9, "cup")), **OPTIONS)
    ranker = topk.Ranker(kitchen, **OPTIONS)
    ranker.push(KETTLE | {"end": None})
    with pytest.raises(LimitError, match="longer step"):
        ranker.advance(10**9)


@pytest.mark.parametrize(("score", "expected"), [("SUM", [0.5, 0.3]), ("max", [0.3, 0.15]), ("min", [0.2])])
def test_the_three_scores(kitchen, score, expected):
    reads = pl.concat([TEA, TEA.tail(1).with_columns(primitive=pl.lit("pan"))])
    assert topk.rank(kitchen, reads, k=2, window=3, step=3, score=score)["score"].to_list() == expected


def test_an_unknown_score_is_refused(kitchen):
    with pytest.raises(DataError, match="'sum', 'min' or 'max'; got 'mean'"):
        topk.rank(kitchen, TEA, **OPTIONS, score="mean")


def test_a_read_that_lasts_is_learned_by_the_time_that_it_shares():
    # The bed is in use all through the reading and for most of the sleep, but nearly all its time is the sleep's.
    runs = frame([("read", 0, 10), ("sleep", 10, 110), ("work", 120, 300)], SPANS)
    stages = topk.stages_from_logs(lasting((0, 100, "bed"), (120, 300, "desk")), runs, last_change=False)
    stages = stages.filter(primitive="bed")
    read, sleep = math.log(1.01 / (90 / 290 + 0.01)), math.log(0.91 / (10 / 200 + 0.01))
    assert stages["event"].to_list() == ["read", "sleep"]
    assert stages["weight"][0] / stages["weight"][1] == pytest.approx(read / sleep)
    assert stages["duration"].to_list() == [10, 90]


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_a_learned_duration_is_the_median_time_in_use_in_one_run(unit):
    def timed(table):
        times = pl.lit(datetime(2026, 3, 2)) + pl.duration(seconds=pl.col("start"))
        ends = pl.lit(datetime(2026, 3, 2)) + pl.duration(seconds=pl.col("end"))
        return table.with_columns(start=times.dt.cast_time_unit(unit), end=ends.dt.cast_time_unit(unit))

    reads = lasting((0, 2, "tap"), (5, 8, "tap"), (100, 104, "tap"), (200, 290, "tap"), (201, 201, "cup"))
    runs = frame([("tea", start, start + 95) for start in (0, 100, 200)], SPANS)
    stages = topk.stages_from_logs(timed(reads), timed(runs), last_change=False)
    assert dict(stages.select("primitive", "duration").rows()) == {"tap": timedelta(seconds=5), "cup": None}


def test_with_a_learned_catalog_a_touch_counts_for_less_than_a_use():
    morning = home.morning()
    uses = topk.object_uses(morning.reads, morning.tags, entity="reader")
    stages = topk.stages_from_logs(uses, morning.truth)
    usual = stages.filter(event="brush teeth", primitive="toothbrush")["duration"].item()
    assert timedelta(seconds=28) < usual < timedelta(seconds=56)  # The simulator's 40 s, and its spread.
    catalog, touch = (
        topk.Catalog.build(stages),
        uses.filter(primitive="toothbrush").head(1).with_columns(duration=usual / 4),
    )
    plain, timed = (topk.rank(catalog, touch, k=1, window="5s", step="5s", durations=on) for on in (False, True))
    assert timed["score"].item() == pytest.approx(plain["score"].item() / 4)
