"""GPS fixes to events and episodes: motion, places, weather and the fleet rules."""

import importlib
from typing import TYPE_CHECKING

from cerlab.fleet.encounters import encounters
from cerlab.fleet.fuel import fuel_spent, refuelings
from cerlab.fleet.monitor import Monitor
from cerlab.fleet.result import FleetResult, recognize
from cerlab.fleet.roads import add_roads, read_roads, road_limits
from cerlab.fleet.rules import RULES
from cerlab.fleet.trips import stops, trips
from cerlab.fleet.zones import read_zones
from cerlab.geo.places import add_places
from cerlab.readers import read_gps, read_places

if TYPE_CHECKING:
    from cerlab.fleet.weather import add_weather
    from cerlab.readers.weather.dataset import read_weather

__all__ = [
    "RULES",
    "FleetResult",
    "Monitor",
    "add_places",
    "add_roads",
    "add_weather",
    "encounters",
    "fuel_spent",
    "read_gps",
    "read_places",
    "read_roads",
    "read_weather",
    "read_zones",
    "recognize",
    "refuelings",
    "road_limits",
    "stops",
    "trips",
]

# These bring in xarray, so they load when first used.
_LAZY = {"add_weather": "cerlab.fleet.weather", "read_weather": "cerlab.readers.weather.dataset"}


def __getattr__(name: str) -> object:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY[name]), name)


def __dir__() -> list[str]:
    return __all__
