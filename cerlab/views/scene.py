"""What a map shows, as layers of lines and symbols. The browser and the printed map draw the same layers."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import polars as pl

from cerlab.core.errors import DataError
from cerlab.views import style
from cerlab.views.episodes import Episodes, as_names, is_result
from cerlab.views.style import Spec

Array: TypeAlias = npt.NDArray[Any]
Box: TypeAlias = tuple[float, float, float, float]

WORLD = 2**26  # Web Mercator units around the equator; one is 60 cm there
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


def project(lat: Any, lon: Any) -> tuple[Array, Array]:
    sine = np.sin(np.radians(np.clip(lat, -85.05, 85.05)))
    return (np.asarray(lon) / 360 + 0.5) * WORLD, (0.5 - np.arctanh(sine) / math.tau) * WORLD


def unproject(x: float, y: float) -> tuple[float, float]:
    return math.degrees(math.atan(math.sinh((0.5 - y / WORLD) * math.tau))), (x / WORLD - 0.5) * 360


def has_positions(result: object) -> bool:
    return is_result(result) and getattr(result, "fixes", None) is not None


@dataclass(frozen=True)
class Scene:
    """Layers from the bottom up, the box that holds the routes, and what was thinned.

    A layer has a `label`, a `color`, `paths` (flat lists of x and y) and either a line `width` (maybe with a
    white `core`) or a `symbol` with its `size`. It may have `tips` and `ids`, one for each path.
    """

    layers: list[Spec]
    box: Box
    notes: list[str]

    def __add__(self, above: "Scene") -> "Scene":
        return Scene(
            sorted(self.layers + above.layers, key=lambda layer: "symbol" in layer and "under" not in layer),
            self.box,
            self.notes + above.notes,
        )


class Routes:
    """A result's fixes, indexed so that any stretch of a vehicle's time becomes lines."""

    def __init__(self, result: Any) -> None:
        if not has_positions(result):
            raise DataError("A map needs positions: draw it from the result of fleet.recognize.")
        wanted = [name for name in ("vehicle", "time", "lat", "lon", "frozen_precipitation") if name in result.fixes]
        self.fixes = result.fixes.select(wanted)
        if "stray" in result.fixes and result.fixes["stray"].any():
            self.fixes = self.fixes.filter(~result.fixes["stray"])
        self.stations, self.roads = result.stations, result.roads
        self._indexed: dict[str, tuple[object, Array]] = {}
        self.lat, self.lon = self.fixes["lat"].to_numpy(), self.fixes["lon"].to_numpy()
        self.time = self.fixes["time"].to_physical().to_numpy()
        runs = self.fixes["vehicle"].rle().struct.unnest()
        ends = np.cumsum(runs["len"].to_numpy(), dtype=np.int64)
        firsts = ends - runs["len"].to_numpy()
        self.rows = dict(zip(runs["value"].cast(pl.String), zip(firsts, ends, strict=True), strict=True))
        # A line is broken where the tracker was silent, rather than drawn across country.
        steps = np.diff(self.time, prepend=self.time[:1])
        five_minutes = 300 if self.fixes["time"].dtype.is_integer() else 300_000_000
        self.breaks = steps > max(five_minutes, 4 * np.median(steps[1:100_000]) if len(steps) > 1 else 0)
        self.breaks[firsts] = True
        self.leg = np.cumsum(self.breaks, dtype=np.int32)
        self.wraps = bool(len(self.lon) and np.ptp(self.lon) > 180 > np.ptp(self.lon % 360))

    def ground(self, episodes: Episodes, entities: Iterable[object] | None = None) -> Scene:
        """Roads, ice, routes and stations, for these vehicles and the episodes' stretch of time."""
        kept = episodes.axis.position("time").is_between(*episodes.domain)
        if entities is not None:
            kept &= pl.col("vehicle").cast(pl.String).is_in(as_names(entities))
        shown = self.fixes.select(kept).to_series().to_numpy()
        routes, _, stride = self._lines(*self._runs(shown), MAX_ROUTE_POINTS)
        notes = [f"Routes show 1 in {stride:,} of {shown.sum():,} fixes."] if stride > 1 else []
        points = np.concatenate(routes or [[]]).reshape(-1, 2)
        layers: list[Spec] = []
        if "frozen_precipitation" in self.fixes:
            icy = shown & self.fixes["frozen_precipitation"].fill_null(False).to_numpy()
            ice = self._lines(*self._runs(icy), MAX_ROUTE_POINTS // 8)[0]
            layers.append({"label": "ice or snow", "color": "#D5EBF8", "width": 20, "paths": ice})
        if self.roads is not None:
            roads = [self._flat(road["lat"], road["lon"]) for road in self.roads.partition_by("road")]
            layers.append({"label": "road", "color": "#D6D6D2", "width": 2.2, "paths": roads})
        layers.append({"label": "route", "color": "#858585", "width": 0.9, "paths": routes})
        if self.stations is not None:
            layers.append(self._stations(points, notes))
        box = (*points.min(axis=0).tolist(), *points.max(axis=0).tolist()) if len(points) else (0, 0, WORLD, WORLD)
        return Scene([layer for layer in layers if layer["paths"]], box, notes)

    def overlay(self, episodes: Episodes, result: Any) -> Scene:
        """The episodes along the routes, each with a symbol for its change or for the event that began it."""
        table, notes = self.with_vehicle(episodes.placed()), []
        if table.height > MAX_EPISODES:
            notes.append(f"Showing the longest {MAX_EPISODES:,} of {table.height:,} episodes, evenly by fluent.")
            rank = (pl.col("x") - pl.col("x2")).rank("ordinal").over("label")
            table = table.bottom_k(MAX_EPISODES, by=[pl.col("id") != episodes.picked, rank]).sort("id")
        now = episodes.window[1] if episodes.window else None
        first, last = self.stretches(table.with_columns(pl.col("end").fill_null(now)) if now else table)
        paths, owners, stride = self._lines(first, last, MAX_EPISODE_POINTS)
        if stride > 1:
            notes.append(f"Episodes show 1 in {stride:,} fixes.")
        if episodes.changes:
            table = table.with_columns(mark=pl.when(pl.col("change").is_in(list(episodes.changes))).then("change"))
        else:
            table = table.with_columns(mark=self._triggers(table, result))
        began = pl.format("began with {}", "mark") if not episodes.changes else pl.lit(None, pl.String)
        table = table.with_columns(
            tip=pl.concat_str(episodes.tip(), began, separator="\n", ignore_nulls=True),
            gone=pl.col("change").is_in(style.GONE).fill_null(False),
            spot=pl.Series(np.reshape(self._flat(self.lat[first], self.lon[first]), (-1, 2))),
        )
        lines = table.select("id", "tip", "label", "gone")[owners].with_row_index("path")
        layers: list[Spec] = []
        for label, look in _line_looks(episodes.colors).items():
            for gone in (True, False):
                part = lines.filter(label=label, gone=gone)
                layer = {"label": "" if gone else label, "color": episodes.colors[label], **look}
                layer["rank"] = list(episodes.colors).index(label)
                layer |= {"paths": [paths[i] for i in part["path"]], **_hover(part)}
                layers += [layer | {"dashed": True, "core": 0, "width": look["width"] / 3 + 2}] if gone else [layer]
        for (label, mark), part in sorted(table.drop_nulls("mark").partition_by("label", "mark", as_dict=True).items()):
            symbol = {"symbol": _SYMBOLS.get(mark, _DOT), "color": episodes.colors[label], "began": True}
            symbol["bare"] = mark not in _SYMBOLS  # a crowd of outlined dots would blot out their lines
            if episodes.changes:
                symbol = {"symbol": style.MARKS[mark], "color": style.INK}
            layers.append(symbol | {"label": mark, "size": 5, "paths": part["spot"].to_list(), **_hover(part)})
        scale = max(0.55, min(1, math.sqrt(250 / max(table.height, 1))))  # a crowd is drawn finer
        layers = [one | {key: one[key] * scale for key in ("width", "core", "size") if key in one} for one in layers]
        layers.sort(key=lambda layer: ("symbol" in layer) + (layer.get("symbol", _DOT) != _DOT))
        return Scene([layer for layer in layers if layer["paths"] or layer["label"]], (0, 0, 0, 0), notes)

    def with_vehicle(self, table: pl.DataFrame) -> pl.DataFrame:
        """The rows that have a vehicle among their `args`, with the first such as `vehicle`."""
        known = pl.col("args").list.filter(pl.element().is_in(list(self.rows))).list.first()
        return table.with_columns(vehicle=known).drop_nulls("vehicle")

    def stretches(self, table: pl.DataFrame) -> tuple[Array, Array]:
        """For each episode, the rows of its vehicle's latest fixes at its start and at its end."""
        never = np.iinfo(np.int64).max
        times = table.select(pl.col("start", "end").cast(self.fixes["time"].dtype).to_physical().fill_null(never))
        bounds = times.to_numpy(writable=True)
        for row, vehicle in zip(bounds, table["vehicle"], strict=True):
            low, high = self.rows[vehicle]
            row[:] = low + np.maximum(self.time[low:high].searchsorted(row, "right") - 1, 0)
        return bounds[:, 0], bounds[:, 1]

    def _triggers(self, table: pl.DataFrame, result: Any) -> pl.Series:
        """The rarest of the events that can initiate each episode's fluent and happened to its vehicle at its start."""
        at = pl.col("start") - 1 if table["start"].dtype.is_integer() else pl.col("start")
        starts, fluents = _fingerprints(table.select("vehicle", time=at)), table["fluent"].to_numpy()
        triggers = {fluent: result.rules.triggers(fluent) & set(result.inputs.names) for fluent in result.fluents}
        seen = {event: self._occurrences(result.inputs, event) for event in sorted(set().union(*triggers.values()))}
        marks = np.full(table.height, None)
        for event, known in sorted(seen.items(), key=lambda item: -len(item[1])):
            happened = np.searchsorted(known, starts, "right") > np.searchsorted(known, starts)
            marks[happened & np.isin(fluents, [name for name in triggers if event in triggers[name]])] = event
        return pl.Series(marks.tolist(), dtype=pl.String)

    def _occurrences(self, inputs: Any, event: str) -> Array:
        """Sorted fingerprints of an event. A slider leaves most inputs as they are, so they are kept."""
        if event not in self._indexed or self._indexed[event][0] is not inputs.inputs[event]:
            frame = inputs[event]
            usable = frame.height and {"vehicle", "time"} <= set(frame.columns)
            self._indexed[event] = inputs.inputs[event], np.sort(_fingerprints(frame) if usable else [])
        return self._indexed[event][1]

    def _runs(self, mask: Array) -> tuple[Array, Array]:
        joined = mask & np.roll(mask, 1) & ~self.breaks
        return np.flatnonzero(mask & ~joined), np.flatnonzero(mask & ~np.roll(joined, -1))

    def _lines(self, first: Array, last: Array, budget: int) -> tuple[list[list[int]], Array, int]:
        """Paths through these ranges of rows, the range that each belongs to, and the stride that met the budget."""
        stride = max(1, math.ceil((last - first + 1).sum() / budget))
        ranges = np.arange(0, len(first), max(1, math.ceil(2 * len(first) / budget)))
        counts = -((first - last)[ranges] // stride) + 1
        owner = np.repeat(ranges, counts)
        within = np.arange(len(owner)) - np.repeat(np.cumsum(counts) - counts, counts)
        rows = np.minimum(first[owner] + stride * within, last[owner])
        cuts = np.flatnonzero(np.diff(owner, prepend=-1) | np.diff(self.leg[rows], prepend=-1))
        flat, ends = self._flat(self.lat[rows], self.lon[rows]), [*cuts[1:], len(rows)]
        return [flat[2 * a : 2 * b] for a, b in zip(cuts, ends, strict=False)], owner[cuts], stride

    def _flat(self, lat: Any, lon: Any) -> list[int]:
        x, y = project(np.asarray(lat), np.asarray(lon) % 360 if self.wraps else lon)
        return np.column_stack([x, y]).round().astype(np.int64).ravel().tolist()

    def _stations(self, routes: Array, notes: list[str]) -> Spec:
        stations = self.stations.drop_nulls(["lat", "lon"])
        spots = np.reshape(self._flat(stations["lat"], stations["lon"]), (-1, 2))
        near, cell = np.ones(len(spots), bool), 2**14
        while near.sum() > MAX_STATIONS and cell:
            near, cell = np.isin((spots // cell) @ [WORLD, 1], (routes // cell) @ [WORLD, 1]), cell // 2
        if not near.all():
            notes.append(f"Showing {near.sum():,} of {len(near):,} stations, all near a route.")
        names = stations.filter(near).select(pl.lit("station").alias(""), pl.selectors.string())
        tips = ["\n".join(filter(None, row[:4])) for row in names.rows()] if near.any() else []
        look = {"label": "station", "color": style.INK, "symbol": _SQUARE, "size": 4.2}
        if near.sum() > 40:  # so many would bury the episodes
            look |= {"color": "#8A8A8A", "size": 2.4, "under": True}
        return look | {"paths": spots[near].tolist(), "tips": tips}


def _hover(part: pl.DataFrame) -> Spec:
    return {"tips": part["tip"].to_list(), "ids": part["id"].to_list()}


def _line_looks(labels: Iterable[str]) -> dict[str, Spec]:
    """From the bottom up. Each further fluent is thinner than the last, so that those below still show."""
    others = [label for label in labels if label not in _LINES]
    widest = 2.5 if len(others) < len(list(labels)) else 7
    own = {label: {"width": max(1.5, widest * 0.62**i)} for i, label in enumerate(others)}
    return {label: look for label, look in _LINES.items() if label in labels} | own


def _fingerprints(frame: pl.DataFrame) -> Array:
    """A 64-bit hash of each row's vehicle and time."""
    return (frame["vehicle"].cast(pl.String).hash() ^ frame["time"].to_physical().hash(1)).to_numpy()


def legend(layers: Sequence[Spec]) -> list[list[Spec]]:
    """The legend's groups: the episodes, what began them, and the ground."""
    named = list({(layer["label"], layer["color"]): layer for layer in layers if layer["label"]}.values())
    return [
        sorted(
            (one for one in named if "ids" in one and not one.get("began")), key=lambda one: one.get("rank", math.inf)
        ),
        [layer for layer in named if layer.get("began")],
        [layer for layer in reversed(named) if "ids" not in layer],
    ]
