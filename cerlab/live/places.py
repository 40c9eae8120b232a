"""What a follower remembers of a source. It lies in the feed's `extra`, and so is in every checkpoint of the feed."""

import json
from pathlib import Path

import polars as pl

from cerlab.core.feeds import Feed
from cerlab.live.sources import Place

_PREFIX = "follow "


def has_places(feed: Feed) -> bool:
    """Whether the `feed` has followed some source, maybe before it was saved and loaded."""
    return any(key.startswith(_PREFIX) for key in feed.extra)


def recall(feed: Feed, source: str) -> Place:
    """What is remembered of the `source` of that name, which for a file may have been moved with its folder."""
    known = [key.removeprefix(_PREFIX) for key in feed.extra if key.startswith(_PREFIX)]
    if source not in known and "://" not in source:
        alike = (name for name in known if "://" not in name and Path(name).name == Path(source).name)
        if moved := next((name for name in alike if not Path(name).parent.exists()), None):
            feed.extra[_PREFIX + source] = feed.extra.pop(_PREFIX + moved)
    frame = feed.extra.get(_PREFIX + source)
    return {} if frame is None else dict(json.loads(frame.item()))


def remember(feed: Feed, source: str, place: Place) -> None:
    """Notes the `place` in the `source` of that name."""
    feed.extra[_PREFIX + source] = pl.DataFrame({"place": [json.dumps(place)]})
