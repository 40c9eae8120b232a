import http.server
import threading

import polars as pl
import pytest
import vl_convert
from xyzservices import TileProvider

from cerlab import fleet
from tests.needs import ROOT


@pytest.fixture(scope="session")
def sample():
    folder = ROOT / "datasets/fleet"
    stations, weather = fleet.read_places(folder / "stations.csv"), fleet.read_weather(folder / "weather.grib2")
    vehicles, roads = pl.read_csv(folder / "vehicles.csv"), pl.read_csv(folder / "roads.csv")
    fixes = fleet.read_gps(folder / "gps.csv")
    return fleet.recognize(fixes, stations=stations, weather=weather, vehicles=vehicles, roads=roads)


@pytest.fixture
def tile_server(tmp_path, monkeypatch):
    """Tiles on loopback: /ok/ serves one, /refused/ answers 403, and /page/ answers with HTML."""
    monkeypatch.setenv("CERLAB_DATA", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("CERLAB_OFFLINE")
    tile = vl_convert.svg_to_png('<svg xmlns="http://www.w3.org/2000/svg" width="8" height="8"/>')

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.agents.append(self.headers["User-Agent"])
            self.send_response(403 if "refused" in self.path else 200)
            self.end_headers()
            self.wfile.write(tile if "ok" in self.path else b"<html>")

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.agents = []
        server.tiles = lambda kind: TileProvider(
            name="mock",
            url=f"http://127.0.0.1:{server.server_port}/{kind}/{{z}}/{{x}}/{{y}}.png",
            attribution="(C) Mock",
        )
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()
