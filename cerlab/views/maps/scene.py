"""What a map shows, as layers. The browser and the printed map draw the same layers.

A layer is a dict with a `label` for the legend (which may be empty), a `color`, and `paths`, each a flat list of x and
y. The other keys say what kind it is:

- Lines have a `width` in pixels, and maybe a white `core`, or are `dashed`. With a `span` they are at least that
  many units wide, and so grow as the map is enlarged.
- Areas have a `fill`, maybe as a `tint` of that opacity, and an outline if they have a `width`. The ring around a hole
  runs the other way, unless the layer is `evenodd`.
- Symbols have a `symbol` and its `size`. They have a white edge unless `bare`, and lie `under` the episodes if so set.
- Names have `names`, a `font` size and a `priority`, and may be `bold`, `italic` or `dotted`. A path of one point puts
  a name beside it at an `offset`, or on it if that is 0, and a path of two puts it along that line if it fits. A name
  with no room is left out, as is one that is there already, unless the layer `repeats`. It `insists` on so many even
  where they hide data.

Any layer may have `tips` and `ids`, one for each path. With only `ids`, a path has the tip of another with its id.
A layer may also have an `opacity`; a `credit` and a `note` for the small print; and `finest` or `coarsest`, the units
to a pixel beyond which it is not drawn. One that is `base` gives way to tiles, and to a later one that `covers` it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from cerlab.views.maps.features import Features
from cerlab.views.maps.mercator import Box
from cerlab.views.style import Spec


@dataclass(frozen=True)
class Scene:
    """`layers` from the bottom up, the `box` that holds the data, and `notes` on what was thinned.

    The `features` lie under them, and become layers once it is known which part of them is in view.
    `picked` is the id of the selected episode, beside which the others fade.
    The layers were simplified for a `pixel` of so many units, unless that is 0.
    """

    layers: list[Spec]
    box: Box
    notes: list[str]
    features: Sequence[Features] = ()
    picked: int = -1
    pixel: float = 0

    def __add__(self, above: "Scene") -> "Scene":
        layers = sorted(self.layers + above.layers, key=lambda layer: "symbol" in layer and "under" not in layer)
        return Scene(layers, self.box, self.notes + above.notes, [*self.features, *above.features], above.picked)


def legend(layers: Sequence[Spec]) -> list[list[Spec]]:
    """The legend's groups for these `layers`: the episodes, what began them, and the ground."""
    listed = [layer for layer in layers if layer["label"] and layer["paths"]]
    listed = [layer for layer in listed if "names" not in layer or layer.get("dotted")]
    marked = {(layer["label"], layer["color"]): layer for layer in listed if "ids" in layer}.values()
    episodes = [layer for layer in marked if not layer.get("began")]
    beginnings = [layer for layer in marked if layer.get("began")]
    ground = {layer["label"]: layer for layer in listed if "ids" not in layer}.values()
    return [sorted(episodes, key=lambda layer: layer.get("rank", math.inf)), beginnings, list(ground)[::-1]]


def small_print(layers: Sequence[Spec], key: str) -> list[str]:
    """What these `layers` have under the `key` "credit" or "note", each once."""
    return list(dict.fromkeys(layer[key] for layer in layers if key in layer))
