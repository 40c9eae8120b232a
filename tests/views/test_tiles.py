"""Tiles in print, from a server on loopback."""

import pytest

import cerlab
from cerlab import views
from cerlab.views.maps import tiles
from tests.views.cases import drives


@pytest.fixture(scope="module")
def result():
    return drives()


@pytest.fixture
def printed(result, tile_server):
    return lambda width=300: views.route_map(result, tiles=tile_server.tiles).to_svg(width)


def test_tiles_are_embedded_and_credited_and_replace_the_offline_map(printed, tile_server):
    svg = printed()
    assert svg.count("data:image/png") == len(tile_server.requests) > 0
    assert "© Mock" in svg and "GSHHG" not in svg and "CC BY" not in svg


def test_requests_name_cerlab_and_do_not_bypass_caches(printed, tile_server):
    printed()
    for request in tile_server.requests:
        assert request["User-Agent"].startswith("cerlab/")
        assert (request["Cache-Control"], request["Pragma"], request["Referer"]) == (None, None, None)


@pytest.mark.parametrize(
    ("headers", "rounds"),
    [
        ({}, 1),
        ({"Cache-Control": "max-age=3600"}, 1),
        ({"Cache-Control": "max-age=3600", "Age": "4000"}, 2),
        ({"Cache-Control": "no-store"}, 2),
        ({"Expires": "Thu, 01 Jan 2015 00:00:00 GMT"}, 2),
    ],
)
def test_a_tile_is_kept_for_as_long_as_its_headers_say(printed, tile_server, headers, rounds):
    tile_server.headers = headers
    svg = printed()
    assert printed() == svg and len(tile_server.requests) == rounds * svg.count("<image")


def test_an_expired_tile_is_asked_for_only_if_it_has_changed(printed, tile_server):
    tile_server.headers = {"Cache-Control": "max-age=0", "ETag": '"v1"'}
    svg = printed()
    count = len(tile_server.requests)
    assert printed() == svg
    assert [request["If-None-Match"] for request in tile_server.requests] == [None] * count + ['"v1"'] * count


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ({"headers": {"x-blocked": "Access denied", "Cache-Control": "max-age=9999"}}, "refused them .Access denied"),
        ({"status": 403}, "refused them .403"),
        ({"status": 404}, "answered 404"),
        ({"status": 500}, "answered 500"),
        ({"body": b"<html>"}, "other than a PNG"),
    ],
)
def test_what_is_no_tile_is_neither_printed_nor_kept(printed, tile_server, answer, reason):
    good = {name: getattr(tile_server, name) for name in answer}
    vars(tile_server).update(answer)
    with pytest.warns(cerlab.CerlabWarning, match=f"without its background.*{reason}"):
        svg = printed()
    assert "<image" not in svg and "Mock" not in svg and "highSpeed" in svg and len(tile_server.requests) == 1
    vars(tile_server).update(good)
    tiles._SERVERS.clear()  # as in a new session
    assert printed().count("<image") == len(tile_server.requests) - 1


def test_a_server_that_refused_is_left_alone_for_the_time_it_names(printed, tile_server):
    tile_server.status, tile_server.headers = 429, {"Retry-After": "1800"}
    for reason in ("429", "not asked again for 30 min"):
        with pytest.warns(cerlab.CerlabWarning, match=reason):
            printed()
    assert len(tile_server.requests) == 1


def test_a_poster_takes_coarser_tiles_rather_than_more(printed, tile_server):
    assert 0 < printed(4500).count("<image") == len(tile_server.requests) <= tiles.MAX_PER_MAP


def test_requests_are_capped_by_the_hour_but_kept_tiles_still_serve(printed, tile_server, monkeypatch):
    svg = printed()
    monkeypatch.setattr(tiles, "MAX_PER_HOUR", len(tile_server.requests) + 2)
    with pytest.warns(cerlab.CerlabWarning, match="in the last hour"):
        printed(900)
    assert printed() == svg and len(tile_server.requests) == tiles.MAX_PER_HOUR


def test_offline_asks_no_server_and_takes_even_expired_tiles(printed, tile_server, monkeypatch):
    tile_server.headers = {"Cache-Control": "max-age=0", "ETag": '"v1"'}
    svg = printed()
    monkeypatch.setenv("CERLAB_OFFLINE", "1")
    assert printed() == svg
    with pytest.warns(cerlab.CerlabWarning, match="CERLAB_OFFLINE"):
        printed(900)
    assert len(tile_server.requests) == svg.count("<image")


def test_a_url_is_credited_by_its_server_and_never_with_its_key(result, tile_server):
    svg = views.route_map(result, tiles=tile_server.url + "?key=hidden").to_svg(300)
    assert "Tiles: 127.0.0.1." in svg and "hidden" not in svg


@pytest.mark.parametrize("mirror", ["", "{s}.", "b."])
def test_the_url_of_a_known_provider_gets_its_credit(mirror):
    source = tiles.provider(f"https://{mirror}tile.openstreetmap.org/{{z}}/{{x}}/{{y}}.png")  # Nothing is fetched.
    assert tiles.attribution(source) == "© OpenStreetMap contributors"


@pytest.mark.parametrize("given", ["Nowhere", "ftp://127.0.0.1/{z}/{x}/{y}", "http://127.0.0.1/{z}/{x}/{y}?k={key}"])
def test_what_names_no_tiles_is_refused(result, given):
    with pytest.raises(cerlab.CerlabError, match="tiles="):
        views.route_map(result, tiles=given)


def test_the_workbench_exports_the_tiles_that_its_button_shows(result):
    bench = views.explore(result)
    assert bench.route_map().source is None and "tiles" not in bench.code
    bench.linked.viewport = {"tiles": True}
    assert bench.route_map().source.name == "OpenStreetMap.Mapnik" and "tiles='OpenStreetMap'" in bench.code
