"""The map beside the timeline."""

import math

import numpy as np
import polars as pl

from cerlab.core.results import BaseResult
from cerlab.views.display import script_json
from cerlab.views.maps import backdrop
from cerlab.views.maps.figure import RouteMap, for_browser, to_box
from cerlab.views.maps.scene import Scene
from cerlab.views.maps.subject import Subject
from cerlab.views.panes.pane import Pane, Shown
from cerlab.views.style import Spec

_PICTURE_WIDTH = 460


class MapPane(Pane):
    """The routes of a `subject` within the timeline's span, with the episodes along them."""

    name = "map"

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self._ground_of: object = None
        self._backdrop: Scene | None = None
        self._under: dict[str, str] = {}
        self._simplified_for = 0.0

    def draw(self, shown: Shown) -> Spec:
        """The episodes that are `shown`, as the "overlay" of `map.js`."""
        overlay = self.subject.overlay.scene(shown.in_view, shown.result, pixel=_pixel(shown))
        self._simplified_for = overlay.pixel
        return {"overlay": for_browser(overlay)}

    def lacks_detail(self, shown: Shown) -> bool:
        """Whether the episodes were last drawn too coarse for the part of the map that is `shown`."""
        return _pixel(shown) < self._simplified_for

    def figure(self, shown: Shown) -> RouteMap:
        """What is `shown`, as a folium map."""
        overlay = self.subject.overlay.scene(shown.in_view, shown.result)
        return RouteMap(self._ground(shown), overlay, **shown.map_options)

    def under(self, shown: Shown) -> dict[str, str]:
        """The "ground" of routes that are `shown`, and a "backdrop" with the detail that suits the map's view."""
        ground, bounds = self._ground(shown), shown.map_options["bounds"]
        view = to_box(bounds) if bounds else ground.box
        if not (self._backdrop and backdrop.serves(self._backdrop, view)):
            self._backdrop = backdrop.for_screen(ground.features, view)
            self._under["backdrop"] = script_json(for_browser(self._backdrop))
        return self._under

    def stretches(self, result: BaseResult, entities: list[str] | None) -> pl.DataFrame:
        """The `start` and `end` of each stretch in which one of a `result`'s `entities` was heard with no silence."""
        routes = self.subject.routes
        if routes is None:
            return pl.DataFrame()
        first, last = routes.runs(np.ones(routes.fixes.height, bool))
        legs = routes.fixes[first].select("vehicle", start="time", end=routes.fixes["time"][last])
        return legs if entities is None else legs.filter(pl.col("vehicle").cast(pl.String).is_in(entities))

    def to_svg(self, shown: Shown) -> str:
        """What is `shown`, without tiles: a saved notebook is no reason to fetch any."""
        figure = self.figure(shown)
        figure.source = None
        return figure.to_svg(_PICTURE_WIDTH)

    def _ground(self, shown: Shown) -> Scene:
        """The routes, which are traced again only for other entities or another span."""
        wanted = (shown.entities, shown.in_view.domain)
        if wanted != self._ground_of:
            self._routes, self._ground_of = self.subject.ground(shown.entities, shown.in_view), wanted
            self._under["ground"] = script_json(for_browser(self._routes))
        return self._routes


def _pixel(shown: Shown) -> float:
    """The units to a pixel of the map that is `shown`, or 0 until the browser has told. Small moves leave it alone."""
    bounds = shown.map_options.get("bounds")
    return 2.0 ** math.floor(math.log2(backdrop.pixel_on_screen(to_box(bounds)))) if bounds else 0
