"""What any other engine gives is a track."""

from functools import cache

import polars as pl
import pytest

import cerlab
from cerlab import esp, fleet, topk
from cerlab.ontology import Mapping, Ontology
from tests.fleet.drives import drive
from tests.needs import ROOT
from tests.topk.builders import KITCHEN, TEA

RULES = """
initiatedAt(on(Lamp)=true, T) :- happensAt(up(Lamp), T).
terminatedAt(on(Lamp)=true, T) :- happensAt(down(Lamp), T).
happensAt(lit(Lamp), T) :- happensAt(up(Lamp), T).
"""


@cache
def lamps():
    up, down = pl.DataFrame({"time": [0, 2], "lamp": ["a", "b"]}), pl.DataFrame({"time": [5], "lamp": ["a"]})
    return cerlab.recognize(cerlab.Rules(RULES), {"up": up, "down": down})


@cache
def drives():
    return fleet.recognize(drive([50, 120, 120, 50, 130, 130]))


def ranks(explain):
    return topk.rank(topk.Catalog.build(KITCHEN), TEA, k=2, window=10, step=1, explain=explain)


def plant():
    records = pl.read_parquet(ROOT / "datasets/plant/records.parquet")
    return Ontology.read(ROOT / "datasets/plant/plant.ttl").episodes(Mapping(records))


OUTPUTS = {
    "a fluent": lambda: lamps()["on"],
    "a derived event": lambda: lamps()["lit"],
    "all intervals": lambda: lamps().intervals,
    "all events": lambda: lamps().events,
    "a fleet's fluent": lambda: drives()["highSpeed"],
    "a fleet's episodes": lambda: drives().episodes("highSpeed", bridge="1s"),
    "a fleet's intervals": lambda: drives().intervals,
    "rankings": lambda: ranks(explain=False),
    "explained rankings": lambda: ranks(explain=True),
    "an ontology's episodes": plant,
}


@pytest.mark.parametrize("name", OUTPUTS)
def test_every_operator_takes_it(name):
    given = OUTPUTS[name]()
    size = given.height
    assert size
    ordered = given.sort("start" if "start" in given.columns else "time", maintain_order=True)
    assert esp.filter(given, where=esp.Lua("function pred(r) return r.timestamp.duration >= 0 end")).equals(ordered)
    assert esp.or_(given, given).height == 2 * size
    assert esp.deduplicate(pl.concat([given, given])).equals(ordered)
    groups = esp.and_(given, given)
    assert groups["record1"].struct.unnest().unique().height == size
    assert esp.and_then(given, given).equals(groups)
    assert esp.and_any(given, given).equals(ordered) and esp.and_then_any(given, given).equals(ordered)
    assert esp.and_not(given, given).is_empty() and esp.and_not_then(given, given).is_empty()
    assert esp.combine(given, given)["combined"].list.len().sum() == groups.height
    assert esp.deduplicate(esp.combine_with_last(given, given)).height == size
    stream = esp.Pipeline({"Groups": esp.Task(esp.and_, "A", "A")}).stream(lateness=0)
    outputs = [stream.push({"A": ordered[:1]}), stream.push({"A": ordered[1:]}), stream.close()]
    assert pl.concat(output["Groups"] for output in outputs).equals(groups)


def test_two_engines_meet():
    while_on = esp.and_(lamps()["on"], ranks(explain=True), when="start0 <= start1 < end0")
    pairs = while_on.select(esp.field("record0.lamp"), esp.field("record1.event")).unique(maintain_order=True)
    assert pairs.rows() == [("a", "tea"), ("a", "soup"), ("b", "tea"), ("b", "soup")]
