from datetime import datetime, timedelta

import polars as pl
import pytest

from benchmarks.bench_homes import evaluate
from cerlab import topk
from cerlab.core.errors import DataError
from tests.needs import real_data
from tests.topk.builders import frame, reads

COUNTS = frame(
    [("tea", "cup", 1), ("tea", "cup", 2), ("wash", "cup", 1), ("tea", "kettle", 7), ("wash", "kettle", 0)],
    ["event", "primitive", "count"],
)
SPANS = ["event", "start", "end", "entity"]


def test_weights_are_shares_of_each_primitive_on_one_scale():
    stages = topk.stages_from_counts(COUNTS, importance={"wash": 0.5})
    assert stages.drop("weight").rows() == [("tea", 1, 1, "kettle"), ("tea", 1, 2, "cup"), ("wash", 0.5, 1, "cup")]
    assert stages["weight"].to_list() == pytest.approx([4 / 7, 3 / 7, 1 / 7])


def test_softened_weights():
    weights = topk.stages_from_counts(COUNTS, soften=True)["weight"]
    assert ((weights / weights[2]) ** 2).to_list() == pytest.approx([(7 / 9) * 6, 3, 1])


@pytest.mark.parametrize(
    ("counts", "importance", "message"),
    [
        (COUNTS.with_columns(count=-1), None, "count must be at least 0"),
        (COUNTS.with_columns(count=0), None, "nothing to learn"),
        (COUNTS, {"wsah": 0.5}, "Did you mean 'wash'"),
        (COUNTS, {"wash": 2}, "at most 1"),
    ],
)
def test_bad_counts(counts, importance, message):
    with pytest.raises(DataError, match=message):
        topk.stages_from_counts(counts, importance=importance)


def test_a_read_takes_the_latest_covering_activity_of_its_entity():
    activities = frame(
        [("cook", 0, 10, "Ada"), ("tea", 4, 6, "Ada"), ("call", 4, 5, "Ada"), ("go", 0, 99, "Ben")], SPANS
    )
    labeled = topk.label(reads(*[(time, "Ada", "cup") for time in (11, 0, 4, 6, 10)]), activities)
    assert labeled.select("event", "elapsed").rows() == [
        (None, None),
        ("cook", 0),
        ("call", 0),
        ("tea", 2),
        ("cook", 10),
    ]


def test_an_open_activity_covers_all_that_follows():
    labeled = topk.label(
        reads((0.5, "Ada", "cup"), (2.3, "Ada", "cup")), frame([("go", 0, 1), ("tea", 2, None)], SPANS)
    )
    assert labeled.select("event", "elapsed").rows() == [("go", 0.5), ("tea", 0.3)]


def test_offsets_are_labeled():
    second = timedelta(seconds=1)
    labeled = topk.label(reads((3 * second, "Ada", "cup")), frame([("tea", second, 3 * second)], SPANS))
    assert labeled.select("event", "elapsed").rows() == [("tea", 2 * second)]


def test_stages_from_logs_come_in_the_order_of_use():
    given = reads((1, "Ada", "kettle"), (5, "Ada", "cup"), (21, "Ada", "kettle"), (50, "Ada", "pan"))
    stages = topk.stages_from_logs(given, frame([("tea", 0, 9), ("tea", 20, 29)], SPANS))
    assert stages.rows() == [("tea", 1, 1, "kettle", 0.5), ("tea", 1, 2, "cup", 0.5)]
    with pytest.raises(DataError, match="nothing to learn"):
        topk.stages_from_logs(given.clear(), frame([("tea", 0, 9)], SPANS))
    with pytest.raises(DataError, match="end must be no earlier than start"):
        topk.stages_from_logs(given, frame([("tea", 9, 0)], SPANS))


def test_time_of_day_is_that_of_the_reads_zone():
    given = reads((datetime(2026, 3, 2, 23), "Ada", "cup")).with_columns(
        pl.col("time").dt.replace_time_zone("Asia/Tokyo")
    )
    assert topk.with_time_of_day(given)["primitive"].to_list() == ["cup", "21-24 h"]


@pytest.mark.parametrize(
    ("home", "samples", "summed", "bayes"), [("D", 1378, (541, 899), (575, 920)), ("A", 494, (396, 477), (401, 479))]
)
def test_real_homes_match_the_summed_weights_baseline(home, samples, summed, bayes):
    tested, hits = evaluate(real_data("rfid/houses"), home)
    assert (tested, hits["summed weights"], hits["naive Bayes"]) == (samples, summed, bayes)
    assert hits["cerlab"] == summed
