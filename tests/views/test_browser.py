"""The views in real JupyterLab and as saved pages, with every host but loopback blocked."""

import base64
import itertools

import folium
import nbformat
import polars as pl
import pytest
import shapely
from playwright.sync_api import expect

from cerlab import views
from tests import browser
from tests.needs import ROOT
from tests.views.cases import NAMES, drives

SETUP = f"""
import sys
sys.path.insert(0, {str(ROOT)!r})
from cerlab import views
from tests.views.cases import NAMES, drives
result = drives(NAMES, speeds=(80, 85, 95, 100, 91, 85, 80))
"""
LINKED = "document.querySelector('.cerlab-linked')"
# Where on the page the middle of an entity's first bar is, and where the middle of its line on the map.
BAR = f"""(row) => {{
    const {{ view }} = {LINKED}.cerlab.timeline;
    const bar = view.data("bars").find((bar) => bar.row === row);
    const [box, [left, top]] = [view.container().querySelector("canvas").getBoundingClientRect(), view.origin()];
    const [x, y] = [view.scale("x")((+bar.x + +bar.x2) / 2), view.scale("y")(row) + view.scale("y").bandwidth() / 2];
    const lane = bar.lane * view.signal("squeeze");
    return [box.x + left + view.padding().left + x, box.y + top + view.padding().top + y + lane];
}}"""
LINE = f"""(name) => {{
    const {{ map, overlay }} = {LINKED}.cerlab.scene;
    const layer = overlay.layers.find((layer) => layer.label === "highSpeed");
    const path = layer.paths[layer.tips.findIndex((tip) => tip.includes(name))];
    const point = map.latLngToContainerPoint(map.unproject(path.slice(2, 4), 18));
    const box = map.getContainer().getBoundingClientRect();
    return [box.x + point.x, box.y + point.y];
}}"""
PIXELS = """(canvases, [r, g, b]) => canvases.reduce((count, canvas) => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    for (let i = 0; i < data.length; i += 4)
        count += Math.hypot(data[i] - r, data[i + 1] - g, data[i + 2] - b) < 30 && data[i + 3] > 200;
    return count;
}, 0)"""
ZOOMS = f"[{LINKED}.cerlab.timeline.zoom, {LINKED}.cerlab.scene.map.getBounds().toBBoxString()]"


def amber(scope, selector="canvas"):
    """How many pixels are painted in the color of highSpeed."""
    return scope.locator(selector).evaluate_all(PIXELS, [230, 159, 0])


def redrawn(page, action):
    before = page.locator(".cerlab-linked").get_attribute("data-revision")
    action()
    page.wait_for_function(f"{LINKED}.dataset.revision !== '{before}'")


def slide(page, key):
    redrawn(page, lambda: page.locator(".noUi-handle").first.press(key))


def hover(page, place, tooltip):
    page.mouse.move(place[0] - 1, place[1])
    page.mouse.move(*place)
    return page.locator(tooltip).last.inner_text()


@pytest.fixture(scope="module")
def lab():
    with browser.jupyterlab() as running:
        yield running


@pytest.fixture(scope="module")
def opened(lab):
    cells = [SETUP, "bench = views.explore(result)\nbench", "views.timeline(result)", "views.route_map(result)"]
    page = lab.open(cells, zone="Asia/Tokyo", height=2400)
    page.wait_for_selector(".cerlab-linked[data-revision]")
    return page


@pytest.fixture
def page(opened):
    yield opened
    assert (opened.outside, opened.problems) == ([], [])


def test_everything_draws(page):
    page.frame_locator("iframe.cerlab-figure").locator(".cerlab-key button").first.wait_for()
    assert amber(page, ".cerlab-timeline canvas") > 500
    assert amber(page, ".cerlab-map canvas") > 500
    assert amber(page, ".cerlab-figure.cerlab-chart canvas") > 500
    assert amber(page.frame_locator("iframe.cerlab-figure")) > 500
    assert [image.is_visible() for image in page.locator(".jp-RenderedImage img").all()] == [False] * 3


