"""What a map shows, as layers of lines and symbols. The browser and the printed map draw the same layers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt

from cerlab.views.style import Spec

Array: TypeAlias = npt.NDArray[Any]

WORLD = 2**26  # Web Mercator units around the equator; one is 60 cm there


class Box(NamedTuple):
    """A part of the map in Web Mercator units, which count from the north-west corner of the world."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        """From west to east."""
        return self.right - self.left

    @property
    def height(self) -> float:
        """From north to south."""
        return self.bottom - self.top

    @property
    def center(self) -> tuple[float, float]:
        """The x and y of its middle."""
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2


def project(lat: Any, lon: Any) -> tuple[Array, Array]:
    """The x and y of `lat` and `lon` in degrees."""
    sine = np.sin(np.radians(np.clip(lat, -85.05, 85.05)))
    return (np.asarray(lon) / 360 + 0.5) * WORLD, (0.5 - np.arctanh(sine) / math.tau) * WORLD


def unproject(x: float, y: float) -> tuple[float, float]:
    """The latitude and longitude of `x` and `y`, in degrees."""
    return math.degrees(math.atan(math.sinh((0.5 - y / WORLD) * math.tau))), (x / WORLD - 0.5) * 360


@dataclass(frozen=True)
class Scene:
    """Layers from the bottom up, the box that holds the routes, and what was thinned.

    A layer has a `label`, a `color`, `paths` (flat lists of x and y) and either a line `width` (maybe with a
    white `core`) or a `symbol` with its `size`. It may have `tips` and `ids`, one for each path.
    """

    layers: list[Spec]
    box: Box
    notes: list[str]

    def __add__(self, above: "Scene") -> "Scene":
        layers = sorted(self.layers + above.layers, key=lambda layer: "symbol" in layer and "under" not in layer)
        return Scene(layers, self.box, self.notes + above.notes)


def legend(layers: Sequence[Spec]) -> list[list[Spec]]:
    """The legend's groups for these `layers`: the episodes, what began them, and the ground."""
    named = list({(layer["label"], layer["color"]): layer for layer in layers if layer["label"]}.values())
    episodes = [layer for layer in named if "ids" in layer and not layer.get("began")]
    beginnings = [layer for layer in named if layer.get("began")]
    ground = [layer for layer in reversed(named) if "ids" not in layer]
    return [sorted(episodes, key=lambda layer: layer.get("rank", math.inf)), beginnings, ground]
