"""Finding one's way in the workbench: the list, the linked views, the filters and the editor."""

import json
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from cerlab import fleet, views
from cerlab.views import lanes, linked, listing
from tests.needs import real_data
from tests.views.cases import HOT, NOON, bars, drives, oven, trips_in_a_year
from tests.views.test_workbench import DAY, frame, press


@pytest.fixture(scope="module")
def months():
    return trips_in_a_year()


def do(bench, kind, **details):
    """Sends what the browser would."""
    shown = frame(bench)
    message = {"kind": kind, "revision": shown["revision"], "move": shown["move"]} | details
    bench.linked._handle_custom_msg(message, [])


def listed(bench, column):
    return [row[column] for row in frame(bench)["list"]["rows"]]


def days(bench):
    """The days after the first on which the timeline's span begins and ends."""
    return [round((time - NOON) / timedelta(days=1)) for time in bench.linked.zoom]


def routes(bench):
    layers = json.loads(bench.linked.ground)["layers"]
    return sum(len(layer["paths"]) for layer in layers if layer["label"] == "route")


def test_sparse_data_opens_on_its_busiest_stretch_and_lists_everything(months):
    bench = views.explore(months)
    assert (days(bench), routes(bench), frame(bench)["lanes"]["rows"]) == ([200, 200], 1, ["van 10"])
    assert len(listed(bench, "id")) == 4 and "2 of 4 episodes in view" in frame(bench)["navigation"]["status"]
    do(bench, "all")
    assert (bench.linked.zoom, routes(bench), frame(bench)["lanes"]["rows"]) == (None, 4, ["van 2", "van 10"])
    do(bench, "back")
    do(bench, "jump", share=0.9)
    assert days(bench) == [360, 360]


def test_dense_data_opens_whole(sample):
    assert views.explore(sample).linked.zoom is None


def test_a_static_timeline_has_no_empty_row(months):
    assert views.timeline(months).to_dict()["layer"][0]["encoding"]["y"]["scale"]["domain"] == ["van 2", "van 10"]


def test_choosing_takes_every_view_to_an_episode_and_one_step_leads_back(months):
    bench = views.explore(months)
    do(bench, "viewport", viewport=bench.linked.viewport | {"bounds": [[49, 10], [51, 12]]})
    before = bench.linked.viewport
    do(bench, "go", id=listed(bench, "id")[0])
    shown = frame(bench)
    assert (days(bench), routes(bench), bench.selected["args"]) == ([0, 0], 1, ["van 2"])
    assert shown["overlay"]["picked"] == shown["list"]["picked"] >= 0 and "van 2" in shown["why"]
    assert "bounds" not in bench.linked.viewport
    visited = []
    for step in [bench.previous, *[bench.next] * 4, bench.previous]:
        step()
        visited.append(frame(bench)["list"]["number"])
    assert visited == [0, 1, 2, 3, 3, 2]
    bench.back()
    assert bench.linked.viewport == before and not frame(bench)["navigation"]["canGoBack"]


def test_the_list_sorts_and_next_follows_its_order(months):
    bench = views.explore(months)
    do(bench, "sort", by="entity")
    assert listed(bench, "entity") == ["van 2", "van 2", "van 10", "van 10"]
    do(bench, "sort", by="length")
    assert listed(bench, "length") == ["30 s", "10 s", "10 s", "10 s"]
    bench.next()
    assert bench.selected["end"] - bench.selected["start"] == timedelta(seconds=30)
    bench.next()
    assert days(bench) == [0, 0]
    do(bench, "sort", by="length")
    assert listed(bench, "length")[-1] == "30 s"


def test_the_browser_gets_one_page_which_follows_the_selection():
    bench = views.explore(oven(*[50, 20] * 120))
    assert len(listed(bench, "id")) == listing.PAGE
    bench.select("hot", "oven", at=2385)
    assert (frame(bench)["list"]["first"], frame(bench)["list"]["number"]) == (90, 119)
    do(bench, "page", step=-1)
    assert listed(bench, "start")[0] == "1201"
    bench.set(limit=60)
    bench.next()
    assert (frame(bench)["list"]["first"], listed(bench, "id"), bench.selected) == (0, [], None)


def test_a_late_message_of_the_browser_changes_nothing(months):
    bench = views.explore(months)
    old, viewport = frame(bench), bench.linked.viewport
    do(bench, "go", id=listed(bench, "id")[0])
    do(bench, "viewport", viewport=viewport, move=old["move"])
    bench.set(speedLimit=91)
    do(bench, "go", id=listed(bench, "id")[1], revision=old["revision"])
    assert days(bench) == [0, 0]


def test_a_zoom_brings_back_the_bars_that_were_merged(monkeypatch):
    monkeypatch.setattr(lanes, "MAX_BARS", 10)
    bench = views.explore(oven(*[50, 20] * 20))
    assert "merge" in frame(bench)["lanes"]["notes"][0]
    do(bench, "viewport", viewport={"zoom": [0, 95]})
    assert [bar["x"] for bar in frame(bench)["timeline"]["datasets"]["bars"]] == [1, 21, 41, 61, 81]


