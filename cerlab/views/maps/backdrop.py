"""What lies behind the data in some part of the map: the earth, its towns, and a scene's features."""

import math
from collections.abc import Sequence

from cerlab.views.maps import earth, towns
from cerlab.views.maps.features import Features
from cerlab.views.maps.mercator import WORLD, Box
from cerlab.views.maps.scene import Scene
from cerlab.views.style import Spec

_SCREEN_PIXELS = 600  # about the size of a map on screen
_NEAR_PIXELS = 3.5 * _SCREEN_PIXELS  # the width of the first sheet, which has all the detail
_NARROWEST = 600  # units; the screen map does not fit itself to less
_ZOOM = 4  # How far a map on screen can be enlarged before what was simplified shows.
_WIDER = 5  # The second sheet of a map on screen is so many times as wide as the first.


def for_print(features: Sequence[Features], view: Box, pixel: float) -> Scene:
    """The earth and the `features` in exactly this `view`, for a `pixel` of so many units."""
    box = view.grown(10 * pixel)  # The cut edges of shapes must lie outside the frame.
    covers = [one for one in features if "covers" in one.look and pixel <= one.look.get("coarsest", math.inf)]
    is_covered = any(Box(*one.bounds[0]).beside(view).holds(view) for one in covers)
    layers = [] if is_covered else earth.layers(box, pixel)
    layers += [*towns.layers([view]), *(one.within(box, pixel) for one in features)]
    return _scene(layers, view, towns.whereabouts(view))


def for_screen(features: Sequence[Features], view: Box) -> Scene:
    """The earth and the `features` in detail around a `view`, which is the scene's box, and coarser further out.

    Three sheets lie on each other, so that a page can be zoomed out to the whole world and yet stays small.
    """
    pixel = pixel_on_screen(view)
    x, y = view.center
    near = Box(x, y, x, y).grown(min(_NEAR_PIXELS * pixel / 2, WORLD))
    world = Box(x - WORLD / 2, 0, x + WORLD / 2, WORLD)
    wide = near.grown(near.width * (_WIDER - 1) / 2)
    layers = _waters(earth.layers(world, WORLD / 200, with_shore=False))
    if wide.width < WORLD:
        layers += _waters(earth.layers(wide, 2 * _WIDER * pixel, with_shore=False))
    layers += earth.layers(near, pixel)
    layers += towns.layers([view, near, wide, world])
    layers += [one.within(world if one.is_small else near, pixel / _ZOOM) for one in features]
    return _scene(layers, near, [])


def cut_off(features: Sequence[Features], backdrop: Scene) -> list[str]:
    """A note on those of the `features` that go on beyond a `backdrop` for the screen, if any do."""
    labels = set()
    for one in features:
        if one.look["label"] and not one.is_small:
            box = Box.around(one.bounds.reshape(-1, 2))
            if not backdrop.box.holds(box.beside(backdrop.box)):
                labels.add(one.look["label"])
    names = ", ".join(sorted(labels))
    return [f"Drawn only around the first view: {names}. For another area, give bounds=."] if labels else []


def pixel_on_screen(view: Box) -> float:
    """About how many units one pixel is while a map on screen shows a `view`."""
    return max(view.width, view.height, _NARROWEST) / _SCREEN_PIXELS


def serves(backdrop: Scene, view: Box) -> bool:
    """Whether a `backdrop` for the screen still has the detail that a `view` needs."""
    return backdrop.box.holds(view) and backdrop.box.width < _NEAR_PIXELS * _ZOOM * pixel_on_screen(view)


def _waters(layers: list[Spec]) -> list[Spec]:
    """Land, water and national borders, which are all that an outer sheet needs. They get no entry in the legend."""
    return [layer | {"label": ""} for layer in layers if "fill" in layer or layer["label"] == "border"]


def _scene(layers: list[Spec], box: Box, notes: list[str]) -> Scene:
    drawn = [layer for layer in layers if layer["paths"]]
    return Scene(sorted(drawn, key=lambda layer: not layer.get("base")), box, notes)
