"""A scene as an SVG figure, with graticule, scale bar, legend and attribution."""

import base64
import html
import math
import re
import textwrap
from typing import Any

import numpy as np

from cerlab.views import style, tiles
from cerlab.views.scene import WORLD, Box, Scene, legend, project, unproject
from cerlab.views.style import Spec

_EQUATOR_M = 40_075_017
_LINE = 18  # the height of a line of the legend


def map_svg(scene: Scene, width: float, view: Box | None = None, source: Any = None, credit: str = "") -> str:
    """The figure of a `scene`, `width` pixels wide, on the tiles of a `source` and with a `credit` below.

    It shows exactly the `view`, or else all the routes.
    """
    box = view or _framed(scene.box, width)
    zoom = width / box.width
    height = box.height * zoom
    background = tiles.cover(source, box, width) if source else []
    grid, labels = _graticule(box, zoom)
    thin = min(1, math.sqrt(width / style.WIDTH))
    parts = [
        *(_tile(tile, box, zoom) for tile in background),
        grid,
        *(_layer(layer, box, zoom, thin) for layer in scene.layers),
        labels,
        _scale_bar(box, zoom),
    ]
    key, bottom = _legend(scene, width, height + 6)
    attribution = re.sub(r"\(c\)", "©", source.attribution, flags=re.IGNORECASE) if background else ""
    small_print = " ".join(f"{part.rstrip('.')}." for part in [*scene.notes, credit, attribution] if part)
    for line in textwrap.wrap(small_print, int(width / 4.7)):
        bottom += 12
        key += _text(0, bottom, line, 9.5, style.MUTED)
    total = math.ceil(bottom + 5)
    frame = f'x=".4" y=".4" width="{width - 0.8:.1f}" height="{height - 0.8:.1f}"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:g}" height="{total}" viewBox="0 0 {width:g} {total}" '
        f'font-family="{style.FONT}" stroke-linecap="round" stroke-linejoin="round">'
        f'<rect width="100%" height="100%" fill="white"/><clipPath id="map"><rect {frame}/></clipPath>'
        f'<g clip-path="url(#map)">{"".join(parts)}</g>'
        f'<rect {frame} fill="none" stroke="{style.MUTED}" stroke-width=".8"/>{key}</svg>'
    )


def _framed(box: Box, width: float) -> Box:
    """The box with room around it for the labels and the scale bar, in proportions that suit a page."""
    left, top, right, bottom = 48, 24, 16, 36
    wide, high = max(box.width, 800), max(box.height, 500)
    pixel = max(wide / (width - left - right), high / (0.9 * width - top - bottom))
    wide, high = width * pixel, max(high + (top + bottom) * pixel, width * pixel / 2)
    x, y = box.center
    x, y = x + (right - left) * pixel / 2, y + (bottom - top) * pixel / 2
    return Box(x - wide / 2, y - high / 2, x + wide / 2, y + high / 2)


def _tile(tile: tiles.Tile, box: Box, zoom: float) -> str:
    corner = f'x="{(tile.left - box.left) * zoom:.2f}" y="{(tile.top - box.top) * zoom:.2f}"'
    size = tile.size * zoom + 0.3  # The overlap hides the seams.
    url = f"data:{tile.media_type};base64,{base64.b64encode(tile.image).decode()}"
    return f'<image {corner} width="{size:.2f}" height="{size:.2f}" opacity="0.6" href="{url}"/>'


def _text(x: float, y: float, text: str, size: float = 11, color: str = style.INK, halo: bool = False) -> str:
    shown = html.escape(re.sub(r"[\x00-\x1f]", " ", text))
    start = f'<text x="{x:.1f}" y="{y:.1f}" font-size="{size}" fill="{color}"'
    behind = f'{start} stroke="white" stroke-width="2.5">{shown}</text>' if halo else ""
    return f"{behind}{start}>{shown}</text>"


def _layer(layer: Spec, box: Box, zoom: float, thin: float) -> str:
    far_corner = np.array([box.width, box.height]) * zoom
    paths = []
    for path in layer["paths"]:
        points = (np.reshape(path, (-1, 2)) - (box.left, box.top)) * zoom
        if (points.max(axis=0) > -20).all() and (points.min(axis=0) < far_corner + 20).all():
            # Points closer than the eye can tell would only swell the file.
            moved = np.diff((points * 2).round(), axis=0, prepend=np.nan).any(axis=1)
            paths.append(points[moved].round(1).tolist())
    return _drawn(layer, paths, thin)


