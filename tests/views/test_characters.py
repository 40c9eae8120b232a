"""Names with control characters and emoji, which the converter behind the figures cannot take as they are."""

import altair as alt
import polars as pl
import pytest

import cerlab
from cerlab import esp, topk, views
from cerlab.views import display, signals
from tests.views.cases import NOON, drives, texts

CONTROLS = "".join(map(chr, [*range(32), *range(127, 160), 0xFFFE, 0xFFFF]))
ODD = ["lot\x1d7", "lot\x0b7", "van 🚚", "🚚" * 60, "a" + "🚐" * 60, "👨‍👩‍👧 ⛽", CONTROLS]


@pytest.fixture(scope="module")
def odd():
    return drives(ODD)


def figures(result):
    readings = pl.DataFrame({"time": NOON, "signal": ODD, "value": 1.0})
    return {
        "timeline": views.timeline(result, title="\ud83d" + CONTROLS),
        "map": views.route_map(result, credit=" ".join(ODD[:3]), layers={CONTROLS: result.stations}),
        "signals": signals.shaded(readings),
    }


@pytest.mark.parametrize("view", ["timeline", "map", "signals"])
def test_odd_names_give_the_figure_in_every_format_and_stay_distinct(odd, view, tmp_path):
    figure = figures(odd)[view]
    for suffix, beginning in [("png", b"\x89PNG"), ("pdf", b"%PDF"), ("html", b"<!")]:
        assert views.save(figure, tmp_path / f"a.{suffix}").read_bytes().startswith(beginning)
    shown = " ".join(texts(views.save(figure, tmp_path / "a.svg")))
    assert all(name in shown for name in ["lot«1D»7", "lot«0B»7", "van 🚚"])


def test_a_long_name_is_shortened_between_its_emoji(odd, tmp_path):
    [label] = [text for text in texts(views.save(views.timeline(odd), tmp_path / "a.svg")) if "🚐" in text]
    assert set(label) == set("a🚐…")


def test_a_pdf_has_labels_with_emoji_as_a_picture_and_is_otherwise_drawn(tmp_path):
    def has_picture(name):
        return b"/Subtype /Image" in views.save(views.timeline(drives([name])), tmp_path / "a.pdf").read_bytes()

    assert (has_picture("van ⛽"), has_picture("van © 1 ≥ 0")) == (True, False)


def test_a_chart_of_your_own_can_filter_on_such_a_name(tmp_path):
    chart = alt.Chart(pl.DataFrame({"a\x1d": "x", "name": ODD[:2]})).mark_text().encode(text="name", y="a\x1d:N")
    shown = texts(views.save(chart.transform_filter(alt.datum.name == ODD[0]), tmp_path / "a.svg"))
    assert sorted(shown) == ["a«1D»", "lot«1D»7", "x"]


def test_the_picture_in_the_notebook_is_drawn(odd):
    assert display.as_png(views.timeline(odd)).data.startswith(b"\x89PNG")


def test_the_panes_of_other_engines_and_the_player_take_such_names(odd, tmp_path):
    name = "a\x1d\x0b" + "🚚" * 40
    table = pl.DataFrame({"time": [1, 2, 3], "entity": name, name: [0.0, 2.0, 0.0]})
    rules = cerlab.Rules(f"initiatedAt(high(E)=true, T) :- happensAt('{name}'(E, X), T), X > 1.")
    stages = pl.DataFrame({"event": name, "position": 1, "primitive": name, "weight": 1.0, "importance": 1.0})
    reads = table.select("time", "entity", primitive="entity")
    results = [
        cerlab.recognize(rules, cerlab.signals(table, by="entity")),
        topk.recognize(topk.Catalog.build(stages), reads, window=2, step=1),
        esp.Pipeline({name: esp.Task(esp.deduplicate, "In", by="entity", within=1)}).recognize({"In": table}),
    ]
    player = views.player(odd, window="40s", step="20s", queries=3)
    for what in [*map(views.explore, results), player, rules.graph()]:
        assert "«1D»" in " ".join(texts(views.save(what, tmp_path / "a.svg")))
    assert views.save(rules.graph(), tmp_path / "a.pdf").read_bytes().startswith(b"%PDF")
