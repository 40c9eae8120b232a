import json
from datetime import timedelta
from zoneinfo import ZoneInfo

import ipywidgets
import polars as pl
import pytest

import cerlab
from cerlab import views
from tests.views.cases import HOT, NOON, bars, drives, oven, texts

DAY = (20, 35, 20, 35, 50, 20, 50, 20)


def frame(bench):
    return json.loads(bench.linked.frame)


def press(widget, label):
    if isinstance(widget, ipywidgets.Button) and widget.description == label:
        widget.click()
    for child in getattr(widget, "children", ()):
        press(child, label)


def test_every_parameter_has_a_slider_with_label_and_unit(sample):
    controls = views.explore(sample).controls
    assert set(controls) == set(sample.params) > {"stationRadius", "hardCornering"}
    assert controls["speedLimit"].description == "Speed limit (km/h)"


def test_a_long_duration_is_shown_in_a_unit_that_suits_it():
    rules = cerlab.Rules("threshold(span, 3d). high when mean(x, span) > 1.")
    bench = views.explore(cerlab.recognize(rules, cerlab.signals(pl.DataFrame({"time": [NOON], "x": 2}))))
    assert bench.controls["span"].description == "Span: 3 d"
    bench.set(span="6h")
    assert bench.controls["span"].description == "Span: 6 h"


def test_a_slider_recognizes_again_and_leaves_the_first_result_alone():
    result = oven(*DAY)
    bench = views.explore(result)
    bench.controls["limit"].value = 40
    assert (bench.params, bench.result.intervals.height, result.intervals.height) == ({"limit": 40}, 2, 3)
    assert "overlay" not in frame(bench)


def test_a_mistake_in_the_rules_shows_in_place_and_keeps_the_result():
    bench = views.explore(oven(*DAY))
    bench.editor.value = HOT.replace("C > L.", "C > <b>.")
    assert "cerlab-stale" in bench._dom_classes
    press(bench, "Apply rules")
    assert "line 2" in bench.message.value and "<b>" not in bench.message.value
    assert bench.result.intervals.height == 3 and "cerlab-stale" in bench._dom_classes
    bench.editor.value = HOT.replace("limit, 30", "limit, 40")
    press(bench, "Apply rules")
    assert (bench.controls["limit"].value, bench.result.intervals.height, bench.message.value) == (40, 2, "")


def test_unapplied_edits_survive_sliders():
    bench = views.explore(oven(*DAY))
    bench.editor.value = draft = HOT + "% a draft"
    bench.controls["limit"].value = 40
    bench.set(limit=41)
    assert bench.editor.value == draft and "edited rules" in bench.message.value


def test_edited_rules_bring_their_own_sliders_and_keep_the_others():
    bench = views.explore(oven(*DAY))
    bench.set(limit=40)
    bench.edit(HOT.replace("C > L.", "C > L, threshold(top, M), C < M.") + "threshold(top, 45).")
    assert bench.params == {"limit": 40, "top": 45} and bench.result.intervals.is_empty()
    bench.controls["top"].value = 60
    assert bench.result.intervals.height == 2
    bench.edit(HOT)
    assert list(bench.controls) == ["limit"]


def test_the_selection_follows_its_episode_and_shows_signal_and_threshold():
    bench = views.explore(oven(*DAY))
    bench.select("hot", "oven", at=35)
    bench.controls["limit"].value = 40
    assert [bar["x"] for bar in frame(bench)["timeline"]["datasets"]["bars"] if bar["picked"]] == [41]
    assert "reading" in frame(bench)["why"]
    _, signal, threshold, _ = frame(bench)["signals"]["vconcat"][0]["layer"]
    assert {"at": 40, "value": 50} in signal["data"]["values"] and threshold["data"]["values"][0]["value"] == 40
    bench.controls["limit"].value = 60
    assert bench.selected is None


def test_a_pinned_baseline_shows_what_was_lost_and_why():
    bench = views.explore(oven(*DAY))
    press(bench, "Pin baseline")
    bench.controls["limit"].value = 40
    assert bench.changes["change"].to_list() == ["lost", "changed"]
    assert "2 hot (1 lost, 1 changed)" in bench.summary.value
    bench.select("hot", "oven", at=15)
    assert "35" in frame(bench)["why"] and "40" in frame(bench)["why"]


