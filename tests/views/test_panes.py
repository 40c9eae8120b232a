"""The signals, the ranking and the matched tracks beside the timeline."""

import json
from datetime import timedelta

import polars as pl
import pytest

import cerlab
from cerlab import esp, topk, views
from cerlab.core.errors import DataError
from cerlab.ontology import Barrier, Mapping, Ontology
from cerlab.views.display import to_svg
from tests.needs import real_data
from tests.ontology.builders import PLANT, minute, plant_table
from tests.views.cases import KINDS, NAMES, oven, texts

pytestmark = pytest.mark.filterwarnings("ignore::cerlab.core.errors.CerlabWarning")

STAGES = pl.DataFrame(
    [("tea", 1, "cup", 0.2), ("tea", 2, "kettle", 0.5), ("pills", 1, "cup", 0.3), ("pills", 2, "box", 0.6)],
    ["event", "position", "primitive", "weight"],
    orient="row",
).with_columns(importance=1.0)


def panels(bench):
    """The panels that the browser gets, by their titles."""
    stack = json.loads(bench.linked.frame)["chart"]["vconcat"]
    return {panel.get("title", {}).get("text"): panel for panel in stack}


def rows(panel, mark):
    """The rows of each layer that has a kind of mark."""
    return [layer["data"]["values"] for layer in panel["layer"] if layer["mark"]["type"] == mark and "data" in layer]


def lines(panel):
    """The values of each line, by its words."""
    drawn = [layer for layer in panel["layer"] if layer["mark"]["type"] == "line"]
    return {own["encoding"]["tooltip"]["value"]: {point["y"] for point in own["data"]["values"]} for own in drawn}


def pumps(text, time=lambda n: n, names="ab", **params):
    flows = {names[0]: [10] * 5 + [30] * 2 + [10] * 3, names[1]: [20] * 10}
    parts = [pl.DataFrame({"time": [time(n) for n in range(10)], "pump": name, "flow": flows[name]}) for name in flows]
    table = pl.concat(parts).with_columns(level=1.0)
    return cerlab.recognize(cerlab.Rules(text), cerlab.signals(table, by="pump"), params=params)


def home(time=lambda n: n, length=lambda n: n, entity="Ada"):
    reads = pl.DataFrame(
        {
            "time": [time(n) for n in (1, 3, 20)],
            "entity": [entity, entity, "Ben"],
            "primitive": ["cup", "kettle", "box"],
        }
    )
    return topk.recognize(topk.Catalog.build(STAGES), reads, window=length(5), step=length(1), end=time(30))


def phones(time=lambda n: n, length=lambda n: n, names="xy"):
    calls = pl.DataFrame({"time": [time(0), time(20)], "line": list(names)})
    answers = pl.DataFrame({"time": [time(4), time(28)], "line": list(names)})
    tasks = {
        "Answered": esp.Task(esp.and_then, "Calls", "Answers", within=length(5), by="line"),
        "Again": esp.Task(esp.and_, "Calls", "Calls"),
    }
    return esp.Pipeline(tasks).recognize({"Calls": calls, "Answers": answers})


def test_a_plants_limits_follow_the_sliders_in_the_unit_of_the_readings():
    rain = plant_table(("inletFlow", 1800, 10, 200), ("inletConductivity", 500, 10, 200))
    bench = views.explore(Ontology.read(PLANT / "plant.ttl").recognize(Mapping(rain)))
    flow = panels(bench)["inletFlow at inletA (m3/h)"]
    limits = {"HighFlow > 1.5 × baseline": {1500}, "NormalFlow < 1.2 × baseline": {1200}}
    assert lines(flow) == {"baseline": {1000}, **limits, "inletFlow": {1000, 1800}}
    assert [band["label"] for band in rows(flow, "rect")[0]] == ["HeavyRainfall"]
    assert rows(panels(bench)["filterTurbidity at filterA (NTU)"], "rect")[0] == []

    bench.set(HighFlow=2, AcidicReading=6.5)
    assert lines(panels(bench)["inletFlow at inletA (m3/h)"])["HighFlow > 2 × baseline"] == {2000}
    assert lines(panels(bench)["inletPh at inletA"])["AcidicReading < 6.5"] == {6.5}
    bench.edit("surge when flow > 1.7 * median(flow, 12h).")
    assert lines(panels(bench)["inletFlow at inletA (m3/h)"])["> 1.7 * median(flow, 12h)"] == {1700}
    bench.filter(fluents="PlantFault")
    assert list(panels(bench)) == ["filterTurbidity at filterA (NTU)"]
    bench.filter(fluents=None)
    bench.zoom((minute(20), minute(100)))
    assert lines(panels(bench)["inletFlow at inletA (m3/h)"])["inletFlow"] == {1800}


def test_a_sensor_with_no_reading_or_no_baseline_in_view_has_no_line():
    plant, rows = Ontology.read(PLANT / "plant.ttl"), plant_table(("inletPh", None, -1440, 0))
    bench = views.explore(plant.recognize(Mapping(rows)), between=(minute(-1430), minute(-1400)))
    assert lines(panels(bench)["inletPh at inletA"])["inletPh"] == set()
    assert lines(panels(bench)["inletFlow at inletA (m3/h)"])["baseline"] == set()
    assert "<svg" in to_svg(views.pane(plant.recognize(Mapping(rows.clear()))))


