"""Inputs whose cross product has 10**10 pairs or more: these tests end only if it is never formed."""

import numpy as np
import polars as pl
import pytest

from cerlab import esp
from cerlab.core.errors import LimitError

N = 200_000
TICKS = pl.DataFrame({"start": np.arange(N), "n": np.arange(N)})
BURST = TICKS.with_columns(start=0)
OVERLAP = "start1 <= end0, end1 >= start0"


def test_one_long_record_does_not_widen_every_search():
    spans = TICKS.with_columns(end=pl.when(pl.col("n") > 0).then("start"))
    assert esp.and_(TICKS, spans, when=OVERLAP).height == 2 * N - 1


def test_a_limit_on_ends_alone_is_searched_by_end():
    nested = TICKS.with_columns(end=pl.col("start") + pl.col("n") % 2 * N)
    assert esp.and_(TICKS, nested, when="end1 = start0").height == N // 2


def test_keys_split_a_burst():
    assert esp.and_(BURST, BURST, by="n").height == N


def test_operators_with_small_outputs_take_any_number_of_partners():
    always = esp.field("record1.n") >= 0
    assert esp.and_any(BURST, BURST).height == N
    assert esp.and_not(BURST, BURST, where=always).height == 0
    assert esp.deduplicate(BURST, where=always).height == 1
    assert esp.combine_with_last(TICKS, TICKS, where=esp.field("record1.n") % 7 == 0).height == N


def test_pairs_that_no_third_record_completes_are_not_formed():
    assert esp.and_(BURST, BURST, pl.DataFrame({"start": [5]})).is_empty()
    first = pl.concat([BURST, BURST.head(1).with_columns(start=4)])
    groups = esp.and_then(first, BURST.with_columns(start=5), pl.DataFrame({"start": [0, 12]}), within=10)
    assert groups.height == N


@pytest.mark.parametrize(
    ("operator", "tracks", "options", "size"),
    [
        (esp.and_, [BURST, BURST], {}, "give 40,000,000,000 matches; the limit is 50,000,000"),
        (esp.combine, [BURST, BURST], {}, "give 40,000,000,000 matches"),
        (esp.and_then, [BURST.head(5000)] * 3, {}, "about 125,000,000,000 matches"),
        (esp.and_, [TICKS, TICKS.with_columns(end=N)], {"when": OVERLAP}, r"(19|20),\d{3},\d{3},\d{3} matches"),
        (esp.and_, [BURST, BURST], {"where": pl.lit(True)}, "test 40,000,000,000 candidates"),
        (esp.and_, [BURST.head(4)] * 2, {"max_rows": 15}, "give 16 matches; the limit is 15"),
        (esp.and_, [BURST.head(4)] * 2, {"max_rows": 15, "where": pl.lit(True)}, "give 16 matches"),
        (esp.combine, [BURST.head(4)] * 3, {"max_rows": 31}, "give 32 matches"),
    ],
)
def test_a_huge_join_is_refused_with_its_size(operator, tracks, options, size):
    with pytest.raises(LimitError, match=size):
        operator(*tracks, **options)


def test_the_limit_counts_what_passes_the_predicate():
    same = esp.field("record0.n") == esp.field("record1.n")
    assert esp.and_(BURST.head(100), BURST.head(100), where=same, max_rows=100).height == 100


def test_the_limit_counts_the_pairs_of_all_blocks():
    assert esp.and_(TICKS, TICKS, max_rows=N).height == N
    with pytest.raises(LimitError, match="give 200,000 matches"):
        esp.and_(TICKS, TICKS, max_rows=N - 1)


def test_a_block_may_have_no_eligible_record():
    last_are_long = TICKS.with_columns(end=pl.col("start") + (pl.col("n") >= N - 3))
    options = {"when": "start1 = start0, end0 > start0"}
    assert esp.and_(last_are_long, TICKS, **options)["start"].to_list() == [N - 3, N - 2, N - 1]
    assert esp.and_not(last_are_long, TICKS, **options).height == N - 3


def test_long_outputs_keep_every_type_of_column():
    n = pl.col("n")
    typed = TICKS.with_columns(
        zoned=n.cast(pl.Datetime("ms", "Europe/Athens")),
        length=n.cast(pl.Duration("ns")),
        share=(n / n).cast(pl.Float32),
        gaps=pl.when(n % 2 == 0).then(n),
        text=n.cast(pl.String),
    )
    members = esp.and_then(typed, TICKS, within=2)["record0"].struct.unnest()
    assert members.schema == typed.schema
    assert members.equals(typed[np.repeat(np.arange(N), np.minimum(3, N - np.arange(N)))])
