"""Background tiles, and fetching them for print as their servers ask: named, cached, and only a few."""

import html
import math
import re
import time
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import timedelta
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import requests
import urllib3
import xyzservices

from cerlab import datasets
from cerlab.core.errors import DataError, warn
from cerlab.views.maps.mercator import WORLD, Box
from cerlab.views.style import Spec

DEFAULT = "OpenStreetMap"  # what the workbench's button turns on
MAX_PER_MAP = 48  # A figure that would need more takes the next coarser zoom.
MAX_PER_HOUR = 500  # requests to one server, so that a loop over figures is no bulk download
_MAX_BYTES = 5_000_000
_PAUSE_S = 600  # after a refusal that names no time of its own
_REFUSALS = (401, 403, 418, 429, 503)
_KEPT = timedelta(days=7)  # OpenStreetMap's rule for a tile whose headers do not say
_TYPES = {b"\x89PN": "image/png", b"\xff\xd8\xff": "image/jpeg"}


class Tile(NamedTuple):
    """A square picture, placed in Web Mercator units."""

    left: float
    top: float
    size: float
    media_type: str
    image: bytes


def provider(tiles: Any) -> Any:
    """The `xyzservices.TileProvider` for `tiles`, which is as for `route_map`."""
    if tiles is None or isinstance(tiles, xyzservices.TileProvider):
        found = tiles
    elif re.match("https?://", str(tiles)) and all(part in str(tiles) for part in ("{x}", "{y}", "{z}")):
        found = _of_template(str(tiles))
    else:
        try:
            name = "OpenStreetMap Mapnik" if str(tiles).lower() == "openstreetmap" else str(tiles)
            found = xyzservices.providers.query_name(name)
        except ValueError:
            raise DataError(
                f"tiles= needs a name such as 'OpenStreetMap' or an http(s) URL with {{z}}/{{x}}/{{y}}; got {tiles!r}."
            ) from None
    if found and found.requires_token():
        raise DataError(f"The tiles {found.name} need a key: pass the xyzservices provider with the key filled in.")
    return found


def _of_template(url: str) -> Any:
    """It gets the credit of the known providers on the same server if they agree on one, or else the server's name."""
    try:
        url.format(x=0, y=0, z=0, s="a", r="")
        host = _host(url)
    except (LookupError, ValueError):
        raise DataError("The URL in tiles= may have {z}, {x}, {y}, {s} and {r}, and no other braces.") from None
    known = [one for one in xyzservices.providers.flatten().values() if _host(one.url) == host]
    if len({one.attribution for one in known}) == 1:
        credit = {"attribution": known[0].attribution, "html_attribution": known[0].html_attribution}
    else:
        credit = {"attribution": f"Tiles: {host}", "html_attribution": html.escape(f"Tiles: {host}")}
    return xyzservices.TileProvider(name=host, url=url, **credit)


def _host(url: str) -> str:
    """The server of a URL, without a key or password, and without the letter that picks one of its mirrors."""
    return re.sub(r"^(\{s\}|[a-d])\.", "", urlsplit(url).hostname or "")


def attribution(source: Any) -> str:
    """The credit of a `source` as text."""
    return re.sub(r"\(c\)", "©", source.attribution, flags=re.IGNORECASE) or f"Tiles: {_host(source.url)}"


def for_browser(source: Any) -> Spec:
    """A `source` as map.js takes it."""
    return {
        "url": source.build_url(),
        "host": _host(source.url),
        "attribution": source.get("html_attribution") or html.escape(attribution(source)),
        "maxNativeZoom": source.get("max_zoom", 18),
    }


