"""Finding room for names on a printed map. `placeNames` in map.js does the same on screen."""

import math
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cerlab.geo.sphere import Array
from cerlab.views.style import Spec

CELL = 3  # pixels; the map is a grid of such cells, each of which is free or taken
_GAP = 7  # pixels that stay clear around a name
_OFFSET = 5  # pixels between a point and its name
_STRAYS = 3  # distances from its point at which a name that must be shown is tried
_PIXELS_PER_NAME = 16_000  # of the map's area, for the names of one priority: more would crowd out the data
_LONGEST = 40  # letters
_SIDES = [(1, 0), (-1, 0), (0, -1), (0, 1), (0.9, -0.8), (-0.9, -0.8), (0.9, 0.8), (-0.9, 0.8)]  # the best first
_NARROW, _WIDE = "fijlrtI.,:;'!|()/- ", "mwMW@%"


class Name(NamedTuple):
    """A `text` of a `layer`, with its middle at `x` and `y` in pixels, turned by an `angle` in radians."""

    text: str
    layer: Spec
    x: float
    y: float
    angle: float
    anchor: tuple[float, float]


def text_width(text: str, size: float, bold: bool = False) -> float:
    """The pixels that a `text` takes at most in type of this `size`, which may be `bold`."""
    return sum(map(_letter_width, text)) * size * (1.08 if bold else 1)


def _letter_width(letter: str) -> float:
    if letter in _NARROW:
        return 0.3
    if letter in _WIDE or unicodedata.east_asian_width(letter) in "WF":
        return 0.95
    return 0.72 if letter.isupper() else 0.56


class Room:
    """Which parts of a map of some `width` and `height` in pixels are taken by names, and which by data."""

    def __init__(self, width: float, height: float) -> None:
        self._size = np.array([width, height])
        self._taken, self._data = np.zeros((2, int(width // CELL) + 1, int(height // CELL) + 1), bool)

    def reserve(self, left: float, top: float, right: float, bottom: float) -> None:
        """Keeps all names out from `left` to `right` and from `top` to `bottom`."""
        left, top, right, bottom = (max(0, int(edge // CELL)) for edge in (left, top, right, bottom))
        self._taken[left : right + 1, top : bottom + 1] = True

    def spare(self, points: Array) -> None:
        """Keeps off these `points` all names but those that a layer insists on."""
        self._data[self._cells(points)] = True

    def place(self, layers: Sequence[Spec]) -> list[Name]:
        """The names of some `layers`, whose paths are in pixels, that have room. The more important come first."""
        placed: list[Name] = []
        left = dict.fromkeys((layer["priority"] for layer in layers), max(6, self._size.prod() // _PIXELS_PER_NAME))
        for layer in sorted(layers, key=lambda layer: layer["priority"]):
            for number, (path, whole) in enumerate(zip(layer["paths"], layer["names"], strict=True)):
                text = whole if len(whole) <= _LONGEST else whole[: _LONGEST - 1] + "…"
                is_repeated = not layer.get("repeats") and any(name.text == text for name in placed)
                is_due = left[layer["priority"]] > 0 or layer.get("offset") == 0  # A name on its symbol crowds nothing.
                if is_due and not is_repeated:
                    name = self._fit(text, layer, path, number)
                    if name:
                        placed.append(name)
                        left[layer["priority"]] -= 1
        return placed

    def _fit(self, text: str, layer: Spec, path: Array, number: int) -> Name | None:
        """A name that the layer insists on hides as little as it can. It lies further from its point if it must."""
        insists = number < layer.get("insists", 0)
        offset, free = layer.get("offset", _OFFSET), []
        # Of towns only the first may, or dots get mixed up.
        may_stray = insists and offset > 0 and not (number and layer.get("dotted"))
        width, height = text_width(text, layer["font"], layer.get("bold", False)), layer["font"]
        for gap in [offset + 2 * _GAP * step for step in range(_STRAYS)] if may_stray else [offset]:
            for candidate in _candidates(text, layer, path, width, gap):
                points = _covered(candidate, width, height)
                if layer.get("dotted") and not may_stray:
                    points = np.vstack([points, candidate.anchor])
                is_inside = (points > 2).all() and (points < self._size - 2).all()
                if is_inside and not self._taken[self._cells(points)].any():
                    free.append((self._data[self._cells(points)].sum(), candidate))
            if free:
                break
        hidden, name = min(free, key=lambda choice: choice[0], default=(0, None))
        if name is None or (hidden and not insists):
            return None
        self._taken[self._cells(_covered(name, width + 2 * _GAP, height + 2 * _GAP))] = True
        if layer.get("dotted"):  # A town's own districts lie this close.
            x, y = name.anchor
            self.reserve(x - 2 * _GAP, y - 2 * _GAP, x + 2 * _GAP, y + 2 * _GAP)
        return name

    def _cells(self, points: Array) -> tuple[Array, Array]:
        inside = points[((points >= 0) & (points < self._size)).all(axis=1)]
        columns, rows = (inside // CELL).astype(np.int64).T
        return columns, rows


def _candidates(text: str, layer: Spec, path: Array, width: float, gap: float) -> Iterator[Name]:
    """Along a line that is long enough, or else around a point. With no `gap`, on the point."""
    x, y = path.mean(axis=0).tolist()
    if len(path) == 2:
        across, down = path[1] - path[0]
        if math.hypot(across, down) > 0.9 * width:
            upright = (math.atan2(down, across) + math.pi / 2) % math.pi - math.pi / 2
            yield Name(text, layer, x, y, upright, (x, y))
        return
    for across, down in _SIDES if gap else [(0, 0)]:
        yield Name(text, layer, x + across * (width / 2 + gap), y + down * (layer["font"] / 2 + gap), 0, (x, y))


def _covered(name: Name, width: float, height: float) -> Array:
    """Points all over a name's rectangle, close enough to hit every cell."""
    along, across = np.meshgrid(*(np.linspace(-size / 2, size / 2, int(size // 2) + 2) for size in (width, height)))
    cos, sin = math.cos(name.angle), math.sin(name.angle)
    return np.column_stack(
        [(name.x + along * cos - across * sin).ravel(), (name.y + along * sin + across * cos).ravel()]
    )
