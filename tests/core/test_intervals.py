import math
import random

import polars as pl
import pytest

from cerlab.core import intervals

SCHEMA = {"key": pl.String, "start": pl.Int64, "end": pl.Int64}


def scattered(rng):
    starts = [rng.randrange(40) for _ in range(rng.randrange(12))]
    rows = [(rng.choice("ab"), start, None if rng.random() < 0.1 else start + rng.randrange(9)) for start in starts]
    return pl.DataFrame(rows, SCHEMA, orient="row")


def closed(frame):
    return [(key, start, math.inf if end is None else end) for key, start, end in frame.rows()]


@pytest.mark.parametrize("seed", range(25))
def test_merging_overlapping_and_covering_agree_with_their_definitions(seed):
    rng = random.Random(seed)
    these, others, gap, ends = scattered(rng), scattered(rng), rng.randrange(3), seed % 2

    joined = []
    for key, start, end in sorted(closed(these)):
        if joined and joined[-1][0] == key and start - joined[-1][2] <= gap:
            joined[-1] = (key, joined[-1][1], max(joined[-1][2], end))
        else:
            joined.append((key, start, end))
    assert closed(intervals.merge(these, ["key"], bridge=gap)) == joined

    pairs = [
        (row, other)
        for row, (key, a, b) in enumerate(closed(these))
        for other, (other_key, c, d) in enumerate(closed(others))
        if key == other_key and a - gap < max(d, c + 1) and c < max(b, a + 1) + gap
    ]
    assert sorted(intervals.overlaps(these, others, ["key"], slack=gap).rows()) == pairs

    points = others.select("key", time="start")
    covers = [
        [(-a, row) for row, (own, a, b) in enumerate(closed(these)) if own == key and a <= time < b + ends]
        for key, time in points.rows()
    ]
    expected = [min(rows)[1] if rows else None for rows in covers]
    assert intervals.covering(points, these, ["key"], ends=ends).to_list() == expected


def test_decimal_gaps_and_lengths_have_no_rounding_error():
    frame = pl.DataFrame({"start": [0.1, 0.4], "end": [0.3, 0.7]})
    assert intervals.merge(frame, bridge=0.1, count=pl.len()).rows() == [(0.1, 0.7, 2)]
    assert intervals.with_duration(intervals.lasting(frame, 0.3)).rows() == [(0.4, 0.7, 0.3)]


def test_only_a_time_that_repeats_the_start_is_dropped():
    frame = pl.DataFrame({"time": [1], "start": [1], "end": [2]})
    assert intervals.Timed.of(frame, "x").frame.columns == ["start", "end"]
    assert intervals.Timed.of(frame.with_columns(time=0), "x").frame.columns == ["time", "start", "end"]


def test_time_columns_are_found_by_name_alone():
    assert intervals.time_columns(["id", "time"]) == {"start": "time"}
    assert intervals.time_columns(["end", "time", "start"]) == {"start": "start", "end": "end"}
