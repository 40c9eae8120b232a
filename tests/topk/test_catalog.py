import traceback
from contextlib import contextmanager

import polars as pl
import pytest
import sqlalchemy as sa

from cerlab import topk
from cerlab.core.errors import DataError
from cerlab.topk import database
from tests.topk.builders import KITCHEN, TEA, reads, stages

OTHER = stages(rinse=(1.0, {"tap": 0.5, "sponge": 0.5}))


def winner(catalog):
    return topk.rank(catalog, TEA.tail(1), k=1, window=5, step=5)["event"].item()


@contextmanager
def another_program(url):
    with sa.create_engine(database.parse_url(url), poolclass=sa.NullPool).begin() as connection:
        yield connection.exec_driver_sql


@contextmanager
def locked(url):
    with another_program(url) as run:
        run("BEGIN EXCLUSIVE" if url.startswith("sqlite") else "LOCK TABLE topk_meta")
        yield


def test_a_catalog_is_reopened_as_it_was_built(url):
    odd = stages(**{"x'); DROP TABLE topk_stage; --": (0.25, {"τσάι %s :p ?": 0.5, "007": 0.5})})
    topk.Catalog.build(odd, url).close()
    with topk.Catalog.open(url) as catalog:
        assert catalog.stages().drop("duration").equals(odd)
        assert topk.rank(catalog, reads((1, "a", "τσάι %s :p ?")), k=1, window=1, step=1)["score"].item() == 0.125


def test_a_rebuild_reaches_open_catalogs_and_feeds(url):
    catalog = topk.Catalog.build(KITCHEN, url)
    ranker = topk.Ranker(catalog, k=1, window=9, step=1)
    ranker.push(TEA)
    assert ranker.flush()["event"].item() == "tea"
    topk.Catalog.build(OTHER, url)
    assert ranker.advance(4)["event"].item() == "rinse"
    assert winner(catalog) == "rinse"


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), sa.exc.OperationalError("", None, OSError("disk full"))])
def test_a_rebuild_that_fails_half_way_changes_nothing(url, monkeypatch, failure):
    before, insert = topk.Catalog.build(KITCHEN, url).stages(), database._insert

    def fail_late(connection, table, rows):
        insert(connection, table, rows)
        if table is database.POSTING:
            raise failure

    monkeypatch.setattr(database, "_insert", fail_late)
    with pytest.raises((KeyboardInterrupt, topk.DatabaseError)):
        topk.Catalog.build(OTHER, url)
    catalog = topk.Catalog.open(url)
    assert catalog.stages().equals(before)
    assert winner(catalog) == "soup"


def test_a_rebuild_waits_for_a_run(url):
    catalog = topk.Catalog.build(KITCHEN, url)
    with catalog.index.session(topk.Stats()), pytest.raises(topk.DatabaseError, match="locked"):
        topk.Catalog.build(OTHER, url, timeout=0.05)
    assert winner(catalog) == "soup"


def test_a_locked_database(url):
    topk.Catalog.build(KITCHEN, url)
    catalog = topk.Catalog.open(url, timeout=0.05)
    ranker = topk.Ranker(catalog, k=1, window=9, step=1)
    with locked(url):
        for attempt in (
            lambda: topk.Catalog.build(OTHER, url, timeout=0.05),
            lambda: topk.Catalog.open(url, timeout=0.05),
            lambda: ranker.push(TEA),
        ):
            with pytest.raises(topk.DatabaseError, match=r"locked for 0\.05 s"):
                attempt()
    assert ranker.push(TEA)["score"].to_list() == [0.1, 0.25]
    assert ranker.stats.reads == 3


def test_another_schema_version_is_neither_read_nor_replaced(url):
    topk.Catalog.build(KITCHEN, url)
    with another_program(url) as run:
        run("UPDATE topk_meta SET version = 99")
    for attempt in (lambda: topk.Catalog.open(url), lambda: topk.Catalog.build(OTHER, url)):
        with pytest.raises(topk.DatabaseError, match="schema version 99"):
            attempt()
    with another_program(url) as run:
        assert run("SELECT COUNT(*) FROM topk_stage").scalar() == len(KITCHEN)


@pytest.mark.parametrize("table", ["topk_stage", "topk_meta"])
def test_a_strangers_table_is_never_replaced(url, table):
    with another_program(url) as run:
        run(f"CREATE TABLE {table} AS SELECT 7 AS x")
    with pytest.raises(topk.DatabaseError, match=f"not a cerlab catalog.*{table}"):
        topk.Catalog.build(KITCHEN, url)
    with another_program(url) as run:
        assert run(f"SELECT x FROM {table}").scalar() == 7


