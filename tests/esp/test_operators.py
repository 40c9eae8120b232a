import itertools
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from cerlab import esp
from cerlab.core.errors import DataError, LimitError
from tests.esp.example import A, B, C, at, ids, track

WORKED_EXAMPLE = [
    (esp.filter, [A], {"min_duration": "1s"}, "a1 a4"),
    (esp.deduplicate, [A], {"by": "text", "within": "4s"}, "a1 a3 a4"),
    (esp.deduplicate, [A], {"by": "text", "within": "3s"}, "a1 a2 a3 a4"),
    (esp.or_, [A, B], {}, "a1 b1 a2 b2 a3 b3 a4"),
    (esp.and_, [A, B], {"within": "2s"}, "a1+b1 a2+b1 a2+b2 a3+b2 a4+b3"),
    (esp.and_, [B, C], {}, "b1+c1"),
    (esp.and_then, [A, B], {"within": "2s"}, "a1+b1 a2+b2"),
    (esp.and_then, [A, B], {"when": "start1<=end0+1s"}, "a1+b1 a1+b2"),
    (esp.and_then, [A, B, C], {"within": "5s"}, "a1+b1+c1 a1+b1+c2"),
    (esp.and_any, [A, B], {"within": "1s"}, "a2 a3"),
    (esp.and_not, [A, B], {"within": "1s"}, "a1 a4"),
    (esp.and_then_any, [A, B], {"within": "2s"}, "a1 a2"),
    (esp.and_not_then, [A, B], {"within": "2s"}, "a3 a4"),
    (esp.combine, [A, B], {"within": "1s"}, "a1[] a2[b1] a3[b2] a4[]"),
    (esp.combine, [A, B], {"within": timedelta(seconds=2)}, "a1[b1] a2[b1,b2] a3[b2] a4[b3]"),
    (esp.combine_with_last, [A, B], {}, "a1[] a2[b1] a3[b2] a4[b3]"),
]


@pytest.mark.parametrize("convert", [pl.DataFrame.clone, pl.DataFrame.to_pandas, pl.DataFrame.lazy])
@pytest.mark.parametrize(("operator", "tracks", "options", "expected"), WORKED_EXAMPLE)
def test_worked_example(operator, tracks, options, expected, convert):
    assert ids(operator(*map(convert, tracks), **options)) == expected


@pytest.mark.parametrize(("operator", "tracks", "options", "expected"), WORKED_EXAMPLE)
def test_inputs_are_unchanged_and_empty_tracks_keep_the_columns(operator, tracks, options, expected):
    given = [frame.reverse() for frame in tracks]
    output = operator(*given, **options)
    assert all(after.equals(before.reverse()) for after, before in zip(given, tracks, strict=True))
    empty = operator(*(frame.clear() for frame in tracks), **options)
    assert (empty.height, empty.schema) == (0, output.schema)


def test_a_group_has_the_first_record_s_times_and_typed_members():
    groups = esp.and_then(A, B, within="2s")
    assert groups.columns == ["start", "end", "record0", "record1"]
    assert groups.row(0)[:2] == (at(0), at(4))
    assert groups["record1"].struct.unnest().equals(B.head(2))


def test_groups_chain_by_the_key_of_their_first_record():
    reads = pl.DataFrame({"time": [0, 1, 2, 3], "plate": ["p", "q", "p", "q"]})
    twice = esp.and_then(reads, reads, when="start1 > start0, start1 <= start0 + 2", by="plate")
    paid = pl.DataFrame({"time": [5], "plate": pl.Series(["p"], dtype=pl.Categorical)})
    unpaid = esp.and_not_then(twice, paid, within=9, by="plate")
    assert unpaid.select("start", esp.field("record1.plate")).rows() == [(1, "q")]


@pytest.mark.parametrize("order", list(itertools.permutations([(30, "c"), (10, "a"), (20, "b")])))
def test_the_latest_reading_does_not_depend_on_row_order(order, recwarn):
    readings = pl.DataFrame(list(order), ["time", "id"], orient="row").with_columns(key=1)
    fix = pl.DataFrame({"time": [25], "id": ["fix"], "key": [1]})
    assert ids(esp.combine_with_last(fix, readings, by="key")) == "fix[b]"
    assert not recwarn.list


def test_the_latest_record_may_have_an_age_limit():
    assert ids(esp.combine_with_last(A, B, within="1s")) == "a1[] a2[b1] a3[b2] a4[]"


