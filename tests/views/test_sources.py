"""What the views take: any result, frames where that can work, and nothing else."""

import contextlib
import json
from functools import partial

import polars as pl
import pytest

import cerlab
from cerlab import esp, views
from cerlab.views import ranks, scaling, signals, tracks
from tests.views.cases import Spells, bars, drives, oven

DAY = (20, 35, 20, 35, 50, 20, 50, 20, 28, 20)
SPANS = pl.DataFrame({"start": [1], "end": [5]})


def figures(table):
    return table.select("fluent", "labeled", "detected", "matched").rows()


def test_a_result_without_rules_is_drawn_scored_compared_swept_and_saved(tmp_path):
    result, labels = Spells(), pl.DataFrame({"room": ["a", "b"], "start": [22, 0], "end": [25, 4]})
    assert [bar["row"] for bar in bars(views.timeline(result))] == ["a", "a", "b"]
    assert figures(views.score(result, labels)) == [("loud", 2, 3, 1)]
    assert views.compare(result, Spells(1))["change"].to_list() == ["lost", "same", "same"]
    swept = views.sweep(result, limit=[0, 2], labels=labels).sel(fluent="loud")
    assert (swept["duration"].values.tolist(), swept["f1"].values.tolist()) == ([55, 10], pytest.approx([0.4, 2 / 3]))
    assert pl.read_csv(views.save(result, tmp_path / "a.csv"))["room"].to_list() == ["a", "a", "b"]
    page = views.report(result, tmp_path / "a.html").read_text(encoding="utf-8")
    assert "<td>limit</td><td>Limit</td><td>0</td><td>dB</td>" in page and "<h2>Rules" not in page


def test_a_result_without_rules_is_explored():
    bench = views.explore(Spells())
    assert "Rules" not in bench.tabs.pages and bench.settings["rules"] is None
    bench.pin()
    bench.controls["limit"].value = 1
    bench.select("loud", "a", at=5)
    assert "It is quiet" in json.loads(bench.linked.frame)["why"] and bench.message.value == ""
    names = {"Spells": Spells}
    exec(bench.code, names)
    assert names["tuned"].params == {"limit": 1}
    with pytest.raises(cerlab.CerlabError, match="could be edited"):
        bench.edit("threshold(limit, 1).")
    with pytest.raises(cerlab.CerlabError, match="Did you mean 'fluents'"):
        bench.filter(fluent="loud")


def test_frames_of_a_result_score_as_it_does(sample):
    labels = sample.rerun({"speedLimit": 100})["highSpeed"].select("vehicle", "start", "end", cause=pl.lit("haste"))
    labels = labels.filter(pl.col("vehicle") != "van-02")
    expected = views.score(sample, labels, fluent="highSpeed")
    assert 0 < expected["matched"].item() < expected["detected"].item()
    for frame in (sample.intervals, sample["highSpeed"], sample["highSpeed"].to_pandas(), sample["highSpeed"].lazy()):
        assert views.score(frame, labels, fluent="highSpeed").equals(expected)


def test_frames_of_a_result_compare_as_it_does():
    old, new = oven(*DAY), oven(*DAY, limit=40)
    expected = views.compare(old, new)
    assert views.compare(old.intervals, new.intervals).equals(expected)
    for pair in [(old["hot"], new["hot"]), (old, new["hot"]), (old["hot"], new)]:
        assert views.compare(*pair).select("change", "start").equals(expected.select("change", "start"))
    for source, baseline in [(new.intervals, old), (new, old.intervals), (new["hot"], old["hot"])]:
        marked = [(bar["row"], bar["change"]) for bar in bars(views.timeline(source, baseline=baseline))]
        assert marked == [("oven", "lost"), ("oven", "changed"), ("oven", None)]


def test_a_track_whose_records_overlap():
    track = esp.filter(pl.DataFrame({"start": [0, 1, 50], "end": [100, 3, 60], "speaker": ["a", "a", "b"]}))
    labels = pl.DataFrame({"start": [2, 20, 52], "end": [4, 30, 55], "speaker": "a"})
    assert figures(views.score(track, labels, overlap=0)) == [("episode", 3, 3, 2)]
    assert figures(views.score(track, labels, fluent="talk", by=[], overlap=0)) == [("talk", 3, 3, 3)]
    assert views.compare(track, track)["change"].to_list() == ["same"] * 3


def test_instants_find_the_labels_that_cover_them():
    assert figures(views.score(pl.DataFrame({"time": [1, 5]}), SPANS)) == [("episode", 1, 2, 1)]


def test_the_kinds_of_an_ontologys_episodes_are_its_fluents():
    found = pl.DataFrame({"kind": ["Rain", "Fault"], "barrier": "inlet", "start": 0, "detected": [2, 3], "end": 9})
    labels = pl.DataFrame({"kind": ["Rain", "Spill"], "barrier": "inlet", "start": 1, "detected": 1, "end": 5})
    assert figures(views.score(found, labels)) == [("Rain", 1, 1, 1), ("Spill", 1, 0, 0)]
    assert figures(views.score(found, labels.drop("barrier"))) == [("Rain", 1, 1, 1), ("Spill", 1, 0, 0)]
    assert figures(views.score(found, SPANS, fluent="Fault")) == [("Fault", 1, 1, 1)]


