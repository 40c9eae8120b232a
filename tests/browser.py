"""Real JupyterLab in headless Chromium. Neither the browser nor the kernel can reach any host but loopback.

To look at a notebook: python -m tests.browser notebooks/01-fleet.ipynb picture.png
"""

import contextlib
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

import nbformat
from playwright.sync_api import sync_playwright

from tests.needs import ROOT, need

PATIENCE_MS = 240_000
CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
SLOW_WIDGET = "[anywidget] Failed to initialize model."  # It says so after 2 s, and views/reviving.js repairs that.
IDLE = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "notebook-extension/tracker": {"windowingMode": "none", "scrollPastEnd": False},
}


@contextlib.contextmanager
def chromium():
    need(CHROMIUM, "Chromium on PATH")
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=[only_loopback, "--no-proxy-server"])
        yield browser
        browser.close()


def new_page(browser, zone="UTC", width=1400, height=1200, **options):
    """A page that lists the other hosts it asked for in `.outside`, and script errors and dialogs in `.problems`."""
    page = browser.new_context(timezone_id=zone, viewport={"width": width, "height": height}, **options).new_page()
    page.set_default_timeout(30_000)
    page.outside, page.problems, page.was_slow = [], [], False

    def note(request):
        if urlsplit(request.url).hostname not in (None, "127.0.0.1"):
            page.outside.append(request.url)

    def note_error(error):
        if SLOW_WIDGET in str(error):
            page.was_slow = True
        else:
            page.problems.append(error.stack or str(error))

    def answer(dialog):
        if dialog.type == "beforeunload":
            dialog.accept()
        else:
            page.problems.append(f"dialog: {dialog.message}")
            dialog.dismiss()

    page.on("request", note)
    page.on("pageerror", note_error)
    page.on("dialog", answer)
    return page


class Lab:
    """A running JupyterLab. Its `folder` has `notebooks/` and a copy of `datasets/`."""

    def __init__(self, browser, folder, server):
        self.browser, self.folder, self.server = browser, folder, server

    def address(self, name):
        """The address of the notebook with that name, in a workspace of its own."""
        return f"{self.server['url']}lab/workspaces/{name[:6]}/tree/notebooks/{name}?token={self.server['token']}"

    def open(self, notebook, **options):
        """A page on which the notebook, a path or a list of code cells, has run to its end."""
        name = f"{secrets.token_hex(3)}.ipynb"
        if isinstance(notebook, list):
            content = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in notebook])
        else:
            content = nbformat.read(notebook, as_version=4)
        content.metadata["kernelspec"] = {"name": "python3", "display_name": "Python 3", "language": "python"}
        nbformat.write(content, self.folder / "notebooks" / name)
        page = new_page(self.browser, **options)
        page.notebook = self.folder / "notebooks" / name
        page.goto(self.address(name))
        return run_all(settled(page))


def settled(page):
    """The page, once its notebook is open and the kernel is idle."""
    page.wait_for_function(IDLE, timeout=PATIENCE_MS)
    page.evaluate("jupyterapp.shell.collapseLeft()")
    return page


def command(page, name):
    """Runs one of JupyterLab's commands to its end."""
    page.evaluate("(name) => jupyterapp.commands.execute(name).then(() => null)", name)


def run_all(page):
    """The page, once all its cells have run and their views are drawn."""
    command(page, "notebook:run-all-cells")
    outputs = "jupyterapp.shell.currentWidget.model.toJSON().cells.flatMap((cell) => cell.outputs ?? [])"
    assert page.evaluate(f"{outputs}.filter((output) => output.ename).map((error) => error.evalue)") == []
    drawn = "[...document.querySelectorAll('.cerlab-live')].every(v => v.querySelector('canvas, iframe'))"
    page.wait_for_function(f"!document.body.textContent.includes('Loading widget') && {drawn}")
    return page


def reload(page):
    """Reloads the page, whose kernel runs on."""
    page.reload()
    return settled(page)


def reopen(page):
    """Ends the kernel, and opens the notebook as it was saved with a new one."""
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    return reload(page)


def evaluate(page, expression):
    """The value of a Python expression in the notebook's kernel, by way of JSON."""
    reply = page.evaluate(
        """async (expression) => {
            const { kernel } = jupyterapp.shell.currentWidget.sessionContext.session;
            const request = { code: "", silent: true, user_expressions: { value: expression } };
            return (await kernel.requestExecute(request).done).content.user_expressions.value;
        }""",
        f"__import__('json').dumps({expression}, default=str).encode().hex()",
    )
    assert reply["status"] == "ok", reply.get("evalue")
    return json.loads(bytes.fromhex(reply["data"]["text/plain"].strip("'")))


def screenshot(page, path):
    """Save a picture of the whole notebook."""
    size = page.viewport_size
    height = page.evaluate("document.querySelector('.jp-WindowedPanel-outer').scrollHeight")
    page.set_viewport_size(size | {"height": min(height + 200, 16_000)})
    page.wait_for_timeout(1500)
    page.screenshot(path=path)
    page.set_viewport_size(size)


@contextlib.contextmanager
def jupyterlab(launch=chromium):
    """JupyterLab on a free loopback port, with settings and files of its own in a temporary folder."""
    with tempfile.TemporaryDirectory() as temporary, launch() as browser:
        home = Path(temporary)
        (home / "work/notebooks").mkdir(parents=True)
        if (ROOT / "datasets").exists():
            shutil.copytree(ROOT / "datasets", home / "work/datasets")
        for name, settings in SETTINGS.items():
            file = home / f"config/lab/user-settings/@jupyterlab/{name}.jupyterlab-settings"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(settings))
        folders = {f"JUPYTER_{kind.upper()}_DIR": str(home / kind) for kind in ("config", "data", "runtime")}
        startup = home / "ipython/profile_default/startup"
        startup.mkdir(parents=True)
        shutil.copy(ROOT / "tests/loopback_only.py", startup)
        folders |= {"IPYTHONDIR": str(home / "ipython"), "CERLAB_OFFLINE": "1", "CERLAB_REFUSED": str(home / "refused")}
        direct = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"]
        offline = ["--LabApp.extension_manager=readonly", "--LabApp.news_url=None"]
        with (home / "log").open("w") as log:
            command = [sys.executable, "-m", "jupyterlab", *options, *offline]
            process = subprocess.Popen(command, cwd=home / "work", env=direct | folders, stdout=log, stderr=log)
        try:
            yield Lab(browser, home / "work", _announcement(home, process))
            refused = home / "refused"
            assert not refused.exists(), f"A kernel tried to reach other hosts:\n{refused.read_text()}"
        finally:
            process.terminate()
            process.wait()


def _announcement(home, process):
    deadline = time.monotonic() + PATIENCE_MS / 1000
    while time.monotonic() < deadline and process.poll() is None:
        for file in home.glob("runtime/jpserver-*.json"):
            if "is running at" in (home / "log").read_text():
                with contextlib.suppress(json.JSONDecodeError):  # It may be half written.
                    return json.loads(file.read_text())
        time.sleep(0.1)
    raise RuntimeError(f"JupyterLab did not start:\n{(home / 'log').read_text()}")


if __name__ == "__main__":
    with jupyterlab() as lab:
        opened = lab.open(sys.argv[1])
        screenshot(opened, sys.argv[2])
        print("Other hosts:", opened.outside, "\nProblems:", opened.problems)
