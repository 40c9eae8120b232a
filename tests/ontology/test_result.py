"""The common result of an ontology, and plants that are declared in Python."""

import polars as pl
import pytest

from cerlab import CerlabError, CerlabWarning, views
from cerlab.core.errors import DataError
from cerlab.ontology import Barrier, Mapping, Ontology, Sensor, Signal
from cerlab.views import signals
from tests.ontology.builders import PLANT, table
from tests.ontology.plants import found, hour, readings, spans, storm, works
from tests.ontology.test_signals import layers

QUESTION = """SELECT ?kind ?name { ?plant :name ?name ; :hasBarrier ?barrier .
    ?barrier :hasEvent ?event . ?event a :ComplexWaterEvent ; :kind ?kind }"""


@pytest.fixture(scope="module")
def result():
    undiluted, mild = ("q", 3000, 100, 104), [("q", 1300, 120, 124), ("ec", 600, 120, 124)]
    rows = readings(*storm(80, 84), *storm(90, 90.25), undiluted, *mild, ("spareQ", None, 30, 999), noise=0)
    return works().recognize(Mapping(rows))


def test_it_is_the_common_result(result):
    assert result.intervals.rows() == [
        ("HeavyRainfall", ["influent"], "true", hour(80), hour(84)),
        ("SilentSensor", ["influent", "spareQ"], "true", hour(30), None),
    ]
    assert (result.start, result.end) == (hour(0), hour(144))
    lower = result.rerun({"HighFlow": 1.25}).rerun({"rainHold": "10m"})
    assert spans(lower, "HeavyRainfall") == [(80, 84), (90, 90.25), (120, 124)] and result.params["HighFlow"] == 1.5
    assert lower.episodes("HeavyRainfall", bridge="6h", at_least="5h")["end"].to_list() == [hour(90.25)]
    with pytest.raises(DataError, match="Did you mean 'HeavyRainfall'"):
        result["heavyRain"]


def test_parameters_have_labels_units_and_ranges(result):
    assert set(result.parameters) == set(result.params)
    for own in result.parameters.values():
        assert own.label != own.name and own.unit and own.low <= own.default <= own.high
    units = [result.parameters[name].unit for name in ("HighFlow", "TurbidFiltrate", "ratioToBaselineWindow")]
    assert units == ["× baseline", "NTU", "s"]
    with pytest.raises(DataError, match="stuckAfter must be greater than zero"):
        result.rerun({"stuckAfter": 0})


def test_why_quotes_the_peak_the_limit_and_the_baseline(result):
    assert str(result.why("HeavyRainfall", "influent", at=hour(80))).splitlines()[:2] == [
        "HeavyRainfall at influent holds from 2024-03-04 08:00:00 until 2024-03-04 12:00:00",
        "  q peaked at 3,000 m3/h at 2024-03-04 08:00:00, 3.00 times its baseline of 1,000 m3/h,"
        " which is above the limit 1.5 of HighFlow",
    ]
    assert "spareQ sends no readings" in str(result.why("SilentSensor", "influent", "spareQ", at=hour(40)))
    assert "does not hold" in str(result.why("SilentSensor", "influent", "q", at=hour(40)))


@pytest.mark.parametrize(
    ("barrier", "at", "objection"),
    [
        ("influent", 5, "could not be judged, for lack of flow readings (warm-up)"),
        ("influent", 90.1, "the signs lasted 15 min"),
        ("influent", 102, "ec read 1,000 uS/cm at 2024-03-05 06:00:00, 1.00 times its baseline"),
        ("influent", 122, "1.30 times its baseline of 1,000 m3/h, which is not above the limit 1.5"),
        ("sand", 82, "sand is no Inlet"),
    ],
)
def test_why_not_names_what_a_missed_storm_lacked(result, barrier, at, objection):
    reasons = result.why_not("HeavyRainfall", barrier, at=hour(at)).reasons
    (own,) = [reason.text for reason in reasons if reason.text.startswith("but ")]
    assert objection in own


def test_views_take_it(result, tmp_path):
    flow, spare = layers(signals.shaded(result.readings, result, signals=["q", "spareQ"]))
    assert [[band["label"] for band in panel[0]] for panel in (flow, spare)] == [
        ["HeavyRainfall"],
        ["HeavyRainfall", "SilentSensor"],
    ]
    assert "HeavyRainfall" in views.timeline(result).to_json()
    swept = views.sweep(result, HighFlow=[1.25, 4])
    assert swept["episodes"].sel(fluent="HeavyRainfall").values.tolist() == [2, 0]


