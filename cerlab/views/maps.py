"""The map."""

import base64
import functools
import html
import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib import resources
from typing import Any

import anywidget
import folium
import traitlets
from IPython.display import display

from cerlab.core.errors import DataError
from cerlab.views import style
from cerlab.views.display import Live, asset, picture, script_json
from cerlab.views.episodes import as_names
from cerlab.views.print_map import map_svg
from cerlab.views.scene import Box, Routes, Scene, legend, project, unproject
from cerlab.views.style import Spec
from cerlab.views.tiles import provider
from cerlab.views.tuning import against

Bounds = Sequence[Sequence[float]]


@functools.cache
def leaflet(name: str) -> str:
    """A file of Leaflet, from its wheel: text as it is, an image as a data URL."""
    content = (resources.files("js_lib_leaflet") / "static/js_lib_leaflet" / name).read_bytes()
    if name.endswith(".png"):
        return "data:image/png;base64," + base64.b64encode(content).decode()
    text = content.decode().partition("//# sourceMappingURL")[0]
    return text.replace("images/layers.png", leaflet("images/layers.png")) if name.endswith(".css") else text


def for_browser(scene: Scene, below: Scene | None = None, picked: int = -1) -> Spec:
    """The scene as `map.js` takes it, with the legend of both it and the scene below."""
    groups = legend([*(below.layers if below else []), *scene.layers])
    looks = [[{k: v for k, v in layer.items() if not isinstance(v, list)} for layer in group] for group in groups]
    return {"layers": scene.layers, "box": scene.box, "notes": scene.notes, "legend": looks, "picked": picked}


class _Page(folium.Figure):
    """Adds Leaflet and the scene after folium has rendered, since folium would run the data's names as templates."""

    def __init__(self, figure: "RouteMap") -> None:
        super().__init__(height="560px")
        self.figure = figure
        self.add_child(figure)

    def render(self, **kwargs: Any) -> str:
        figure, name = self.figure, self.figure.get_name()
        icons = {"iconUrl": "marker-icon", "iconRetinaUrl": "marker-icon-2x", "shadowUrl": "marker-shadow"}
        icon_urls = json.dumps({key: leaflet(f"images/{file}.png") for key, file in icons.items()})
        head = (
            f"<head><style>{leaflet('leaflet.css')}{asset('views.css')}</style><script>{leaflet('leaflet.js')}\n"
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
        return super().render(**kwargs).replace("<head>", head, 1).rpartition("</html>")[0] + tail


class _Frame(anywidget.AnyWidget):
    _esm = """export default { render({ model, el }) {
        const frame = el.appendChild(document.createElement("iframe"));
        Object.assign(frame, { className: "cerlab-figure", srcdoc: model.get("page") });
    } };"""
    _css = asset("views.css")
    page = traitlets.Unicode().tag(sync=True)


class RouteMap(folium.Map):
    """A folium map that needs no network. What is added to it with folium shows in the browser but not in print."""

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
        self.view, self.hidden, self.credit = None if bounds is None else _box(bounds), as_names(hide), credit
        center = unproject((ground.box[0] + ground.box[2]) / 2, (ground.box[1] + ground.box[3]) / 2)
        super().__init__(center, tiles=None, control_scale=True, prefer_canvas=True, zoom_snap=0.25)
        self.default_js, self.default_css = [], []
        if self.source:
            folium.TileLayer(self.source, attr=self.source.html_attribution or " ", opacity=0.6).add_to(self)
        _Page(self)

    def to_svg(self, width: float = style.WIDTH) -> str:
        """The printed map."""
        scene = self.ground + self.overlay
        shown = replace(scene, layers=[layer for layer in scene.layers if layer["label"] not in self.hidden])
        return map_svg(shown, width, self.view, self.source, self.credit)

    def _ipython_display_(self) -> None:
        display(Live([_Frame(page=self.get_root().render())], lambda: picture(self.to_svg())))


def route_map(
    result: Any,
    *,
    entities: Iterable[object] | None = None,
    fluents: Iterable[str] | None = None,
    between: Sequence[Any] | None = None,
    baseline: Any = None,
    bounds: Bounds | None = None,
    hide: Iterable[str] = (),
    tiles: Any = None,
    credit: str = "",
) -> RouteMap:
    """Episodes along the vehicles' routes, with the events that began them, stations and ice: a folium map.

    Arguments:
        entities, fluents, between, baseline: As in `timeline`.
        bounds: What to show, as ((south, west), (north, east)). By default all the routes.
        hide: Entries of the legend to leave out, such as "station".
        tiles: A background: "OpenStreetMap", another xyzservices provider, or a URL with {z}/{x}/{y}. Its server
            learns which area you look at, so there is none by default.
        credit: The source of the data, printed with the map.
    """
    routes, episodes = Routes(result), against(result, baseline).only(entities, fluents, between)
    return RouteMap(routes.ground(episodes, entities), routes.overlay(episodes, result), tiles, bounds, hide, credit)


def _box(bounds: Bounds) -> Box:
    try:
        (south, west), (north, east) = bounds
        (left, right), (top, bottom) = project([north, south], [west, east if east > west else east + 360])
        if top < bottom:
            return float(left), float(top), float(right), float(bottom)
    except (TypeError, ValueError):
        pass
    raise DataError(f"bounds= needs ((south, west), (north, east)) in degrees; got {bounds!r}.")