@pytest.mark.parametrize("pinned", [False, True])
def test_the_code_reproduces_what_is_on_screen(sample, pinned):
    bench = views.explore(sample, baseline=sample if pinned else None, credit="Simulated")
    bench.edit(sample.rules.text.replace("Speed > Limit", "Speed > Limit + 5") + '% """ \\n "')
    bench.set(speedLimit=70)
    bench.filter(entities=["van-01", "van-02"], fluents=["highSpeed", "dangerousDriving"])
    low, high = bench.linked.episodes.domain
    bench.linked.viewport = {"zoom": [low, (low + high) / 2], "bounds": [[48.5, 15], [48.7, 15.3]], "hide": ["station"]}
    exec(bench.code, names := {"sample": sample})
    assert names["tuned"].intervals.equals(bench.result.intervals)
    assert names["timeline"].to_dict() == bench.timeline().to_dict() and bars(names["timeline"])
    assert names["route_map"].to_svg() == bench.route_map().to_svg()


def test_the_export_button_writes_what_is_on_screen_and_overwrites_nothing(sample, tmp_path):
    bench = views.explore(sample, entities="van-02", folder=tmp_path)
    press(bench, "Export")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["map-1.pdf", "timeline-1.pdf"]
    first, second = (bench.export("svg")[0] for _ in range(2))
    assert first != second and "van-02" in texts(first) and "van-01" not in texts(first)


def test_the_filter_controls_and_python_agree_in_the_zone_of_the_data():
    result = drives(["a", "b"], speeds=[95, 80] * 30, start=NOON.astimezone(ZoneInfo("Asia/Tokyo")))
    bench = views.explore(result, between=("2025-01-15 21:00", "2025-01-15 21:05"))
    entities, (since, until) = bench.filter_page.lists["entities"], bench.filter_page.times
    assert (since.value, until.value) == ("2025-01-15 21:00:00", "2025-01-15 21:05:00")
    entities.value = ["b"]
    assert [bar["row"] for bar in bars(bench.timeline())] == ["b"] * 16
    since.value = until.value = ""
    assert (bench.settings["between"], len(bars(bench.timeline()))) == (None, 30)


def test_the_short_form_has_sliders_an_editor_and_no_helpers_in_sight():
    table = pl.DataFrame({"time": [NOON + timedelta(minutes=10 * row) for row in range(len(DAY))], "celsius": DAY})
    text = (
        "threshold(limit, 30). threshold(hold, 10m).\nhot when mean(celsius, 5m) > limit or celsius > limit for hold."
    )
    bench = views.explore(cerlab.recognize(cerlab.Rules(text), cerlab.signals(table)))
    assert (bench.editor.value, bench.controls["hold"].description) == (text, "Hold: 10 min")
    assert bench.result.intervals.height == 3
    bench.controls["hold"].value = 1200
    assert bench.result.intervals.height == 1
    bench.editor.value = text.replace(" or ", " || ")
    press(bench, "Apply rules")
    assert "line 2" in bench.message.value and "Write &#x27;or&#x27;" in bench.message.value
    bench.edit(text + "\ncool when not hot.")
    assert bench.result.counts() == {"hot": 1, "cool": 4}  # Between readings the mean is unknown, and so is cool.
    assert "as last checked" not in bench.linked.frame + str(views.timeline(bench.result).to_dict())


@pytest.mark.parametrize(
    ("name", "value", "step"), [("speedLimit", 90, 1), ("speedLimit", 88.5, 0.5), ("hardBraking", 2.75, 0.05)]
)
def test_a_value_between_notches_gets_one_so_that_no_browser_rounds_it(name, value, step):
    bench = views.explore(drives().rerun({name: value}))
    assert (bench.controls[name].value, bench.controls[name].step) == (value, step)


def test_a_slider_that_was_not_moved_keeps_every_digit():
    bench = views.explore(drives().rerun({"speedLimit": 800 / 9}))
    bench.controls["speedLimit"].value += 1e-11
    bench.controls["hardBraking"].value = 4
    assert (bench.params["speedLimit"], bench.params["hardBraking"]) == (800 / 9, 4)
