from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest
import sqlalchemy as sa

from cerlab import topk
from cerlab.core.errors import CerlabWarning, DataError, LimitError
from cerlab.core.feeds import Feed
from cerlab.topk.index import Index
from tests.topk.builders import KITCHEN, TEA, reads, stages

OPTIONS = {"k": 1, "window": 10, "step": 1}


@pytest.fixture
def kitchen():
    return topk.Catalog.build(KITCHEN)


def test_making_tea(kitchen):
    ranks = topk.rank(kitchen, TEA, k=2, window=10, step=1)
    assert ranks.columns == ["time", "rank", "entity", "event", "score"]
    assert ranks.rows() == [
        (1, 1, "Ada", "tea", 0.1),
        (2, 1, "Ada", "tea", 0.25),
        (3, 1, "Ada", "tea", 0.3),
        (3, 2, "Ada", "soup", 0.2),
    ]


def test_a_read_expires_after_exactly_one_window(kitchen):
    ranks = topk.rank(kitchen, TEA.head(2), k=1, window=2, step=1, end=50)
    assert ranks.select("time", "score").rows() == [(1, 0.1), (2, 0.25), (3, 0.15)]


def test_evidence_names_the_surest_read_and_the_stages_to_come(kitchen):
    given = reads((1, "Ada", "kettle", 0.5), (2, "Ada", "kettle", 0.8), (3, "Ada", "kettle", 0.8), (3, "Ada", "cup", 1))
    answer = topk.rank(kitchen, given, **OPTIONS, explain=True).row(-1, named=True)
    assert [tuple(part.values()) for part in answer["evidence"]] == [(1, "cup", 3, 1, 0.1), (2, "kettle", 2, 0.8, 0.12)]
    assert answer["to_come"] == ["tap", "tea box"]


def test_stage_order_keeps_the_heaviest_run(kitchen):
    answer = topk.rank(kitchen, reads((1, "Ada", "kettle"), (2, "Ada", "cup")), **OPTIONS, ordered=True, explain=True)
    assert answer.select("score", "to_come").row(-1) == (0.15, ["tap", "tea box"])


@pytest.mark.parametrize("expected", ["20s", 20, timedelta(seconds=20)])
def test_a_short_use_counts_in_part(expected):
    catalog = topk.Catalog.build(stages(tea=(1, {"kettle": 0.8})).with_columns(duration=pl.lit(expected)))
    given = reads(*[(time, "Ada", "kettle", 1, timedelta(seconds=8)) for time in (1, 2, 3)])
    assert topk.rank(catalog, given, **OPTIONS, durations=True)["score"].to_list() == [0.32, 0.64, 0.8]


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
@pytest.mark.parametrize("zone", [None, ZoneInfo("Europe/Athens")])
def test_timestamps_keep_their_zone(kitchen, unit, zone):
    noon = datetime(2026, 3, 2, 12, tzinfo=zone)
    given = TEA.with_columns(
        time=pl.Series([noon + timedelta(seconds=s) for s in (0, 0.001, 60)]).dt.cast_time_unit(unit)
    )
    ranks = topk.rank(kitchen, given, k=1, window="2m", step=timedelta(minutes=1), explain=True)
    assert ranks.select("time", "score").rows() == [(noon, 0.1), (noon + timedelta(minutes=1), 0.3)]
    assert ranks["time"].dtype.time_zone == (zone and zone.key)
    assert ranks["evidence"][0][0]["time"] == noon


def test_decimal_times(kitchen):
    ranks = topk.rank(kitchen, TEA.with_columns(time=pl.Series([0.1, 0.2, 0.3])), k=1, window=0.3, step=0.1)
    assert ranks.select("time", "score").rows() == [(0.1, 0.1), (0.2, 0.25), (0.3, 0.3)]


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_offsets(kitchen, unit):
    given = TEA.with_columns(time=pl.duration(seconds="time", time_unit=unit))
    ranks = topk.rank(kitchen, given, k=1, window="3s", step="1500ms", end="4.5s", explain=True)
    expected = [(timedelta(seconds=seconds), score) for seconds, score in [(1.5, 0.1), (3, 0.3), (4.5, 0.2)]]
    assert ranks.select("time", "score").rows() == expected
    assert ranks["evidence"][0][0]["time"] == timedelta(seconds=1)


