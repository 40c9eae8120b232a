"""Episodes as the layers of a scene: lines along the routes, and symbols where they began."""

import math

import numpy as np
import polars as pl

from cerlab.calculus import Result
from cerlab.core.errors import counted
from cerlab.geo.sphere import Array
from cerlab.views import style
from cerlab.views.episodes import Episodes
from cerlab.views.maps.mercator import Box, to_points
from cerlab.views.maps.routes import Lines, Routes
from cerlab.views.maps.scene import Scene
from cerlab.views.maps.triggers import triggers
from cerlab.views.style import Spec

MAX_EPISODE_POINTS, MAX_EPISODES = 30_000, 2000
PLACES = ("lat", "lon", "end_lat", "end_lon")  # An episode may have a place of its own, and one where it ended.
_SYMBOLS = {
    "abruptAcceleration": "M0,-1.2L1.1,.8H-1.1Z",
    "abruptDeceleration": "M0,1.2L1.1,-.8H-1.1Z",
    "abruptCornering": style.DIAMOND,
    "iceOnRoad": "M0,-1.3L1.13,.65H-1.13ZM0,1.3L-1.13,-.65H1.13Z",
    "closeToGas": "M-1.6,0A1.6,1.6 0 1 0 1.6,0A1.6,1.6 0 1 0 -1.6,0ZM-1.1,0A1.1,1.1 0 1 1 1.1,0A1.1,1.1 0 1 1 -1.1,0Z",
}
# A visit to a zone is a pale wash, through which the zone's outline shows, and on which the offenses in it stand out.
_VISITS: dict[str, Spec] = {"inZone": {"width": 5, "opacity": 0.2}}
# A chance to refuel outlasts the speeding that began it, so it is drawn as a sleeve around it.
_LINES: dict[str, Spec] = {
    "reFuelOpportunity": {"width": 9, "core": 5},
    "highSpeed": {"width": 3},
    "dangerousDriving": {"width": 3},
}


class Overlay:
    """Draws episodes along some `routes`, or else at their own places, on a map around a `middle` meridian."""

    def __init__(self, routes: Routes | None, middle: float) -> None:
        self._routes, self._middle = routes, middle

    def scene(self, episodes: Episodes, result: object, *, whole: bool = False, pixel: float = 0) -> Scene:
        """The `episodes`, each with a symbol for its change or, by the rules of a `result`, the event that began it.

        Like the routes, their lines end where their axis does, unless they are to be `whole`. A crowd of lines has only
        the detail that shows where a `pixel` is so many units.
        """
        table, notes = self._chosen(episodes, result)
        is_gone = pl.col("change").is_in(style.GONE).fill_null(False)
        table = table.with_columns(tip=episodes.tip(), gone=is_gone, mark=pl.lit(None, pl.String))
        if episodes.changes:
            table = table.with_columns(mark=pl.when(pl.col("change").is_in(list(episodes.changes))).then("change"))
        routed, free = table.drop_nulls("vehicle"), table.filter(pl.col("vehicle").is_null())
        trips = free.drop_nulls(["end_lat", "end_lon"])
        layers = self._trips(trips, episodes.colors)
        spotted = [self._with_spots(free, free["lat"].to_numpy(), free["lon"].to_numpy())]
        lines = Lines([], np.arange(0))
        if self._routes and routed.height:
            routed = self._with_triggers(routed, episodes, result)
            routed = routed.with_columns(is_cut=False) if whole else _clipped(routed, episodes)
            stretches = _stretches(routed, episodes)
            lines, began = _along_routes(self._routes, stretches, routed, pixel)
            layers += _line_layers(stretches, lines, episodes.colors)
            spotted.append(self._with_spots(routed.drop("is_cut"), *began))
        if lines.stride > 1:
            notes.append(f"Episodes show 1 in {lines.stride:,} fixes.")
        table = pl.concat(spotted)
        layers += [*_place_layers(table, episodes.colors), *_symbol_layers(table, episodes)]
        scale = max(0.55, min(1, math.sqrt(250 / max(table.height, 1))))  # a crowd is drawn finer
        ends = to_points(trips["end_lat"], trips["end_lon"], self._middle)
        box = Box.around(np.vstack([table["spot"].to_numpy(), ends]))
        picked = episodes.picked if episodes.picked in table["id"] else -1
        drawn = [_scaled(layer, scale) for layer in layers if layer["paths"]]
        return Scene(drawn, box, notes, picked=picked, pixel=lines.pixel)

    def _chosen(self, episodes: Episodes, result: object) -> tuple[pl.DataFrame, list[str]]:
        """The episodes that have a place and are within the budget, with their `vehicle` and `other`."""
        table, notes = episodes.placed(), []
        table = table.with_columns(pl.lit(None, pl.Float64).alias(name) for name in PLACES if name not in table)
        if self._routes:
            table = self._routes.with_vehicles(table, result)
        else:
            table = table.with_columns(vehicle=pl.lit(None, pl.String), other=pl.lit(None, pl.String))
        located = table.filter(pl.col("vehicle").is_not_null() | (pl.col("lat") + pl.col("lon")).is_not_null())
        if located.height < table.height:
            notes.append(f"Not shown: {counted(table.height - located.height, 'episode')} without a position.")
        if located.height > MAX_EPISODES:
            notes.append(f"Showing the longest {MAX_EPISODES:,} of {located.height:,} episodes, evenly by fluent.")
            rank = (pl.col("x2") - pl.col("x")).rank("ordinal", descending=True).over("label")
            order = pl.when(pl.col("id") == episodes.picked).then(0).otherwise(rank)
            located = located[np.sort(np.argsort(located.select(order).to_series(), kind="stable")[:MAX_EPISODES])]
        return located, notes

    def _with_triggers(self, table: pl.DataFrame, episodes: Episodes, result: object) -> pl.DataFrame:
        if episodes.changes or not isinstance(result, Result):
            return table
        table = table.with_columns(mark=triggers(table, result))
        began = pl.format("began with {}", "mark")
        return table.with_columns(tip=pl.concat_str("tip", began, separator="\n", ignore_nulls=True))

    def _trips(self, table: pl.DataFrame, colors: dict[str, str]) -> list[Spec]:
        """A straight line from where each episode began to where it ended."""
        ends = [to_points(table[f"{edge}lat"], table[f"{edge}lon"], self._middle) for edge in ("", "end_")]
        lines = Lines(np.hstack(ends).tolist(), np.arange(table.height))
        return [layer | {"width": 1} for layer in _line_layers(table, lines, colors)] if table.height else []

    def _with_spots(self, table: pl.DataFrame, lat: Array, lon: Array) -> pl.DataFrame:
        return table.with_columns(spot=pl.Series(to_points(lat, lon, self._middle), dtype=pl.Array(pl.Int64, 2)))


