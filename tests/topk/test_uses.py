from datetime import timedelta

import polars as pl
import pytest

from cerlab import readers, topk
from cerlab.core.errors import DataError
from tests.needs import real_data
from tests.topk.builders import frame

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
