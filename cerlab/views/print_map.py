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
    """The figure, `width` pixels wide. It shows exactly `view`, or else all the routes."""
    box = view or _framed(scene.box, width)
    zoom = width / (box[2] - box[0])
    height = (box[3] - box[1]) * zoom
    images = tiles.cover(source, box, width) if source else []
    parts = [
        f'<image x="{(x - box[0]) * zoom:.2f}" y="{(y - box[1]) * zoom:.2f}" width="{size * zoom + 0.3:.2f}" '
        f'height="{size * zoom + 0.3:.2f}" opacity="0.6" href="data:{kind};base64,{base64.b64encode(image).decode()}"/>'
        for x, y, size, kind, image in images
    ]
    grid, labels = _graticule(box, zoom, height)
    thin = min(1, math.sqrt(width / style.WIDTH))
    parts += [grid, *(_layer(layer, box, zoom, thin) for layer in scene.layers), labels, _scale_bar(box, zoom, height)]
    key, bottom = _legend(scene, width, height + 6)
    attribution = re.sub(r"\(c\)", "©", source.attribution, flags=re.IGNORECASE) if images else ""
    small_print = " ".join(f"{part.rstrip('.')}." for part in [*scene.notes, credit, attribution] if part)
    for line in textwrap.wrap(small_print, int(width / 4.7)):
        bottom += 12
        key += _text(0, bottom, line, 9.5, style.MUTED)
    total, frame = math.ceil(bottom + 5), f'x=".4" y=".4" width="{width - 0.8:.1f}" height="{height - 0.8:.1f}"'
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
    wide, high = max(box[2] - box[0], 800), max(box[3] - box[1], 500)
    pixel = max(wide / (width - left - right), high / (0.9 * width - top - bottom))
    wide, high = width * pixel, max(high + (top + bottom) * pixel, width * pixel / 2)
    x, y = (box[0] + box[2] + (right - left) * pixel) / 2, (box[1] + box[3] + (bottom - top) * pixel) / 2
    return x - wide / 2, y - high / 2, x + wide / 2, y + high / 2


def _text(x: float, y: float, text: str, size: float = 11, color: str = style.INK, halo: bool = False) -> str:
    shown = html.escape(re.sub(r"[\x00-\x1f]", " ", text))
    start = f'<text x="{x:.1f}" y="{y:.1f}" font-size="{size}" fill="{color}"'
    return (f'{start} stroke="white" stroke-width="2.5">{shown}</text>' if halo else "") + f"{start}>{shown}</text>"


def _layer(layer: Spec, box: Box, zoom: float, thin: float) -> str:
    paths, corner = [], np.subtract(box[2:], box[:2]) * zoom
    for path in layer["paths"]:
        points = (np.reshape(path, (-1, 2)) - box[:2]) * zoom
        if (points.max(axis=0) > -20).all() and (points.min(axis=0) < corner + 20).all():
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
    return "".join(f'<path {look} stroke="{ink}" stroke-width="{w * thin:.2f}"/>' for ink, w in strokes.items() if w)


def _round_down(number: float) -> float:
    power = 10.0 ** math.floor(math.log10(number))
    return max(power * factor for factor in (1, 2, 5) if power * factor <= number * (1 + 1e-9))


def _graticule(box: Box, zoom: float, height: float) -> tuple[str, str]:
    (north, west), (south, east) = unproject(*box[:2]), unproject(*box[2:])
    width, lines, labels = (box[2] - box[0]) * zoom, "", ""
    step = _round_down((east - west) / max(2, width / 210))
    for lon in np.arange(math.ceil(west / step), east / step) * step:
        x, lon = float(project(0, lon)[0] - box[0]) * zoom, (lon + 180) % 360 - 180
        lines += f"M{x:.1f},0V{height:.1f}"
        if x < width - 45:
            labels += _text(x + 3, 12, f"{round(abs(lon), 6):.8g}°{'EW'[int(lon < 0)]}", 9.5, style.MUTED, halo=True)
    step = _round_down((north - south) / max(2, height / 210))
    for lat in np.arange(math.ceil(max(south, -85) / step), min(north, 85) / step) * step:
        y = float(project(lat, 0)[1] - box[1]) * zoom
        lines += f"M0,{y:.1f}H{width:.1f}"
        if 30 < y < height - 32:
            labels += _text(4, y - 3, f"{round(abs(lat), 6):.8g}°{'NS'[int(lat < 0)]}", 9.5, style.MUTED, halo=True)
    return f'<path d="{lines}" stroke="{style.GRID}" stroke-width=".7"/>', labels


def _scale_bar(box: Box, zoom: float, height: float) -> str:
    """True at the latitude of the map's middle."""
    latitude = unproject(0, (box[1] + box[3]) / 2)[0]
    meters_per_pixel = _EQUATOR_M * math.cos(math.radians(latitude)) / WORLD / zoom
    meters = _round_down(meters_per_pixel * (box[2] - box[0]) * zoom / 4)
    bar = f'd="M12,{height - 16:.1f}v5h{meters / meters_per_pixel:.1f}v-5" fill="none"'
    label = _text(17, height - 15, f"{meters / 1000:g} km" if meters >= 1000 else f"{meters:g} m", 10, halo=True)
    return f'<path {bar} stroke="white" stroke-width="3"/>{label}<path id="scale" {bar} stroke="{style.INK}"/>'


def _legend(scene: Scene, width: float, y: float) -> tuple[str, float]:
    drawn = ""
    for group in filter(None, legend(scene.layers)):
        x, y = 0.0, y + _LINE
        if group[0].get("began"):
            drawn, x = drawn + _text(0, y - 4, "Began with", color=style.MUTED), 62
        for layer in group:
            swatch = 16 if "symbol" in layer else 26
            needed = (
                swatch + 4 + sum(3 if c in "fijlrt ." else 8 if c in "mw" or c.isupper() else 6 for c in layer["label"])
            )
            if x and x + needed > width:
                x, y = 0, y + _LINE
            sample = [(x + 8, y - 8)] if "symbol" in layer else [(x + 5, y - 8), (x + 21, y - 8)]
            drawn += _drawn(layer | {"width": min(layer.get("width", 0), 9)}, [sample])
            drawn += _text(x + swatch + 3, y - 4, layer["label"])
            x += needed + 10
    return drawn, y
