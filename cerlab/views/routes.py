"""A fleet's routes, and its episodes along them, as the layers of a scene."""

import itertools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from cerlab.calculus import Events, Result
from cerlab.core.errors import DataError
from cerlab.core.results import BaseResult
from cerlab.core.time import Clock
from cerlab.fleet import FleetResult
from cerlab.views import style
from cerlab.views.arguments import as_names
from cerlab.views.episodes import Episodes
from cerlab.views.scene import WORLD, Array, Box, Scene, project
from cerlab.views.style import Spec

MAX_ROUTE_POINTS, MAX_EPISODE_POINTS, MAX_EPISODES, MAX_STATIONS = 80_000, 30_000, 2000, 300
_DOT = "M-.6,0A.6,.6 0 1 0 .6,0A.6,.6 0 1 0 -.6,0Z"
_SQUARE = "M-.8,-.8H.8V.8H-.8Z"
_SYMBOLS = {
    "abruptAcceleration": "M0,-1.2L1.1,.8H-1.1Z",
    "abruptDeceleration": "M0,1.2L1.1,-.8H-1.1Z",
    "abruptCornering": style.DIAMOND,
    "iceOnRoad": "M0,-1.3L1.13,.65H-1.13ZM0,1.3L-1.13,-.65H1.13Z",
    "closeToGas": "M-1.6,0A1.6,1.6 0 1 0 1.6,0A1.6,1.6 0 1 0 -1.6,0ZM-1.1,0A1.1,1.1 0 1 1 1.1,0A1.1,1.1 0 1 1 -1.1,0Z",
}
# A chance to refuel outlasts the speeding that began it, so it is drawn as a sleeve around it.
_LINES: dict[str, Spec] = {
    "reFuelOpportunity": {"width": 9, "core": 5},
    "highSpeed": {"width": 3},
    "dangerousDriving": {"width": 3},
}


class _Lines(NamedTuple):
    """Paths through ranges of fixes, the range that each belongs to, and the stride that met the budget."""

    paths: list[list[int]]
    owners: Array
    stride: int


class _Occurrences(NamedTuple):
    """The sorted fingerprints of an input's records."""

    source: object
    fingerprints: Array


