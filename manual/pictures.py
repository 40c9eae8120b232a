"""Draws the manual's pictures from the simulated samples.

python -m manual.pictures          draw them all into docs/pictures/
python -m manual.pictures maps     draw only those of some pages

A picture shows what the first example of its page found, so it is drawn from that example's own variables.
"""

import contextlib
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import polars as pl
from PIL import Image

from cerlab import views
from cerlab.views import ranks, signals, tracks

ROOT = Path(__file__).resolve().parent.parent
WIDTH, DPI = "170mm", 130  # About 870 pixels, which fills a page of the site.
COLORS = 128  # A palette makes the files a third of the size.


def pane(example: SimpleNamespace) -> Any:
    return views.pane(example.result)


def windows(example: SimpleNamespace) -> Any:
    return views.timeline({"brake": example.brakes, "thrice": example.result["thrice"]})


def matched_tracks(example: SimpleNamespace) -> Any:
    inputs = {"Red light": example.red, "Crossings": example.crossings}
    return tracks.matches(inputs, example.jumped, name="Jumped", label="plate")


def ranking(example: SimpleNamespace) -> Any:
    truth = pl.read_csv("datasets/home/truth.csv", try_parse_dates=True)
    return ranks.over_time(example.ranks.filter(entity="Ada"), truth.filter(entity="Ada"))


def plants(example: SimpleNamespace) -> Any:
    return signals.shaded(example.result.readings, example.result)


def timeline(example: SimpleNamespace) -> Any:
    return views.timeline(example.result)


def maps(example: SimpleNamespace) -> Any:
    return example.figure


def weather(example: SimpleNamespace) -> Any:
    return views.route_map(example.result, fluents="dangerousDriving", credit="Simulated data")


def routes(example: SimpleNamespace) -> Any:
    return views.route_map(example.result, credit="Simulated data")


def speeding(example: SimpleNamespace) -> Any:
    return views.route_map(example.result, fluents="highSpeed", credit="Simulated data")


def hotspots(example: SimpleNamespace) -> Any:
    return views.hotspots(example.result, ["highSpeed"], credit="Simulated data")


def encounters(example: SimpleNamespace) -> Any:
    return views.route_map(example.long, fixes=example.fixes, credit="Simulated data")


FIGURES: dict[str, Callable[[SimpleNamespace], Any]] = {
    "short-form": pane,
    "rules": pane,
    "panes": pane,
    "windows": windows,
    "tracks": matched_tracks,
    "ranking": ranking,
    "plants": plants,
    "views": timeline,
    "maps": maps,
    "weather": weather,
    "fleet": routes,
    "zones": speeding,
    "safety": hotspots,
    "encounters": encounters,
}


def run_first_example(page: str) -> SimpleNamespace:
    text = (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8")
    example = re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)[0]
    names: dict[str, Any] = {}
    exec(example, names)
    return SimpleNamespace(**names)


def draw(page: str) -> None:
    drawn = views.save(FIGURES[page](run_first_example(page)), "figure.png", width=WIDTH, dpi=DPI)
    with Image.open(drawn) as picture:
        small = picture.convert("RGB").quantize(COLORS, Image.Quantize.FASTOCTREE)
    small.save(ROOT / "docs" / "pictures" / f"{page}.png", optimize=True)


if __name__ == "__main__":
    # Examples write files, so they run beside a copy of the samples.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copytree(ROOT / "datasets", "datasets")
        for page in sys.argv[1:] or FIGURES:
            draw(page)
