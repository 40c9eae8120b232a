"""A fleet, a plant and a home in real JupyterLab: reloaded, saved in haste, reopened, and run in a new kernel."""

import base64

import nbformat
import pytest
from playwright.sync_api import expect

from tests import browser
from tests.needs import ROOT
from tests.views.kept import RULE

expect.set_options(timeout=30_000)

SETUP = f"""
import sys
sys.path.insert(0, {str(ROOT)!r})
from cerlab import views
from tests.views import kept
"""
CELLS = [SETUP, *(f"{name} = views.explore(kept.{name}())\n{name}" for name in ("vans", "plant", "home"))]
BENCHES = "(vans, plant, home)"
WORK = f"[[bench.params, bench.result.text, bench.caption(), len(bench.changes)] for bench in {BENCHES}]"
# These force what a busy machine does by chance, and views/reviving.js must repair.
# From now on, anywidget's patience is over before any script has loaded.
SLOW_SCRIPTS = """
const timeout = AbortSignal.timeout;
AbortSignal.timeout = (ms) => timeout.call(AbortSignal, ms === 2000 ? 0 : ms);
"""
# At the next reload only, JupyterLab counts its widgets as restored at once, but gets them only after giving up.
LATE_WIDGETS = """
if (!sessionStorage.wereWidgetsLate) {
  sessionStorage.wereWidgetsLate = true;
  Object.defineProperty(Object.prototype, "_restoredStatus", { get: () => true, set() {} });
  const send = WebSocket.prototype.send;
  const asText = (message) => (typeof message === "string" ? message : new TextDecoder().decode(message));
  const hasGivenUp = new Promise((resolve) => {
    const watch = setInterval(() => {
      if (!document.body?.textContent.includes("model not found")) return;
      clearInterval(watch);
      resolve();
    }, 100);
  });
  let isHolding = false;
  WebSocket.prototype.send = function (message) {
    isHolding ||= asText(message).includes("request_states");
    if (isHolding) hasGivenUp.then(() => send.call(this, message));
    else send.call(this, message);
  };
}
"""


@pytest.fixture(scope="module")
def lab():
    with browser.jupyterlab() as running:
        yield running


def drag(page, bench):
    handle = bench.locator(".noUi-handle").first
    handle.hover()
    box = handle.bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + 20, box["y"] + 5, steps=3)
    page.mouse.up()


def press(bench, label):
    bench.get_by_role("button", name=label, exact=True).click()


def saved_by_ctrl_s(page):
    """The notebook as the first save after the key press wrote it."""
    with page.expect_response(lambda response: response.request.method == "PUT" and "contents" in response.url):
        page.keyboard.press("Control+s")
    return nbformat.read(page.notebook, as_version=4)


def test_work_outlasts_a_reload_a_hasty_save_and_a_new_kernel(lab, tmp_path):
    page = lab.open(CELLS, width=1280, height=720)
    benches = [page.locator(".cerlab-live").nth(number) for number in range(3)]
    given = browser.evaluate(page, f"[bench.params for bench in {BENCHES}]")
    for bench in benches:
        press(bench, "Pin baseline")
        expect(bench).to_contain_text("Kept: the pinned baseline")
    press(benches[0], "Rules")
    editor = benches[0].locator("textarea")
    editor.fill(editor.input_value() + RULE)
    press(benches[0], "Apply rules")
    expect(benches[0].locator(".cerlab-kept").first).to_contain_text("the edited rules")
    browser.evaluate(page, "home.filter(entities='Ada')")
    saved_by_ctrl_s(page)

    page.add_init_script(SLOW_SCRIPTS + LATE_WIDGETS)
    browser.reload(page)
    # If the kernel takes over 4 s to answer, JupyterLab asks for each widget in turn, which is slow on a busy machine.
    expect(page.locator(".cerlab-live:has(canvas)")).to_have_count(3, timeout=browser.PATIENCE_MS)
    for number, (name, bench) in enumerate(zip(("vans", "plant", "home"), benches, strict=True), 1):
        for tab, text in [("Code", f"kept.{name}()"), ("Open", "Upload"), ("Export", "Printed width")]:
            press(bench, tab)
            expect(bench.locator(".cerlab-pages")).to_contain_text(text, use_inner_text=True)
        press(bench, "Parameters")
        drag(page, bench)
        *_, caption, picture = saved_by_ctrl_s(page).cells[number].outputs  # A note on compiling may come first.
        assert caption.data["text/plain"] == browser.evaluate(page, f"{name}.caption()")
        on_screen = bytes.fromhex(browser.evaluate(page, f"views.pictures.picture({name}.linked.to_svg()).data.hex()"))
        assert base64.b64decode(picture.data["image/png"]) == on_screen
    work = browser.evaluate(page, WORK)
    assert all(params != before for (params, *_), before in zip(work, given, strict=True))
    assert page.locator(".cerlab-caption:visible").count() == 0
    assert page.was_slow

    browser.reopen(page)
    page.wait_for_function("document.body.textContent.includes('model not found')")
    assert page.locator(".cerlab-caption").all_inner_texts() == [caption for _, _, caption, _ in work]
    assert page.locator(".jp-RenderedImage img:visible").count() == 3
    assert "model not found" not in page.locator(".jp-Notebook").inner_text()

    browser.run_all(page)
    assert browser.evaluate(page, WORK) == work
    for bench in benches:
        expect(bench.locator(".cerlab-kept").first).to_contain_text("Restored: the pinned baseline")
    press(benches[1], "Reset")
    expect(benches[1]).to_contain_text("Reset: the pinned baseline")
    assert browser.evaluate(page, "plant.params") == given[1]

    # With its padding the file is larger than a message to the kernel may be.
    rows = [f"bus,7/1/2021 10:{n // 60:02}:{n % 60:02},48,{11 + n / 2700},99,{'x' * 100_000}\n" for n in range(120)]
    (tmp_path / "bus.csv").write_text("id,time,lat,lon,speed_kmh,remark\n" + "".join(rows))
    press(benches[0], "Open")
    benches[0].locator("input[type=file]").set_input_files(tmp_path / "bus.csv")
    benches[0].get_by_label("day_first").select_option(value="7/1 is July 1")
    press(benches[0], "Open file")
    expect(benches[0].locator(".cerlab-loaded")).to_contain_text("120 rows")
    assert browser.evaluate(page, "vans.result['highSpeed'].select('vehicle', 'start').rows()") == [
        ["bus", "2021-07-01 10:00:00"]
    ]
    assert (page.outside, page.problems) == ([], [])
