import polars as pl
import pytest

from cerlab.core.errors import CerlabError, CerlabWarning, DataError, SourceError
from cerlab.ontology import Mapping, Ontology
from tests.ontology.builders import PLANT, graph, minute, plant_table, read, threshold

QUESTION = """
SELECT ?kind ?t ?barrier WHERE {
    ?event a :ComplexWaterEvent ; :kind ?kind ; :start ?t ; :atBarrier ?barrier .
    ?barrier :barrierOf :plantA .
} ORDER BY ?t"""
ACID, SALT, TURBID = ("inletPh", 5), ("inletConductivity", 2000), ("filterTurbidity", 4)
RAIN = ("inletFlow", 3000), ("inletConductivity", 400)


@pytest.fixture(scope="module")
def plant():
    return Ontology.read(PLANT / "plant.ttl")


def episodes(ontology, *changes):
    found = ontology.episodes(Mapping(plant_table(*changes))).filter(pl.col("kind") != "SilentSensor")
    return [
        (kind, *(time and (time - minute(0)).total_seconds() / 60 for time in times))
        for kind, *times in found.select("kind", "start", "detected", "end").iter_rows()
    ]


def test_asking_for_complex_events_gives_all_three_kinds(plant):
    rows = plant_table((*ACID, 0, 10), (*SALT, 0, 10), (*TURBID, 200, 230), *((*change, 300, 400) for change in RAIN))
    assert plant.query(QUESTION, Mapping(rows), short=True).rows() == [
        ("IndustryDischarge", minute(0), "inletA"),
        ("PlantFault", minute(200), "filterA"),
        ("HeavyRainfall", minute(300), "inletA"),
    ]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ([(*ACID, 10, 30), (*SALT, 12, 32)], [("IndustryDischarge", 12, 15, 32)]),
        ([(*ACID, 10, 14), (*SALT, 10, 30)], []),
        ([(*ACID, 10, 30)], []),
        ([(*SALT, 0, 5), (*ACID, 10, 30)], [("IndustryDischarge", 10, 15, 30)]),
        ([(*SALT, 0, 5), (*ACID, 16, 30)], []),
        ([(*ACID, 0, 10), (*SALT, 24, 30)], [("IndustryDischarge", 24, 24, 30)]),
        ([(*ACID, 0, 10), (*SALT, 26, 30)], []),
        ([(*change, 0, 29) for change in RAIN], []),
        ([(*change, 0, 999) for change in RAIN], [("HeavyRainfall", 0, 30, None)]),
        ([(*TURBID, 0, 14)], []),
        (
            [(*ACID, 0, 10), (*SALT, 0, 10), (*TURBID, 100, 130)],
            [("IndustryDischarge", 0, 5, 10), ("TurbidityCarryOver", 100, 115, 130)],
        ),
        (
            [(*ACID, 0, 10), (*SALT, 0, 10), (*TURBID, 120, 150)],
            [("IndustryDischarge", 0, 5, 10), ("PlantFault", 120, 135, 150)],
        ),
    ],
)
def test_the_signatures(plant, changes, expected):
    assert episodes(plant, *changes) == expected


def test_concurrent_events_are_all_found(plant):
    changes = [(*TURBID, 0, 100), *((*change, 10, 200) for change in RAIN), (*ACID, 60, 80), (*SALT, 60, 80)]
    assert episodes(plant, *changes) == [
        ("PlantFault", 0, 15, 100),
        ("HeavyRainfall", 10, 40, 200),
        ("IndustryDischarge", 60, 65, 80),
    ]


def test_a_gap_is_unknown(plant):
    assert episodes(plant, (*TURBID, 0, 5), ("filterTurbidity", None, 5, 60)) == []
    assert episodes(plant, (*TURBID, 0, 100), ("filterTurbidity", None, 20, 60)) == [("PlantFault", 0, 15, 100)]
    # A sensor that stays away does not keep its episode open.
    assert episodes(plant, (*TURBID, 0, 20), ("filterTurbidity", None, 20, 999)) == [("PlantFault", 0, 15, 24)]