def test_an_open_record_overlaps_all_that_follows():
    assert ids(esp.and_(track(on=(4, None)), B, when="start1 <= end0, end1 >= start0")) == "on+b2 on+b3"


def test_units_and_zones_are_compared_as_instants_and_kept():
    def typed(frame, unit, zone):
        return frame.with_columns(pl.col("start", "end").dt.cast_time_unit(unit).dt.convert_time_zone(zone))

    athens, tokyo = typed(A, "ms", "Europe/Athens"), typed(B, "ns", "Asia/Tokyo")
    groups = esp.and_then(athens, tokyo, within="2s")
    assert ids(groups) == "a1+b1 a2+b2"
    assert groups.schema["start"] == athens.schema["start"]
    assert groups["record1"].struct.schema == tokyo.schema
    a_moment_later = tokyo.with_columns(pl.col("start", "end") + pl.duration(nanoseconds=1))
    assert ids(esp.and_then(athens, a_moment_later, within="2s")) == ""
    merged = esp.or_(athens, a_moment_later)
    assert merged.schema["start"] == pl.Datetime("ns", "Europe/Athens")
    assert merged["start"].dt.nanosecond().to_list() == [0, 1, 0, 1, 0, 1, 0]


def test_dates_durations_and_pandas_integers_with_gaps_are_times():
    days = pl.DataFrame({"time": [date(2026, 1, 1), date(2026, 1, 3)], "id": ["d1", "d3"]})
    noon = pl.DataFrame({"time": [datetime(2026, 1, 1, 12)], "id": ["n"]})
    assert ids(esp.and_(days, noon, within="1d")) == "d1+n"
    offsets = [frame.with_columns(pl.col("start", "end") - at(0)) for frame in (A, B)]
    assert ids(esp.and_then(*offsets, within="2s")) == "a1+b1 a2+b2"
    gaps = pl.DataFrame({"start": [1, 2], "end": [None, 3], "id": ["open", "short"]}).to_pandas()
    assert ids(esp.filter(gaps, min_duration=np.int64(5))) == "open"


def test_filter_finds_the_text_column_and_takes_text_literally():
    captions = pl.DataFrame({"time": [1, 2, 3, 4], "words": ["a.c", "abc", "A.C d", None]})
    assert esp.filter(captions, contains=".c")["time"].to_list() == [1]
    assert esp.filter(captions, equals="A.C").is_empty()
    assert (
        ids(esp.filter(esp.and_then(A, B, within="9s"), equals="x", where=esp.field("record1.id") == "b1")) == "a1+b1"
    )


def test_by_default_duplicates_agree_on_all_but_their_times():
    assert ids(esp.deduplicate(A, within="4s")) == "a1 a2 a3 a4"
    anonymous = A.drop("id")
    assert esp.deduplicate(anonymous, within="4s")["start"].to_list() == [at(0), at(6), at(20)]
    assert esp.deduplicate(esp.and_(anonymous, anonymous), within="4s").height == 3
    assert esp.deduplicate(esp.combine(anonymous, anonymous), within="4s").height == 3


def test_or_names_sources_without_overwriting_a_column():
    merged = esp.or_(esp.or_(B, C, names=["b", "c"]), A).head(3)
    assert merged.select("id", "track", "track_").rows() == [
        ("a1", None, "input1"),
        ("b1", "b", "input0"),
        ("c1", "c", "input0"),
    ]


def test_or_refuses_columns_that_cannot_share_a_name():
    with pytest.raises(DataError, match="'id' is nested in one track"):
        esp.or_(A, B.with_columns(id=pl.struct(n=1)))


def test_each_input_may_have_its_own_predicate():
    where = {1: esp.field("record1.id") == "b2", 2: esp.field("record1.id") == "c1"}
    combined = esp.combine(A.head(2), B, C, within="2s", where=where)
    assert ids(combined) == "a1[c1] a2[b2,c1]"
    assert [partner["track"] for partner in combined["combined"][1]] == ["input1", "input2"]


NUMBERS = pl.DataFrame({"time": [1], "id": [1]})


