"""Whatever a cell can display, `views.save` writes."""

import importlib
import inspect
import pkgutil
import re

import altair as alt
import polars as pl
import pytest
from bs4 import BeautifulSoup

import cerlab
from cerlab import views
from cerlab.ontology import Ontology
from cerlab.views import signals
from tests.needs import ROOT
from tests.views.cases import HOT, NAMES, drives, oven, texts

DAY = (20, 35, 20, 35, 50, 20, 50, 20)


def tuned_workbench():
    bench = views.explore(drives(["a", "b"]), entities="b")
    bench.set(speedLimit=82)
    return bench


def moved_live_view():
    view = views.live(lambda limit: views.timeline(oven(*DAY, limit=limit), title=f"over {limit}"), limit=(0, 60, 5))
    view.controls["limit"].value = 45
    return view


# How to make each thing that displays, and a text that it shows.
DISPLAYED = {
    "Workbench": (tuned_workbench, "82"),
    "Player": (lambda: views.player(oven(*DAY), window=40, step=20, queries=2), "oven"),
    "LiveChart": (moved_live_view, "over 45"),
    "Figure": (lambda: views.timeline(oven(*DAY)), "oven"),
    "Panels": (lambda: signals.shaded(pl.DataFrame({"time": [1, 2], "flow": 3})), "flow"),
    "RouteMap": (lambda: views.route_map(drives()), "highSpeed"),
    "Hotspots": (lambda: views.hotspots(drives()), "No place of 250 m"),
    "BaseResult": (lambda: oven(*DAY), "oven"),
    "Explanation": (lambda: drives(NAMES[:1]).why("highSpeed", NAMES[0], at="2025-01-15 12:00:05"), NAMES[0]),
    "Diagram": (lambda: cerlab.Rules(HOT).graph(), "reading"),
    "LoadReport": (lambda: cerlab.load_report(cerlab.read_table(ROOT / "datasets/tracks/logos.csv")), "rows"),
    "Rewriting": (lambda: Ontology.read().rewrite("SELECT ?b WHERE { ?b a :Barrier }"), "SELECT"),
    "rules": (lambda: cerlab.Rules(HOT), "hot"),
    "frame": (lambda: pl.DataFrame({"name": [*map(str, range(40)), NAMES[1]]}), NAMES[1]),
    "sweep": (lambda: views.sweep(oven(*DAY), limit=[33, 44]), "44"),
}


@pytest.mark.parametrize("kind", DISPLAYED)
def test_what_displays_is_saved_as_a_picture_and_as_a_page(kind, tmp_path):
    make, text = DISPLAYED[kind]
    what = make()
    assert text in " ".join(texts(views.save(what, tmp_path / "a.svg")))
    pdf = views.save(what, tmp_path / "a.pdf", width="170mm").read_bytes()
    assert float(re.search(rb"/MediaBox \[0 0 ([\d.]+)", pdf)[1]) == pytest.approx(481.9, abs=0.1)
    page = views.save(what, tmp_path / "a.html").read_text("utf-8")
    assert text in page or text in BeautifulSoup(page, "html.parser").get_text()
    assert not any(name in page for name in NAMES[:2])


def test_every_class_that_displays_is_tried():
    hooks = ("_repr_html_", "_repr_svg_", "_repr_mimebundle_", "_ipython_display_")
    names = [
        module.name for module in pkgutil.walk_packages(cerlab.__path__, "cerlab.") if "__main__" not in module.name
    ]
    sources = [name for name in names if any(hook in _source(name) for hook in hooks)]
    found = {
        kind.__name__
        for name in sources
        for _, kind in inspect.getmembers(importlib.import_module(name), inspect.isclass)
        if kind.__module__ == name and any(hook in vars(kind) for hook in hooks)
    }
    assert {"Explanation", "RouteMap"} <= found <= {*DISPLAYED, "Live", "Offline"}  # Those two are bases.


def _source(module):
    path = ROOT.joinpath(*module.split(".")).with_suffix(".py")
    return path.read_text("utf-8") if path.exists() else ""


def test_a_workbench_is_one_sheet_with_both_views_and_its_settings(tmp_path):
    path = views.save(tuned_workbench(), tmp_path / "a.svg")
    shown = texts(path)
    assert {"b", "route", "Entities: b"} <= set(shown) and "a" not in shown
    assert "speedLimit = 82 km/h" in " ".join(" ".join(shown).split())
    ids = re.findall(r' id="([^"]+)"', path.read_text("utf-8"))
    assert len(ids) == len(set(ids)) and set(re.findall(r"url\(#([^)]+)\)", path.read_text("utf-8"))) <= set(ids)


def test_text_sweeps_and_records_as_text_and_tables(tmp_path):
    why = oven(*DAY).why("hot", "oven", at=15)
    assert views.save(why, tmp_path / "a.txt").read_text("utf-8") == f"{why}\n"
    swept = views.sweep(oven(*DAY), limit=[30, 40])
    for what in (swept, swept["episodes"]):
        assert pl.read_csv(views.save(what, tmp_path / "a.csv")).select("limit", "episodes").rows() == [
            (30, 3),
            (40, 2),
        ]
    records = pl.DataFrame({"record": [{"a": [1, 2]}, None]})
    assert pl.read_csv(views.save(records, tmp_path / "a.csv"))["record"].to_list() == ['{"a": [1, 2]}', None]


@pytest.mark.parametrize(
    ("what", "name", "message"),
    [
        (cerlab.Rules(HOT).graph(), "a.csv", "A Diagram is saved as .png, .svg, .pdf or .html, not as .csv"),
        (alt.Chart().mark_bar(), "a", "must end in one of those"),
        (pl.DataFrame({"n": range(2000)}), "a.png", "at most 1,000 lines"),
        (None, "a.png", "not NoneType"),
    ],
    ids=range(4),
)
def test_what_cannot_be_saved_so_is_refused(what, name, message, tmp_path):
    with pytest.raises(cerlab.CerlabError, match=message):
        views.save(what, tmp_path / name)
    assert not any(tmp_path.iterdir())
