import http.server
import threading
from collections import defaultdict

import polars as pl
import pytest
import vl_convert
from xyzservices import TileProvider

from cerlab import fleet
from cerlab.views.maps import tiles
from tests.needs import ROOT
from tests.views.kept import Kernel


@pytest.fixture(scope="session")
def sample():
    folder = ROOT / "datasets/fleet"
    stations, weather = fleet.read_places(folder / "stations.csv"), fleet.read_weather(folder / "weather.grib2")
    vehicles, roads = pl.read_csv(folder / "vehicles.csv"), pl.read_csv(folder / "roads.csv")
    fixes = fleet.read_gps(folder / "gps.csv")
    return fleet.recognize(fixes, stations=stations, weather=weather, vehicles=vehicles, roads=roads)


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    return Kernel(tmp_path, monkeypatch)


@pytest.fixture
def tile_server(tmp_path, monkeypatch):
    """Tiles on loopback. A test may set its `status`, `headers` and `body`; `requests` has the headers of each."""
    monkeypatch.setenv("CERLAB_DATA", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("CERLAB_OFFLINE")
    monkeypatch.setattr(tiles, "_SERVERS", defaultdict(tiles._Server))

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self.headers)
            is_unchanged = self.headers["If-None-Match"] == server.headers.get("ETag", "none")
            self.send_response(304 if is_unchanged else server.status)
            for name, value in server.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if is_unchanged else server.body)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.status, server.headers = [], 200, {}
        green = '<svg xmlns="http://www.w3.org/2000/svg" width="8" height="8"><path d="M0,0H8V8H0" fill="green"/></svg>'
        server.body = vl_convert.svg_to_png(green)
        server.url = f"http://127.0.0.1:{server.server_port}/{{z}}/{{x}}/{{y}}.png"
        server.tiles = TileProvider(name="mock", url=server.url, attribution="(C) Mock")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()