def test_short_rules_show_each_side_of_their_comparisons():
    text = "threshold(ratio, 2). surge when ratio * min(flow, 4) < flow. jump when change(flow, 2) > 5 and level > 0."
    bench = views.explore(pumps(text), entities="a")
    assert list(panels(bench)) == ["flow at a", "change(flow, 2) at a", "level at a"]
    assert lines(panels(bench)["flow at a"]) == {"min(flow, 4)": {10}, "> ratio * min(flow, 4)": {20}, "flow": {10, 30}}
    assert lines(panels(bench)["change(flow, 2) at a"]) == {"> 5": {5}, "change(flow, 2)": {-20, 0, 20}}
    bench.controls["ratio"].value = 4
    assert lines(panels(bench)["flow at a"])["> ratio * min(flow, 4)"] == {40}


def test_the_selected_episodes_signals_come_first_and_a_click_selects():
    bench = views.explore(pumps("wet when level > 0. strong when flow > 15."))
    bench.select("strong", "b", at=3)
    title, panel = next(iter(panels(bench).items()))
    [band] = rows(panel, "rect")[0]
    assert title == "flow at b" and band["picked"] and band["id"] == bench.linked.episodes.picked


def test_rules_in_the_long_form_show_their_limits():
    [panel] = panels(views.explore(oven(20, 35, 20, limit=33))).values()
    assert lines(panel) == {"> 33": {33}, "<= 33": {33}, "reading": {20, 35}}


def test_a_silence_is_a_gap_in_the_line():
    table = pl.DataFrame({"time": [*range(20), *range(80, 100)], "flow": 1})
    [panel] = panels(views.explore(cerlab.recognize(cerlab.Rules("on when flow > 0."), cerlab.signals(table)))).values()
    *_, points = rows(panel, "line")
    assert len({point["part"] for point in points}) == 2 and not any(30 < point["x"] < 80 for point in points)


def test_of_many_entities_the_selected_one_is_drawn_and_the_rest_are_told_of():
    table = pl.DataFrame({"time": 1, "pump": range(50), "flow": 1})
    bench = views.explore(cerlab.recognize(cerlab.Rules("on when flow > 0."), cerlab.signals(table, "pump"), end=9))
    bench.select("on", 49, at=2)
    assert next(iter(panels(bench))) == "flow at 49" and "There are more signals" in bench.linked.frame


def shares(bench):
    title, panel = next(iter(panels(bench).items()))
    [bars] = rows(panel, "bar")
    return title, [(bar["lane"], bar["primitive"], round(bar["x2"], 6), bar["opacity"] == 1) for bar in bars]


def test_the_evidence_follows_the_selection_the_sliders_and_the_span():
    bench = views.explore(home())
    assert shares(bench) == ("Ben at 24", [("1. pills", "box", 0.6, True)])
    bench.select("tea", "Ada", at=4)
    tea = [("1. tea", "cup", 0.2, True), ("1. tea", "kettle", 0.7, True)]
    assert shares(bench) == ("Ada at 3", [*tea, ("2. pills", "cup", 0.3, False)])
    bench.controls["k"].value = 2
    assert shares(bench)[1][-1] == ("2. pills", "cup", 0.3, True)
    bench.controls["window"].value = 2
    assert shares(bench)[1] == [("1. tea", "kettle", 0.5, True)]
    bench.set(min_score=0.55)
    assert list(panels(bench))[1:] == ["Ben: rank, as thick as the score"]
    bench.zoom((0, 10))
    assert "Nothing ranks here" in bench.linked.frame


def test_a_ranking_at_a_time_is_that_of_rank():
    result = home()
    whole = topk.rank(topk.Catalog.build(STAGES), result.reads, k=2, window=5, step=1, per_entity=True, explain=True)
    for time in (1, 3, 6, 12):
        assert result.ranking("Ada", at=time, k=2).equals(whole.filter(time=time, entity="Ada"))


def test_labels_lie_behind_the_ranks():
    labels = pl.DataFrame({"fluent": ["tea", "pills"], "entity": ["Ada", "Ben"], "start": [2, 18], "end": [9, 25]})
    truth, _ = rows(panels(views.explore(home(), labels=labels))["Ada: rank, as thick as the score"], "bar")
    assert [(span["event"], span["x"], span["x2"]) for span in truth] == [("tea", 2, 9)]


def partners(bench, task):
    [links] = rows(panels(bench)[task], "rule")
    return [(link["x"], link["x2"]) for link in links if link["partner"]]


