"""A scene as an SVG figure, with graticule, scale bar, legend and attribution."""

import base64
import html
import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely

from cerlab.core.characters import printable
from cerlab.geo.sphere import Array
from cerlab.views import style
from cerlab.views.maps import backdrop, tiles
from cerlab.views.maps.mercator import WORLD, Box, as_lines, project, unproject
from cerlab.views.maps.names import CELL, Name, Room, text_width
from cerlab.views.maps.scene import Scene, legend, small_print
from cerlab.views.style import Spec

_LINE = 18  # the height of a line of the legend
_MOST_SAMPLES = 300  # along one segment, which may reach far beyond the map
_FADED = 0.4
_UNSEEN = 0.2  # Pixels by which a line may miss its points. Finer detail would only swell the file.
_DOT = {"symbol": style.DOT, "size": 3}  # beside a town's name


def map_svg(
    scene: Scene, width: float, view: Box | None = None, source: Any = None, credit: str = "", hide: Sequence[str] = ()
) -> str:
    """The figure of a `scene`, `width` pixels wide, on the tiles of a `source` and with a `credit` below.

    It shows exactly the `view`, or else all the data, and leaves out the entries of the legend that are to `hide`.
    """
    box = view or _framed(scene.box, width)
    zoom = width / box.width
    height = box.height * zoom
    background = tiles.cover(source, box, width) if source else []
    scene = backdrop.for_print(scene.features, box, 1 / zoom) + scene
    wanted = [layer for layer in scene.layers if layer["label"] not in hide and not (background and "base" in layer)]
    layers = [shown for layer in wanted if (shown := _in_view(layer, box, zoom))["paths"]]
    thin = min(1, math.sqrt(width / style.WIDTH))

    room = Room(width, height)
    grid, labels = _graticule(box, zoom, room)
    scale_bar = _scale_bar(box, zoom, room)
    shapes = [layer for layer in layers if "names" not in layer]
    for layer in shapes:
        if "ids" in layer or ("symbol" in layer and "under" not in layer):
            room.spare(_inked(layer, thin))
    names = room.place([layer for layer in layers if "names" in layer])
    parts = [
        *(_drawn(layer, layer["paths"], thin) for layer in shapes if "base" in layer),
        *(_tile(tile, box, zoom) for tile in background),
        grid,
        *(_data(layer, thin, scene.picked) for layer in shapes if "base" not in layer),
        *(_highlight(layer, thin, scene.picked) for layer in shapes if "ids" in layer),
        *map(_name, names),
        labels,
        scale_bar,
    ]
    drawn = [layer for layer in layers if "names" not in layer or any(name.layer is layer for name in names)]
    key, bottom = _legend(drawn, width, height + 6)
    sources = [credit, *small_print(drawn, "credit"), tiles.attribution(source) if background else ""]
    for remarks in ([*scene.notes, *small_print(drawn, "note")], sources):
        sentences = printable(" ".join(f"{part.rstrip('.')}." for part in remarks if part))
        for line in textwrap.wrap(sentences, int(width / 4.7)):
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
    return Box(x - wide / 2, max(0, y - high / 2), x + wide / 2, min(WORLD, y + high / 2))


def _tile(tile: tiles.Tile, box: Box, zoom: float) -> str:
    corner = f'x="{(tile.left - box.left) * zoom:.2f}" y="{(tile.top - box.top) * zoom:.2f}"'
    size = tile.size * zoom + 0.3  # The overlap hides the seams.
    url = f"data:{tile.media_type};base64,{base64.b64encode(tile.image).decode()}"
    return f'<image {corner} width="{size:.2f}" height="{size:.2f}" opacity="0.6" href="{url}"/>'


def _text(
    x: float, y: float, text: str, size: float = 11, color: str = style.INK, halo: bool = False, look: str = ""
) -> str:
    shown = html.escape(printable(text))
    start = f'<text x="{x:.1f}" y="{y:.1f}" font-size="{size}" fill="{color}"{look}'
    behind = f'{start} stroke="white" stroke-opacity=".85" stroke-width="2.5">{shown}</text>' if halo else ""
    return f"{behind}{start}>{shown}</text>"


def _name(name: Name) -> str:
    layer = name.layer
    look = f' text-anchor="middle" transform="rotate({math.degrees(name.angle):.1f} {name.x:.1f} {name.y:.1f})"'
    look += ' font-weight="bold"' if layer.get("bold") else ""
    look += ' font-style="italic"' if layer.get("italic") else ""
    dot = _drawn(_DOT | {"color": layer["color"]}, [[name.anchor]]) if layer.get("dotted") else ""
    baseline = name.y + 0.35 * layer["font"]
    return dot + _text(name.x, baseline, name.text, layer["font"], layer["color"], halo=True, look=look)