def test_pandas_categories_and_narrow_floats_change_nothing(kitchen):
    narrow = KITCHEN.cast({"weight": pl.Float32, "event": pl.Categorical})
    given = TEA.cast({"primitive": pl.Categorical, "entity": pl.Categorical, "time": pl.UInt8})
    ranks = topk.rank(topk.Catalog.build(narrow.to_pandas()), given.to_pandas(), **OPTIONS)
    assert ranks.equals(topk.rank(kitchen, TEA, **OPTIONS))


def test_no_reads_give_the_usual_columns(kitchen):
    assert topk.rank(kitchen, TEA.clear(), **OPTIONS).schema == topk.rank(kitchen, TEA, **OPTIONS).schema
    timed = TEA.clear().cast({"time": pl.Datetime("us", "UTC")})
    assert topk.rank(kitchen, timed, k=1, window="1m", step="1m")["time"].dtype == timed["time"].dtype


def test_silence_is_skipped(kitchen):
    ranks = topk.rank(kitchen, reads((1, "Ada", "cup"), (10**15, "Ada", "cup")), k=1, window=2, step=1)
    assert ranks["time"].to_list() == [1, 2, 10**15]


def test_too_many_windows_are_refused(kitchen):
    with pytest.raises(LimitError, match="longer step"):
        topk.rank(kitchen, reads((1, "Ada", "cup"), (10**9, "Ada", "cup")), k=1, window=10**9, step=1)


def test_unknown_tags_are_counted_and_reported(kitchen):
    given = pl.concat([TEA, reads((2, "Ada", "ketle"), (3, "Ben", "ketle"), (3, "Ben", "E2801"))])
    with pytest.warns(CerlabWarning, match=r"3 read.* 2 primitive.*'ketle', 'E2801'.*meant to be 'kettle'"):
        ranks = topk.rank(kitchen, given, **OPTIONS)
    assert kitchen.stats.unknown == {"ketle": 2, "E2801": 1}
    assert ranks.equals(topk.rank(kitchen, TEA, **OPTIONS))


def test_stats_count_what_the_database_is_asked(kitchen):
    asked = []

    def note(connection, cursor, statement, values, *_):
        if statement.startswith("SELECT"):
            asked.append(len(cursor.connection.execute(statement, values).fetchall()))

    sa.event.listen(kitchen.index.database._engine, "before_cursor_execute", note)
    topk.rank(kitchen, TEA, **OPTIONS)
    assert (kitchen.stats.queries, kitchen.stats.rows) == (len(asked), sum(asked))
    assert (kitchen.stats.windows, kitchen.stats.reads) == (3, 3)
    topk.rank(kitchen, TEA, **OPTIONS)
    assert (kitchen.stats.queries, kitchen.stats.rows) == (1, 1)  # only the check for a rebuild


def test_lists_are_shared_and_an_unchanged_window_is_reused():
    catalog = topk.Catalog.build(KITCHEN, cache=0)
    topk.rank(catalog, TEA, k=9, window=100, step=5)
    alone = catalog.stats.rows
    crowd = pl.concat([TEA.with_columns(entity=pl.lit(name)) for name in "abc"])
    topk.rank(catalog, crowd, k=9, window=100, step=5, end=100)
    assert (catalog.stats.rows, catalog.stats.windows) == (alone, 20)


def test_a_late_read_counts_from_the_next_window_on(kitchen):
    ranker = topk.Ranker(kitchen, k=1, window=4, step=1)
    ranker.push(reads((4, "Ada", "cup")))
    assert ranker.advance(5)["score"].to_list() == [0.1, 0.1]
    assert ranker.push(reads((3, "Ada", "kettle"), (2, "Ada", "tea box"))).is_empty()
    assert ranker.advance(20).select("time", "score").rows() == [(6, 0.25), (7, 0.1)]
    assert ranker.stats.late == 2


def test_the_last_late_reads_are_kept(kitchen, monkeypatch):
    monkeypatch.setattr("cerlab.topk.ranker.KEPT_RECORDS", 2)
    ranker = topk.Ranker(kitchen, **OPTIONS)
    assert (ranker.late.columns, ranker.late_count) == (["time", "entity", "primitive", "confidence"], 0)
    ranker.advance(5)
    ranker.push(reads((1, "Ada", "cup", 1), (5, "Ben", "pan", 0.3), (6, "Ada", "cup", 1), (2, "Ada", "tap", 1)))
    assert ranker.late.rows() == [(5, "Ben", "pan", 0.3), (2, "Ada", "tap", 1)]
    assert ranker.late_count == ranker.stats.late == 3


