"""A cluster's parts share one clock, and their notes and episodes add up to those of one process."""

from datetime import UTC, datetime

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import cerlab
from cerlab import CerlabError, CerlabWarning, cluster, fleet
from cerlab.core.results import BaseResult
from tests.calculus.kinds import KINDS
from tests.calculus.support import ON
from tests.cluster.support import assert_same
from tests.cluster.test_events import FACTS, RULES, records
from tests.fleet.test_times import WATCHING, drives


def on_cluster(client, rules, frames, **options):
    sources = {name: frame.lazy() for name, frame in frames.items()}
    return cluster.recognize(client, rules, sources, rows_per_part=sum(map(len, frames.values())) // 4 + 1, **options)


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_rules_in_every_kind_of_time(client, kind):
    frames = {name: frame.with_columns(time=kind.column(frame["time"])) for name, frame in records().items()}
    found, expected = on_cluster(client, RULES, frames, facts=FACTS), cerlab.recognize(RULES, frames, facts=FACTS)
    assert_same(found, expected)
    assert found.intervals.equals(expected.intervals)


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_a_fleet_in_every_kind_of_time(client, kind):
    fixes = drives(kind)
    options = {
        "rules": fleet.RULES.read_text(encoding="utf-8") + WATCHING,
        "vehicles": pl.DataFrame({"vehicle": [12], "speedLimit": [75]}),
        "facts": {"watched": pl.DataFrame({"vehicle": [7]})},
        "params": {"maxSilence": kind.seconds(10)},
    }
    found = cluster.recognize_fleet(client, fixes.lazy(), rows_per_part=8, **options)
    expected = fleet.recognize(fixes, **options)
    assert_same(found, expected)
    assert_frame_equal(found.coverage, expected.coverage)
    for tidying in [{"at_least": kind.span(9)}, {"bridge": kind.span(1)}, {"bridge": kind.span(4)}]:
        assert_frame_equal(found.episodes("highSpeed", **tidying), expected.episodes("highSpeed", **tidying))
    question = {"at": kind.time(22)}
    assert str(found.why("limited", 12, **question)) == str(expected.why("limited", 12, **question))


@pytest.mark.parametrize("middle", [5.0, 5.5])
def test_one_fraction_anywhere_makes_all_times_decimals(client, middle):
    frames = {
        "up": pl.DataFrame({"time": [1, 2, 3, 4], "unit": list("abcd")}),
        "down": pl.DataFrame({"time": [4.0, middle, 9.0], "unit": list("ddd")}),
    }
    rules = cerlab.Rules(ON)
    assert_same(on_cluster(client, rules, frames), cerlab.recognize(rules, frames))


def test_the_bounds_of_a_fleet_in_the_hour_that_comes_twice(client):
    fixes = drives(KINDS[0])
    time = datetime(2026, 10, 25, 0, 59, 50, tzinfo=UTC) + pl.duration(seconds="time")
    fixes = fixes.with_columns(time=time.dt.convert_time_zone("Europe/Athens"))
    assert_same(cluster.recognize_fleet(client, fixes.lazy(), rows_per_part=8), fleet.recognize(fixes))


def test_it_is_a_result_that_gives_episodes_and_reasons(client):
    found, expected = on_cluster(client, RULES, records(), facts=FACTS), cerlab.recognize(RULES, records(), facts=FACTS)
    assert isinstance(found, BaseResult)
    assert (found.counts(), found.parameters) == (expected.counts(), expected.parameters)
    assert_frame_equal(
        found.episodes("high", bridge=20, at_least=30), expected.episodes("high", bridge=20, at_least=30)
    )
    for unit in ("017", "never seen", "unknown"):
        assert str(found.why("high", unit, at=150)) == str(expected.why("high", unit, at=150))
        assert str(found.why_not("again", unit, at=150)) == str(expected.why_not("again", unit, at=150))
    with pytest.raises(CerlabError, match="1 argument, not 0"):
        found.why("high", at=150)


def test_notes_are_added_up_by_what_they_count(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "2024.pl").write_text(
        ON + "initiatedAt(mode(X)=M, T) :- happensAt(up(X), T), kind(X, M).\ngrounding(mode(X)=low) :- kind(X, _)."
    )
    frames = {"up": pl.DataFrame({"time": range(1, 9), "unit": list("abcdefgh")})}
    facts = {"kind": pl.DataFrame({"unit": list("abcdefgh"), "mode": ["low"] + ["high"] * 7})}
    rules = cerlab.Rules.read("2024.pl")
    with pytest.warns(CerlabWarning):
        found, expected = on_cluster(client, rules, frames, facts=facts), cerlab.recognize(rules, frames, facts=facts)
    assert found.notes == expected.notes
    assert found.notes[0].startswith("2024.pl, line 3")
    assert found.notes[1].startswith("mode ignored 7 initiations")