@pytest.mark.parametrize("name", NAMES)
def test_a_click_in_either_view_selects_in_both_and_names_stay_text(page, name):
    views_and_tips = [(BAR, "#vg-tooltip-element"), (LINE, ".cerlab-tip")]
    for locate, tooltip in views_and_tips:
        redrawn(page, lambda: browser.evaluate(page, "bench.linked.select(None)"))
        place = page.evaluate(locate, name)
        assert f"highSpeed({name})\nfrom 2025-01-15 12:00:00 UTC" in hover(page, place, tooltip)
        redrawn(page, lambda place=place: page.mouse.click(*place))
        assert browser.evaluate(page, "bench.selected['args']") == [name]
        [bar] = page.evaluate(f"{LINKED}.cerlab.timeline.view.data('bars').filter((bar) => bar.picked)")
        assert (bar["row"], bar["id"]) == (name, page.evaluate(f"{LINKED}.cerlab.scene.overlay.picked"))
        assert name.partition("'")[0] in page.locator(".cerlab-why b").inner_text()
        assert "95" in page.locator(".cerlab-why").inner_text() and page.locator(".cerlab-signals canvas").is_visible()


def test_a_symbol_has_the_tip_of_its_line(page):
    found = f"""() => {{
        const {{ map, overlay, above }} = {LINKED}.cerlab.scene;
        const {{ paths, ids }} = overlay.layers.find((layer) => layer.began);
        return [above.find(map.unproject(paths[0], 18)), ids[0]];
    }}"""
    symbol, number = page.evaluate(found)
    assert symbol["id"] == number and symbol["tip"].endswith("began with moving")


def test_a_slider_changes_both_views_and_both_keep_their_zoom(page):
    redrawn(page, lambda: browser.evaluate(page, "bench.linked.select(None)"))
    whole = page.evaluate(ZOOMS)
    for locate in (BAR, LINE):
        page.mouse.move(*page.evaluate(locate, NAMES[1]))
        page.mouse.wheel(0, -60)
    page.wait_for_function(f"(whole) => {ZOOMS}.every((zoom, i) => zoom && zoom !== whole[i])", arg=whole)
    page.wait_for_selector(".leaflet-zoom-anim", state="detached")
    zoomed, before = page.evaluate(ZOOMS), [amber(page, f".cerlab-{view} canvas") for view in ("timeline", "map")]
    slide(page, "ArrowRight")
    after = [amber(page, f".cerlab-{view} canvas") for view in ("timeline", "map")]
    assert all(0 < new < 0.9 * old for old, new in zip(before, after, strict=True))
    assert browser.evaluate(page, "bench.params['speedLimit']") == 91
    assert page.evaluate(ZOOMS) == zoomed
    redrawn(page, page.get_by_role("button", name="Pin baseline").click)  # which builds the chart anew
    assert page.evaluate(ZOOMS) == zoomed
    assert page.evaluate(f"{LINKED}.cerlab.timeline.view.scale('x').domain().map(Number)") == pytest.approx(
        zoomed[0], abs=1
    )
    assert browser.evaluate(page, "bench.settings['zoom'] and bench.settings['bounds']")
    redrawn(page, page.get_by_role("button", name="Unpin baseline").click)
    slide(page, "ArrowLeft")


def test_the_saved_notebook_has_a_current_picture_of_each_view(page):
    browser.command(page, "docmanager:save")  # The picture may still be that of a value which an earlier test tried.
    source = page.locator(".jp-RenderedImage img").first.get_attribute("src")
    slide(page, "ArrowRight")
    page.wait_for_function("(old) => document.querySelector('.jp-RenderedImage img').src !== old", arg=source)
    page.evaluate("jupyterapp.commands.execute('docmanager:save').then(() => null)")
    saved = nbformat.read(page.notebook, as_version=4)
    pictures = [base64.b64decode(cell.outputs[-1].data["image/png"]) for cell in saved.cells[1:4]]
    assert all(picture.startswith(b"\x89PNG") for picture in pictures) and "widgets" not in saved.metadata
    slide(page, "ArrowLeft")


SPAN = "(el) => el.cerlab.timeline.view.scale('x').domain().map((time) => Math.round(time))"
# The span of time that the pane shows, or the longitudes of a map.
PANE = """({ cerlab: { scene, chart } }) => {
    if (scene) return [scene.map.getBounds().getWest(), scene.map.getBounds().getEast()];
    return chart.view.container().querySelector("canvas").toDataURL();
}"""
IS_WHOLE = """(parts) => parts.length > 0 && parts.every((part) => {
    const [own, sheet] = [part, part.closest(".cerlab-sheet")].map((el) => el.getBoundingClientRect());
    return own.right <= sheet.right && own.bottom <= sheet.bottom;
})"""
# How far the brightness of some text is from that of what lies behind it, out of 255.
CONTRAST = """(el) => {
    const brightness = (color) => color.match(/[\\d.]+/g).slice(0, 3).reduce((sum, part) => sum + part / 3, 0);
    let behind = el;
    while (getComputedStyle(behind).backgroundColor === "rgba(0, 0, 0, 0)") behind = behind.parentElement;
    return Math.abs(brightness(getComputedStyle(el).color) - brightness(getComputedStyle(behind).backgroundColor));
}"""