def test_a_server_database_may_hold_other_tables(postgres):
    with another_program(postgres) as run:
        run("CREATE TABLE stage AS SELECT 7 AS x")
    with pytest.raises(topk.DatabaseError, match="holds no catalog"):
        topk.Catalog.open(postgres)
    assert winner(topk.Catalog.build(KITCHEN, postgres)) == "soup"
    with another_program(postgres) as run:
        assert run("SELECT x FROM stage").scalar() == 7


def test_files_of_another_kind_are_left_alone(tmp_path):
    (tmp_path / "notes.db").write_text("time,tag\n" * 200)
    with another_program(tmp_path / "shop.db") as run:
        run("CREATE TABLE customers (name)")
    for name, message in [("notes.db", "not a database"), ("shop.db", "not a cerlab catalog.*customers")]:
        before = (tmp_path / name).read_bytes()
        for attempt in (topk.Catalog.open, lambda path: topk.Catalog.build(KITCHEN, path)):
            with pytest.raises(topk.DatabaseError, match=message):
                attempt(tmp_path / name)
        assert (tmp_path / name).read_bytes() == before


def test_missing_files_are_not_created(tmp_path):
    with pytest.raises(topk.DatabaseError, match=r"no database file .*absent\.db"):
        topk.Catalog.open(tmp_path / "absent.db")
    with pytest.raises(topk.DatabaseError, match="folder exists"):
        topk.Catalog.build(KITCHEN, tmp_path / "absent" / "catalog.db")
    with pytest.raises(DataError):
        topk.Catalog.build(KITCHEN.with_columns(weight=2), tmp_path / "catalog.db")
    assert list(tmp_path.iterdir()) == []


def test_passwords_are_never_shown(postgres):
    good = sa.make_url(postgres)
    wrong = good.password[::-1]
    in_query = sa.URL.create("postgresql", good.username, None, good.host, good.port, good.database)
    shown = [repr(topk.Catalog.build(KITCHEN, postgres))]
    shown.append(repr(topk.Catalog.open(in_query.set(query={"password": good.password}))))
    for bad, message in [
        (good.set(database="absent"), '"absent" does not exist'),
        (good.set(password=wrong), "authentication failed"),
        (in_query.set(query={"password": wrong}), "authentication failed"),
    ]:
        with pytest.raises(topk.DatabaseError, match=message) as caught:
            topk.Catalog.open(bad.render_as_string(hide_password=False))
        shown += traceback.format_exception(caught.value)
    assert good.password not in "".join(shown)
    assert wrong not in "".join(shown)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mysql://ada:hunter2@db/shop", "SQLite or PostgreSQL, not in mysql"),
        ("postgresql://ada:my@hunter2@db/shop", "%40"),
        ("postgresql://ada:hunter2/shop", "url must be"),
        ("host=db password=hunter2", "url must be"),
    ],
)
def test_bad_urls_are_refused_without_being_echoed(text, message):
    with pytest.raises(topk.DatabaseError, match=message) as caught:
        database.parse_url(text)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        *[
            (KITCHEN.with_columns(pl.lit(value).alias(column)), f"{column} must be above 0 and at most 1, but row 0")
            for column in ("weight", "importance")
            for value in (0, -0.1, 1.5, float("inf"))
        ],
        *[
            (KITCHEN.with_columns(pl.lit(value).alias(column)), f"{column} must be {rule}, but .*row 0")
            for column in ("weight", "importance")
            for value, rule in ((float("nan"), "given"), (None, "given"), ("high", "a number"))
        ],
        (KITCHEN.with_columns(weight=0.3), "'tea' has weights that total 1.2"),
        (KITCHEN.with_columns(importance="weight"), "'tea' has more than one importance"),
        (KITCHEN.with_columns(position=1), "two stages at one position"),
        (KITCHEN.with_columns(position=1.5), "position must be a whole number"),
        (KITCHEN.with_columns(event=None), "event must be given"),
        (KITCHEN.with_columns(duration=-1), "duration must be from 0"),
        (KITCHEN.rename({"weight": "weights"}), "Did you mean 'weights'"),
        (KITCHEN.clear(), "no rows"),
    ],
)
def test_bad_stages_leave_the_old_catalog(tmp_path, bad, message):
    catalog = topk.Catalog.build(OTHER, tmp_path / "catalog.db")
    with pytest.raises(DataError, match=message):
        topk.Catalog.build(bad, tmp_path / "catalog.db")
    assert winner(catalog) == "rinse"


def test_a_closed_catalog_in_memory_says_that_it_is_gone():
    with topk.Catalog.build(KITCHEN) as catalog:
        pass
    with pytest.raises(topk.DatabaseError, match="was in memory, and has been closed"):
        catalog.stages()
