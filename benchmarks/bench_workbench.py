"""From a key press on a slider until the timeline and the map have both been painted, in real JupyterLab."""

import statistics

from benchmarks.harness import UnavailableError, agree, report
from tests import browser

SAMPLE = """
import polars as pl
from cerlab import fleet, views
folder = "../datasets/fleet/"
fixes = fleet.read_gps(folder + "gps.csv")
context = {"stations": fleet.read_places(folder + "stations.csv")}
context |= {"weather": fleet.read_weather(folder + "weather.grib2")}
context |= {name: pl.read_csv(f"{folder}{name}.csv") for name in ("vehicles", "roads")}
"""
LARGE = """
from cerlab import fleet, views
from cerlab.simulate.fleet import simulate
world = simulate(2000, 2000)
fixes, context = world.fixes, {"stations": world.stations, "vehicles": world.vehicles, "roads": world.roads}
"""
EXPLORE = "result = fleet.recognize(fixes, **context)\nbench = views.explore(result)\nbench"
# The revision is set once both canvases are drawn; the frame after that has them on screen.
STOPWATCH = """() => {
    const linked = document.querySelector(".cerlab-linked");
    window.lap = new Promise((stop) => {
        let began;
        addEventListener("keydown", (event) => (began = event.timeStamp), { capture: true, once: true });
        new MutationObserver((_, observer) => {
            observer.disconnect();
            requestAnimationFrame(() => setTimeout(() => stop(performance.now() - began)));
        }).observe(linked, { attributeFilter: ["data-revision"] });
    });
}"""
PRESSES = 9


def slider_to_paint(page, parameter):
    """The median in milliseconds. Each press gives a value that has not been tried before."""
    label = browser.evaluate(page, f"bench.controls[{parameter!r}].description")
    handle = page.locator(".widget-slider", has_text=label).locator(".noUi-handle")
    laps = []
    for _ in range(PRESSES):
        page.evaluate(STOPWATCH)
        handle.press("ArrowLeft" if parameter != "stationRadius" else "ArrowRight")
        laps.append(page.evaluate("lap"))
        page.wait_for_timeout(200)
    agree(browser.evaluate(page, f"bench.params[{parameter!r}] != result.params[{parameter!r}]"), "the slider's value")
    return statistics.median(laps)


def main():
    if not browser.CHROMIUM:
        raise UnavailableError("needs Chromium on PATH")
    with browser.jupyterlab() as lab:
        for setup, target in [(SAMPLE, 150), (LARGE, 1000)]:
            page = lab.open([setup, EXPLORE])
            page.wait_for_selector(".cerlab-linked[data-revision]")
            page.wait_for_timeout(5000)
            fixes, episodes = browser.evaluate(page, "[result.fixes.height, result.intervals.height]")
            for parameter in ("speedLimit", "hardBraking", "stationRadius"):
                what = f"slider to paint, {parameter}, {fixes:,} fixes"
                report(what, slider_to_paint(page, parameter), "ms", at_most=target, detail=f"{episodes:,} episodes")
            afresh = "fleet.recognize(fixes, params=bench.params, **context).intervals"
            agree(browser.evaluate(page, f"{afresh}.equals(bench.result.intervals)"), "live and afresh")
            page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown().then(() => null)")
            page.close()