def test_a_declared_event_is_a_class_and_can_be_saved(tmp_path):
    rules = "threshold(rise, 1.1). when ntu > rise * usual(ntu, 3d) for 1h"
    plant = works().with_event("Cloudy", rules, severity="minor").with_params(rise=2, HighFlow=4)
    mapping = Mapping(readings(("ntu", 1, 50, 53), ("ntu", 0.6, 60, 63), *storm(80, 84)))
    plant.save(tmp_path / "works.ttl")
    again = Ontology.read(tmp_path / "works.ttl")
    assert again.params == plant.params and "HeavyRainfall" not in (tmp_path / "works.ttl").read_text()
    assert again.query(QUESTION, mapping, short=True).rows() == [("Cloudy", "North works")]
    assert again.alerts(QUESTION, mapping).select("severity", "recipient").rows() == [("minor", "operator")]
    result = plant.recognize(mapping)
    assert spans(result, "Cloudy") == [(50, 53)] and "usual" in str(result.why("Cloudy", at=hour(50)))
    assert result.coverage.filter(kind="Cloudy").select("judged", "end").rows() == [
        ("no", hour(24)),
        ("fully", hour(144)),
    ]


@pytest.mark.parametrize(
    ("rule", "judged"),
    [
        ("when heavyRainfall and ntu > 1", "no"),
        ("when ntu > 1 and not heavyRainfall", "no"),
        ("when not (heavyRainfall and ntu > 1)", "partly"),
        ("when highFlow or ntu > 1", "partly"),
        ("when ntu > 1 and not highFlow", "no"),
    ],
)
def test_a_declared_event_is_judged_in_the_warm_up_only_if_its_rule_can_do_without_a_baseline(rule, judged):
    both = Barrier("one", "Inlet", {"q": "flow", "ntu": "turbidity", "ph": "pH", "ec": "conductivity"})
    plant = Ontology.read().with_plant("P", both).with_event("Mine", rule)
    with pytest.warns(CerlabWarning, match="No reading tells of turbidity"):
        coverage = plant.recognize(Mapping(readings(hours=30, minutes=30))).coverage
    assert coverage.filter(kind="Mine")["judged"].to_list() == [judged, "fully"]


def test_the_sample_answers_the_published_question():
    mapping = Mapping(pl.read_parquet(PLANT / "records.parquet").head(6000))
    answers = Ontology.read(PLANT / "plant.ttl").query(QUESTION, mapping, short=True)
    assert answers.rows() == [("IndustryDischarge", "Plant A")]


@pytest.mark.filterwarnings("ignore:No reading tells")
def test_a_quantity_of_ones_own_and_any_names_of_columns(tmp_path):
    odd = 'Cl "free" <2> [µg/l]'
    sensors = {odd: Sensor("chlorine", high=2), "flow": Sensor("flow", unit="L/s", intermittent=True)}
    plant = Ontology.read().with_quantity("chlorine", "mg/L", low=0).with_plant("W", Barrier("tap", "Outlet", sensors))
    plant.with_event("Weak", "when chlorine < 0.2 for 2m.").save(tmp_path / "w.ttl")
    rows = table(**{odd: [500, 100, 100, 100, 500, 500, 3000], "flow": [10] * 7, "other": [1] * 7})
    result = Ontology.read(tmp_path / "w.ttl").recognize(Mapping(rows))
    assert found(result) == {"Weak": 1} and result.rejected["value"].to_list() == ["3000"]
    assert dict(result.readings.group_by("signal").agg(pl.max("value")).rows()) == {"Cl_free_2": 0.5, "flowSensor": 36}


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda own: own.with_plant("P", Barrier("in", "Inlte")), "Did you mean 'Inlet'"),
        (lambda own: own.with_plant("P", Barrier("in", "Inlet", {"x": "COD"})), "Did you mean 'cod'"),
        (lambda own: own.with_plant("P", Barrier("in", "Inlet", {"x": Sensor("flow", unit="kg")})), "is in kg"),
        (lambda own: own.with_plant("P", Barrier("in", "Inlet", {"q": "flow"})), "Two sensors have the column 'q'"),
        (lambda own: own.with_plant("P", Barrier("sand", "Filter")), "already has 'sand'"),
        (lambda own: own.with_plant("P", {"x": "flow"}), "needs its barriers"),
        (lambda own: own.with_quantity("redox", "mV", low=5, high=1), "low must be below high"),
        (lambda own: own.with_event("PlantFault", "when q > 1"), "already has 'PlantFault'"),
        (lambda own: own.with_event("Surge", "when flwo > 1"), "Did you mean 'flow'"),
        (lambda own: own.with_event("Surge", "high when q > 1"), "must define the fluent surge"),
    ],
)
def test_mistakes_in_declarations_are_named(declare, message):
    with pytest.raises(CerlabError, match=message):
        declare(works())


