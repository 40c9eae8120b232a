"""An event that could not be judged is not known to be absent."""

from itertools import pairwise

import polars as pl
import pytest

import cerlab
from cerlab import CerlabError
from cerlab.ontology import Barrier, Mapping, Ontology, Watch
from tests.ontology.plants import hour, readings, spans, storm, works

pytestmark = pytest.mark.filterwarnings("ignore:No reading tells")
FLOW_LOST = ("q", None, 40, 46), ("spareQ", None, 40, 46)


def test_a_declaration_makes_a_fluent_unknown():
    text = "unknownWhile(storm, meterOff). dry when pump and not storm."
    periods = {"pump": (0, 50), "storm": (10, 20), "meterOff": (30, 40)}
    frames = {name: pl.DataFrame({"start": start, "end": end, "site": "a"}) for name, (start, end) in periods.items()}
    result = cerlab.recognize(cerlab.Rules(text), frames, end=60)
    assert result["dry"].select("start", "end").rows() == [(1, 10), (20, 30), (40, 50)]
    assert "storm could not be judged" in str(result.why_not("dry", "a", at=35))
    with pytest.raises(CerlabError, match="with the names of two fluents"):
        cerlab.Rules(text + " unknownWhile(storm, 5).")


@pytest.fixture(scope="module")
def careful():
    rules = {
        "Salty": "when ec > 1500 and not heavyRainfall",
        "Sudden": "when ec > 1500 and not heavyRainfallDetected",
        "Odd": "when ec > 1500 and not inletEvent",
        "Calm": "when ec > 1500 and count(heavyRainfall, 1h) = 0",
        "Cloudy": "when ntu > 2 and not upsetUpstream",
    }
    plant = works()
    for name, rule in rules.items():
        plant = plant.with_event(name, rule)
    # In the warm-up, with a lone high flow, and while the flow is lost.
    changes = [(name, level, at, at + 2) for name, level in (("ec", 1600), ("ntu", 9)) for at in (10, 30, 42)]
    return plant, readings(*changes, *FLOW_LOST, ("q", 1520, 31, 31.05), *storm(50, 54), hours=60)


def test_not_is_unknown_in_the_warm_up_and_while_the_flow_is_lost(careful):
    plant, rows = careful
    result = plant.recognize(Mapping(rows))
    assert [spans(result, kind) for kind in ("Salty", "Sudden", "Odd", "Calm", "Cloudy")] == [[(30, 32)]] * 5
    doubts = ["an event upstream may explain it" in str(result.why("PlantFault", at=hour(at))) for at in (11, 31, 43)]
    assert doubts == [True, False, True]
    for kind, barrier in ("Salty", "influent"), ("Odd", "influent"), ("Cloudy", "sand"):
        blind = result.coverage.filter(kind=kind, barrier=barrier, judged="no")
        assert blind["end"].to_list() == [hour(24), hour(46)]
        assert "could not be judged" in str(result.why_not(kind, barrier, at=hour(43)))


def test_a_watch_raises_no_such_alert(careful, tmp_path):
    plant, rows = careful
    sparql, raised = "SELECT ?e { { ?e a :Salty } UNION { ?e a :Cloudy } }", []
    watch = plant.watch(sparql, Mapping(rows))
    for start, end in pairwise([0, 11, 31.04, 41, 43, 99]):
        raised += watch.push(rows.filter(pl.col("time").is_between(hour(start), hour(end), closed="left")))
        if end == 41:
            watch.save(tmp_path / "watch")
            watch = Watch.load(tmp_path / "watch")
    assert [alert.start for alert in raised] == [hour(30)] * 2
    assert watch.alerts.equals(plant.alerts(sparql, Mapping(rows)))


def test_a_storm_is_unknown_where_none_is_looked_for():
    plant = Ontology.read().with_plant("P", Barrier("tap", "Outlet", {"q": "flow"}))
    result = plant.with_event("Big", "when q > 2000 and not heavyRainfall").recognize(Mapping(readings(*storm(50, 54))))
    assert result["Big"].is_empty() and set(result.coverage.filter(kind="Big")["judged"]) == {"no"}
    assert "Big: not judged" in repr(result) and "HeavyRainfall: not judged" in repr(result)
    assert "Big at tap could not be judged for 6 d. See result.coverage." in result.notes


@pytest.mark.filterwarnings("error")
def test_a_plant_with_no_filter_is_not_warned_of_filter_faults():
    plant = Ontology.read().with_plant("P", Barrier("in", "Inlet", {"q": "flow", "ph": "pH", "ec": "conductivity"}))
    shown = repr(plant.recognize(Mapping(readings(hours=30))))
    assert "HeavyRainfall: 0" in shown and "PlantFault: not judged" in shown


def test_a_misspelt_column_of_a_plant_is_named():
    plant = Ontology.read().with_plant("P", Barrier("in", "Inlet", {"spareq": "flow"}))
    with pytest.raises(CerlabError, match=r"no column 'spareq'.*Did you mean 'spareQ'"):
        plant.recognize(Mapping(readings(hours=1).select("time", "spareQ")))


def test_an_event_for_which_there_is_no_sensor_is_left_out_of_its_superclass():
    barriers = Barrier("in", "Inlet", {"q": "flow"}), Barrier("sand", "Filter", {"ntu": "turbidity"})
    plant = Ontology.read().with_plant("P", *barriers).with_event("Cloudy", "when ntu > 2 and not upsetUpstream")
    assert spans(plant.recognize(Mapping(readings(("ntu", 9, 30, 32), hours=40))), "Cloudy") == [(30, 32)]
