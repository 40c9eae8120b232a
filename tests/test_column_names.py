"""Polars takes the names `*` and `^...$` for patterns. As names of users' columns they must select nothing else."""

from datetime import datetime, timedelta

import polars as pl
import pytest

import cerlab
from cerlab import esp, fleet, topk
from cerlab.core.errors import DataError
from cerlab.ontology import Mapping, Ontology

pytestmark = pytest.mark.parametrize("name", ["^a.*$", "^none$", "*"])

RULES = """
initiatedAt(high(X)=true, T) :- happensAt(level(X, L), T), limit(X, Most), L > Most.
terminatedAt(high(X)=true, T) :- happensAt(level(X, L), T), limit(X, Most), L =< Most.
"""
LEVELS = pl.DataFrame({"time": [1, 2, 3, 4], "tank": ["b", "a", "b", "a"], "amount": [9.0, 9.0, 1.0, 9.0]})
LIMITS = pl.DataFrame({"tank": ["a", "b"], "at_most": [5.0, 5.0]})
MINUTES = [datetime(2026, 1, 1) + timedelta(minutes=minute) for minute in range(3)]


@pytest.mark.parametrize("column", ["tank", "amount", "at_most"])
def test_rules_read_any_name(name, column):
    levels, limits = (frame.rename({column: name}, strict=False) for frame in (LEVELS, LIMITS))
    rules, facts = cerlab.Rules(RULES), {"limit": limits}
    monitor = cerlab.Monitor(rules, window=10, facts=facts, start=0)
    monitor.push({"level": levels})
    monitor.advance(4)
    for result in (cerlab.recognize(rules, {"level": levels}, facts=facts), monitor.result):
        assert result["high"].select(pl.nth(0), "start", "end").rows() == [("a", 3, None), ("b", 2, 4)]


def test_a_plain_name_is_not_taken_from_another_column(name):
    levels = LEVELS.rename({"tank": name, "amount": f"_{name}"})
    assert cerlab.Events({"level": levels})["level"].columns == ["time", f"__{name}", f"_{name}"]


def test_tracks_keep_the_name_and_match_by_it(name):
    levels = LEVELS.rename({"tank": name})
    assert esp.and_any(levels, levels, within=(1, 2), by=name).equals(levels.head(2))
    assert esp.deduplicate(levels, within=10).equals(levels.head(3))
    assert esp.or_(levels, levels)[name].to_list() == list("bbaabbaa")
    assert esp.combine(levels, levels, within=1, by=name)["combined"].list.len().to_list() == [1, 1, 1, 1]
    groups = esp.and_then(levels, levels, within=2, by=name)
    assert groups["start"].to_list() == [1, 1, 2, 2, 3, 4]
    assert esp.deduplicate(groups, within=10, by=f"record1.{name}")["start"].to_list() == [1, 2]
    assert esp.deduplicate(groups, within=10)["start"].to_list() == [1, 1, 2, 3]
    pipeline = esp.Pipeline({"Again": esp.Task(esp.and_any, "A", "A", within=(1, 2), by=name)})
    stream = pipeline.stream(lateness=0)
    assert pl.concat([stream.push({"A": levels})["Again"], stream.close()["Again"]]).equals(levels.head(2))


def test_a_further_column_of_fixes_changes_nothing(name):
    fixes = pl.DataFrame({"vehicle": "a", "time": MINUTES, "lat": [50.0, 50.03, 50.06], "lon": 8.0, "speed_kmh": 200.0})
    expected = fleet.recognize(fixes)["highSpeed"]
    assert len(expected) == 1
    assert fleet.recognize(fixes.with_columns(pl.lit(1.5).alias(name)))["highSpeed"].equals(expected)


def test_reads_and_readings_may_have_such_a_column_but_not_name_it(name):
    reads = pl.DataFrame({"time": MINUTES, "tag": "cup", "reader": "Ada", name: "Bo"})
    tags = pl.DataFrame({"tag": ["cup"], "primitive": ["cup"]})
    assert set(topk.object_uses(reads, tags, entity="reader")["entity"]) == {"Ada"}
    plant, table = Ontology.read(), pl.DataFrame({"time": MINUTES, "amount": 1.0, name: 2.0})
    assert plant.readings(Mapping(table, {"amount": "flow"}))["value"].to_list() == [1.0] * 3
    for attempt in (
        lambda: topk.object_uses(reads, tags, entity=name),
        lambda: plant.readings(Mapping(table, {name: "flow"})),
        lambda: cerlab.signals(table, by=name),
    ):
        with pytest.raises(DataError, match="takes for a pattern"):
            attempt()
