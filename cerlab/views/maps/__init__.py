"""Maps. A `Scene` says what is shown; `map.js` draws it in the browser and `printing` on paper."""

from cerlab.views.maps.figure import RouteMap, route_map
from cerlab.views.maps.hotspots import Hotspots, hotspots

__all__ = ["Hotspots", "RouteMap", "hotspots", "route_map"]
