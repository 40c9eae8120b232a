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
PRESSES = 7
MOST_TIMES_THE_SAMPLE = 2.5


def slider_to_paint(page, parameter):
    """The median in milliseconds. Each press gives a value that has not been tried before."""
    control = f"bench.controls[{parameter!r}]"
    label, value, least, step = browser.evaluate(
        page, f"[{control}.description, {control}.value, {control}.min, {control}.step]"
    )
    handle = page.locator(".widget-slider", has_text=label).locator(".noUi-handle")
    key = "ArrowLeft" if value - PRESSES * step >= least else "ArrowRight"
    laps = []
    for _ in range(PRESSES):
        page.evaluate(STOPWATCH)
        handle.press(key)
        laps.append(page.evaluate("lap"))
        page.wait_for_timeout(200)
    agree(browser.evaluate(page, f"bench.params[{parameter!r}] != result.params[{parameter!r}]"), "the slider's value")
    return statistics.median(laps)


def all_sliders(lab, setup):
    """The milliseconds of each slider of the result that a `setup` gives."""
    page = lab.open([setup, EXPLORE])
    page.wait_for_selector(".cerlab-linked[data-revision]")
    page.wait_for_timeout(5000)
    laps = {name: slider_to_paint(page, name) for name in browser.evaluate(page, "list(bench.controls)")}
    afresh = "fleet.recognize(fixes, params=bench.params, **context).intervals"
    agree(browser.evaluate(page, f"{afresh}.equals(bench.result.intervals)"), "live and afresh")
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown().then(() => null)")
    page.close()
    return laps


def main():
    if not browser.CHROMIUM:
        raise UnavailableError("needs Chromium on PATH")
    with browser.jupyterlab() as lab:
        sample, large = all_sliders(lab, SAMPLE), all_sliders(lab, LARGE)
    for name in sample:
        what, detail = (
            f"slider to paint, {name}, 4 million fixes",
            f"({large[name]:.0f} ms against {sample[name]:.0f} ms)",
        )
        report(what, large[name] / sample[name], "times the sample", at_most=MOST_TIMES_THE_SAMPLE, detail=detail)
    report("slider to paint, the slowest on the sample", max(sample.values()), "ms", at_most=110)