class Routes:
    """The fixes of a `result`, indexed so that any stretch of a vehicle's time becomes lines."""

    def __init__(self, result: object) -> None:
        if not isinstance(result, FleetResult):
            raise DataError(
                f"A map needs positions: draw it from the result of fleet.recognize, not from {type(result).__name__}."
            )
        wanted = [name for name in ("vehicle", "time", "lat", "lon", "frozen_precipitation") if name in result.fixes]
        self.fixes = result.fixes.select(wanted)
        self._leg = np.searchsorted(result.last_heard, np.arange(len(self.fixes))).astype(np.int32)
        if "stray" in result.fixes and result.fixes["stray"].any():
            is_believed = ~result.fixes["stray"]
            self.fixes, self._leg = self.fixes.filter(is_believed), self._leg[is_believed.to_numpy()]
        self.stations, self.roads = result.stations, result.roads
        self.lat, self.lon = self.fixes["lat"].to_numpy(), self.fixes["lon"].to_numpy()
        self._clock = Clock.shared({"time": self.fixes["time"]}, result.inputs.clock) or Clock()
        self._ticks = self._clock.encode(self.fixes["time"], "time").to_numpy()
        self._occurrences: dict[str, _Occurrences] = {}

        runs = self.fixes["vehicle"].rle().struct.unnest()
        stops = np.cumsum(runs["len"].to_numpy(), dtype=np.int64)
        firsts = stops - runs["len"].to_numpy()
        self._rows = dict(zip(runs["value"].cast(pl.String), zip(firsts, stops, strict=True), strict=True))
        # A line is broken where the tracker was silent, rather than drawn across country.
        self._breaks = np.diff(self._leg, prepend=-1) > 0
        self._crosses_date_line = bool(len(self.lon) and np.ptp(self.lon) > 180 > np.ptp(self.lon % 360))

    @property
    def vehicles(self) -> list[str]:
        """The vehicles' names, as text."""
        return list(self._rows)

    def ground(self, episodes: Episodes, entities: Iterable[object] | None = None) -> Scene:
        """Roads, ice, routes and stations, for these `entities` and the `episodes`' stretch of time."""
        is_shown = episodes.axis.position("time").is_between(*episodes.domain)
        if entities is not None:
            is_shown &= pl.col("vehicle").cast(pl.String).is_in(as_names(entities))
        shown = self.fixes.select(is_shown).to_series().to_numpy()
        routes = self._lines(*self._runs(shown), MAX_ROUTE_POINTS)
        notes = [f"Routes show 1 in {routes.stride:,} of {shown.sum():,} fixes."] if routes.stride > 1 else []
        points = np.concatenate(routes.paths or [[]]).reshape(-1, 2)
        layers: list[Spec] = []
        if "frozen_precipitation" in self.fixes:
            icy = shown & self.fixes["frozen_precipitation"].fill_null(False).to_numpy()
            ice = self._lines(*self._runs(icy), MAX_ROUTE_POINTS // 8)
            layers.append({"label": "ice or snow", "color": "#D5EBF8", "width": 20, "paths": ice.paths})
        if self.roads is not None:
            roads = [self._flat(road["lat"], road["lon"]) for road in self.roads.partition_by("road")]
            layers.append({"label": "road", "color": "#D6D6D2", "width": 2.2, "paths": roads})
        layers.append({"label": "route", "color": "#858585", "width": 0.9, "paths": routes.paths})
        if self.stations is not None:
            layers.append(self._station_layer(self.stations, points, notes))
        box = Box(0, 0, WORLD, WORLD)
        if len(points):
            box = Box(*points.min(axis=0).tolist(), *points.max(axis=0).tolist())
        return Scene([layer for layer in layers if layer["paths"]], box, notes)

    def overlay(self, episodes: Episodes, result: BaseResult) -> Scene:
        """A `result`'s `episodes` along the routes, each with a symbol for its change or the event that began it."""
        table, notes = self.with_vehicle(episodes.placed()), []
        if table.height > MAX_EPISODES:
            notes.append(f"Showing the longest {MAX_EPISODES:,} of {table.height:,} episodes, evenly by fluent.")
            rank = (pl.col("x2") - pl.col("x")).rank("ordinal", descending=True).over("label")
            table = table.bottom_k(MAX_EPISODES, by=[pl.col("id") != episodes.picked, rank]).sort("id")
        until_now = table
        if episodes.window:
            _, now = episodes.window
            until_now = table.with_columns(pl.col("end").fill_null(now))
        first, last = self.stretches(until_now)
        lines = self._lines(first, last, MAX_EPISODE_POINTS)
        if lines.stride > 1:
            notes.append(f"Episodes show 1 in {lines.stride:,} fixes.")

        tip = episodes.tip()
        if episodes.changes:
            table = table.with_columns(mark=pl.when(pl.col("change").is_in(list(episodes.changes))).then("change"))
        else:
            assert isinstance(result, Result)
            table = table.with_columns(mark=self._triggers(table, result))
            tip = pl.concat_str(tip, pl.format("began with {}", "mark"), separator="\n", ignore_nulls=True)
        table = table.with_columns(
            tip=tip,
            gone=pl.col("change").is_in(style.GONE).fill_null(False),
            spot=pl.Series(np.reshape(self._flat(self.lat[first], self.lon[first]), (-1, 2))),
        )
        layers = [*_line_layers(table, lines, episodes.colors), *_symbol_layers(table, episodes)]
        scale = max(0.55, min(1, math.sqrt(250 / max(table.height, 1))))  # a crowd is drawn finer
        layers = [_scaled(layer, scale) for layer in layers if layer["paths"] or layer["label"]]
        return Scene(layers, Box(0, 0, 0, 0), notes)

    def with_vehicle(self, table: pl.DataFrame) -> pl.DataFrame:
        """The rows of a `table` that have a vehicle among their `args`, with the first such as `vehicle`."""
        known = pl.col("args").list.filter(pl.element().is_in(self.vehicles)).list.first()
        return table.with_columns(vehicle=known).drop_nulls("vehicle")

    def stretches(self, table: pl.DataFrame) -> tuple[Array, Array]:
        """For each episode of a `table`, the rows of its vehicle's latest fixes at its start and at its end."""
        never = np.iinfo(np.int64).max
        edges = [self._clock.encode(table[edge], edge).fill_null(never).to_numpy() for edge in ("start", "end")]
        bounds = np.column_stack(edges)
        for times, vehicle in zip(bounds, table["vehicle"], strict=True):
            first, stop = self._rows[vehicle]
            times[:] = first + np.maximum(self._ticks[first:stop].searchsorted(times, "right") - 1, 0)
        first_rows, last_rows = bounds.T
        return first_rows, last_rows

    def _triggers(self, table: pl.DataFrame, result: Result) -> pl.Series:
        """The rarest of the events that can initiate each episode's fluent and happened to its vehicle at its start."""
        causes = table.select("vehicle", time="start")
        if self._clock.kind == "integer":  # There an episode starts one tick after its cause.
            causes = causes.with_columns(pl.col("time") - (result.tick or 1))
        starts, fluents = self._fingerprints(causes), table["fluent"].to_numpy()
        triggers = {fluent: result.rules.triggers(fluent) & set(result.inputs.names) for fluent in result.fluents}
        seen = {event: self._seen(result.inputs, event) for event in sorted(set().union(*triggers.values()))}
        marks = np.full(table.height, None)
        for event in sorted(seen, key=lambda event: len(seen[event]), reverse=True):
            happened = np.searchsorted(seen[event], starts, "right") > np.searchsorted(seen[event], starts)
            can_initiate = np.isin(fluents, [fluent for fluent in triggers if event in triggers[fluent]])
            marks[happened & can_initiate] = event
        return pl.Series(marks.tolist(), dtype=pl.String)

    def _seen(self, inputs: Events, event: str) -> Array:
        """Sorted fingerprints of an event. A slider leaves most inputs as they are, so they are kept."""
        source, known = inputs.inputs[event], self._occurrences.get(event)
        if known is None or known.source is not source:
            frame = inputs[event]
            is_usable = frame.height and {"vehicle", "time"} <= set(frame.columns)
            known = _Occurrences(source, np.sort(self._fingerprints(frame) if is_usable else []))
            self._occurrences[event] = known
        return known.fingerprints

    def _fingerprints(self, frame: pl.DataFrame) -> Array:
        """A 64-bit hash of each row's vehicle and time."""
        ticks = self._clock.encode(frame["time"], "time")
        return (frame["vehicle"].cast(pl.String).hash() ^ ticks.hash(1)).to_numpy()

    def _runs(self, mask: Array) -> tuple[Array, Array]:
        """The first and last row of each unbroken run of the chosen fixes."""
        goes_on = mask & np.roll(mask, 1) & ~self._breaks
        return np.flatnonzero(mask & ~goes_on), np.flatnonzero(mask & ~np.roll(goes_on, -1))

    def _lines(self, first: Array, last: Array, budget: int) -> _Lines:
        stride = max(1, math.ceil((last - first + 1).sum() / budget))
        # Each range takes two points at least, so with very many ranges some are left out.
        ranges = np.arange(0, len(first), max(1, math.ceil(2 * len(first) / budget)))
        counts = np.ceil((last - first)[ranges] / stride).astype(np.int64) + 1
        owner = np.repeat(ranges, counts)
        within = np.arange(len(owner)) - np.repeat(np.cumsum(counts) - counts, counts)
        rows = np.minimum(first[owner] + stride * within, last[owner])
        begins = np.flatnonzero((np.diff(owner, prepend=-1) != 0) | (np.diff(self._leg[rows], prepend=-1) != 0))
        flat = self._flat(self.lat[rows], self.lon[rows])
        paths = [flat[2 * begin : 2 * stop] for begin, stop in itertools.pairwise([*begins, len(rows)])]
        return _Lines(paths, owner[begins], stride)

    def _flat(self, lat: Any, lon: Any) -> list[int]:
        x, y = project(np.asarray(lat), np.asarray(lon) % 360 if self._crosses_date_line else lon)
        return np.column_stack([x, y]).round().astype(np.int64).ravel().tolist()

    def _station_layer(self, stations: pl.DataFrame, route_points: Array, notes: list[str]) -> Spec:
        stations = stations.drop_nulls(["lat", "lon"])
        spots = np.reshape(self._flat(stations["lat"], stations["lon"]), (-1, 2))
        near, cell = np.ones(len(spots), bool), 2**14
        while near.sum() > MAX_STATIONS and cell:
            near = np.isin(_cells(spots, cell), _cells(route_points, cell))
            cell //= 2
        if not near.all():
            notes.append(f"Showing {near.sum():,} of {len(near):,} stations, all near a route.")
        names = stations.filter(near).select(pl.lit("station").alias(""), pl.selectors.string())
        tips = ["\n".join(filter(None, row[:4])) for row in names.rows()] if near.any() else []
        look = {"label": "station", "color": style.INK, "symbol": _SQUARE, "size": 4.2}
        if near.sum() > 40:  # so many would bury the episodes
            look |= {"color": "#8A8A8A", "size": 2.4, "under": True}
        return look | {"paths": spots[near].tolist(), "tips": tips}


def _cells(points: Array, size: int) -> Array:
    """A number for the square of a grid in which each point lies."""
    column, row = (points // size).T
    numbers: Array = column * WORLD + row
    return numbers


def _line_layers(table: pl.DataFrame, lines: _Lines, colors: dict[str, str]) -> list[Spec]:
    owners = table.select("id", "tip", "label", "gone")[lines.owners].with_row_index("path")
    layers = []
    for label, look in _line_looks(list(colors)).items():
        solid = look | {"label": label, "color": colors[label], "rank": list(colors).index(label)}
        dotted = solid | {"label": "", "dashed": True, "core": 0, "width": look["width"] / 3 + 2}
        for is_gone, layer in ((True, dotted), (False, solid)):
            part = owners.filter(label=label, gone=is_gone)
            layers.append(layer | {"paths": [lines.paths[path] for path in part["path"]]} | _hover(part))
    return layers


def _symbol_layers(table: pl.DataFrame, episodes: Episodes) -> list[Spec]:
    layers = []
    for (label, mark), part in sorted(table.drop_nulls("mark").partition_by("label", "mark", as_dict=True).items()):
        if episodes.changes:
            look: Spec = {"symbol": style.MARKS[mark], "color": style.INK}
        else:
            look = {"symbol": _SYMBOLS.get(mark, _DOT), "color": episodes.colors[label], "began": True}
            look["bare"] = mark not in _SYMBOLS  # a crowd of outlined dots would blot out their lines
        layers.append(look | {"label": mark, "size": 5, "paths": part["spot"].to_list()} | _hover(part))
    return sorted(layers, key=lambda layer: layer["symbol"] != _DOT)  # Plain dots lie under the other symbols.


def _scaled(layer: Spec, scale: float) -> Spec:
    return layer | {key: layer[key] * scale for key in ("width", "core", "size") if key in layer}


def _hover(part: pl.DataFrame) -> Spec:
    return {"tips": part["tip"].to_list(), "ids": part["id"].to_list()}


def _line_looks(labels: list[str]) -> dict[str, Spec]:
    """From the bottom up. Each further fluent is thinner than the last, so that those below still show."""
    others = [label for label in labels if label not in _LINES]
    widest = 2.5 if len(others) < len(labels) else 7
    own = {label: {"width": max(1.5, widest * 0.62**number)} for number, label in enumerate(others)}
    return {label: look for label, look in _LINES.items() if label in labels} | own