def cover(source: Any, box: Box, width: float) -> list[Tile]:
    """The tiles of a `source` under a `box` that is drawn `width` pixels wide. If any fails, a warning and none."""
    zoom = round(math.log2(WORLD / 256 * width / box.width) + 0.5)
    zoom = min(max(zoom, 0), source.get("max_zoom", 18))
    while zoom and len(_grid(box, zoom)) > MAX_PER_MAP:
        zoom -= 1
    urls = {(x, y): source.build_url(x=x % 2**zoom, y=y, z=zoom) for x, y in _grid(box, zoom)}
    try:
        with _session() as session:
            images = {cell: _fetch(session, url) for cell, url in urls.items()}
    except _UnavailableError as error:
        reason = str(error)
    except (OSError, urllib3.exceptions.HTTPError) as error:  # Their texts hold the URL, and so maybe a key.
        reason = f"the server cannot be reached, or the cache cannot be written ({type(error).__name__})."
    else:
        size = WORLD / 2**zoom
        return [Tile(x * size, y * size, size, _TYPES[image[:3]], image) for (x, y), image in images.items()]
    warn(f"The map is drawn without its background, since the tiles ({source.name}) could not be had: {reason}")
    return []


def _grid(box: Box, zoom: int) -> list[tuple[int, int]]:
    size = WORLD / 2**zoom
    columns = range(int(box.left // size), int(box.right // size) + 1)
    rows = range(max(0, int(box.top // size)), min(2**zoom, int(box.bottom // size) + 1))
    return [(x, y) for x in columns for y in rows]


class _UnavailableError(Exception):
    """A tile cannot be had, for a reason that the user can be told."""


@dataclass
class _Server:
    """When this process asked a server, and until when it was told not to."""

    asked: list[float] = field(default_factory=list)
    paused_until: float = -math.inf
    refusal: str = ""


_SERVERS: defaultdict[tuple[str, int | None], _Server] = defaultdict(_Server)


class _Polite(requests.adapters.HTTPAdapter):
    """Lies below the cache. So it counts only real requests, and what it rejects is never stored."""

    def send(self, request: requests.PreparedRequest, *args: Any, **kwargs: Any) -> requests.Response:
        url, now = str(request.url), time.monotonic()
        server = _SERVERS[_host(url), urlsplit(url).port]
        server.asked = [then for then in server.asked if then > now - 3600]
        if now < server.paused_until:
            minutes = math.ceil((server.paused_until - now) / 60)
            raise _UnavailableError(f"{server.refusal} It is not asked again for {minutes} min.")
        if len(server.asked) >= MAX_PER_HOUR:
            raise _UnavailableError(f"{MAX_PER_HOUR} were fetched from this server in the last hour, which is the cap.")
        server.asked.append(now)
        reply = super().send(request, *args, **kwargs)
        # OpenStreetMap sends its "Access blocked" picture with the status 200, and says so only in this header.
        if "x-blocked" in reply.headers or reply.status_code in _REFUSALS:
            server.refusal = f"the server refused them ({reply.headers.get('x-blocked', reply.status_code)!s:.200})."
            server.paused_until = now + _pause(reply)
            raise _UnavailableError(server.refusal)
        if reply.status_code == 200:
            image = reply.raw.read(_MAX_BYTES + 1, decode_content=True)
            if image[:3] not in _TYPES or len(image) > _MAX_BYTES:
                raise _UnavailableError("the server sent something other than a PNG or JPEG tile.")
            reply._content = image
        return reply


def _pause(reply: requests.Response) -> float:
    try:
        return urllib3.Retry().parse_retry_after(reply.headers.get("Retry-After", ""))
    except urllib3.exceptions.InvalidHeader:
        return _PAUSE_S


def _session() -> requests.Session:
    """It keeps a tile for as long as its headers say, and then asks whether it has changed."""
    from requests_cache import CachedSession

    session = CachedSession(
        Path(datasets.folder(), "tiles"),
        backend="filesystem",
        serializer="json",
        cache_control=True,
        expire_after=_KEPT,
        only_if_cached=datasets.is_offline(),
        stale_if_error=datasets.is_offline(),
    )
    session.headers["User-Agent"] = f"cerlab/{version('cerlab')} (map figures from a Jupyter notebook)"
    for scheme in ("http://", "https://"):
        session.mount(scheme, _Polite())
    return session


def _fetch(session: requests.Session, url: str) -> bytes:
    reply = session.get(url, timeout=10, stream=True)
    if reply.status_code == 200:
        return reply.content
    if datasets.is_offline():
        raise _UnavailableError("they are not in the cache, and CERLAB_OFFLINE forbids downloads.")
    raise _UnavailableError(f"the server answered {reply.status_code}.")
