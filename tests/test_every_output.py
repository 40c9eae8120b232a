"""What each engine gives is, as it stands, an input of the rules, a track for ESP, and something to draw."""

import functools
from datetime import timedelta

import polars as pl
import pytest

import cerlab
from cerlab import esp, fleet, topk, views
from cerlab.ontology import Mapping, Ontology
from tests.calculus.support import ON
from tests.fleet.drives import at, drive
from tests.needs import ROOT
from tests.views.cases import bars

LIGHTS = pl.DataFrame({"start": [at(10), at(100)], "end": [at(40), at(130)], "state": "red"})
PLATES = pl.DataFrame({"time": [at(12)], "plate": "AB1"})


@functools.cache
def result():
    events = {
        "up": pl.DataFrame({"time": [at(10)], "pump": "p"}),
        "down": pl.DataFrame({"time": [at(40)], "pump": "p"}),
    }
    return cerlab.recognize(cerlab.Rules(f"{ON} happensAt(began(X), T) :- happensAt(up(X), T)."), events)


def speeding():
    return fleet.recognize(drive([100, 100, 120, 120, 100]), params={"speedLimit": 110})["highSpeed"]


def ranks(**options):
    stages = pl.DataFrame({"event": ["tea"], "importance": 1.0, "position": 1, "primitive": "cup", "weight": 1.0})
    reads = pl.DataFrame({"time": [at(10)], "entity": "Ada", "primitive": "cup"})
    return topk.rank(topk.Catalog.build(stages), reads, k=1, window="10s", step="10s", **options)


def storms():
    site = Ontology.read(ROOT / "datasets/plant/high-flow.ttl").with_params(stormHold=10)
    flows = pl.DataFrame(
        {"time": [at(second) for second in range(0, 60, 10)], "flow": [1, 2e4, 2e4, 2e4, 1, 1]}, strict=False
    )
    return site.episodes(Mapping(flows, barrier="influent"))


# How to make each output, how a rule reads it, and what that rule then finds at second 10.
OUTPUTS = {
    "episodes": (lambda: result()["on"], "start(given(X)=true)", "p"),
    "intervals": (lambda: result().intervals, "start(given(on, [X])=true)", "p"),
    "derived events": (lambda: result()["began"], "given(X)", "p"),
    "all events": (lambda: result().events, "given(began, [X])", "p"),
    "fleet": (speeding, "start(given(X)=true)", "a"),
    "fleet in a group": (lambda: esp.and_then(speeding(), PLATES, within="5s"), "given(a, true, X)", "AB1"),
    "filter": (lambda: esp.filter(LIGHTS.head(1), equals="red"), "start(given(X)=true)", "red"),
    "and_then": (lambda: esp.and_then(LIGHTS, PLATES, within="5s"), "given(red, X)", "AB1"),
    "and_then as a fluent": (lambda: esp.and_then(LIGHTS, PLATES, within="5s"), "start(given(red, X)=true)", "AB1"),
    "combine": (lambda: esp.combine(LIGHTS, PLATES, within="5s"), "given(red, [record(_, X)])", "AB1"),
    "or_": (lambda: esp.or_(LIGHTS.head(1), LIGHTS.tail(1)), "given(red, X)", "input0"),
    "ranks": (ranks, "given(1, X, tea, _)", "Ada"),
    "explained ranks": (lambda: ranks(explain=True), "given(1, X, tea, _, [_], [])", "Ada"),
    "ontology": (storms, "start(given('StormInflow', X, _, _)=true)", "influent"),
}


@pytest.mark.parametrize("name", OUTPUTS)
def test_an_output_feeds_the_rules_the_tracks_and_the_timeline(name):
    make, event, found = OUTPUTS[name]
    output = make()

    rules = cerlab.Rules(f"happensAt(seen(X), T) :- happensAt({event}, T).")
    assert cerlab.recognize(rules, {"given": output})["seen"].filter(time=at(10)).rows() == [(found, at(10))]

    bell = pl.DataFrame({"time": [at(11)]})
    assert esp.and_then(output, bell, within=timedelta(seconds=1))["start"].to_list() == [at(10)]

    assert len(bars(views.timeline(output))) == len(output)


@pytest.mark.parametrize(
    ("make", "fluent", "message"),
    [
        (lambda: esp.and_then(LIGHTS, PLATES, within="5s"), "given(X)", "the last is not true or false"),
        (lambda: speeding().with_columns(driver=pl.lit("Ada")), "given(_, X)", "from duration on are not among them"),
    ],
)
def test_a_rule_with_the_wrong_number_of_arguments_is_refused(make, fluent, message):
    rules = cerlab.Rules(f"holdsFor(seen(X)=true, I) :- holdsFor({fluent}=true, I).")
    with pytest.raises(cerlab.RuleError, match=message):
        cerlab.recognize(rules, {"given": make()})
