"""The map."""

import html
import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import anywidget
import folium
import traitlets
from IPython.display import display

from cerlab.core.columns import Frame
from cerlab.core.errors import DataError
from cerlab.core.results import BaseResult
from cerlab.core.time import Time
from cerlab.views import leaflet, style
from cerlab.views.arguments import as_names
from cerlab.views.display import Live, asset, picture, script_json
from cerlab.views.gathering import gather
from cerlab.views.print_map import map_svg
from cerlab.views.routes import Routes
from cerlab.views.scene import Box, Scene, legend, project, unproject
from cerlab.views.style import Spec
from cerlab.views.tiles import provider

Bounds = Sequence[Sequence[float]]


def for_browser(scene: Scene, below: Scene | None = None, picked: int = -1) -> Spec:
    """A `scene` as `map.js` takes it, with the id that is `picked` and a legend that includes the scene `below`."""
    groups = legend([*(below.layers if below else []), *scene.layers])
    looks = [[_look(layer) for layer in group] for group in groups]
    return {"layers": scene.layers, "box": scene.box, "notes": scene.notes, "legend": looks, "picked": picked}


def _look(layer: Spec) -> Spec:
    """A layer without its paths, tips and ids."""
    return {key: value for key, value in layer.items() if not isinstance(value, list)}


class _Page(folium.Figure):
    """Adds Leaflet and the scene after folium has rendered, since folium would run the data's names as templates."""

    def __init__(self, figure: "RouteMap") -> None:
        super().__init__(height="560px")
        self.figure = figure
        self.add_child(figure)

    def render(self, **kwargs: Any) -> str:
        figure, name = self.figure, self.figure.get_name()
        icons = {"iconUrl": "marker-icon", "iconRetinaUrl": "marker-icon-2x", "shadowUrl": "marker-shadow"}
        icon_urls = json.dumps({key: leaflet.image(file) for key, file in icons.items()})
        head = (
            f"<head><style>{leaflet.style_sheet()}{asset('views.css')}</style><script>{leaflet.script()}\n"
            f"L.Marker.prototype.options.icon = L.icon({{...L.Icon.Default.prototype.options, ...{icon_urls}}});\n"
            # All that folium's popups need of jQuery.
            "window.$ = (html) => document.createRange().createContextualFragment(html).children;</script>"
        )
        ground, overlay = for_browser(figure.ground), for_browser(figure.overlay, figure.ground)
        tail = f"""<script>{asset("map.js")}
            document.body.className = "cerlab-page";
            const key = L.DomUtil.create("div", "cerlab-key", document.body);
            const scene = new SceneMap({name}, key, {{ hidden: {script_json(figure.hidden)} }});
            scene.draw({script_json(ground)}, {script_json(overlay)});
            {name}.attributionControl.setPrefix("Leaflet").addAttribution({script_json(html.escape(figure.credit))});
            const fit = () => ({name}.invalidateSize(), scene.fit({script_json(figure.view or figure.ground.box)}));
            // A page that is loaded out of sight has no size to fit yet.
            new ResizeObserver((_, observer) => innerWidth && (fit(), observer.disconnect())).observe(key);
        </script></html>"""
        page, _, _ = super().render(**kwargs).rpartition("</html>")
        return page.replace("<head>", head, 1) + tail


class _Frame(anywidget.AnyWidget):
    _esm = """export default { render({ model, el }) {
        const frame = el.appendChild(document.createElement("iframe"));
        Object.assign(frame, { className: "cerlab-figure", srcdoc: model.get("page") });
    } };"""
    _css = asset("views.css")
    page = traitlets.Unicode().tag(sync=True)


class RouteMap(folium.Map):
    """A folium map that needs no network. What is added to it with folium shows in the browser but not in print.

    It draws the `overlay` of episodes on the `ground`. `tiles`, `bounds`, `hide` and `credit` are as for `route_map`.
    """

    glyphicons_css = ""

    def __init__(
        self,
        ground: Scene,
        overlay: Scene,
        tiles: Any = None,
        bounds: Bounds | None = None,
        hide: Iterable[str] = (),
        credit: str = "",
    ) -> None:
        self.ground, self.overlay, self.source = ground, overlay, provider(tiles)
        self.view = None if bounds is None else _box(bounds)
        self.hidden, self.credit = as_names(hide), credit
        center = unproject(*ground.box.center)
        super().__init__(center, tiles=None, control_scale=True, prefer_canvas=True, zoom_snap=0.25)
        self.default_js, self.default_css = [], []
        if self.source:
            folium.TileLayer(self.source, attr=self.source.html_attribution or " ", opacity=0.6).add_to(self)
        _Page(self)

    def to_svg(self, width: float = style.WIDTH) -> str:
        """The printed map as the text of an SVG file, `width` pixels wide."""
        scene = self.ground + self.overlay
        shown = replace(scene, layers=[layer for layer in scene.layers if layer["label"] not in self.hidden])
        return map_svg(shown, width, self.view, self.source, self.credit)

    def _ipython_display_(self) -> None:
        display(Live([_Frame(page=self.get_root().render())], lambda: picture(self.to_svg())))


def route_map(
    result: BaseResult,
    *,
    entities: Iterable[object] | None = None,
    fluents: Iterable[str] | None = None,
    between: Sequence[Time] | None = None,
    baseline: BaseResult | Frame | None = None,
    bounds: Bounds | None = None,
    hide: Iterable[str] = (),
    tiles: Any = None,
    credit: str = "",
) -> RouteMap:
    """Draws episodes along the vehicles' routes, with the events that began them, stations and ice.

    Args:
        result: From `fleet.recognize`, since a map needs positions.
        entities, fluents, between, baseline: As in `timeline`.
        bounds: What to show, as ((south, west), (north, east)) in degrees. By default all the routes.
        hide: Entries of the legend to leave out, such as "station".
        tiles: A background: "OpenStreetMap", another xyzservices provider, or a URL with {z}/{x}/{y}. Its server
            learns which area you look at, so there is none by default.
        credit: The source of the data, printed with the map.

    Returns:
        A folium map.
    """
    routes = Routes(result)
    episodes = gather(result, baseline=baseline).only(entities, fluents, between)
    return RouteMap(routes.ground(episodes, entities), routes.overlay(episodes, result), tiles, bounds, hide, credit)


def _box(bounds: Bounds) -> Box:
    try:
        (south, west), (north, east) = bounds
        (left, right), (top, bottom) = project([north, south], [west, east if east > west else east + 360])
        if top < bottom:
            return Box(float(left), float(top), float(right), float(bottom))
    except (TypeError, ValueError):
        pass
    raise DataError(f"bounds= needs ((south, west), (north, east)) in degrees; got {bounds!r}.")
