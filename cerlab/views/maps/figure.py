"""The map."""

import html
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import anywidget
import folium
import traitlets
from IPython.display import display

from cerlab.calculus import Result
from cerlab.core.columns import Frame
from cerlab.core.errors import DataError, did_you_mean
from cerlab.core.files import FilePath
from cerlab.core.results import BaseResult
from cerlab.core.time import Time
from cerlab.views import style
from cerlab.views.arguments import as_names
from cerlab.views.display import Live, asset, script_json, widget_script
from cerlab.views.maps import backdrop, leaflet
from cerlab.views.maps import tiles as tile_sources
from cerlab.views.maps.mercator import Box, project, unproject
from cerlab.views.maps.printing import map_svg
from cerlab.views.maps.scene import Scene, legend, small_print
from cerlab.views.maps.subject import Subject
from cerlab.views.style import Spec

Bounds = Sequence[Sequence[float]]
# What a legend has or lacks by the part of the world, the scale and the data.
_USUAL = ("town", "river", "border", "state border", "route", "station", "ice or snow", "road", "railway")


def for_browser(scene: Scene) -> Spec:
    """A `scene` as `map.js` takes it."""
    return {
        "layers": scene.layers,
        "box": scene.box,
        "notes": scene.notes,
        "credits": [html.escape(credit) for credit in small_print(scene.layers, "credit")],
        "legend": [[_look(layer) for layer in group] for group in legend(scene.layers)],
        "picked": scene.picked,
    }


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
        view = figure.view or figure.ground.box
        behind = backdrop.for_screen(figure.ground.features, view)
        behind = replace(behind, notes=backdrop.cut_off(figure.ground.features, behind))
        scenes = [behind, figure.ground, figure.overlay]
        source = tile_sources.for_browser(figure.source) if figure.source else None
        tail = f"""<script>{asset("maps/map.js")}
            document.body.className = "cerlab-page";
            const key = L.DomUtil.create("div", "cerlab-key", document.body);
            const scene = new SceneMap({name}, key, {{ hidden: {script_json(figure.hidden)} }});
            scene.draw(...{script_json([for_browser(one) for one in scenes])});
            scene.setTiles({script_json(source)});
            {name}.attributionControl.setPrefix("Leaflet").addAttribution({script_json(html.escape(figure.credit))});
            const fit = () => ({name}.invalidateSize(), scene.fit({script_json(view)}));
            // A page that is loaded out of sight has no size to fit yet.
            new ResizeObserver((_, observer) => innerWidth && (fit(), observer.disconnect())).observe(key);
        </script></html>"""
        page, _, _ = super().render(**kwargs).rpartition("</html>")
        return page.replace("<head>", head, 1) + tail


class _Frame(anywidget.AnyWidget):
    _esm = widget_script("""function render({ model, el }) {
        const frame = el.appendChild(document.createElement("iframe"));
        Object.assign(frame, { className: "cerlab-figure", srcdoc: model.get("page") });
    }""")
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
        self.ground, self.overlay, self.source = ground, overlay, tile_sources.provider(tiles)
        self.view = None if bounds is None else to_box(bounds).beside(ground.box)
        self.hidden, self.credit = as_names(hide), credit
        center = unproject(*ground.box.center)
        super().__init__(center, tiles=None, control_scale=True, prefer_canvas=True, zoom_snap=0.25, max_zoom=19)
        self.default_js, self.default_css = [], []
        _Page(self)

    def to_svg(self, width: float = style.WIDTH) -> str:
        """The printed map as the text of an SVG file, `width` pixels wide."""
        return map_svg(self.ground + self.overlay, width, self.view, self.source, self.credit, self.hidden)

    def _ipython_display_(self) -> None:
        display(Live([_Frame(page=self.get_root().render())], self.to_svg))


def route_map(
    result: BaseResult | Frame,
    *,
    entities: Iterable[object] | None = None,
    fluents: Iterable[str] | None = None,
    between: Sequence[Time] | None = None,
    baseline: BaseResult | Frame | None = None,
    fixes: Frame | None = None,
    roads: Frame | FilePath | None = None,
    zones: Frame | FilePath | None = None,
    layers: Any = None,
    bounds: Bounds | None = None,
    hide: Iterable[str] = (),
    tiles: Any = None,
    credit: str = "",
) -> RouteMap:
    """Draws routes, episodes and places on a map that has coasts, borders and towns with no network.

    Args:
        result: Any result or frame with positions: that of `fleet.recognize`, one whose input events or episodes have
            `lat` and `lon`, or a frame of fixes, episodes, encounters, trips, places or zones.
        entities, fluents, between, baseline: As in `timeline`.
        fixes: The routes to draw the episodes along, if the result has none: `vehicle`, `time`, `lat` and `lon`.
        roads: Streets, as a file or as a frame from `fleet.read_roads`. An OpenStreetMap extract also gives water,
            parks and the names of places. By default the result's roads.
        zones: Outlines with their names, as a file or as a frame from `fleet.read_zones`. By default the result's.
        layers: Your own points, lines and polygons: a file or a frame, a list of them, or a dict of them by the name
            that the legend is to show.
        bounds: What to show, as ((south, west), (north, east)) in degrees. By default all the routes.
        hide: Entries of the legend to leave out, such as "station".
        tiles: A background: "OpenStreetMap", another xyzservices provider, or a URL with {z}/{x}/{y}. Its server
            learns which area you look at, so there is none by default.
        credit: The source of the data, printed with the map.

    Returns:
        A folium map.

    Examples:
        >>> import polars as pl
        >>> from cerlab import views
        >>> places = pl.DataFrame({"name": ["Depot", "Bridge"], "lat": [48.76, 48.58], "lon": [15.26, 15.44]})
        >>> figure = views.route_map(places)  # As the last line of a cell, it is drawn.
        >>> views.save(figure, "places.html").name
        'places.html'
    """
    subject = Subject(result, fixes=fixes, roads=roads, zones=zones, layers=layers)
    ground, overlay = subject.scenes(entities, fluents, between, baseline)
    return RouteMap(ground, overlay, tiles, bounds, to_hide(hide, ground + overlay, result), credit)


def to_hide(hide: Iterable[str] | None, scene: Scene, source: object) -> list[str]:
    """The names to `hide`, if the legend of this `scene` has them, or could with other filters of its `source`."""
    looks = [*scene.layers, *(features.look for features in scene.features)]
    known = {*_USUAL, *style.MARKS, *(look["label"] for look in looks)} - {""}
    if isinstance(source, BaseResult):
        known |= {*source.counts(), *(source.rules.input_events if isinstance(source, Result) else ())}
    names = [] if hide is None else as_names(hide)
    for name in names:
        fluent = re.split("[=,]", name.removeprefix("hotspot of "))[0]  # Its value, or a remark, may follow.
        if not (name in known or fluent in known or name.startswith("shore, known to")):
            raise DataError(f"hide= names {name!r}, which is no entry of the legend.{did_you_mean(name, known)}")
    return names


def to_box(bounds: Bounds) -> Box:
    """The part of the map within some `bounds`, which are as for `route_map`."""
    try:
        (south, west), (north, east) = bounds
        (left, right), (top, bottom) = project([north, south], [west, east if east > west else east + 360])
        if top < bottom:
            return Box(float(left), float(top), float(right), float(bottom))
    except (TypeError, ValueError):
        pass
    raise DataError(f"bounds= needs ((south, west), (north, east)) in degrees; got {bounds!r}.")