def _stretches(table: pl.DataFrame, episodes: Episodes) -> pl.DataFrame:
    """The episodes of a `table`, and then each pair again for its other vehicle. In a replay they end now."""
    stretches = pl.concat([table, table.drop_nulls("other").with_columns(vehicle="other")])
    if not episodes.window:
        return stretches
    _, now = episodes.window
    return stretches.with_columns(end=pl.min_horizontal("end", pl.lit(now, stretches.schema["end"])))


def _along_routes(
    routes: Routes, stretches: pl.DataFrame, table: pl.DataFrame, pixel: float
) -> tuple[Lines, tuple[Array, Array]]:
    """The lines of some `stretches`, and the latitude and longitude at which each episode of their `table` began."""
    first, last = routes.stretches(stretches)
    is_early = routes.ticks[first] < routes.clock.encode(stretches["start"], "start").to_numpy()
    is_pair = stretches["other"].is_not_null().to_numpy()
    is_cut = stretches["is_cut"].to_numpy() & ~is_pair
    first = np.minimum(first + (is_cut & is_early), last)  # The route, too, begins with its first fix on the axis.
    lines = routes.lines(first, last, MAX_EPISODE_POINTS, pixel)
    lat, lon = routes.lat[first[: table.height]], routes.lon[first[: table.height]]
    if is_pair.any():
        starts, ends = routes.positions(first, stretches["start"]), routes.positions(last, stretches["end"])
        _end_between_fixes(lines, is_pair, routes.points(*starts), routes.points(*ends))
        lat[is_pair[: table.height]], lon[is_pair[: table.height]] = routes.meetings(table.drop_nulls("other"))
    has_place = table["lat"].is_not_null().to_numpy()
    return lines, (np.where(has_place, table["lat"], lat), np.where(has_place, table["lon"], lon))


