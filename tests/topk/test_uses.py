import random
from datetime import timedelta

import polars as pl
import pytest

from cerlab import readers, topk
from cerlab.core.errors import DataError
from cerlab.core.feeds import Feed
from tests.needs import real_data
from tests.topk.builders import KITCHEN, frame

LOG = ["time", "tag", "confidence", "reader"]
TAGS = frame([("01", "cup"), ("02", "cup")], ["tag", "primitive"])


def test_repeats_become_a_use_every_so_often():
    log = frame([(time, "01", 0.9 if time == 1 else 0.5) for time in (20, 0, 1, 2, 3, 4)], LOG)
    assert topk.object_uses(log, TAGS, within=3).rows() == [
        (2, "all", "cup", 0.9, 2, 3),
        (4, "all", "cup", 0.5, 2, 2),
        (20, "all", "cup", 0.5, 0, 1),
    ]


@pytest.mark.parametrize("time", [lambda n: n / 10, lambda n: timedelta(milliseconds=100 * n)])
def test_decimal_times_and_offsets(time):
    uses = topk.object_uses(frame([(time(n), "01") for n in (1, 2, 3, 4, 20)], LOG), TAGS, within=time(3))
    expected = [(time(3), time(2), 3), (time(4), time(1), 1), (time(20), time(0), 1)]
    assert uses.select("time", "duration", "reads").rows() == expected


def test_times_that_are_numbers_need_a_number_as_within():
    with pytest.raises(DataError, match="within must be a number"):
        topk.object_uses(frame([(0.5, "01")], LOG))


def test_entities_stay_apart_and_foreign_tags_keep_their_name():
    log = frame([(0, "01", 1, "Ada"), (1, "02", 1, "Ada"), (1, "01", 1, "Ben"), (2, "99", 1, "Ben")], LOG)
    uses = topk.object_uses(log, TAGS, entity="reader", within=5)
    assert uses.select("entity", "primitive", "reads").rows() == [
        ("Ada", "cup", 2),
        ("Ben", "cup", 1),
        ("Ben", "99", 1),
    ]
    assert topk.object_uses(log.clear(), TAGS, entity="reader", within=5).schema == uses.schema


def test_a_tag_on_two_objects_is_refused():
    with pytest.raises(DataError, match="'01' to more than one"):
        topk.object_uses(frame([(0, "01")], LOG), frame([("01", "cup"), ("01", "pan")], TAGS.columns), within=1)


def test_a_real_log_of_one_moving_tag():
    log = readers.read_rfid(real_data("rfid/reader/CircleTest0-1.csv"))
    uses = topk.object_uses(log, within="5s")
    assert (len(uses), uses["reads"].sum()) == (6, 501)
    assert uses["duration"].sum() == log.select(pl.col("time").max() - pl.col("time").min()).item()


def test_confidence_from_the_signal():
    log = frame([(0, "01", -95), (9, "01", -70), (10, "01", -60), (20, "01", -30)], ["time", "tag", "rssi"])
    assert topk.object_uses(log, within=3, rssi=True)["confidence"].to_list() == [0.01, 0.5, 1]
    assert topk.object_uses(log, within=3, rssi=(-100, -50))["confidence"].to_list() == pytest.approx([0.1, 0.8, 1])
    assert topk.object_uses(log, within=3)["confidence"].to_list() == [1, 1, 1]
    with pytest.raises(DataError, match="no column 'rssi'"):
        topk.object_uses(log.drop("rssi"), within=3, rssi=True)
    for wrong in [(-40, -80), -60, "rssi", (float("nan"), 0)]:
        with pytest.raises(DataError, match="a weak and then a stronger signal"):
            topk.object_uses(log, within=3, rssi=wrong)


def test_a_row_that_lasts_is_a_use_already():
    log = frame([(0, 50, "01"), (1, 1, "01"), (2, 2, "01"), (60, None, "01")], ["start", "end", "tag"])
    uses = topk.object_uses(log, TAGS, within=3).select("time", "end", "duration", "reads")
    assert uses.rows() == [(0, 50, 50, 1), (2, 2, 1, 2), (60, None, 0, 1)]


@pytest.mark.parametrize("seed", range(6))
def test_a_feed_gives_the_uses_of_the_whole_log_and_none_is_late_for_a_ranker(seed):
    draw = random.Random(seed)
    rows = [
        (draw.randint(0, 60), draw.choice(["cup", "tap"]), draw.choice([0.5, 1]), draw.choice("AB")) for _ in range(70)
    ]
    log = frame(sorted(rows, key=lambda row: row[0] + draw.uniform(0, 4)), LOG)  # A little out of order.
    catalog, options = topk.Catalog.build(KITCHEN), {"k": 2, "window": 6, "step": 2}
    feed, ranker = topk.UseFeed(entity="reader", within=4), topk.Ranker(catalog, **options)
    uses, ranks = [], []
    for chunk in log.iter_slices(draw.choice([3, 7])):
        uses.append(feed.push(chunk))
        ranks += [ranker.push(uses[-1]), ranker.advance(feed.settled)]
    uses.append(feed.close())
    ranks += [ranker.push(uses[-1]), ranker.close()]
    whole = topk.object_uses(log, entity="reader", within=4)
    assert pl.concat(uses).equals(whole)
    assert pl.concat(ranks).equals(topk.rank(catalog, whole, **options))
    assert feed.late_count == ranker.late_count == 0


def test_the_clock_settles_a_use_and_a_late_read_is_passed_on():
    feed = topk.UseFeed(TAGS, within=3)
    assert isinstance(feed, Feed) and feed.advance(5).is_empty() and feed.late.is_empty()
    assert feed.push([{"time": 10, "tag": "01"}, {"time": 11, "tag": "02"}]).is_empty()
    assert feed.advance(13).is_empty()
    assert feed.advance(14).rows() == [(11, "all", "cup", 1, 1, 2)]
    with pytest.raises(DataError, match="tag must be given"):
        feed.push({"time": 2, "tag": None})
    assert feed.push({"time": 2, "tag": "01"}).rows() == [(2, "all", "cup", 1, 0, 1)]
    assert (feed.late_count, feed.late.rows()) == (1, [(2, "all", "cup", 1)])
    assert feed.close().is_empty()
    with pytest.raises(DataError, match="feed is closed"):
        feed.push([])


def test_a_real_log_in_the_order_of_its_file_is_fed_whole():
    file = real_data("rfid/reader/CircleTest0-1.csv")
    log = pl.read_csv(file).select("rssi", time="timestamp", tag="epc")
    feed = topk.UseFeed(within=5, rssi=True)
    uses = pl.concat([*(feed.push(chunk) for chunk in log.iter_slices(40)), feed.close()])
    assert uses.equals(topk.object_uses(log, within=5, rssi=True))
    assert uses["confidence"].max() == pytest.approx((log["rssi"].max() + 80) / 40)