def test_closing_ranks_the_last_window_and_ends_the_feed(kitchen):
    ranker = topk.Ranker(kitchen, **OPTIONS)
    assert isinstance(ranker, Feed)
    assert pl.concat([ranker.push(TEA), ranker.close()]).equals(topk.rank(kitchen, TEA, **OPTIONS))
    assert ranker.close().is_empty()
    for call in (lambda: ranker.push(TEA), lambda: ranker.advance(9)):
        with pytest.raises(DataError, match="ranker is closed"):
            call()


def test_a_feed_loses_nothing_when_a_search_fails(kitchen, monkeypatch):
    ranker, read = topk.Ranker(kitchen, **OPTIONS), Index.read

    def fail_on_kettle(index, source, *rest):
        if index.names[source.primitive] == "kettle":
            raise sa.exc.OperationalError("", None, OSError("connection lost"))
        return read(index, source, *rest)

    with monkeypatch.context() as patch, pytest.raises(topk.DatabaseError, match="connection lost"):
        patch.setattr(Index, "read", fail_on_kettle)
        ranker.push(TEA)
    assert ranker.flush().equals(topk.rank(kitchen, TEA, **OPTIONS))


@pytest.mark.parametrize(
    ("column", "message"),
    [
        *[({"confidence": value}, "confidence must be above 0") for value in (0, -1, 1.01)],
        *[({"confidence": value}, "confidence must be given") for value in (float("nan"), None)],
        ({"confidence": "x"}, "confidence must be a number"),
        ({"time": None}, "time must be given"),
        ({"time": "noon"}, "must hold numbers, timestamps"),
        ({"time": datetime(2026, 1, 1)}, "but the rest has integer times"),
        ({"entity": None}, "entity must be given"),
        ({"entity": 7}, "unlike that of earlier reads"),
        ({"primitive": 1.5}, "text or a whole number"),
    ],
)
def test_a_bad_read_is_refused_and_changes_nothing(kitchen, column, message):
    ranker = topk.Ranker(kitchen, **OPTIONS)
    before = ranker.push(TEA)
    with pytest.raises(DataError, match=message):
        ranker.push({"time": 9, "entity": "Ada", "primitive": "pan"} | column)
    assert pl.concat([before, ranker.flush()]).equals(topk.rank(kitchen, TEA, **OPTIONS))


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"k": 0}, "k must be a whole number"),
        ({"k": 2.5}, "k must be a whole number"),
        ({"depth": 0}, "depth must be"),
        ({"step": 0}, "step must be positive"),
        ({"step": 3}, "whole number of steps"),
        ({"window": "5m"}, "window must be an integer"),
        ({"durations": True}, "no column 'duration'"),
        ({"end": "noon"}, "rank up to must be an integer"),
    ],
)
def test_bad_options(kitchen, option, message):
    with pytest.raises(DataError, match=message):
        topk.rank(kitchen, TEA, **OPTIONS | option)


def test_whole_floats_are_numbers_and_dates_are_midnights(kitchen):
    given = pl.DataFrame({"time": [date(2024, 1, 2)], "entity": 7.0, "primitive": "cup"})
    ranks = topk.rank(kitchen, given, k=1, window="1d", step="1d")
    assert ranks.rows() == [(datetime(2024, 1, 2), 1, 7, "tea", 0.1)] and ranks["entity"].dtype == pl.Int64
    with pytest.raises(DataError, match="entity must be text or a whole number"):
        topk.rank(kitchen, given.with_columns(entity=7.5), k=1, window="1d", step="1d")


def test_push_takes_a_list_of_reads(kitchen):
    ranker = topk.Ranker(kitchen, **OPTIONS)
    assert ranker.push([]).is_empty()
    assert pl.concat([ranker.push(TEA.to_dicts()), ranker.flush()]).equals(topk.rank(kitchen, TEA, **OPTIONS))
    with pytest.raises(DataError, match="one read as a dict"):
        ranker.push([(4, "Ada", "cup")])
