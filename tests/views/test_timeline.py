from datetime import UTC, date, datetime, timedelta

import altair as alt
import numpy as np
import polars as pl
import pytest

import cerlab
from cerlab import views
from cerlab.views.axis import TimeAxis
from cerlab.views.lanes import MAX_BARS, MAX_ROWS
from tests.views.cases import NAMES, NOON, bars, drives, oven, texts


def drawn(chart, *fields):
    return [tuple(bar[field] for field in fields) for bar in bars(chart)]


def test_a_result_becomes_a_valid_altair_chart():
    chart = views.timeline(oven(20, 40, 20, 40, 40))
    assert isinstance(chart, alt.LayerChart)
    assert chart.to_dict(validate=True)
    assert drawn(chart, "row", "x", "open") == [("oven", 11, False), ("oven", 31, True)]
    assert drawn(chart, "tip") == [("hot(oven)\nfrom 11\nto 21\nlasting 10",), ("hot(oven)\nfrom 31, still open",)]


def test_an_episode_that_begins_with_the_last_event_has_a_visible_open_bar(tmp_path):
    chart = views.timeline(oven(20, 20, 40))
    assert all(x2 > x for x, x2 in drawn(chart, "x", "x2"))
    assert "still open" in texts(views.save(chart, tmp_path / "a.svg"))


def test_a_dict_gives_each_frame_a_row_even_if_it_is_empty(tmp_path):
    frames = {"b": pl.DataFrame({"time": [1, 5]}), "a": pl.DataFrame({"start": [2.5], "end": [4]})}
    chart = views.timeline(frames | {"none": pl.DataFrame({"time": []})})
    assert drawn(chart, "row", "x", "x2") == [("b", 1, 1), ("b", 5, 5), ("a", 2.5, 4)]
    assert texts(views.save(chart, tmp_path / "a.svg"))[-3:] == ["b", "a", "none"]


def test_columns_choose_rows_and_colors_and_overlapping_colors_get_lanes():
    frame = pl.DataFrame({"start": [0, 5], "end": [9, 7], "who": ["x", "x"], "what": ["eat", "talk"]}).to_pandas()
    assert len(set(drawn(views.timeline(frame, row="who", color="what"), "lane"))) == 2
    assert drawn(views.timeline(frame, row="what"), "row") == [("eat",), ("talk",)]


def test_dates_and_odd_columns_are_drawn():
    frame = pl.DataFrame({"time": [date(2025, 1, 2)], "^a.*$": [1.5], "wait": [timedelta(hours=1)], "list": [[1]]})
    assert drawn(views.timeline(frame), "tip") == [("at 2025-01-02\n^a.*$: 1.5\nwait: 1h",)]


def test_axis_and_tooltip_keep_and_name_the_zone(tmp_path):
    frame = pl.DataFrame({"start": [NOON], "end": [NOON + timedelta(hours=3)]})
    chart = views.timeline(frame.with_columns(pl.all().dt.convert_time_zone("Europe/Athens")))
    shown = texts(views.save(chart, tmp_path / "a.svg"))
    assert (*shown[:2], shown[-1]) == ("14:00", "15 Jan 2025", "Time (Europe/Athens)")
    assert "from 2025-01-15 14:00:00 EET" in bars(chart)[0]["tip"]


def test_an_episode_across_a_change_of_clocks_keeps_its_length(tmp_path):
    start = datetime(2025, 10, 26, 0, 50, tzinfo=UTC)
    frame = pl.DataFrame({"start": [start], "end": [start + timedelta(minutes=20)]})
    chart = views.timeline(frame.with_columns(pl.all().dt.convert_time_zone("Europe/Berlin")))
    [(x, x2, tip)] = drawn(chart, "x", "x2", "tip")
    assert x2 - x == 20 * 60_000
    assert "02:50:00 CEST" in tip and "02:10:00 CET" in tip
    assert "Time (UTC+02:00)" in texts(views.save(chart, tmp_path / "a.svg"))


@pytest.mark.parametrize(
    ("zone", "days", "title"),
    [("Europe/Berlin", 30, "Europe/Berlin"), ("Europe/Berlin", 350, "UTC+01:00"), ("Europe/Moscow", 350, "UTC+04:00")],
)
def test_the_axis_is_named_for_its_zone_only_if_the_clocks_never_change_on_it(zone, days, title):
    winters = pl.Series([datetime(2014, 1, 1, tzinfo=UTC) + timedelta(days=day) for day in (0, days)])
    assert TimeAxis.of(winters.dt.convert_time_zone(zone)).title == f"Time ({title})"


