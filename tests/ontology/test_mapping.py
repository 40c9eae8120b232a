import random
from datetime import UTC, datetime

import owlrl
import polars as pl
import pytest
from rdflib import RDF, Graph, URIRef

import cerlab
from cerlab.core.errors import CerlabWarning, DataError
from cerlab.ontology import Mapping, Signal
from tests.needs import real_data
from tests.ontology.builders import EX, HEADER, minute, read, some, table, threshold, triples

WATER = f"""
:pH ww:physicalMin 0 ; ww:physicalMax 14 . :flow ww:unit "m3/h" .
:inlet a :Inlet . :outlet a :Outlet . :probe sosa:observes :pH ; sosa:isHostedBy :inlet .
:made owl:inverseOf sosa:madeBySensor . sosa:observedProperty rdfs:range :Measured .
:ratio ww:ratioToMedianOf "8m" . :step ww:differenceFromMedianOf "8m" .
:Acid rdfs:subClassOf :Odd . :High rdfs:subClassOf :Odd .
[ owl:intersectionOf ( :Odd {some("sosa:hasFeatureOfInterest", ":Inlet")} ) ] rdfs:subClassOf :OddInflow .
{threshold(":Acid", ":pH", "maxExclusive", 6.1)} {threshold(":High", ":flow", "minInclusive", 15000.0)}
{threshold(":Surge", ":flow", "minExclusive", 1.5, ":ratio")}
{threshold(":Drop", ":flow", "maxExclusive", -5.0, ":step")}
"""
VALUES = "SELECT ?t ?v {{ [] a {} ; sosa:resultTime ?t ; sosa:hasSimpleResult ?v }}"


@pytest.fixture(scope="module")
def water(tmp_path_factory):
    return read(tmp_path_factory.mktemp("mapping"), WATER)


def test_each_filled_cell_is_an_observation(water):
    mapping = Mapping(table(probe=[7.0, None], q=[5, 6]), {"probe": "probe", "q": Signal("flow", barrier="outlet")})
    sparql = """SELECT ?t ?p ?v ?b ?s { ?o a sosa:Observation ; sosa:resultTime ?t ; sosa:observedProperty ?p ;
        sosa:hasSimpleResult ?v ; sosa:hasFeatureOfInterest ?b OPTIONAL { ?s :made ?o } }"""
    assert water.query(sparql, mapping, short=True).rows() == [
        (minute(0), "flow", 5.0, "outlet", None),
        (minute(0), "pH", 7.0, "inlet", "probe"),
        (minute(1), "flow", 6.0, "outlet", None),
    ]
    assert water.query("SELECT ?p { ?p a :Measured }", mapping, short=True)["p"].to_list() == ["flow", "pH"]
    last = water.query("SELECT ?o { ?o sosa:hasSimpleResult 6 }", mapping).item()
    assert water.query(f"SELECT ?t {{ <{last}> sosa:resultTime ?t }}", mapping).item() == minute(1)


def test_atoms_on_one_observation_are_one_scan(water):
    explanation = water.explain(VALUES.format(":Acid"), Mapping(table(pH=[5.0], flow=[1.0])))
    plan = explanation.partition("Polars plan")[2]
    assert "# Acid equivalentClass" in explanation and "< 6.1" in plan
    assert "JOIN" not in plan and plan.count("DF [") == 1


def test_wide_long_pandas_and_split_tables_agree(water):
    wide = table(pH=[5.0, 7.0, 6.1, 6.0], flow=[1.0, 15000.0, 2.0, 3.0]).with_columns(at=pl.lit("inlet"))
    long = wide.unpivot(index=["time", "at"], variable_name="name").reverse()
    mappings = [
        Mapping(wide, barrier="at"),
        Mapping(wide.to_pandas().set_index("time"), barrier="inlet"),
        Mapping(wide.cast({"pH": pl.Float32, "time": pl.String, "flow": pl.String}).lazy(), barrier=":inlet"),
        Mapping(long, tag="name", barrier="at"),
        [Mapping(wide[:3], barrier="at"), Mapping(wide[1:], barrier="at")],
    ]
    for mapping in mappings:
        assert water.query(VALUES.format(":OddInflow"), mapping).rows() == [
            (minute(0), 5),
            (minute(1), 15000),
            (minute(3), 6),
        ]
        assert water.query("SELECT (COUNT(*) AS ?n) { ?o a sosa:Observation }", mapping).item() == 8
    assert water.query(VALUES.format(":OddInflow"), Mapping(wide, barrier="outlet")).is_empty()


