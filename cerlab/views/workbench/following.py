"""A workbench that shows a feed as it comes."""

import threading
import time
from typing import Any
from weakref import WeakKeyDictionary

import ipywidgets

from cerlab.live import Follower
from cerlab.views.display import as_text

_LEAST_PAUSE_S = 1.0
_REST_PER_DRAWING = 3  # The pause is so many times as long as the last drawing, which leaves the feed most of the time.
_NO_TUNING = "A live feed has let go of its old records, so it cannot be run again. Try other values on a file."

_latest: WeakKeyDictionary[Follower, object] = WeakKeyDictionary()  # For each follower, the view that is kept fresh.


class Following:
    """Keeps a `bench` in step with a `follower`, until that ends or a newer workbench shows it."""

    def __init__(self, bench: Any, follower: Follower) -> None:
        self._bench, self._follower, self._revision = bench, follower, -1
        self._trouble = ""
        self.status = ipywidgets.HTML(layout={"flex": "1 1 0"})
        self.hold = ipywidgets.ToggleButton(description="Hold the picture")
        self.stop = ipywidgets.Button(description="Stop following")
        self.stop.on_click(lambda _: bench.attempt(follower.stop, bench.message))
        bench.notices.children += (ipywidgets.HBox([self.status, self.hold, self.stop]),)
        for title in {"Parameters", "Rules"}.intersection(bench.tabs.pages):
            bench.tabs.put(title, ipywidgets.HTML(as_text(_NO_TUNING, "cerlab-note")))
        bench.tabs.turn_to(None)
        _latest[follower] = self._ticket = object()
        self._tell()
        self.thread = threading.Thread(target=self._run, name="cerlab workbench", daemon=True)
        self.thread.start()

    def _run(self) -> None:
        follower, pause = self._follower, _LEAST_PAUSE_S
        while follower.is_running or self.hold.value:
            time.sleep(pause)
            if _latest.get(follower) is not self._ticket or self._bench.comm is None:
                self.status.value = as_text("A newer workbench shows this feed.")
                self.hold.disabled = True
                return
            began = time.monotonic()
            self.refresh()
            pause = max(_LEAST_PAUSE_S, _REST_PER_DRAWING * (time.monotonic() - began))
        self.refresh()
        self.hold.disabled = True
        self._bench.refresh_picture()

    def refresh(self) -> None:
        """Draws what is new, unless the picture is held."""
        revision = self._follower.revision
        if revision != self._revision and not self.hold.value:
            self._revision = revision
            self._draw()
        self._tell()

    def _draw(self) -> None:
        """Unlike a control's update, this does not dim the views, which would flicker."""
        try:
            self._bench.replace_result(self._follower.result)
        except Exception as error:
            self._trouble = f"The views are out of date: {error}"
        else:
            self._trouble = ""

    def _tell(self) -> None:
        follower = self._follower
        notes = "\n".join(filter(None, [self._trouble, *follower.notes]))
        self.status.value = as_text(str(follower)) + as_text(notes, "cerlab-error")
        self.stop.disabled = not follower.is_running
