import hashlib
import os
import re
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from cerlab import datasets
from cerlab.core.errors import DataError
from tests.needs import real_data

CONTENT = b"time,flow\n1,2.5\n"


@pytest.fixture
def requests(tmp_path, monkeypatch):
    """The paths asked of a loopback server, which every data set of a made-up list points to."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            body = CONTENT if self.path == "/good" else b"something else"
            self.send_response(404 if self.path == "/gone" else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        entry = (
            '[{0}]\nabout = ""\nreader = "read_table"\nlicense = "MIT"\ncredit = "A plant"\n[[{0}.files]]\n'
            'path = "water/{0}.csv"\nurl = "http://127.0.0.1:{1}/{0}"\nsha256 = "{2}"\n'
        )
        checksum = hashlib.sha256(CONTENT).hexdigest()
        listed = "".join(entry.format(name, server.server_port, checksum) for name in ("good", "changed", "gone"))
        (tmp_path / "public.toml").write_text(listed)
        monkeypatch.setattr(datasets, "LIST", tmp_path / "public.toml")
        monkeypatch.setenv("CERLAB_DATA", str(tmp_path / "data"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("CERLAB_OFFLINE")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield asked
        server.shutdown()


def test_a_set_is_downloaded_once(requests, tmp_path):
    assert datasets.available()["on_disk"].to_list() == [False, False, False]
    assert datasets.fetch("good") == datasets.fetch("good") == tmp_path / "data" / "water" / "good.csv"
    assert datasets.fetch("good").read_bytes() == CONTENT
    assert requests == ["/good"]
    assert datasets.available()["on_disk"].to_list() == [True, False, False]
    assert datasets.credit("good") == "Data: A plant. License: MIT."


@pytest.mark.parametrize(("name", "cause"), [("changed", "wrong checksum"), ("gone", "could not be downloaded")])
def test_a_failed_download_leaves_nothing(requests, tmp_path, name, cause):
    with pytest.raises(datasets.UnavailableError, match=cause):
        datasets.fetch(name)
    assert list((tmp_path / "data" / "water").iterdir()) == []


def test_an_edited_copy_is_not_overwritten(requests):
    path = datasets.fetch("good")
    path.write_text("my notes")
    with pytest.raises(datasets.UnavailableError, match="checksum differs"):
        datasets.fetch("good")
    assert path.read_text() == "my notes"


def test_offline_nothing_is_asked(requests, monkeypatch):
    monkeypatch.setenv("CERLAB_OFFLINE", "1")
    with pytest.raises(datasets.UnavailableError, match=r"CERLAB_OFFLINE.*CERLAB_DATA"):
        datasets.fetch("good")
    with pytest.raises(datasets.UnavailableError, match="homes is not in the data folder"):
        datasets.local("homes")
    assert requests == []


def test_the_tests_run_offline():
    assert os.environ["CERLAB_OFFLINE"] == "1"


def test_an_unknown_name():
    with pytest.raises(DataError, match="Did you mean 'wwdata'"):
        datasets.fetch("wwdat")


def test_every_address_is_pinned_to_a_commit():
    entries = tomllib.loads(datasets.LIST.read_text(encoding="utf-8")).values()
    assert all(re.match("https://.*/[0-9a-f]{40}/", file["url"]) for entry in entries for file in entry["files"])


def test_every_checksum_fits_the_real_file(monkeypatch):
    monkeypatch.setenv("CERLAB_DATA", str(real_data("")))
    assert all(datasets.fetch(name) for name in datasets.available()["name"])
