"""What the Export button writes is what Chromium shows, for a fleet, a plant and a home."""

import io
import json
import re

import polars as pl
import pytest

from tests import browser
from tests.needs import ROOT
from tests.views.cases import texts

SETUP = f"""
import sys
sys.path.insert(0, {str(ROOT)!r})
from cerlab import views
from tests.views.cases import drives, home, plant
"""
BENCHES = {
    "fleet": "drives(['a', 'b', 'c'], speeds=[80, 95, 95, 80, 80, 80] * 12), entities=['a', 'b']",
    "plant": "plant(), fluents=['HeavyRainfall', 'IndustryDischarge']",
    "home": "home(), entities='Ada'",
}
ON_SCREEN = """async (el) => {
    const { timeline: { view }, chart, scene } = el.cerlab;
    const [low, high] = view.scale("x").domain().map(Number);
    const bars = view.data("bars").filter((bar) => bar.x <= high && bar.x2 >= low);
    const bounds = scene?.map.getBounds();
    return {
        span: [low, high],
        bars: bars.map((bar) => [bar.tip, bar.picked]),
        timeline: await view.toSVG(),
        pane: scene ? null : await chart.view.toSVG(),
        bounds: bounds && [[bounds.getSouth(), bounds.getWest()], [bounds.getNorth(), bounds.getEast()]],
    };
}"""


@pytest.fixture(scope="module")
def opened():
    cells = [f"{name}_bench = views.explore({given}, folder='{name}')\n{name}_bench" for name, given in BENCHES.items()]
    with browser.jupyterlab() as lab:
        yield lab, lab.open([SETUP, *cells], zone="Asia/Tokyo", width=1280, height=2400)


def export(bench, kind):
    """The files that a click writes, in the format of that `kind`."""
    bench.locator("select").filter(has_text=kind).select_option(value=kind)
    outcome = bench.get_by_text(re.compile("^Saved "))
    before = outcome.inner_text() if outcome.count() else "nothing"
    bench.get_by_role("button", name="Export", exact=True).last.click()
    return re.findall(r"\S+-\d+\.\w+", outcome.filter(has_not_text=before).inner_text())


def words(svg):
    """The names and headings of a figure. Which ticks it has, and where a list of limits wraps, depend on its width."""
    parts = (part.rstrip(";") for text in texts(io.StringIO(svg)) for part in text.split(";  "))
    return {part for part in parts if not re.match(r"[\d−-]|Time \(", part)}


def dates(svg):
    return {text for text in texts(io.StringIO(svg)) if re.fullmatch(r"\d+ \w{3} \d{4}", text)}


@pytest.mark.parametrize("name", BENCHES)
def test_exports_match_the_screen_after_a_filter_a_choice_and_a_zoom(opened, name):
    lab, page = opened
    bench = page.locator(".cerlab-live").nth(list(BENCHES).index(name))
    linked, folder = bench.locator(".cerlab-linked[data-revision]"), lab.folder / "notebooks"
    linked.get_by_role("button", name="Next", exact=True).click()
    linked.locator("tr[aria-selected=true]").wait_for()
    before = browser.evaluate(page, f"{name}_bench.linked.zoom")
    linked.locator(".cerlab-timeline canvas").hover()
    page.mouse.wheel(0, -120)
    while browser.evaluate(page, f"{name}_bench.linked.zoom") == before:
        page.wait_for_timeout(100)
    revision = browser.evaluate(page, f"__import__('json').loads({name}_bench.linked.frame)['revision']")
    bench.locator(f".cerlab-linked[data-revision='{revision}']").wait_for()
    bench.get_by_role("button", name="Export", exact=True).first.click()

    timeline, pane, *_ = ((folder / path).read_text("utf-8") for path in export(bench, "Figures as SVG"))
    screen = linked.evaluate(ON_SCREEN)
    assert words(screen["timeline"]) <= words(timeline) and dates(screen["timeline"]) == dates(timeline) != set()
    if screen["bounds"]:
        assert browser.evaluate(page, f"{name}_bench.settings['bounds']") == [
            pytest.approx(corner, abs=1e-4) for corner in screen["bounds"]
        ]
        assert pane.count('class="selected"') == 1
    else:
        assert words(pane) >= {text for text in words(screen["pane"]) if "…" not in text} != set()

    listed = linked.locator(".cerlab-list tbody tr").count()
    [table] = export(bench, "Episodes as CSV")
    everything = browser.evaluate(page, f"{name}_bench.result.intervals.height")
    assert 0 < pl.read_csv(folder / table).height == listed < everything

    [path] = export(bench, "Report as HTML")
    report = browser.new_page(lab.browser, "America/New_York")
    report.goto((folder / path).as_uri())
    report.locator(".cerlab-chart canvas").first.wait_for()
    spec = json.loads(report.locator("[data-spec]").first.get_attribute("data-spec"))
    assert spec["layer"][0]["encoding"]["x"]["scale"]["domain"] == pytest.approx(screen["span"], abs=1)
    [bars] = spec["datasets"].values()
    assert sorted([bar["tip"], bar["picked"]] for bar in bars) == sorted(screen["bars"])
    assert sum(bar["picked"] for bar in bars) == 1 and report.locator("figure").count() >= 2
    text = report.locator("body").inner_text()
    assert f"Showing {listed} of {listed}." in text and re.search("Entities: |Fluents: ", text)
    assert linked.locator(".cerlab-why summary").first.inner_text() in text
    assert (page.outside, page.problems, report.outside, report.problems) == ([], [], [], [])
    report.close()
