"""The picture that a saved notebook keeps of a live view."""

import queue
import threading
from types import SimpleNamespace

from cerlab.views import display, pictures
from cerlab.views.sheets import text_svg


def test_a_large_picture_is_the_same_from_another_process(monkeypatch):
    svg = text_svg(["Grüße"], None)
    here = pictures.picture(svg)
    monkeypatch.setattr(pictures, "_LARGE", 0)
    monkeypatch.setattr(pictures, "vl_convert", None)
    assert pictures.picture(svg).data == here.data


def test_controls_do_not_wait_for_a_picture_and_a_late_one_does_not_replace_a_newer(monkeypatch):
    words, shown, answers, may_finish = ["first"], [], queue.Queue(), threading.Event()

    def slow_picture(svg):
        assert "second" not in svg or may_finish.wait(60)
        return SimpleNamespace(_repr_mimebundle_=lambda: ({"image/png": svg}, {}))

    handle = SimpleNamespace(update=lambda data, **_: shown.append(data.get("image/png")))
    monkeypatch.setattr(display, "picture", slow_picture)
    monkeypatch.setattr(display, "display", lambda *_, **__: handle)
    view = display.Live([], lambda: words[-1])
    view._ipython_display_()
    words.append("second")
    view.on_rest(SimpleNamespace(send=answers.put), {"kind": "rest", "question": 1}, None)
    words.append("third")
    view.refresh_picture()
    assert answers.empty()
    may_finish.set()
    _, still = answers.get(timeout=60)["stills"]
    assert still["data"]["image/png"] == "third" and list(filter(None, shown)) == ["third"]