def _drawn(layer: Spec, paths: list[Any], thin: float = 1) -> str:
    if "symbol" in layer:
        outline = "" if layer.get("bare") or layer.get("under") else 'stroke="white" stroke-width=".4"'
        look = f'd="{layer["symbol"]}" fill="{layer["color"]}" {outline} paint-order="stroke"'
        size = layer["size"] * thin
        return "".join(f'<path transform="translate({x:.1f} {y:.1f}) scale({size:.2f})" {look}/>' for [(x, y)] in paths)
    # The closing stub makes a dot of a path with one point.
    lines = "".join("M" + "L".join(f"{x},{y}" for x, y in path) + "h.01" for path in paths)
    dashes = ' stroke-dasharray="1 5"' if layer.get("dashed") else ""
    strokes = {layer["color"]: layer["width"], "white": layer.get("core")}
    look = f'd="{lines}" fill="none"{dashes}'
    return "".join(
        f'<path {look} stroke="{ink}" stroke-width="{width * thin:.2f}"/>' for ink, width in strokes.items() if width
    )


def _round_down(number: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(number))
    return max(power * factor for factor in (1, 2, 5) if power * factor <= number * (1 + 1e-9))


def _graticule(box: Box, zoom: float) -> tuple[str, str]:
    """The lines of latitude and longitude, and their labels."""
    north, west = unproject(box.left, box.top)
    south, east = unproject(box.right, box.bottom)
    width, height = box.width * zoom, box.height * zoom
    lines, labels = "", ""
    step = _round_down((east - west) / max(2, width / 210))
    for lon in np.arange(math.ceil(west / step), east / step) * step:
        projected, _ = project(0, lon)
        x = float(projected - box.left) * zoom
        lines += f"M{x:.1f},0V{height:.1f}"
        if x < width - 45:
            labels += _degrees(x + 3, 12, (lon + 180) % 360 - 180, "E", "W")
    step = _round_down((north - south) / max(2, height / 210))
    for lat in np.arange(math.ceil(max(south, -85) / step), min(north, 85) / step) * step:
        _, projected = project(lat, 0)
        y = float(projected - box.top) * zoom
        lines += f"M0,{y:.1f}H{width:.1f}"
        if 30 < y < height - 32:
            labels += _degrees(4, y - 3, lat, "N", "S")
    return f'<path d="{lines}" stroke="{style.GRID}" stroke-width=".7"/>', labels


def _degrees(x: float, y: float, angle: float, positive: str, negative: str) -> str:
    side = negative if angle < 0 else positive
    return _text(x, y, f"{round(abs(angle), 6):.8g}°{side}", 9.5, style.MUTED, halo=True)


def _scale_bar(box: Box, zoom: float) -> str:
    """True at the latitude of the map's middle."""
    latitude, _ = unproject(*box.center)
    height = box.height * zoom
    meters_per_pixel = _EQUATOR_M * math.cos(math.radians(latitude)) / WORLD / zoom
    meters = _round_down(meters_per_pixel * box.width * zoom / 4)
    bar = f'd="M12,{height - 16:.1f}v5h{meters / meters_per_pixel:.1f}v-5" fill="none"'
    label = _text(17, height - 15, f"{meters / 1000:g} km" if meters >= 1000 else f"{meters:g} m", 10, halo=True)
    return f'<path {bar} stroke="white" stroke-width="3"/>{label}<path id="scale" {bar} stroke="{style.INK}"/>'


def _legend(scene: Scene, width: float, y: float) -> tuple[str, float]:
    """The legend from `y` down, and where it ends."""
    drawn = ""
    for group in filter(None, legend(scene.layers)):
        x, y = 0.0, y + _LINE
        if group[0].get("began"):
            drawn += _text(0, y - 4, "Began with", color=style.MUTED)
            x = 62
        for layer in group:
            swatch = 16 if "symbol" in layer else 26
            needed = swatch + 4 + sum(map(_letter_width, layer["label"]))
            if x and x + needed > width:
                x, y = 0, y + _LINE
            sample = [(x + 8, y - 8)] if "symbol" in layer else [(x + 5, y - 8), (x + 21, y - 8)]
            drawn += _drawn(layer | {"width": min(layer.get("width", 0), 9)}, [sample])
            drawn += _text(x + swatch + 3, y - 4, layer["label"])
            x += needed + 10
    return drawn, y


def _letter_width(letter: str) -> int:
    """Roughly, in pixels."""
    if letter in "fijlrt .":
        return 3
    return 8 if letter in "mw" or letter.isupper() else 6