def test_a_slider_sends_no_routes_and_changes_only_the_data_of_the_timeline(sample):
    bench, sent = views.explore(sample), []
    before = frame(bench)
    bench.linked.observe(lambda change: sent.append(change.name), ["ground", "backdrop", "beside", "explanation"])
    bench.controls["speedLimit"].value = 130
    after = frame(bench)
    assert sent == ["beside"] and len(after["lanes"]["rows"]) < len(before["lanes"]["rows"])
    assert after["timeline"] | {"datasets": None} == before["timeline"] | {"datasets": None}


def test_the_timeline_of_a_crowd_goes_ahead_of_a_frame_that_is_otherwise_the_same(sample, monkeypatch):
    def sent_by_a_slider():
        bench, sent = views.explore(sample, keep=False), []
        monkeypatch.setattr(bench.linked, "_send", lambda message, **_: sent.append(set(message["state"])))
        bench.controls["speedLimit"].value = 70
        return sent, frame(bench)

    [together], usual = sent_by_a_slider()
    monkeypatch.setattr(linked, "_CROWD", 0)
    assert sent_by_a_slider() == ([{"lanes"}, together - {"lanes"}], usual)


def test_the_views_refit_after_a_filter_and_after_clearing_it(months):
    bench = views.explore(months)
    do(bench, "viewport", viewport=bench.linked.viewport | {"bounds": [[49, 10], [51, 12]], "hide": ["town"]})
    bench.filter_page.lists["entities"].value = ["idle"]
    assert (days(bench), routes(bench), listed(bench, "id")) == ([100, 100], 1, [])
    assert (bench.settings["bounds"], bench.settings["hide"]) == (None, ["town"])
    press(bench, "Take the span in view")
    assert bench.settings["between"][0].date() == (NOON + timedelta(days=100)).date()
    press(bench, "Clear filters")
    assert (days(bench), len(listed(bench, "id"))) == ([200, 200], 4)
    assert [bench.filter_page.lists["entities"].value, *(field.value for field in bench.filter_page.times)] == [
        (),
        "",
        "",
    ]


@pytest.mark.parametrize(
    ("since", "until", "count"),
    [("2025-08-03", "2025-08-03", 2), ("2025-08-03 12:00:25", "", 2), ("", "2025-08-03T14:00:15+02:00", 2)],
)
def test_times_are_typed(months, since, until, count):
    bench = views.explore(months)
    for field, text in zip(bench.filter_page.times, (since, until), strict=True):
        field.value = text
    assert (len(listed(bench, "id")), bench.message.value, bench.linked.zoom) == (count, "", None)


@pytest.mark.parametrize(("text", "advice"), [("soon", "From must be a number"), ("900", "earlier than To")])
def test_a_time_that_is_refused_stays_to_be_corrected(text, advice):
    bench = views.explore(oven(*DAY))
    since, _ = bench.filter_page.times
    since.value = text
    assert advice in bench.message.value and (since.value, bench.settings["between"]) == (text, None)
    since.value = "45"
    assert (bench.message.value, listed(bench, "start")) == ("", ["31", "61"])


def test_a_time_that_the_clocks_repeat_is_shown_with_its_offset():
    start = datetime(2025, 10, 26, 1, 29, tzinfo=UTC).astimezone(ZoneInfo("Europe/Vienna"))
    result = drives(speeds=[80, 95, 80] * 9, start=start)
    bench = views.explore(result, between=("2025-10-26 01:30+00:00", "2025-10-26 01:31+00:00"))
    assert bench.filter_page.times[0].value == "2025-10-26 02:30:00+01:00"


def test_an_error_in_the_rules_is_marked_and_stays_while_it_is_being_fixed():
    bench = views.explore(oven(*DAY))
    bench.editor.value = wrong = HOT.replace("C =< L.", "C =< >.")
    press(bench, "Apply rules")
    column = wrong.split("\n")[2].index(">.") + 1
    assert bench.editor.mark == (3, column)
    bench.editor.value = "% a comment\n" + wrong
    bench.controls["limit"].value = 40
    assert bench.editor.mark == (4, column) and "line 4" in bench.message.value
    bench.editor.value = "% a comment\n" + HOT
    assert bench.editor.mark == (4, 0) and "line 4" in bench.message.value
    press(bench, "Apply rules")
    assert (bench.editor.mark, bench.message.value) == ((0, 0), "")


@pytest.mark.filterwarnings("ignore::cerlab.CerlabWarning")
def test_the_real_envirocar_file_opens_on_a_trip_and_each_episode_is_one_step_away():
    bench = views.explore(fleet.recognize(fleet.read_gps(real_data("gps/envirocar/envirocar_points.csv"))))
    first, last = bench.linked.zoom
    assert last - first < timedelta(hours=1) and len(bars(bench.timeline())) == 5
    do(bench, "go", id=listed(bench, "id")[-1])
    first, last = bench.linked.zoom
    assert first.date().isoformat() == "2020-03-25" and last - first < timedelta(minutes=30)