def _in_view(layer: Spec, box: Box, zoom: float) -> Spec:
    """The layer in pixels, with only those of its paths that show."""
    if not layer["paths"] or not layer.get("finest", 0) <= 1 / zoom <= layer.get("coarsest", math.inf):
        return layer | {"paths": []}
    lengths = np.array([len(path) // 2 for path in layer["paths"]])
    points = (np.concatenate(layer["paths"]).reshape(-1, 2) - (box.left, box.top)) * zoom
    if "span" in layer:
        layer = layer | {"width": max(layer["width"], layer["span"] * zoom)}
    lines = as_lines(points, lengths)
    frame = Box(0, 0, box.width * zoom, box.height * zoom).grown(layer.get("width", 0) / 2)
    shown = np.flatnonzero(
        shapely.intersects(shapely.box(*frame), shapely.envelope(lines) if "fill" in layer else lines)
    )
    paths = np.split(points, np.cumsum(lengths)[:-1])
    kept = {key: [layer[key][path] for path in shown] for key in ("names", "ids") if key in layer}
    return layer | kept | {"paths": [paths[path] for path in shown]}


def _inked(layer: Spec, thin: float) -> Array:
    """Points all over what a layer of episodes or symbols paints."""
    if "symbol" in layer:
        corners = np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)]) * layer["size"] * thin * 0.6
        return np.reshape(np.concatenate(layer["paths"])[:, None] + corners, (-1, 2))
    begins = np.concatenate([path[:-1] if len(path) > 1 else path for path in layer["paths"]])
    ends = np.concatenate([path[1:] if len(path) > 1 else path for path in layer["paths"]])
    counts = np.minimum(np.hypot(*(ends - begins).T) // CELL, _MOST_SAMPLES).astype(np.int64) + 1
    shares = (np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)) / np.repeat(counts, counts)
    points: Array = np.repeat(begins, counts, axis=0) + shares[:, None] * np.repeat(ends - begins, counts, axis=0)
    return points


def _data(layer: Spec, thin: float, picked: int) -> str:
    """A layer of the data. Episodes fade while one is picked, as in `map.js`."""
    drawn = _drawn(layer, layer["paths"], thin)
    return f'<g opacity="{_FADED}">{drawn}</g>' if picked >= 0 and "ids" in layer else drawn


def _highlight(layer: Spec, thin: float, picked: int) -> str:
    """What a layer has of the picked episode: larger, and a line within a black and a white one."""
    paths = [path for path, episode in zip(layer["paths"], layer["ids"], strict=True) if episode == picked]
    if not paths:
        return ""
    if "symbol" in layer:
        return _drawn(layer | {"size": 1.5 * layer["size"]}, paths, thin)
    outline = {"color": style.INK, "width": layer["width"] + 8, "core": layer["width"] + 4.5}
    line = _drawn(outline, paths, thin) + _drawn(layer | {"width": layer["width"] + 1}, paths, thin)
    return f'<g class="selected">{line}</g>'


def _drawn(layer: Spec, paths: list[Any], thin: float = 1) -> str:
    if "symbol" in layer:
        outline = "" if layer.get("bare") or layer.get("under") else 'stroke="white" stroke-width=".4"'
        look = f'd="{layer["symbol"]}" fill="{layer["color"]}" {outline} paint-order="stroke"'
        size = layer["size"] * thin
        return "".join(f'<path transform="translate({x:.1f} {y:.1f}) scale({size:.2f})" {look}/>' for [(x, y)] in paths)
    lines, drawn = _as_commands(paths), ""
    if "fill" in layer:
        look = f'fill="{layer["fill"]}" fill-rule="{"evenodd" if layer.get("evenodd") else "nonzero"}"'
        drawn = f'<path d="{"".join(lines)}" {look} opacity="{layer.get("tint", 1)}"/>'
    look = 'fill="none"'
    look += ' stroke-dasharray="1 5"' if layer.get("dashed") else ""
    look += f' opacity="{layer["opacity"]}"' if "opacity" in layer else ""
    elements = "".join(f'<path d="{line}"/>' for line in lines)  # One path of them all is far slower to paint.
    for ink, width in [(layer["color"], layer.get("width")), ("white", layer.get("core"))]:
        if width:
            thickness = width if "span" in layer else width * thin
            drawn += f'<g {look} stroke="{ink}" stroke-width="{thickness:.2f}">{elements}</g>'
    return drawn