def test_evidence_names_the_readings(plant):
    (evidence,) = plant.episodes(Mapping(plant_table((*SALT, 0, 5), (*ACID, 10, 30))))["evidence"].to_list()
    assert evidence == [
        "AbnormalPh: pH 5.0 from inletPh since 2024-03-01 12:10:00",
        "HighConductivity: conductivity 2000.0 uS/cm from inletConductivity since 2024-03-01 12:00:00",
    ]


def test_limits_and_rule_thresholds_are_parameters(plant):
    assert episodes(plant.with_params(faultHold="5m"), (*TURBID, 0, 10)) == [("PlantFault", 0, 5, 10)]
    assert episodes(plant.with_params(faultHold=300).with_params({"TurbidFiltrate": 4.5}), (*TURBID, 0, 10)) == []
    assert plant.params["faultHold"] == 900


def test_a_new_event_class_takes_no_python(tmp_path):
    turtle = f"""{threshold(":LowOxygen", "ww:oxygen", "maxExclusive", 0.5)}
        :Starvation rdfs:subClassOf ww:ComplexWaterEvent ; ww:rules '''
            holdsFor(starvation(B)=true, I) :- holdsFor(lowOxygen(B)=true, Low), intDurGreater(Low, 600, I).''' ."""
    rows = plant_table(("reactorOxygen", 0.2, 0, 5), ("reactorOxygen", 0.2, 20, 50))
    sparql = "PREFIX : <urn:cerlab:water#>" + QUESTION
    answers = read(tmp_path, turtle, PLANT / "plant.ttl").query(sparql, Mapping(rows), short=True)
    assert answers.rows() == [("Starvation", minute(20), "reactorA")]


@pytest.mark.parametrize(
    ("rules", "error", "message"),
    [
        ("\nholdsFor(mine(B)=true, I) :- holdsFor(highFlow(B)=true I).", SourceError, "the rules of Mine, line 2"),
        ("holdsFor(mine(B)=true, I) :- holdsFor(hihgFlow(B)=true, I).", CerlabError, "Did you mean 'highFlow'"),
        ("holdsFor(other(B)=true, I) :- holdsFor(highFlow(B)=true, I).", DataError, r"must define the fluent mine\("),
        ("holdsFor(mine(B)=true, I) :- holdsFor(complexWaterEvent(B)=true, I).", CerlabError, "cycle|itself"),
    ],
)
def test_faults_in_rules_show_on_loading(tmp_path, rules, error, message):
    with pytest.raises(error, match=message):
        read(tmp_path, f":Mine rdfs:subClassOf ww:ComplexWaterEvent ; ww:rules '''{rules}''' .", PLANT / "plant.ttl")


def test_rules_may_not_share_a_fluent(tmp_path):
    with pytest.raises(DataError, match="define rainStage, which belongs to"):
        read(tmp_path, ":RainStage a owl:Class .", PLANT / "plant.ttl")


def test_a_graph_of_observations_is_not_taken_for_calm(plant):
    data = graph(":o sosa:observedProperty ww:pH ; sosa:hasSimpleResult 3.0 .")
    assert plant.query("ASK { ?o a :AcidicReading }", data).item()
    with pytest.warns(CerlabWarning, match="mappings only"):
        plant.query(QUESTION, data)


def test_readings_that_feed_no_event_class_are_not_taken_for_calm(plant):
    with pytest.warns(CerlabWarning, match="No reading tells .*turbidity.*PlantFault.* may be missed"):
        assert plant.query(QUESTION, Mapping(plant_table().select("time", "reactorOxygen"))).is_empty()


def test_readings_at_no_barrier_are_not_taken_for_calm(plant):
    signals = {
        "inletPh": "pH",
        "inletFlow": "flow",
        "inletConductivity": "conductivity",
        "filterTurbidity": "filterTurbidity",
    }
    with pytest.warns(CerlabWarning, match="no barrier"):
        assert plant.episodes(Mapping(plant_table((*ACID, 0, 10), (*SALT, 0, 10)), signals)).is_empty()