def test_decimal_labels_are_not_cut_to_the_integers_of_a_result():
    labels = pl.DataFrame({"unit": "oven", "start": [10.25], "end": [15.5]})
    assert views.score(oven(*DAY), labels).select("matched", "delay").rows() == [(1, 0.75)]


def test_a_result_with_decimal_times_is_drawn_against_one_with_integers():
    readings = pl.DataFrame({"unit": "oven", "celsius": [40, 20, 20], "time": [1.0, 11.0, 11.5]})
    chart = views.timeline(oven(40, 20).rerun(events={"reading": readings}), baseline=oven(40, 20))
    assert [(bar["x"], bar["x2"], bar["change"]) for bar in bars(chart)] == [(1, 11, None)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: views.score(drives(), drives().intervals.select("start", "end")), "pass fluent= one of"),
        (lambda: views.score(oven(*DAY).intervals, SPANS), "in by="),
        (lambda: views.score(SPANS, SPANS, tolerance="10s"), "tolerance must be an integer"),
        (lambda: views.score(SPANS, SPANS.rename({"end": "ends"})), "Did you mean 'ends'"),
        (lambda: views.score(SPANS, SPANS, by="who"), "no column 'who'"),
        (lambda: views.timeline(oven(*DAY), baseline=oven(*DAY, limit=0)["hot"].with_columns(unit=1)), "`args`"),
        (lambda: views.player(Spells(), window=4, step=2), "result of cerlab.recognize"),
        (lambda: views.route_map(Spells()), "needs positions"),
        (lambda: views.sweep(SPANS, limit=[1]), "A frame can be passed to views.timeline"),
    ],
)
def test_what_cannot_work_says_what_to_pass(call, message):
    with pytest.raises(cerlab.CerlabError, match=message):
        call()


PLACES = pl.DataFrame({"lat": [50.0], "lon": [10.0]})


def map_with(option, given):
    return views.route_map(PLACES, **{option: given})


VIEWS = {
    "timeline": views.timeline,
    "timeline baseline": lambda given: views.timeline(Spells(), baseline=given),
    "route_map": views.route_map,
    "route_map layers": lambda given: views.route_map(PLACES, layers=[given]),
    **{f"route_map {name}": partial(map_with, name) for name in ("fixes", "roads", "zones")},
    "hotspots": views.hotspots,
    "explore": views.explore,
    "explore labels": lambda given: views.explore(Spells(), labels=given),
    "player": partial(views.player, window=4, step=2),
    "query_times": lambda given: views.query_times(given, [4], step=2),
    "compare": lambda given: views.compare(given, SPANS),
    "compare result": lambda given: views.compare(SPANS, given),
    "score": lambda given: views.score(given, SPANS),
    "score labels": lambda given: views.score(SPANS, given),
    "sweep": partial(views.sweep, limit=[1]),
    "sweep grid": lambda given: views.sweep(Spells(), given),
    "sweep_chart": views.sweep_chart,
    "ranking": lambda given: views.ranking(given, "highSpeed"),
    "report": lambda given: views.report(given, "a.html"),
    "report path": lambda given: views.report(Spells(), given),
    **{f"save {suffix}": partial(views.save, path=f"a{suffix}") for suffix in (".png", ".html", ".csv", ".geojson")},
    "show": views.show,
    "live": views.live,
    "live chart": lambda given: views.live(lambda: given),
    "pane": views.pane,
    "fit": lambda given: views.fit(given, SPANS),
    "ranks.over_time": ranks.over_time,
    "ranks.evidence": ranks.evidence,
    "ranks.explore": lambda given: ranks.explore(given, given),
    "ranks.costs": ranks.costs,
    "scaling.by_cores": lambda given: scaling.by_cores(given, "a", "b"),
    "signals.shaded": signals.shaded,
    "signals.shaded episodes": lambda given: signals.shaded(pl.DataFrame({"time": [1, 2], "flow": 3}), given),
    "tracks.matches": lambda given: tracks.matches(given, SPANS),
    "tracks.matches output": lambda given: tracks.matches({"A": SPANS}, given),
}


@pytest.mark.parametrize("name", VIEWS)
def test_every_view_works_or_refuses_in_its_own_words(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    odd_frames = [pl.DataFrame(), pl.DataFrame({"x": [1]}), pl.DataFrame({"start": ["a"], "time": ["b"]})]
    for given in [SPANS, SPANS.to_pandas(), SPANS.clear(), *odd_frames, {"a": SPANS}, {}, None, "text", [1], Spells()]:
        with contextlib.suppress(cerlab.CerlabError):
            VIEWS[name](given)
    for given in (3.5, object(), Spells):
        with pytest.raises(cerlab.CerlabError):
            VIEWS[name](given)


def test_every_public_view_is_tried():
    assert set(views.__all__) - {"style", "recognize_file"} <= {name.split()[0] for name in VIEWS}
