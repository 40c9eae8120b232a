"""Editing is the same for rules, a plant's own rules and a task file."""

import numpy as np
import polars as pl
import pytest

from cerlab import esp, views
from cerlab.core.errors import DataError, SourceError
from cerlab.ontology import Mapping, Ontology
from cerlab.views.controls import as_label
from tests.ontology.builders import PLANT, minute, plant_table

pytestmark = pytest.mark.filterwarnings("ignore::cerlab.core.errors.CerlabWarning")

TASKS = "[Answered]\nType = AndThen\nInput0 = Calls\nInput1 = Answers\nTimestampCondition = start1 <= start0 + 5s\n"
PHONES = {"Calls": pl.DataFrame({"time": [0, 20]}), "Answers": pl.DataFrame({"time": [4, 28]})}


@pytest.fixture(scope="module")
def plant():
    ontology = Ontology.read(PLANT / "plant.ttl").with_event("Surge", "when flow > 2000.", parent="InletEvent")
    return ontology.recognize(Mapping(plant_table(("inletFlow", 1800, 10, 70), ("inletPh", 5, 100, 160))))


def test_a_plants_own_rules_are_edited_and_a_new_rule_makes_a_class(plant):
    bench = views.explore(plant)
    assert bench.editor.value == "surge when flow > 2000."
    bench.set(faultHold="5m")
    bench.edit("threshold(mostFlow, 1500).\nsurge when flow > mostFlow.\nsour when pH < 6 for 10m.")
    assert bench.result["Surge"].select("start", "end").rows() == [(minute(10), minute(70))]
    assert bench.result["Sour"].select("start", "end").rows() == [(minute(100), minute(160))]
    assert bench.params["faultHold"] == 300 and bench.controls["mostFlow"].description == "Most flow"

    bench.controls["mostFlow"].value = 1900
    assert bench.result["Surge"].is_empty() and "sour when" in bench.result.text
    exec(bench.code, names := {"your_result": plant})
    assert names["tuned"].intervals.equals(bench.result.intervals)
    bench.edit("% Nothing of my own.")
    assert not {"Surge", "Sour"} & set(bench.result.fluents) and "HeavyRainfall" in bench.result.fluents


@pytest.mark.parametrize(
    ("text", "place"),
    [("a when flow > 1.\n\n  b when mean(flow, 0) > 3.", (3, 21)), ("\nthreshold(x, 1).", (2, 1))],
)
def test_an_error_in_a_plants_rules_points_into_the_edited_text(plant, text, place):
    with pytest.raises(SourceError) as raised:
        plant.edited(text)
    assert (raised.value.line, raised.value.column) == place


def test_a_shipped_class_cannot_be_redefined(plant):
    with pytest.raises(DataError, match="already has 'HeavyRainfall'"):
        plant.edited("heavyRainfall when flow > 1.")


def test_a_task_file_is_edited_and_an_untouched_limit_keeps_its_value():
    bench = views.explore(esp.Pipeline(TASKS).recognize(PHONES, unit="s"))
    bench.set(Answered_limit=9)
    bench.edit(TASKS + TASKS.replace("Answered", "Missed").replace("AndThen", "AndNotThen"))
    assert bench.params == {"Answered_limit": 9, "Missed_limit": 5}
    assert bench.result.counts() == {"Answered": 2, "Missed": 1}
    bench.edit(TASKS.replace("5s", "3s"))
    assert bench.params == {"Answered_limit": 3} and bench.result.counts() == {"Answered": 0}
    with pytest.raises(SourceError, match=r"line 4.*unknown track"):
        bench.edit(TASKS.replace("Answers", "Replies"))


def test_tasks_given_in_python_have_no_text():
    result = esp.Pipeline({"T": esp.Task(esp.and_then, "Calls", "Answers", within=5)}).recognize(PHONES)
    assert result.text is None and "Rules" not in views.explore(result).tabs.pages
    with pytest.raises(DataError, match="no rules or task file"):
        result.edited("")


def test_a_plants_sliders_have_words_and_units(plant):
    labels = {name: control.description for name, control in views.explore(plant).controls.items()}
    assert labels["AcidicReading"] == "The water is acidic below (pH)"
    assert labels["faultHold"] == "A fault lasts at least: 15 min"
    assert labels["ratioToBaselineWindow"] == "The window of the baseline: 14 d"


def test_only_the_faults_of_sensors_are_gray(plant):
    colors = views.style.colors(plant.fluents)
    grays = {name for name, color in colors.items() if np.ptp(list(bytes.fromhex(color[1:]))) < 20}
    assert grays == {name for name in plant.fluents if "sensor" in plant[name].columns} > {"DeadSensor"}


def test_names_from_code_become_words():
    names = ["AcidicReading", "faultHold", "min_score", "k", "pHDrop", "maxCO2"]
    assert [as_label(name) for name in names] == ["Acidic reading", "Fault hold", "Min score", "k", "pH drop", "maxCO2"]


def test_a_plant_has_no_sliders_for_the_sensors_that_it_lacks(plant):
    result = plant.with_readings(plant_table(("inletPh", 5, 100, 160)).select("time", "inletPh"))
    sliders = set(views.explore(result, keep=False).controls)
    assert {"AcidicReading", "dischargeHold", "phAloneHold", "silentAfter"} <= sliders
    assert {"HighFlow", "TurbidFiltrate", "rainHold", "faultHold", "upsetMemory"} <= set(result.params) - sliders
    assert not plant.idle_parameters
