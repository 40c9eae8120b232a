"""The sample tracks and task files, and the way to and from the rule engine."""

import polars as pl
import pytest

import cerlab
from cerlab import esp
from cerlab.core.intervals import Timed
from cerlab.simulate import media
from tests.needs import ROOT

SAMPLES = ROOT / "datasets" / "tracks"
SIMULATED = media.junction() | media.broadcast()


@pytest.mark.parametrize("name", SIMULATED)
def test_the_files_are_what_the_simulator_makes(name):
    assert Timed.of(cerlab.read_table(SAMPLES / f"{name}.csv"), name).frame.rows() == SIMULATED[name].rows()


def test_the_junction_tasks_find_the_planted_drivers():
    tracks = {"Lights.Result": SIMULATED["lights"], "Plates.Result": SIMULATED["plates"]}
    jumped = esp.Pipeline.read(SAMPLES / "junction.cfg").run(tracks)["Jumped"]["record1"].struct.unnest()
    planted = SIMULATED["planted"].filter(light="red")
    assert jumped.select("time", "plate").rows() == planted.select("time", "plate").rows() != []


def test_the_news_tasks_find_what_is_and_is_not_spoken():
    outputs = esp.Pipeline.read(SAMPLES / "news.cfg").run(SIMULATED)
    spoken = outputs["Spoken"]["record1"].struct.field("text")
    assert spoken.to_list() == ["Lisbon", "Nairobi", "Lima", "Hanoi", "Perth", "Tunis"]
    assert outputs["Unmentioned"]["text"].to_list() == ["Brand C"]


def test_intervals_are_tracks_and_tracks_are_input_for_rules():
    switching = cerlab.Rules(
        "initiatedAt(on(U)=true, T) :- happensAt(up(U), T).\nterminatedAt(on(U)=true, T) :- happensAt(down(U), T)."
    )
    up, down = pl.DataFrame({"time": [10, 12], "unit": ["p", "q"]}), pl.DataFrame({"time": [20], "unit": ["p"]})
    result = cerlab.recognize(switching, {"up": up, "down": down})
    checks = pl.DataFrame({"time": [30, 30], "unit": ["p", "q"]})
    unchecked = esp.and_not_then(result["on"], checks, when="start1 < end0", by="unit")
    assert unchecked.select("unit", "start", "end").rows() == [("p", 11, 21)]
    assert esp.and_any(result.intervals, result.intervals, by="args").height == 2

    watching = cerlab.Rules("happensAt(alarm(U), T) :- happensAt(fault(U), T), holdsAt(unchecked(U)=true, T).")
    faults = pl.DataFrame({"time": [15, 15, 25], "unit": ["p", "q", "p"]})
    alarms = cerlab.recognize(watching, {"unchecked": unchecked, "fault": esp.deduplicate(faults)})
    assert alarms["alarm"].select("unit", "time").rows() == [("p", 15)]