def after(bench, action):
    """The timeline's span and what the pane shows, once an action has been drawn."""
    linked = bench.locator(".cerlab-linked")
    before = linked.get_attribute("data-revision")
    action()
    expect(linked).not_to_have_attribute("data-revision", before, timeout=30_000)
    return linked.evaluate(SPAN), linked.evaluate(PANE)


def button(bench, name):
    return bench.get_by_role("button", name=name, exact=True)


@pytest.fixture(scope="module")
def small_window(lab):
    setup = SETUP + "from tests.views import cases, kept\nfleet = cases.trips_in_a_year('58395f40e4b0a979d45bd61b ')"
    cells = [setup, *(f"views.explore({result})" for result in ("fleet", "kept.plant()", "kept.home()"))]
    page = lab.open(cells, width=1280, height=720)
    page.evaluate("jupyterapp.commands.execute('apputils:change-theme', { theme: 'JupyterLab Dark' })")
    page.wait_for_selector("body[data-jp-theme-light=false]", state="attached")
    page.wait_for_selector("#jupyterlab-splash", state="detached")
    yield page
    assert (page.outside, page.problems) == ([], [])


@pytest.mark.parametrize("number", range(3), ids=["fleet", "plant", "home"])
def test_navigation_in_a_small_dark_window(small_window, number):
    bench = small_window.locator(".cerlab-live").nth(number)
    bench.evaluate("(el) => el.scrollIntoView()")
    linked, why, lines = (bench.locator(part) for part in (".cerlab-linked", ".cerlab-why", ".cerlab-list tbody tr"))
    assert why.locator(".cerlab-note").evaluate(CONTRAST) > 100
    opening = linked.evaluate(SPAN), linked.evaluate(PANE)

    span, pane = after(bench, lines.first.click)
    assert span != opening[0] and pane != opening[1]
    assert lines.first.get_attribute("aria-selected") == "true"
    assert lines.first.locator("td").first.inner_text() in why.locator("b").first.inner_text()
    for part in (bench.locator(".cerlab-tabs"), bench.locator(".cerlab-explanation")):
        expect(part).to_be_in_viewport(ratio=0.95)
    assert why.locator("b").first.evaluate(CONTRAST) > 100

    span, _ = after(bench, button(bench, "Back").click)
    assert span == opening[0] and button(bench, "Back").is_disabled()


def test_a_year_of_trips_is_stepped_through_filtered_and_edited(small_window):
    bench = small_window.locator(".cerlab-live").first
    lines = bench.locator(".cerlab-list tbody tr")
    _, (west, east) = after(bench, button(bench, "Show all").click)
    assert west < 10 and east > 13
    assert bench.locator(".cerlab-legend > span, .cerlab-key button").evaluate_all(IS_WHOLE)
    after(bench, button(bench, "Length").click)
    _, (west, east) = after(bench, lines.first.click)
    assert 10.9 < west < 11.01 < east < 11.1
    _, (west, east) = after(bench, lambda: small_window.keyboard.press("ArrowDown"))
    assert 9.9 < west < 10.005 < east < 10.1

    button(bench, "Filter").click()
    since = bench.get_by_label("From", exact=True)
    since.fill("2026-01-01")
    (first, _), (west, east) = after(bench, lambda: since.press("Enter"))
    assert (first, lines.count()) == (1_767_225_600_000, 1) and 11.9 < west < east < 12.1
    after(bench, button(bench, "Clear filters").click)
    assert (since.input_value(), lines.count()) == ("", 4)

    button(bench, "Rules").click()
    editor, marked = bench.locator("textarea"), bench.locator(".cerlab-marked")
    editor.fill(editor.input_value() + "\nwrong(X) :- >.")
    editor.press("Control+Enter")
    expect(marked).to_be_in_viewport(timeout=30_000)
    editor.press("Backspace")
    expect(marked).to_have_text("wrong(X) :- >", timeout=30_000)
    assert "Unexpected" in bench.locator(".cerlab-error").inner_text()


