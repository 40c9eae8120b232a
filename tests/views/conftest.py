import polars as pl
import pytest

from cerlab import fleet
from tests.needs import ROOT


@pytest.fixture(scope="session")
def sample():
    folder = ROOT / "datasets/fleet"
    stations, weather = fleet.read_places(folder / "stations.csv"), fleet.read_weather(folder / "weather.grib2")
    vehicles, roads = pl.read_csv(folder / "vehicles.csv"), pl.read_csv(folder / "roads.csv")
    fixes = fleet.read_gps(folder / "gps.csv")
    return fleet.recognize(fixes, stations=stations, weather=weather, vehicles=vehicles, roads=roads)
