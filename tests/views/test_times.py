"""Every kind of time in every view."""

import json

import polars as pl
import pytest

import cerlab
from cerlab import views
from cerlab.views import ranks, signals, tracks
from cerlab.views.display import to_svg
from tests.views.cases import HOT, KINDS, bars, texts

DAY = (20, 35, 20, 35, 50, 20, 50, 20, 28, 20)
pytestmark = pytest.mark.parametrize("kind", KINDS)
SECONDS = {"integer": 1, "decimal": 0.01, "timestamp": 1, "naive": 1, "date": 86400, "duration": 60}


def readings(kind):
    time, _ = KINDS[kind]
    return pl.DataFrame({"unit": "oven", "celsius": DAY, "time": [time(10 * n) for n in range(len(DAY))]})


def oven(kind):
    """Hot from 10 to 20, from 30 to 50, and from 60 to 70; with integers, one later."""
    return cerlab.recognize(cerlab.Rules(HOT), {"reading": readings(kind)})


def spans(kind, *pairs):
    time, _ = KINDS[kind]
    return pl.DataFrame({"start": [time(start) for start, _ in pairs], "end": [time(end) for _, end in pairs]})


def test_the_timeline_draws_and_filters(kind):
    time, _ = KINDS[kind]
    for source in (oven(kind), oven(kind)["hot"], spans(kind, (10, 20), (30, 50), (60, 70))):
        assert len(bars(views.timeline(source))) == 3
        chart = views.timeline(source, between=(time(25), time(55)))
        assert len(bars(chart)) == 1 and to_svg(chart)


def test_tooltips(kind):
    expected = {
        "integer": "from 10\nto 85\nlasting 75",
        "decimal": "from 0.1\nto 0.85\nlasting 0.75",
        "timestamp": "from 2025-01-15 12:00:10 UTC\nto 2025-01-15 12:01:25 UTC\nlasting 1 min 15 s",
        "naive": "from 2025-01-15 12:00:10\nto 2025-01-15 12:01:25\nlasting 1 min 15 s",
        "date": "from 2025-01-11\nto 2025-03-27\nlasting 75 d 0 h",
        "duration": "from 0:10:00\nto 1:25:00\nlasting 1 h 15 min",
    }
    assert [bar["tip"] for bar in bars(views.timeline(spans(kind, (10, 85))))] == [expected[kind]]


def test_score(kind):
    _, length = KINDS[kind]
    labels = spans(kind, (8, 15), (26, 45), (73, 79)).with_columns(unit=pl.lit("oven"))
    later = 1 if kind == "integer" else 0
    for found in (oven(kind), oven(kind).intervals, oven(kind)["hot"]):
        [row] = views.score(found, labels, fluent="hot").to_dicts()
        assert (row["matched"], row["delay"]) == (2, pytest.approx((3 + later) * SECONDS[kind]))
        assert views.score(found, labels, fluent="hot", tolerance=length(7))["matched"].item() == 3


def test_compare_and_sweep(kind):
    result = oven(kind)
    assert views.compare(result, result.rerun({"limit": 40}))["change"].to_list() == ["lost", "changed", "same"]
    durations = views.sweep(result, limit=[30, 40, 60])["duration"].sel(fluent="hot").values.tolist()
    assert durations == pytest.approx([40 * SECONDS[kind], 20 * SECONDS[kind], 0])


def test_the_workbench_explains_filters_exports_and_writes_its_code(kind, tmp_path):
    time, _ = KINDS[kind]
    result = oven(kind)
    bench = views.explore(result, baseline=result, folder=tmp_path)
    bench.select("hot", "oven", at=time(45))
    bench.controls["limit"].value = 40
    frame = json.loads(bench.linked.frame)
    assert "50" in frame["why"] and "does not hold" not in frame["why"] and to_svg(frame["signals"])
    bench.filter_page.times[1].value = str(time(45))
    assert (bench.message.value, len(bars(bench.timeline()))) == ("", 2)
    low, high = bench.linked.episodes.domain
    bench.linked.viewport = {"zoom": [(low + high) / 2, high]}
    names = {"result": result}
    exec(bench.code, names)
    bench.linked.select(None)  # The code draws no highlight.
    assert len(bars(bench.timeline())) == 1 and bars(names["timeline"]) == bars(bench.timeline())
    assert all(path.stat().st_size for suffix in (".svg", ".html", ".csv", ".parquet") for path in bench.export(suffix))


@pytest.mark.parametrize("delayed", [0, 0.6])
def test_a_replay_ends_at_the_batch_result(kind, delayed):
    _, length = KINDS[kind]
    player = views.player(oven(kind), window=length(45), step=length(15), delayed=delayed, queries=1)
    player.restart()
    player.advance(100)
    assert "Finished" in player.status.value and player.monitor.late_count == 0
    assert player.monitor.result.intervals.equals(oven(kind).intervals)
    assert delayed or player.corrections.is_empty()


def test_query_times(kind):
    _, length = KINDS[kind]
    assert len(views.query_times(oven(kind), [length(30)], step=length(15)).data["values"]) == 2


def test_tracks_signals_and_ranks(kind, tmp_path):
    time, _ = KINDS[kind]
    shots = spans(kind, (0, 30), (30, 90)).with_columns(name=pl.Series(["wide", "close"]))
    ranked = readings(kind).select("time", rank=1, entity="unit", event=pl.lit("bake"), score=0.5)
    truth = shots.with_columns(entity=pl.lit("oven"), event=pl.lit("bake"))
    charts = {
        "close": tracks.matches({"Shots": shots}, shots[1:], label="name", between=(time(0), time(90))),
        "hot": signals.shaded(readings(kind), oven(kind), between=(time(0), time(90))),
        "oven: bake": ranks.over_time(ranked, truth),
    }
    for word, chart in charts.items():
        shown = texts(views.save(chart, tmp_path / "a.svg"))
        assert word in shown
        assert kind != "duration" or {"Time (h:mm:ss)", "1:00:00"} <= set(shown)