def test_the_player_plays_while_the_kernel_answers_and_one_click_brings_tiles(lab, tile_server):
    tiles = tile_server.url
    setup = SETUP + "result = drives(speeds=[95] * 600)"
    setup += f"\nfrom cerlab.views.maps import tiles\ntiles.DEFAULT = {tiles!r}"
    page = lab.open([setup, "player = views.player(result, window='2m', step='1m')\nplayer"])
    page.wait_for_selector(".cerlab-linked[data-revision]")
    assert tile_server.requests == []
    page.get_by_role("button", name="Tiles").click()
    page.wait_for_selector(".leaflet-tile-loaded", state="attached")
    assert "Tiles: 127.0.0.1" in page.locator(".leaflet-control-attribution").inner_text()
    before, start = amber(page, ".cerlab-map canvas"), browser.evaluate(page, "player.stream.now")
    button = page.locator(".cerlab-bar > button").first
    redrawn(page, button.click)
    for _query in range(8):  # Until then the episode is so short that its mark hides it on the map.
        redrawn(page, lambda: None)
    assert browser.evaluate(page, "player.play.playing and not player.stream.finished")
    button.click()
    page.wait_for_timeout(1000)
    paused = browser.evaluate(page, "player.stream.now")
    page.wait_for_timeout(1200)
    assert browser.evaluate(page, "player.stream.now") == paused > start
    assert amber(page, ".cerlab-map canvas") > before == 0
    assert browser.evaluate(page, "player.linked.tiles_shown") == tiles
    assert (page.outside, page.problems) == ([], [])


def test_the_report_is_the_same_in_tokyo_and_new_york_and_asks_for_nothing(lab, tmp_path):
    path, pictures = views.report(drives(NAMES), tmp_path / "report.html", title=NAMES[1]), []
    for zone in ("Asia/Tokyo", "America/New_York"):
        page = browser.new_page(lab.browser, zone)
        page.goto(path.as_uri())
        pictures.append(page.locator(".cerlab-chart canvas").evaluate("(canvas) => canvas.toDataURL()"))
        page.get_by_text("Pan and zoom this map").click()
        page.frame_locator("iframe").get_by_text("500 m").wait_for()
        assert amber(page.frame_locator("iframe")) > 500
        assert {*NAMES, "2025-01-15T12:00:00+00:00"} <= set(page.locator("td").all_inner_texts())
        assert (page.title(), page.outside, page.problems) == (NAMES[1], [], [])
        page.close()
    assert pictures[0] == pictures[1]


def test_a_saved_map_takes_folium_markers(lab, tmp_path):
    figure = views.route_map(drives())
    folium.Marker((50.001, 10.01), popup="Depot").add_to(figure)
    figure.save(tmp_path / "map.html")
    page = browser.new_page(lab.browser)
    page.goto((tmp_path / "map.html").as_uri())
    page.locator(".leaflet-marker-icon").click()
    assert page.locator(".leaflet-popup-content").inner_text() == "Depot"
    assert page.locator(".leaflet-marker-icon").evaluate("(image) => image.naturalWidth") > 0
    assert amber(page) > 500 and (page.outside, page.problems) == ([], [])


def opened_map(lab, figure, path):
    page = browser.new_page(lab.browser, width=700, height=560)
    page.goto(views.save(figure, path / "map.html").as_uri())
    page.wait_for_selector(".cerlab-key button")
    return page


def test_the_screen_map_has_water_and_names_apart_and_lists_what_is_in_view(lab, tmp_path):
    piers = pl.DataFrame({"lat": [40.4, 40.44, 40.48, 40.52, 40.56], "lon": -73.85, "name": NAMES})
    figure = views.route_map(drives(), layers={"piers": piers}, bounds=((40.35, -74.3), (40.9, -73.65)))
    page = opened_map(lab, figure, tmp_path)
    assert page.locator(".leaflet-base-pane canvas").evaluate_all(PIXELS, [201, 223, 236]) > 20_000
    names = page.evaluate("scene.names.placed.map(({ text, x, y, width }) => [text, x, y, width])")
    assert {"New York City", *NAMES} <= {text for text, *_ in names}
    boxes = [shapely.box(x - width / 2, y - 5, x + width / 2, y + 5) for _, x, y, width in names]
    assert not any(one.intersects(other) for one, other in itertools.combinations(boxes, 2))
    assert {"piers", "town"} <= set(page.locator(".cerlab-key button").all_inner_texts())
    assert "highSpeed" not in page.locator(".cerlab-key").inner_text()
    page.evaluate("scene.map.setView([50, 10.01], 14, { animate: false }) && null")
    assert "highSpeed" in page.locator(".cerlab-key").inner_text()
    assert (page.outside, page.problems) == ([], [])