def test_filters(sample):
    chart = views.timeline(
        sample, entities="van-02", fluents="highSpeed", between=("2025-01-15 07:00", "2025-01-15 08:00")
    )
    expected = sample["highSpeed"].filter(pl.col("start").dt.hour() < 8, vehicle="van-02")
    assert 0 < expected.height == len(bars(chart))


def test_a_fluent_has_one_color_however_it_is_drawn(sample):
    def colors(chart):
        return set(drawn(chart, "label", "color"))

    whole = colors(views.timeline(sample))
    assert colors(views.timeline(sample, fluents="dangerousDriving")) < whole
    assert colors(views.timeline(sample.intervals.reverse())) == whole
    assert whole <= {(layer["label"], layer["color"]) for layer in views.route_map(sample).overlay.layers}


def test_names_stay_text(tmp_path):
    assert set(NAMES) <= set(texts(views.save(views.timeline(drives(NAMES)), tmp_path / "a.svg")))


@pytest.mark.parametrize(("entities", "note"), [(3, "Pale bars merge"), (500, f"{MAX_ROWS} busiest of 500 rows")])
def test_many_intervals_are_thinned_and_no_global_setting_changes(entities, note, tmp_path):
    def settings():
        return [(one.active, dict(one.options)) for one in (alt.data_transformers, alt.renderers, alt.theme)]

    before, random = settings(), np.random.default_rng(1)
    start = random.integers(0, 10**7, 20_000)
    chart = views.timeline(
        pl.DataFrame({"who": random.integers(0, entities, 20_000).astype(str), "start": start, "end": start + 9})
    )
    assert 1000 < len(bars(chart)) <= MAX_BARS
    assert any(note in text for text in texts(views.save(chart, tmp_path / "a.svg")))
    assert settings() == before


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ([1], {}, "must be a Polars or pandas frame"),
        (pl.DataFrame({"when": [1]}), {}, "needs a column 'start' or 'time'"),
        (pl.DataFrame({"time": ["noon"]}), {}, "must hold numbers, timestamps, dates or durations"),
        (pl.DataFrame({"start": [1], "end": [NOON]}), {}, "timestamps in UTC, but the rest has integer times"),
        (pl.DataFrame({"time": [1], "vehicle": [1]}), {"row": "vehicel"}, "Did you mean 'vehicle'"),
        (
            {"a": pl.DataFrame({"time": [1]}), "b": pl.DataFrame({"time": [NOON]})},
            {},
            "timestamps in UTC, but the rest has integer times",
        ),
        (pl.DataFrame({"time": [NOON]}), {"between": (1, 2)}, "two timestamps"),
        (pl.DataFrame({"time": [1]}), {"between": (2, 1)}, "the earlier first"),
        ({"hot": pl.DataFrame({"time": [1]})}, {"fluents": "hots"}, "Did you mean 'hot'"),
    ],
)
def test_bad_input_is_named(source, options, message):
    with pytest.raises(cerlab.CerlabError, match=message):
        views.timeline(source, **options)


def test_live_redraws_and_shows_errors_in_place():
    view = views.live(lambda n: views.timeline(pl.DataFrame({"time": [12 // n]})), n=(0, 5, 1, 2))
    view.controls["n"].value = 3
    assert drawn(view.chart, "x") == [(4,)]
    view.controls["n"].value = 0
    assert "ZeroDivisionError" in view.message.value and drawn(view.chart, "x") == [(4,)]
    view.controls["n"].value = 1
    assert view.message.value == ""


def test_offsets_may_be_negative_fractional_or_longer_than_a_day(tmp_path):
    frame = pl.DataFrame({"time": [timedelta(seconds=-1.5), timedelta(seconds=1), timedelta(hours=30)]})
    assert drawn(views.timeline(frame), "tip") == [("at -0:00:01.500",), ("at 0:00:01",), ("at 30:00:00",)]
    shown = texts(views.save(views.timeline(frame, between=("-2s", "2s")), tmp_path / "a.svg"))
    assert {"-0:00:01", "0:00:00", "0:00:01"} <= set(shown)
    assert "0:00:01.800" in texts(views.save(views.timeline(frame, between=("1s", "2s")), tmp_path / "a.svg"))


def test_a_decimal_end_beside_an_integer_start_is_not_cut_and_nan_is_open():
    chart = views.timeline(pl.DataFrame({"start": [1, 5], "end": [2.5, float("nan")]}))
    assert drawn(chart, "tip") == [("from 1.0\nto 2.5\nlasting 1.5",), ("from 5.0, still open",)]
