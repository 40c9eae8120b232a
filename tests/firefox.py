"""Runs notebooks in a stock Firefox, by WebDriver BiDi, with every host but loopback blocked.

    python -m tests.firefox pictures/ notebooks/*.ipynb

For each it drags the first slider of the first workbench, saves with Ctrl+S, and reports what it saw, with a picture.
"""

import base64
import contextlib
import itertools
import json
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import websocket

from tests import browser

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
NOTEBOOK = "jupyterapp.shell.currentWidget"
BENCH = "document.querySelector('.cerlab-live:has(.cerlab-kept)')"
CONTROL = "\ue009"  # WebDriver's code for that key


class Firefox:
    """The one tab of a running Firefox. `problems` has the errors of its scripts."""

    def __init__(self, address):
        self._socket = websocket.create_connection(address, suppress_origin=True, http_no_proxy=["127.0.0.1"])
        self._numbers, self.problems = itertools.count(), []
        self.send("session.new", capabilities={"alwaysMatch": {"unhandledPromptBehavior": "accept"}})
        self.send("session.subscribe", events=["log.entryAdded"])
        self.tab = self.send("browsingContext.create", type="tab")["context"]
        self.send("browsingContext.setViewport", context=self.tab, viewport={"width": 1280, "height": 720})

    def send(self, method, **params):
        number = next(self._numbers)
        self._socket.send(json.dumps({"id": number, "method": method, "params": params}))
        while (message := json.loads(self._socket.recv())).get("id") != number:
            if message["params"]["type"] == "javascript" and browser.SLOW_WIDGET not in message["params"]["text"]:
                self.problems.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def evaluate(self, expression):
        asked = f"(async () => JSON.stringify((await ({expression})) ?? null))()"
        answer = self.send("script.evaluate", expression=asked, target={"context": self.tab}, awaitPromise=True)
        assert answer["type"] == "success", answer["exceptionDetails"]["text"]
        return json.loads(answer["result"]["value"])

    def act(self, kind, *actions):
        self.send("input.performActions", context=self.tab, actions=[{"type": kind, "id": kind, "actions": actions}])


def wait_until(is_done):
    deadline = time.monotonic() + browser.PATIENCE_MS / 1000
    while not is_done():
        assert time.monotonic() < deadline, "Firefox took too long."
        time.sleep(0.5)


@contextlib.contextmanager
def firefox():
    """Its proxy for all but loopback is a port of ours that takes no calls."""
    with tempfile.TemporaryDirectory() as profile, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        settings = {"dns.disabled": True, "proxy.type": 1, "proxy.failover_direct": False, "proxy.allow_bypass": False}
        for scheme in ("http", "ssl"):
            settings[f"proxy.{scheme}"], settings[f"proxy.{scheme}_port"] = deaf.getsockname()
        lines = [f'user_pref("network.{name}", {json.dumps(value)});' for name, value in settings.items()]
        Path(profile, "user.js").write_text("\n".join(lines))
        command = [FIREFOX, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port=0"]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            announcement = Path(profile, "WebDriverBiDiServer.json")
            wait_until(lambda: announcement.exists() and announcement.read_text())
            yield Firefox(f"ws://127.0.0.1:{json.loads(announcement.read_text())['ws_port']}/session")
        finally:
            process.terminate()
            process.wait()


def drag_and_save(tab, notebook):
    """What the workbench says that it has kept after a drag, and whether the saved notebook has that value."""
    tab.evaluate(f"{BENCH}.scrollIntoView()")
    time.sleep(2)
    box = tab.evaluate(f"{BENCH}.querySelector('.noUi-handle').getBoundingClientRect()")
    start, end = ({"type": "pointerMove", "x": int(box["x"]) + dx, "y": int(box["y"]) + 6} for dx in (6, 24))
    written = notebook.stat().st_mtime_ns
    tab.act("pointer", start, {"type": "pointerDown", "button": 0}, end, {"type": "pointerUp", "button": 0})
    keys = [("keyDown", CONTROL), ("keyDown", "s"), ("keyUp", "s"), ("keyUp", CONTROL)]
    tab.act("key", *({"type": kind, "value": key} for kind, key in keys))
    wait_until(lambda: notebook.stat().st_mtime_ns != written)
    time.sleep(2)
    kept = tab.evaluate(f"{BENCH}.querySelector('.cerlab-kept .cerlab-text').textContent")
    has_value = kept.removeprefix("Kept: ").rstrip(".") in notebook.read_text(encoding="utf-8")
    return {"notice": kept, "saved": has_value, "changed since": tab.evaluate(f"{NOTEBOOK}.model.dirty")}


def look_at(lab, path, picture):
    """Runs the notebook at a `path`, and tells how it went."""
    tab, notebook = lab.browser, Path(shutil.copy(path, lab.folder / "notebooks"))
    tab.problems.clear()
    tab.send("browsingContext.navigate", context=tab.tab, url=lab.address(notebook.name), wait="complete")
    wait_until(lambda: tab.evaluate(browser.IDLE))
    tab.evaluate("jupyterapp.shell.collapseLeft()")
    tab.evaluate("jupyterapp.commands.execute('notebook:run-all-cells').then(() => null)")
    outputs = f"{NOTEBOOK}.model.toJSON().cells.flatMap((cell) => cell.outputs ?? [])"
    seen = {"errors": tab.evaluate(f"{outputs}.filter((output) => output.ename).map((error) => error.evalue)")}
    seen["views"] = tab.evaluate("document.querySelectorAll('.cerlab-caption').length")
    drawn = "document.querySelectorAll('.cerlab-live:has(canvas, iframe)').length"
    wait_until(lambda: tab.evaluate(drawn) >= seen["views"])
    if tab.evaluate(f"Boolean({BENCH})"):
        seen |= drag_and_save(tab, notebook)
    else:
        tab.evaluate("document.querySelector('.cerlab-live')?.scrollIntoView()")
    picture.write_bytes(base64.b64decode(tab.send("browsingContext.captureScreenshot", context=tab.tab)["data"]))
    tab.evaluate(f"{NOTEBOOK}.sessionContext.shutdown()")
    return seen | {"problems": tab.problems}


if __name__ == "__main__":
    pictures, *notebooks = map(Path, sys.argv[1:])
    pictures.mkdir(exist_ok=True)
    with browser.jupyterlab(firefox) as running:
        for each in notebooks:
            print(each.name, look_at(running, each, pictures / f"{each.stem}.png"), flush=True)