@pytest.mark.parametrize(
    ("column", "signal", "value"),
    [
        ("Durchfluss [l/s]", "flow", 36),
        ("Q (m3/d)", "flow", 10 / 24),
        ("Flow (A)", "flow", 10),
        ("Q_l/s", "flow", 36),
        ("Inflow in m³/d", "flow", 10 / 24),
        ("flow_gpm", "flow", 2.2712),
        ("Q [MLD]", "flow", 10_000 / 24),
        ("TKN g N/L", "ammonium", 10_000),
        ("Level_in", "level", 10),
        ("Q [l/s]", Signal("flow", unit="m³/h"), 10),
        ("Q", Signal("flow", unit="gpm"), 2.2712),
        ("EC", Signal("conductivity", unit="mS/cm"), 10_000),
        ("EC", Signal("conductivity", unit="mS/m"), 100),
        ("NH4", Signal("ammonium", unit="mg/l"), 10),
        ("NH4-N [ppm]19.80-0.10_2", "ammonium", 10),
        ("NO3 [mg N/L]", "nitrate", 10),
        ("TSS [g/l]", "suspendedSolids", 10_000),
        ("T [K]", Signal("temperature", unit="°C"), 10),
        ("Turb [FNU]", "turbidity", 10),
        ("pH [pH]", "pH", 10),
        ("h [cm]", "level", 0.1),
        ("rain [in]", "rainfall", 254),
    ],
)
def test_units_are_converted(column, signal, value):
    mapping = Mapping(table(**{column: [10]}), {column: signal})
    assert works().readings(mapping)["value"].item() == pytest.approx(value, rel=1e-4)


def test_the_range_is_checked_after_converting():
    mapping = Mapping(
        table(ec=[1000], t=[150]), {"ec": Signal("conductivity", unit="µS/cm"), "t": Signal("temperature", unit="°F")}
    )
    assert works().readings(mapping)["value"].round(1).to_list() == [1000, 65.6]
    with pytest.raises(DataError, match="is in m/s, which cannot be converted to the ontology's m3/h"):
        works().readings(Mapping(table(**{"v [m/s]": [1]}), {"v [m/s]": "flow"}))


@pytest.mark.parametrize("column", ["Q (m3/Tag)", "Q_m3/Tag", "Q [m3/Tag]", "Q (kg/h)"])
def test_a_rate_that_cannot_be_converted_is_not_passed_over(column):
    with pytest.warns(CerlabWarning, match="names no known unit that converts to m3/h"):
        Ontology.read().readings(Mapping(pl.DataFrame({"time": [hour(0)], column: [1.0]}), {column: "flow"}))


@pytest.mark.parametrize("condition", ["turbidity > 2 and not heavyRainfall", "q > 2000 and ntu > 2"])
def test_a_rule_that_spans_barriers_is_warned_of(condition):
    plant, mapping = works().with_event("Cloudy", f"when {condition}"), Mapping(readings(hours=30))
    with pytest.warns(CerlabWarning, match="No one barrier has .* and the rule for cloudy"):
        assert plant.recognize(mapping).notes[0].startswith("No one barrier")
    with pytest.warns(CerlabWarning, match="No one barrier"):
        plant.watch(QUESTION.replace("?kind ?name {", "?event {"), mapping, on_alert=print)


def test_a_rule_can_ask_for_an_upset_upstream():
    plant = works().with_event("Cloudy", "when turbidity > 2 and not upsetUpstream for 15m")
    result = plant.recognize(Mapping(readings(*storm(80, 84), ("ntu", 9, 81, 83), ("ntu", 9, 100, 102))))
    assert spans(result, "Cloudy") == [(100, 102)]


def test_why_not_names_what_holds_instead_and_a_spike_that_was_left_out():
    rows = readings(*storm(80, 84), ("ntu", 9, 81, 100), ("ntu", 30, 50, 50.05), noise=0)
    result = works().recognize(Mapping(rows))
    assert "but that counts as TurbidityCarryOver" in str(result.why_not("PlantFault", at=hour(82)))
    assert "but that counts as PlantFault" in str(result.why_not("TurbidityCarryOver", at=hour(90)))
    spike = "ntu read 30 NTU at 2024-03-03 02:00:00, which was left out as a spike"
    assert spike in str(result.why_not("PlantFault", at=hour(50)))
    assert "spike" not in str(result.why_not("PlantFault", at=hour(51)))


def test_a_declared_column_that_the_data_lacks_is_named():
    plant = works().with_plant("South works", Barrier("south", "Inlet", {"southQ": "flow"}))
    result = plant.recognize(Mapping(readings(hours=30).rename({"spareQ": "spare Q"})))
    assert "Declared, but not in the data: 'spareQ'." in result.notes