def _clipped(table: pl.DataFrame, episodes: Episodes) -> pl.DataFrame:
    """The episodes of a `table` within the span of the axis. One that `is_cut` at its start began out of sight."""
    (low, high), axis = episodes.domain, episodes.axis
    first, last = (pl.lit(axis.time(edge)).cast(table.schema["start"]) for edge in (low, high))
    is_cut, runs_on = pl.col("x") < low, pl.col("end").is_null() | (pl.col("x2") > high)
    return table.with_columns(
        is_cut=is_cut,
        start=pl.when(is_cut).then(first).otherwise("start"),
        end=pl.when(runs_on).then(last).otherwise("end"),
        mark=pl.when(~is_cut | bool(episodes.changes)).then("mark"),
    )


def _end_between_fixes(lines: Lines, is_pair: Array, starts: Array, ends: Array) -> None:
    """A pair comes near and parts between fixes, so its lines are made to begin and end where it did."""
    owners = lines.owners
    for path in np.flatnonzero(is_pair[owners] & (np.diff(owners, prepend=-1) != 0)):
        lines.paths[path][:2] = starts[owners[path]].tolist()
    for path in np.flatnonzero(is_pair[owners] & (np.diff(owners, append=-1) != 0)):
        lines.paths[path] += ends[owners[path]].tolist()


def _place_layers(table: pl.DataFrame, colors: dict[str, str]) -> list[Spec]:
    """A ring where a pair met, and a dot for any other episode that has a place of its own."""
    is_pair = pl.col("other").is_not_null() | ((pl.col("args").list.len() > 1) & pl.col("lat").is_not_null())
    placed = table.with_columns(is_pair=is_pair).filter(
        pl.col("is_pair") | pl.col("lat").is_not_null(), ~pl.col("gone")
    )
    layers = []
    for (label, of_pairs), part in sorted(placed.partition_by("label", "is_pair", as_dict=True).items()):
        look = {"symbol": style.RING, "size": 5} if of_pairs else {"symbol": style.DOT, "size": 6}
        look |= {"label": label, "color": colors[label], "rank": list(colors).index(label)}
        layers.append(look | {"paths": part["spot"].to_list()} | _hover(part))
    return layers


def _line_layers(table: pl.DataFrame, lines: Lines, colors: dict[str, str]) -> list[Spec]:
    owners = table.select("id", "tip", "label", "gone")[lines.owners].with_row_index("path")
    parts, layers = owners.partition_by("label", "gone", as_dict=True), []
    for label, look in _line_looks(list(colors)).items():
        solid = look | {"label": label, "color": colors[label], "rank": list(colors).index(label)}
        dotted = solid | {"label": "", "dashed": True, "core": 0, "width": look["width"] / 3 + 2}
        for is_gone, layer in ((True, dotted), (False, solid)):
            if (part := parts.get((label, is_gone))) is not None:
                layers.append(layer | {"paths": [lines.paths[path] for path in part["path"].to_list()]} | _hover(part))
    return layers


def _symbol_layers(table: pl.DataFrame, episodes: Episodes) -> list[Spec]:
    layers = []
    marked = table.select("id", "label", "mark", "spot").drop_nulls("mark")
    for (label, mark), part in sorted(marked.partition_by("label", "mark", as_dict=True).items()):
        if episodes.changes:
            look: Spec = {"symbol": style.MARKS[mark], "color": style.INK}
        else:
            look = {"symbol": _SYMBOLS.get(mark, style.DOT), "color": episodes.colors[label], "began": True}
            look["bare"] = mark not in _SYMBOLS  # a crowd of outlined dots would blot out their lines
        layers.append(look | {"label": mark, "size": 5, "paths": part["spot"].to_list(), "ids": part["id"].to_list()})
    return sorted(layers, key=lambda layer: layer["symbol"] != style.DOT)  # Plain dots lie under the other symbols.


def _scaled(layer: Spec, scale: float) -> Spec:
    return layer | {key: layer[key] * scale for key in ("width", "core", "size") if key in layer}


def _hover(part: pl.DataFrame) -> Spec:
    return {"tips": part["tip"].to_list(), "ids": part["id"].to_list()}


def _line_looks(labels: list[str]) -> dict[str, Spec]:
    """From the bottom up. Each further fluent is thinner than the last, so that those below still show."""
    known = _VISITS | _LINES
    others = [label for label in labels if label not in known]
    widest = 2.5 if _LINES.keys() & labels else min(7, 1 + 2 * len(others))
    own = {label: {"width": max(1.5, widest * 0.62**number)} for number, label in enumerate(others)}
    return {label: look for label, look in known.items() if label in labels} | own
