"""Background tiles for printed maps, fetched once and kept on disk."""

import hashlib
import math
import os
import urllib.request
from http.client import HTTPException
from pathlib import Path
from typing import Any, NamedTuple

import xyzservices

from cerlab import datasets
from cerlab.core.errors import DataError, warn
from cerlab.core.files import replacing
from cerlab.views.scene import WORLD, Box

_AGENT = "cerlab/0.1 (map figures from a Jupyter notebook)"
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
    elif all(part in str(tiles) for part in ("://", "{x}", "{y}", "{z}")):
        found = xyzservices.TileProvider(name="tiles", url=tiles, attribution="")
    else:
        try:
            name = "OpenStreetMap Mapnik" if str(tiles).lower() == "openstreetmap" else str(tiles)
            found = xyzservices.providers.query_name(name)
        except ValueError:
            raise DataError(
                f"tiles= needs a name such as 'OpenStreetMap' or a URL with {{z}}/{{x}}/{{y}}; got {tiles!r}."
            ) from None
    if found and found.requires_token():
        raise DataError(f"The tiles {found.name} need a key: pass the xyzservices provider with the key filled in.")
    return found


def cover(source: Any, box: Box, width: float) -> list[Tile]:
    """The tiles of a `source` under a `box` that is drawn `width` pixels wide. If any fails, a warning and none."""
    zoom = round(math.log2(WORLD / 256 * width / box.width) + 0.5)
    zoom = min(max(zoom, 0), source.get("max_zoom", 18))
    size, count = WORLD / 2**zoom, 2**zoom
    columns = range(int(box.left // size), int(box.right // size) + 1)
    rows = range(max(0, int(box.top // size)), min(count, int(box.bottom // size) + 1))
    try:
        images = {(x, y): _tile(source.build_url(x=x % count, y=y, z=zoom)) for x in columns for y in rows}
    except (OSError, HTTPException, DataError) as error:
        warn(f"The map is drawn without its background, since the tiles ({source.name}) could not be had: {error}")
        return []
    return [Tile(x * size, y * size, size, _TYPES[image[:3]], image) for (x, y), image in images.items()]


def _tile(url: str) -> bytes:
    path = Path(datasets.folder(), "tiles", hashlib.sha256(url.encode()).hexdigest())
    if not path.exists():
        if os.environ.get("CERLAB_OFFLINE", "") not in ("", "0"):
            raise OSError("they are not in the cache, and CERLAB_OFFLINE forbids downloads.")
        with urllib.request.urlopen(urllib.request.Request(url, headers={"User-Agent": _AGENT}), timeout=10) as reply:
            image = reply.read()
        if image[:3] not in _TYPES:
            raise OSError("the server sent something other than a PNG or JPEG image.")
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path, durable=False) as draft:
            draft.write_bytes(image)
    return path.read_bytes()