def _as_commands(paths: list[Any]) -> list[str]:
    """Each of the `paths` in SVG's own terms. The closing stub makes a dot of a single point."""
    lines = as_lines(np.concatenate(paths), np.array([len(path) for path in paths]))
    simple = shapely.simplify(lines, _UNSEEN, preserve_topology=False)
    texts = shapely.to_wkt(simple, rounding_precision=1)
    return [f"M{text.removeprefix('LINESTRING (').removesuffix(')').replace(', ', 'L')}h.01" for text in texts]


def _round_down(number: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(number))
    return max(power * factor for factor in (1, 2, 5) if power * factor <= number * (1 + 1e-9))


def _round_degrees(angle: float) -> float:
    """Down to a round step, which for large angles divides the circle."""
    return max((step for step in (30, 60, 90) if step <= angle), default=_round_down(angle))


def _graticule(box: Box, zoom: float, room: Room) -> tuple[str, str]:
    """The lines of latitude and longitude, and their labels, which take their room."""
    north, west = unproject(box.left, box.top)
    south, east = unproject(box.right, box.bottom)
    width, height = box.width * zoom, box.height * zoom
    lines, labels = "", ""
    step = _round_degrees((east - west) / max(2, width / 210))
    for lon in np.arange(math.ceil(west / step), east / step) * step:
        projected, _ = project(0, lon)
        x = float(projected - box.left) * zoom
        lines += f"M{x:.1f},0V{height:.1f}"
        if x < width - 45:
            labels += _degrees(x + 3, 12, (lon + 180) % 360 - 180, "E", "W", room)
    step = _round_degrees((north - south) / max(2, height / 210))
    for lat in np.arange(math.ceil(max(south, -85) / step), min(north, 85) / step) * step:
        _, projected = project(lat, 0)
        y = float(projected - box.top) * zoom
        lines += f"M0,{y:.1f}H{width:.1f}"
        if 30 < y < height - 32:
            labels += _degrees(4, y - 3, lat, "N", "S", room)
    return f'<path d="{lines}" stroke="black" opacity=".08" stroke-width=".7"/>', labels


def _degrees(x: float, y: float, angle: float, positive: str, negative: str, room: Room) -> str:
    size = round(abs(angle), 6)
    side = "" if size in (0, 180) else negative if angle < 0 else positive
    label = f"{size:.8g}°{side}"
    room.reserve(x - 3, y - 12, x + text_width(label, 9.5) + 3, y + 3)
    return _text(x, y, label, 9.5, style.MUTED, halo=True)


def _scale_bar(box: Box, zoom: float, room: Room) -> str:
    """True at the latitude of the map's middle."""
    height = box.height * zoom
    meters_per_pixel = box.meters_per_unit / zoom
    meters = _round_down(meters_per_pixel * box.width * zoom / 4)
    length = f"{meters / 1000:,g} km" if meters >= 1000 else f"{meters:g} m"
    if box.height > WORLD / 20:  # The scale changes visibly from top to bottom.
        latitude, _ = unproject(*box.center)
        length += f" at {abs(latitude):.0f}°{'S' if latitude < 0 else 'N'}"
    room.reserve(0, height - 28, 20 + max(text_width(length, 10), meters / meters_per_pixel), height)
    bar = f'd="M12,{height - 16:.1f}v5h{meters / meters_per_pixel:.1f}v-5" fill="none"'
    label = _text(17, height - 15, length, 10, halo=True)
    return f'<path {bar} stroke="white" stroke-width="3"/>{label}<path id="scale" {bar} stroke="{style.INK}"/>'


def _legend(layers: Sequence[Spec], width: float, y: float) -> tuple[str, float]:
    """The legend from `y` down, and where it ends."""
    drawn = ""
    for group in filter(None, legend(layers)):
        x, y = 0.0, y + _LINE
        if group[0].get("began"):
            drawn += _text(0, y - 4, "Began with", color=style.MUTED)
            x = 62
        for layer in group:
            swatch = 16 if "symbol" in layer or "names" in layer else 26
            needed = swatch + 4 + text_width(printable(layer["label"]), 11)
            if x and x + needed > width:
                x, y = 0, y + _LINE
            drawn += _swatch(layer, x, y - 8) + _text(x + swatch + 3, y - 4, layer["label"])
            x += needed + 8
    return drawn, y


def _swatch(layer: Spec, x: float, y: float) -> str:
    if "symbol" in layer or "names" in layer:
        return _drawn(_DOT | layer, [[(x + 8, y)]])
    if "fill" in layer:
        return _drawn(layer, [[(x + 4, y - 4), (x + 22, y - 4), (x + 22, y + 4), (x + 4, y + 4), (x + 4, y - 4)]])
    return _drawn(layer | {"width": min(max(layer["width"], 1.2), 9)}, [[(x + 5, y), (x + 21, y)]])