@pytest.mark.parametrize("seed", range(2))
def test_threshold_classes_agree_with_an_owl_rl_reasoner(water, seed):
    rng = random.Random(seed)
    rows = table(pH=rng.sample([5.5, 6.1, 7.0, None] * 3, 12), flow=rng.choices([9.5, 15000.0, 16000.5], k=12))
    mapping = Mapping(rows.with_columns(at=pl.Series(rng.choices(["inlet", "outlet"], k=12))), barrier="at")
    closed = Graph().parse(data=HEADER + WATER + triples(water, mapping))
    owlrl.DeductiveClosure(owlrl.OWLRL_Extension).expand(closed)
    for name in "Acid", "High", "Odd", "OddInflow":
        expected = sorted(map(str, closed.subjects(RDF.type, URIRef(EX + name))))
        assert expected and sorted(water.query(f"SELECT ?o {{ ?o a :{name} }}", mapping)["o"]) == expected


def test_invalid_readings_go_to_a_table_with_reasons(water):
    rows = pl.DataFrame(
        {
            "time": [minute(0), minute(1), minute(2), None, minute(4), minute(4), minute(5), minute(6), minute(7)],
            "pH": ["7", "Bad", "15", "7", " 5 ", "7", "NaN", "", "7"],
            "at": ["inlet"] * 8 + ["inlte"],
        }
    )
    mapping = Mapping(rows, barrier="at")
    assert water.rejected(mapping).select("row", "value", "reason").rows() == [
        (1, "Bad", "not a number"),
        (2, "15", "outside the physical range 0 to 14"),
        (3, "7", "no valid time"),
        (5, "7", "duplicate time"),
        (6, "NaN", "not a number"),
        (8, "7", "unknown barrier 'inlte'"),
    ]
    with pytest.warns(CerlabWarning, match="Most readings were rejected"):
        assert water.readings(mapping)["value"].to_list() == [7, 5]


def test_a_gap_ends_a_run_unless_it_is_allowed(water):
    rows = table(pH=[7, 5, 5, None, 5, 7, 5, 5])
    runs = water.runs("Acid", Mapping(rows)).select("start", "end", "readings")
    assert runs.rows() == [(minute(1), minute(3.5), 2), (minute(4), minute(5), 1), (minute(6), None, 2)]
    assert water.runs("Acid", Mapping(rows.drop_nulls())).select(runs.columns).equals(runs)
    assert water.runs("Acid", Mapping(rows, max_gap="2m"))["readings"].to_list() == [3, 2]


def test_a_baseline_looks_back_only_and_is_unknown_at_first(water):
    mapping = Mapping(table(flow=[10, 99, 10, 10, 10, 16, 10, 4]))
    ratios = water.query("SELECT ?t ?r { [] sosa:resultTime ?t ; :ratio ?r }", mapping)
    assert ratios["t"][0] == minute(2) and ratios["r"].to_list()[1:] == [1, 1, 1.6, 1, 0.4]
    assert water.query(VALUES.format(":Surge"), mapping).rows() == [(minute(5), 16)]
    assert water.runs("Drop", mapping)["start"].to_list() == [minute(2), minute(7)]


def test_baselines_equal_the_rolling_median_of_polars(water):
    rng = random.Random(0)
    rows = table(flow=[rng.randrange(1, 40) if rng.random() < 0.7 else None for _ in range(400)]).drop_nulls()
    expected = rows.select("time", step=pl.col("flow") - pl.col("flow").rolling_median_by("time", "8m", closed="left"))
    steps = water.query("SELECT ?time ?step { [] sosa:resultTime ?time ; :step ?step }", Mapping(rows))
    assert steps.height > 250 and steps.equals(expected.join(steps, on="time", how="semi", maintain_order="left"))


def test_a_baseline_has_the_edge_of_its_window_and_starts_again_after_a_long_gap(water):
    rows = pl.DataFrame(
        {"time": [minute(number) for number in (0, 4, 8, 9, 30, 31, 32)], "flow": [2, 4, 9, 9, 1, 1, 5]}
    )
    steps = water.query("SELECT ?time ?step { [] sosa:resultTime ?time ; :step ?step }", Mapping(rows))
    assert steps.rows() == [(minute(4), 2), (minute(8), 6), (minute(9), 2.5), (minute(32), 4)]


def test_zones_are_kept(water):
    rows = table(pH=[5, 4]).with_columns(pl.col("time").dt.replace_time_zone("Asia/Tokyo"))
    sparql = 'SELECT ?t {{ [] sosa:resultTime ?t FILTER(?t > "{}"^^xsd:dateTime) }}'
    for limit in "2024-03-01T03:00:00Z", "2024-03-01T12:00:00":
        times = water.query(sparql.format(limit), Mapping(rows))["t"]
        assert times.dtype.time_zone == "Asia/Tokyo" and times.to_list() == [datetime(2024, 3, 1, 3, 1, tzinfo=UTC)]
    with pytest.raises(DataError, match="has a time zone and the readings have none"):
        water.query(sparql.format("2024-03-01T03:00:00Z"), Mapping(table(pH=[5])))
    with pytest.raises(DataError, match="some have none"):
        water.readings([Mapping(rows), Mapping(table(pH=[5]))])


