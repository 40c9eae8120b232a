"""Which stretch of a long timeline to show. A span is two positions on the time axis."""

from typing import Any, TypeAlias

import numpy as np
import polars as pl

from cerlab.core.errors import counted
from cerlab.core.intervals import merge
from cerlab.geo.sphere import Array
from cerlab.views.episodes import NO_TIMES, Episodes
from cerlab.views.style import Spec

Span: TypeAlias = tuple[float, float]

_LEAST_MARGIN_MS = 120_000
_SPARSE = 200  # Data is sparse if its usual stretch would be narrower than one part in so many of the timeline.
_STRETCHES_IN_VIEW = 30  # An opening view is at most so many usual stretches wide, so each of them can be made out.
_LEAST_BURST = 10  # With fewer records to a stretch, on average, they are lone ones and no bursts.
_BINS = 200  # The columns of the overview.


def around(episode: dict[str, Any], episodes: Episodes) -> Span:
    """The span that shows one `episode` of the `episodes`, with as much time again before and after it."""
    least = episodes.span / 50
    if not episodes.axis.clock.is_numeric and not episodes.axis.shows_dates:
        least = min(least, _LEAST_MARGIN_MS)
    margin = max(least, episode["x2"] - episode["x"])
    first, last = episodes.domain
    return max(first, episode["x"] - margin), min(last, episode["x2"] + margin)


def bursts(records: list[pl.DataFrame]) -> pl.DataFrame:
    """The `start` and `end` of each stretch in which some `records`, with those columns, lie close together."""
    filled = [frame.select("start", pl.coalesce("end", "start")) for frame in records if len(frame)]
    if not filled:
        return pl.DataFrame()
    spans = pl.concat(filled, how="vertical_relaxed").sort("start")
    start, end = pl.col("start").to_physical(), pl.col("end").to_physical()
    is_apart = start - end.cum_max().shift() > (end.max() - start.min()) / _SPARSE
    found = spans.group_by(burst=is_apart.fill_null(True).cum_sum()).agg(pl.min("start"), pl.max("end"))
    return found.drop("burst") if len(spans) >= _LEAST_BURST * len(found) else pl.DataFrame()


def opening(stretches: pl.DataFrame, episodes: Episodes) -> Span | None:
    """The span to show first of some `episodes`, or None for the whole.

    The `stretches`, from `start` to `end`, are those with data. If they are far apart, as are a few trips in a year,
    the span has those that lie around the most episodes.
    """
    if stretches.is_empty():
        return None
    position = episodes.axis.position
    starts, ends = merge(stretches).select(position("start"), position("end")).to_numpy().T
    usual, extent = np.mean(ends - starts), ends[-1] - starts[0]
    if not usual:
        return None
    first, last = 0, len(starts) - 1
    if extent > _SPARSE * usual and 2 * np.sum(ends - starts) < extent:
        first, last = _busiest(starts, ends, _STRETCHES_IN_VIEW * usual, np.sort(_beginnings(episodes)))
    low, high = float(starts[first]), float(ends[last])
    margin = max(high - low, usual) / 50
    return (low - margin, high + margin) if high - low < episodes.span / 2 else None


def _busiest(starts: Array, ends: Array, width: float, beginnings: Array) -> tuple[int, int]:
    """The first and last of the stretches that lie within a `width` and hold the most `beginnings` of episodes."""
    before, until = beginnings.searchsorted(starts), beginnings.searchsorted(ends, "right")
    lasts = starts.searchsorted(starts + width) - 1
    counts = until[lasts] - before
    first = int(np.flatnonzero(counts == counts.max())[-1])  # Of equals the last, which is the newest.
    last = int(until.searchsorted(until[lasts[first]]))  # Those that follow add no episode.
    return first, max(first, last)


def near(share: float, width: float, episodes: Episodes) -> Span:
    """The span of some `width` at a `share` of the way along the axis. If empty, that of the nearest of `episodes`."""
    first, last = episodes.domain
    middle, beginnings = first + share * episodes.span, _beginnings(episodes)
    if len(beginnings):
        nearest = float(beginnings[np.abs(beginnings - middle).argmin()])
        if abs(nearest - middle) > width / 2:
            middle = nearest
    low = max(first, min(middle - width / 2, last - width))
    return low, low + width


def for_browser(episodes: Episodes, in_view: Episodes) -> Spec:
    """What the bar in `listing.js` shows: where the `episodes` lie, and which part of them is `in_view`."""
    counts, _ = np.histogram(np.clip(_beginnings(episodes), *episodes.domain), _BINS, episodes.domain)
    shares = None
    status = counted(episodes.table.height, "episode")
    if in_view.domain != episodes.domain:
        shares = np.clip((np.array(in_view.domain) - episodes.domain[0]) / episodes.span, 0, 1).tolist()
        status = f"{in_view.table.height:,} of {status} in view"
    if episodes.axis.clock.kind == "timestamp" and episodes.domain != NO_TIMES:
        status += f"  ·  {episodes.axis.title}"
    return {"counts": counts.tolist(), "shares": shares, "status": status}


def _beginnings(episodes: Episodes) -> Array:
    return episodes.table.select(episodes.axis.position("start")).to_series().to_numpy()