@pytest.mark.parametrize(
    ("tracks", "options", "message"),
    [
        ([A, B], {"within": 2}, "needs a unit"),
        ([A, B], {"when": "start1 = end0 + 2"}, "needs a unit"),
        ([A, B], {"within": "soon"}, "a number and a unit"),
        ([A, B], {"within": "-2s"}, "negative"),
        ([NUMBERS, NUMBERS], {"within": "2s"}, "integers of no known unit"),
        ([A, NUMBERS], {}, "input1 has integer times, but the rest has timestamps"),
        ([A, B.with_columns(pl.col("start", "end").dt.replace_time_zone(None))], {}, "without a zone"),
        ([A, B], {"within": "1s", "when": "start1 = start0"}, "not both"),
        ([A, B], {"within": ("2s", "1s")}, "contradict"),
        ([A, B], {"when": "start1 >= start0"}, "upper time limit"),
        ([A, B], {"when": "start1 <= start0"}, "lower time limit"),
        ([A, B], {"when": "start2 = start0"}, "not there"),
        ([A, B], {"when": "start1 near start0"}, "Cannot read"),
        ([A, B, C], {"when": "startX = start0, start2 > start1"}, "Only And"),
        ([A, B], {"by": "text"}, "input1 has no column 'text'"),
        ([NUMBERS, NUMBERS.cast({"id": str})], {"by": "id"}, "text in one track"),
        ([A, A], {"where": pl.col("text") == "x"}, "record0 with id, start, end, text"),
        ([A, A], {"where": esp.field("record1.text")}, "true or false"),
        ([A, B], {"where": "text"}, "Polars expression"),
        ([A, B], {"withn": "1s"}, "Did you mean 'within'"),
        ([A], {}, "two or more"),
        ([A, pl.DataFrame({"time": [at(0)], "thing": [object()]})], {}, "Python objects"),
        ([A, [1]], {}, "must be a Polars or pandas frame"),
        ([A, B.drop("start")], {}, "needs a column 'start' or 'time'"),
        ([A, B.cast({"start": str})], {}, "not String"),
        ([NUMBERS, pl.DataFrame({"time": [1.5]})], {"within": "2s"}, "decimals of no known unit"),
        ([NUMBERS, pl.DataFrame({"time": [1, None]})], {}, "row 1 .* has no start"),
        ([A, track(b=(3, 2))], {}, "ends before it starts"),
        ([A, B.with_columns(peak=at(0))], {}, "peak outside"),
    ],
)
def test_mistakes_are_named(tracks, options, message):
    with pytest.raises(DataError, match=message):
        esp.and_any(*tracks, **options)


def test_times_and_limits_that_would_overflow_are_refused():
    with pytest.raises(LimitError, match="out of range"):
        esp.and_(NUMBERS, pl.DataFrame({"time": pl.Series([2**64 - 1], dtype=pl.UInt64)}))
    with pytest.raises(LimitError, match="2\\*\\*60"):
        esp.and_(NUMBERS, NUMBERS, within=2**63)


def test_ties_keep_their_order_however_far_apart_the_times_lie():
    times = [2**62, 1, -(2**62), 0, 1, 2**62 - 1, 0] * 10
    ordered = esp.filter(pl.DataFrame({"time": times}).with_row_index())
    assert ordered.rows() == sorted(enumerate(times), key=lambda row: row[1])


@pytest.mark.parametrize("when", ["start0 <= start1 <= start0 + 2s", "start1 >= start0 and startX <= start0 + 2s"])
def test_conditions_may_be_chained(when):
    assert esp.and_(A, B, when=when).equals(esp.and_then(A, B, within="2s"))


def test_where_judges_each_match_alone():
    numbers = pl.DataFrame({"time": range(5), "n": range(5)})
    n = esp.field("record1.n")
    with pytest.raises(DataError, match="each match alone"):
        esp.and_any(numbers, numbers, where=n > n.mean())
    with pytest.raises(DataError, match="no field 'start'"):
        esp.and_any(numbers, numbers, where=esp.field("record1.start") > 0)
    assert esp.and_any(numbers, numbers, where=n.is_in(pl.Series([1, 3]).implode()))["n"].to_list() == [1, 3]
    assert esp.filter(numbers, pl.col("n") > pl.col("n").mean())["n"].to_list() == [3, 4]


@pytest.mark.parametrize("operator", [esp.filter, esp.deduplicate, esp.or_])
def test_an_option_of_another_operator(operator):
    with pytest.raises(DataError, match="has no option 'when'"):
        operator(A, when="end0 > start0")