def test_matched_records_follow_the_sliders_the_filters_and_the_selection():
    bench = views.explore(phones())
    assert partners(bench, "Answered") == [(0, 4)] and partners(bench, "Again") == [(0, 0), (20, 20)]
    bench.set(Answered_within=10)
    assert partners(bench, "Answered") == [(0, 4), (20, 28)]
    bench.select("Answered", "y", at=20)
    assert partners(bench, "Answered(y)") == [(20, 28)]
    [picked] = [bar for bar in panels(bench)["Answered(y)"]["data"]["values"] if bar["picked"]]
    assert (picked["row"], picked["id"]) == ("Answered", bench.linked.episodes.picked)
    bench.filter(entities="x", fluents="Answered")
    assert list(panels(bench)) == ["Answered"] and partners(bench, "Answered") == [(0, 4)]


def test_crowded_or_empty_tracks_say_so():
    ticks = pl.DataFrame({"time": range(5000)})
    pipeline = esp.Pipeline({"T": esp.Task(esp.and_then, "A", "B", within=0)})
    bench = views.explore(pipeline.recognize({"A": ticks, "B": ticks}))
    assert "Zoom in" in panels(bench)["T"]["title"]["subtitle"][0]
    bench.zoom((10, 12))
    assert partners(bench, "T") == [(10, 10), (11, 11), (12, 12)]
    assert "T has no records" in to_svg(views.pane(pipeline.recognize({"A": ticks.clear(), "B": ticks.clear()})))
    assert "<svg" in to_svg(views.pane(pipeline.recognize({"A": ticks.head(3), "B": pl.DataFrame()})))


@pytest.mark.parametrize("kind", KINDS)
def test_each_pane_is_exported_and_made_again_by_the_code_for_every_kind_of_time(kind, tmp_path):
    time, length = KINDS[kind]
    name = NAMES[1]
    cases = {
        "signals": (pumps("strong when flow > 15.", time, [name, "b"]), "strong"),
        "ranking": (home(time, length, name), "tea"),
        "tracks": (phones(time, length, [name, "y"]), "Answered"),
    }
    for pane, (result, fluent) in cases.items():
        bench = views.explore(result, folder=tmp_path)
        bench.select(fluent, name, at=result[fluent]["start"][0])
        exec(bench.code, names := {"result": result})
        assert names["pane"].to_dict(validate=False) == bench.pane().to_dict(validate=False)
        if kind in ("integer", "timestamp"):  # To draw takes most of the time.
            assert name in " ".join(texts(views.save(bench.pane(), tmp_path / f"{pane}.svg")))


def test_a_result_with_nothing_to_put_beside_the_timeline_says_so():
    rules = cerlab.Rules("initiatedAt(on(X)=true, T) :- happensAt(go(X), T).")
    result = cerlab.recognize(rules, {"go": pl.DataFrame({"time": [1], "x": "a"})})
    for draw in (views.explore(result).pane, lambda: views.pane(result)):
        with pytest.raises(DataError, match="no signals, ranking, tracks or positions"):
            draw()


def test_months_of_real_readings_keep_their_peaks_in_few_points():
    table = cerlab.read_table(real_data("wastewater/gecco2018/1_gecco2018_water_quality.csv"), zone="Europe/Berlin")
    plant = Ontology.read().with_plant("GECCO", Barrier("network", "Outlet", {"pH": "pH"}))
    result = plant.with_event("PhDrop", "when pH < median(pH, 12h) - 0.5 for 5m").recognize(Mapping(table))
    assert result.end - result.start > timedelta(days=90)
    bench = views.explore(result)
    bench.zoom(None)
    [panel] = panels(bench).values()
    *_, points = rows(panel, "line")
    drawn, valid = [point["y"] for point in points], result.readings["value"]
    assert len(points) < 500 and (min(drawn), max(drawn)) == pytest.approx((valid.min(), valid.max()))


def test_a_workbench_gains_its_pane_when_the_rules_first_read_a_signal():
    bench = views.explore(pumps("threshold(limit, 25)."))
    assert bench.linked.pane is None
    bench.edit("high when flow > 25.")
    assert any("flow" in title for title in panels(bench))


def test_many_fluents_with_no_episode_are_counted_together():
    never = " ".join(f"over{limit} when flow > {limit}." for limit in (50, 60, 70, 80))
    counts = views.explore(pumps(f"high when flow > 25. {never}")).summary.value
    assert "1 high  ·  4 fluents with no episode" in counts and "over50" not in counts


def visits(times, flows):
    """Results of each engine, which have episodes where the flow is over 25."""
    table = pl.DataFrame({"time": times, "flow": flows})
    high = table.filter(pl.col("flow") > 25)
    reads = table.select("time", entity=pl.lit("Ada"), primitive=pl.lit("cup"))
    return [
        cerlab.recognize(cerlab.Rules("high when flow > 25."), cerlab.signals(table)),
        topk.recognize(topk.Catalog.build(STAGES), reads, window=1, step=1),
        esp.Pipeline({"Next": esp.Task(esp.and_then, "A", "B", within=2)}).recognize({"A": high, "B": table}),
    ]


def test_data_in_bursts_opens_on_one_and_steady_data_whole():
    flows = ([10] * 10 + [30] * 10) * 2
    for result in visits([*range(20), *range(100_000, 100_020)], flows):
        low, high = views.explore(result).linked.zoom
        assert high - low < 100
    for result in visits(list(range(0, 4000, 100)), flows):
        assert views.explore(result).linked.zoom is None