def test_a_refusal_is_not_shown_as_a_tile(lab, tile_server, tmp_path):
    tile_server.status, tile_server.headers = 403, {"Access-Control-Allow-Origin": "*"}
    page = opened_map(lab, views.route_map(drives(), tiles=tile_server.tiles), tmp_path)
    page.get_by_text("127.0.0.1 refused its tiles").wait_for()
    assert page.locator(".leaflet-tile").count() == 0 and amber(page) > 100 and page.problems == []


PANES = f"""
import sys
sys.path.insert(0, {str(ROOT)!r})
from cerlab import views
from tests.views.test_panes import home, phones, pumps
"""
# Where on the page the middle of a pane's first mark of an episode is.
MARK = """(linked) => {
    const { view } = linked.cerlab.chart;
    const box = view.container().querySelector("canvas").getBoundingClientRect();
    const find = (scene, x, y) => {
        for (const item of scene.items) {
            if (item.datum?.id >= 0) return [x + (item.bounds.x1 + item.bounds.x2) / 2, y + item.y + item.height / 2];
            for (const inner of item.items ?? []) {
                const found = find(inner, x + (item.x ?? 0), y + (item.y ?? 0));
                if (found) return found;
            }
        }
    };
    const [left, top] = view.origin();
    return find(view.scenegraph().root, box.x + left + view.padding().left, box.y + top + view.padding().top);
}"""


def test_each_pane_fits_its_room_and_a_click_in_it_selects(lab):
    results = {"strong": "pumps('strong when flow > 15.')", "pills": "home()", "Answered": "phones()"}
    cells = [f"views.explore({code}, fluents={fluent!r})" for fluent, code in results.items()]
    page = lab.open([PANES, *cells], width=1280, height=720)
    for number, fluent in enumerate(results):
        linked = page.locator(".cerlab-linked").nth(number)
        pane = linked.locator(".cerlab-pane")
        pane.scroll_into_view_if_needed()
        pane.locator("canvas").wait_for()
        assert pane.evaluate("(pane) => pane.scrollWidth <= pane.clientWidth")
        page.mouse.click(*linked.evaluate(MARK))
        linked.locator(".cerlab-why", has_text=f"{fluent}(").wait_for()
    assert (page.outside, page.problems) == ([], [])


LIVE = """
import cerlab
from cerlab import fleet
from tests.live.pumps import append
from tests.live.test_files import HEADER, fix
from pathlib import Path
(path := Path("live.csv")).write_text(HEADER + "".join(fix("van", step) for step in range(12)))
follower = cerlab.follow(fleet.Monitor(window="10m"), path, every="100ms")
views.explore(follower)
"""


def test_a_live_workbench_draws_what_comes_unless_it_is_held(lab):
    page = lab.open([SETUP, LIVE])

    def arrive(vehicle, records):
        browser.evaluate(page, f"append(path, ''.join(fix({vehicle!r}, step) for step in range(12)))")
        page.get_by_text(f"live.csv: {records} records").wait_for(timeout=browser.PATIENCE_MS)

    rows = f"new Set({LINKED}.cerlab.timeline.view.data('bars').map((bar) => bar.row)).size"
    arrive("bus", 24)
    page.wait_for_function(f"{rows} === 2")
    assert amber(page, ".cerlab-timeline canvas") > 100 and amber(page, ".cerlab-map canvas") > 0
    page.get_by_role("button", name="Hold the picture").click()
    arrive("cab", 36)
    assert page.evaluate(rows) == 2
    page.get_by_role("button", name="Hold the picture").click()
    page.wait_for_function(f"{rows} === 3")
    page.get_by_role("button", name="Stop following").click()
    page.get_by_text("No longer following").wait_for()
    assert page.problems == page.outside == []
    page.close()