def test_limits_are_parameters(water):
    mapping = Mapping(table(pH=[5, 6, 7]))
    assert water.params == {"Acid": 6.1, "Drop": -5, "High": 15000, "Surge": 1.5, "ratioWindow": 480, "stepWindow": 480}
    assert water.with_params(Acid=5.5).query(VALUES.format(":Odd"), mapping).height == 1
    assert water.query(VALUES.format(":Odd"), mapping).height == 2
    with pytest.raises(DataError, match="Did you mean 'Acid'"):
        water.with_params(Acidd=5)


def test_an_empty_table_gives_typed_empty_answers(water):
    empty = Mapping(table(pH=[5.0]).clear())
    assert water.query(VALUES.format(":Acid"), empty).schema == {"t": pl.Datetime("us"), "v": pl.Float64}
    assert water.runs("Acid", empty).is_empty()


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        (Mapping(table(pH=[1]), {"ph": "pH"}), "no column 'ph'. Did you mean 'pH'"),
        (Mapping(table(q=[1]), {"q": "flwo"}), "Did you mean 'flow'"),
        (Mapping(table(q=[1]), {"q": "inlet"}), "is neither"),
        (Mapping(table(q=[1]), {"q": Signal("flow", unit="kg")}), "is in kg.*m3/h"),
        (Mapping(table(q=[1]), {"q": Signal("flow", sensor="probe")}), "does not observe"),
        (Mapping(table(q=[1]), {"q": "flow"}, barrier="inlte"), "Did you mean 'inlet'"),
        (Mapping(table(q=[1])), "No column is named after"),
        (Mapping(table(pH=[1]), time="when"), "no column 'when'"),
        (Mapping(pl.DataFrame({"time": ["01/02/24"], "pH": [1]})), "must hold timestamps"),
        (Mapping(table(pH=[[1]])), "must be numbers"),
        (Mapping(table(pH=[1]), max_gap=5), "max_gap needs a number and a unit"),
        (table(pH=[1]), "must be a Mapping"),
    ],
)
def test_faults_are_named(water, mapping, message):
    with pytest.raises(DataError, match=message):
        water.query(VALUES.format(":Acid"), mapping)


@pytest.mark.filterwarnings("ignore::cerlab.core.errors.CerlabWarning")
def test_high_flow_at_a_real_plant(water):
    mapping = Mapping(cerlab.read_table(real_data("wastewater/wwdata/201301.txt")), {"Flow_total": "flow"})
    runs = water.runs("High", mapping)
    assert (runs.height, runs["readings"].sum(), runs["high"].max()) == (10, 606, 30411.55273)
    assert water.query("SELECT ?o { ?o a :High }", mapping).height == 606
    assert water.alerts("SELECT ?o { ?o a :High }", mapping).height == 10


def test_a_gap_after_the_first_reading_is_a_gap(water):
    mapping = Mapping(table(pH=[5, None, None, None, 5, 5, 7]))
    spans = [(minute(0), minute(1.5)), (minute(4), minute(6))]
    assert water.runs("Acid", mapping).select("start", "end").rows() == spans
    watch = water.watch(VALUES.format(":Acid"), mapping)
    assert len(list(watch.replay("1m"))) == 2
    assert watch.alerts.select("start", "end").rows() == spans


def test_a_class_is_no_barrier(water):
    with pytest.raises(DataError, match=r"'Inlet' is no column, and no individual.*Did you mean 'inlet'"):
        water.readings(Mapping(table(pH=[5]), barrier="Inlet"))
    with pytest.raises(DataError, match="'Inlet' is no individual"):
        water.readings(Mapping(table(pH=[5]), {"pH": Signal("pH", barrier="Inlet")}))


def test_a_misspelled_tag_or_barrier_is_named_once(water):
    rows = table(tag=["pH"] * 5 + ["ph", "ph", "pH"], at=["inlet"] * 7 + ["inlett"], value=[5] * 8)
    mapping = Mapping(rows, tag="tag", barrier="at")
    with pytest.warns(CerlabWarning, match="has no barrier 'inlett', signal 'ph'"):
        assert water.readings(mapping).height == 5
    with pytest.warns(CerlabWarning) as caught:
        list(water.watch(VALUES.format(":Acid"), mapping).replay("1m"))
    assert [str(warning.message).rpartition(" no ")[2] for warning in caught] == ["signal 'ph'.", "barrier 'inlett'."]
