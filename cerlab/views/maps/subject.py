"""What a map is of: any result or frame with positions, and what is drawn with it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from cerlab.core.columns import to_frame
from cerlab.core.errors import DataError
from cerlab.core.files import to_path
from cerlab.core.results import BaseResult
from cerlab.core.time import Time
from cerlab.fleet import FleetResult
from cerlab.views.arguments import as_names, is_frame
from cerlab.views.episodes import Episodes
from cerlab.views.gathering import details, gather
from cerlab.views.maps import layers as own_layers
from cerlab.views.maps import streets
from cerlab.views.maps.features import Features
from cerlab.views.maps.ground import ground
from cerlab.views.maps.mercator import WORLD, Box, middle_meridian
from cerlab.views.maps.overlay import PLACES, Overlay
from cerlab.views.maps.routes import Routes
from cerlab.views.maps.scene import Scene
from cerlab.views.maps.shapes import position_columns, with_positions

_NOTHING = Scene([], Box(0, 0, WORLD, WORLD), [])
_ENTITIES = ("vehicle", "other", "entity", "barrier")  # the columns of a frame of episodes that say whose they are
_KINDS = {"closest_m": "encounter", "end_lat": "trip", "observed": "stop"}  # The fleet's frames, by a column of each.
_TRIP = {"start_lat": "lat", "start_lon": "lon"}


class Subject:
    """A `source` as for `route_map`, ready to be drawn many times with its `fixes`, `roads`, `zones` and `layers`."""

    def __init__(
        self,
        source: object,
        *,
        fixes: object = None,
        roads: object = None,
        zones: object = None,
        layers: object = None,
    ) -> None:
        self.source = source if isinstance(source, BaseResult) else _frame(source)
        self._stations = source.stations if isinstance(source, FleetResult) else None
        self.routes = _routes(self.source, fixes)
        self._intervals = _placed_intervals(self.source, has_routes=self.routes is not None)
        self._shapes: list[Features] = []
        if self.routes is None and self._intervals is None:
            self._shapes = _own_shapes(self.source)
        if self.routes:
            middle = self.routes.middle
        else:
            middle = 0 if self._intervals is None else middle_meridian(self._intervals["lon"].to_numpy())
        self.overlay = Overlay(self.routes, middle)
        if isinstance(source, FleetResult):
            roads = source.roads if roads is None else roads
            zones = source.zones if zones is None else zones
        self._features = [*_streets(roads), *_zones(zones), *own_layers.of_layers(layers), *self._shapes]

    @staticmethod
    def with_routes(result: BaseResult, **drawn_with: object) -> "Subject | None":
        """The subject of a `result` that has routes, as the linked views need. Without, nothing can be `drawn_with`."""
        if isinstance(result, FleetResult) or drawn_with.get("fixes") is not None or Routes.of_result(result):
            return Subject(result, **drawn_with)
        for name, given in drawn_with.items():
            if given is not None:
                raise DataError(f"{name}= is for the map, which needs positions. Pass them as fixes=.")
        return None

    def ground(self, entities: Iterable[object] | None = None, during: Episodes | None = None) -> Scene:
        """All that lies under the episodes, with the routes of these `entities` `during` some episodes' time."""
        scene = replace(_NOTHING, box=_box_of(self._shapes))
        if self.routes:
            is_shown = during.axis.position("time").is_between(*during.domain) if during else pl.lit(True)
            if entities is not None:
                is_shown &= pl.col("vehicle").cast(pl.String).is_in(as_names(entities))
            scene = ground(self.routes, is_shown, self._stations)
        return replace(scene, features=self._features)

    def scenes(
        self,
        entities: Iterable[object] | None = None,
        fluents: Iterable[str] | None = None,
        between: Sequence[Time] | None = None,
        baseline: object = None,
    ) -> tuple[Scene, Scene]:
        """The ground and the overlay. `entities`, `fluents`, `between` and `baseline` are as for `timeline`."""
        is_result = isinstance(self.source, BaseResult)
        if baseline is not None and not (is_result and self.routes):
            raise DataError("On a map, baseline= needs a result with routes, such as that of fleet.recognize.")
        if self._intervals is not None or is_result:
            episodes = gather(self.source if self._intervals is None else self._intervals, baseline=baseline)
            episodes = episodes.only(entities, fluents, between)
            whole = not is_result and between is None
            overlay = self.overlay.scene(episodes, self.source, whole=whole)
            below = self.ground(entities, None if whole else episodes)
            has_routes = any(layer["label"] == "route" for layer in below.layers)
            return (below if has_routes else replace(below, box=overlay.box)), overlay
        if fluents is not None or (not self.routes and (entities is not None or between is not None)):
            raise DataError("This frame has no episodes, so there is nothing to choose from. Filter the frame itself.")
        during = None
        if self.routes and between is not None:
            during = gather(self.routes.fixes.select("time").head(1)).only(between=between)
        return self.ground(entities, during), _NOTHING


def _frame(source: object) -> pl.DataFrame:
    if not is_frame(source):
        raise DataError(f"A map needs positions: draw it from a result or a frame, not from {type(source).__name__}.")
    return to_frame(source, "What a map draws")


def _routes(source: BaseResult | pl.DataFrame, fixes: object) -> Routes | None:
    if fixes is not None:
        return Routes.of_fixes(to_frame(fixes, "fixes"))
    if isinstance(source, BaseResult):
        return Routes.of_result(source)
    is_of_fixes = {"vehicle", "time"} <= set(source.columns) and "start" not in source.columns
    return Routes.of_fixes(source) if is_of_fixes and position_columns(source.columns) else None


def _placed_intervals(source: BaseResult | pl.DataFrame, has_routes: bool) -> pl.DataFrame | None:
    """The episodes of a frame, or of a result without routes, laid out as `result.intervals` with their places."""
    if isinstance(source, pl.DataFrame):
        frame = source.rename(_TRIP) if set(_TRIP) <= set(source.columns) and "lat" not in source.columns else source
        is_placed = has_routes or position_columns(frame.columns)
        return _as_intervals(frame) if "start" in frame.columns and is_placed else None
    if has_routes:
        return None
    frames = {name: source[name] for name in source.fluents}
    if not any(position_columns(frame.columns) for frame in frames.values()):
        raise DataError(
            f"A map needs positions, and this {type(source).__name__} has no `lat` and `lon` in its input events or "
            "its episodes. Pass fixes=, a frame with `vehicle`, `time`, `lat` and `lon`."
        )
    parts = [
        _as_intervals(frame.with_columns(fluent=pl.lit(name)), frame.columns[: frame.columns.index("value")])
        for name, frame in frames.items()
    ]
    return pl.concat(parts, how="diagonal_relaxed")


def _as_intervals(frame: pl.DataFrame, arguments: Sequence[str] | None = None) -> pl.DataFrame:
    if position_columns(frame.columns):
        frame = with_positions(frame, "The frame of episodes")
    columns = frame.columns
    arguments = [name for name in _ENTITIES if name in columns] if arguments is None else arguments
    if frame.schema.get("args") == pl.List:
        args = pl.col("args")
    else:
        args = pl.concat_list(pl.col(arguments).cast(pl.String)) if arguments else pl.lit([], pl.List(pl.String))
    kind = next((kind for column, kind in _KINDS.items() if column in columns), "episode")
    fluent = next((pl.col(name) for name in ("fluent", "kind") if name in columns), pl.lit(None))
    shown_otherwise = {"fluent", "args", "value", "start", "end", "duration", *PLACES, *arguments}
    laid_out = frame.with_columns(
        fluent=fluent.cast(pl.String).fill_null(kind),
        args=args,
        value=(pl.col("value") if "value" in columns else pl.lit(None)).cast(pl.String).fill_null("true"),
        end="end" if "end" in columns else "start",
        detail=details(frame, shown_otherwise),
        **{
            name: (pl.col(name) if name in columns else pl.lit(None)).cast(pl.Float64).fill_nan(None) for name in PLACES
        },
    )
    return laid_out.select("fluent", "args", "value", "start", "end", "detail", *PLACES).drop_nulls("start")


def _own_shapes(frame: BaseResult | pl.DataFrame) -> list[Features]:
    """A frame of neither fixes nor episodes is drawn as a layer would be."""
    assert isinstance(frame, pl.DataFrame)
    if "geometry" not in frame.columns and not position_columns(frame.columns):
        raise DataError("A map needs positions, and this frame has neither `lat` and `lon` nor a `geometry`.")
    if "geometry" in frame.columns and "zone" in frame.columns:
        return _zones(frame)
    is_of_roads = {"geometry", "highway"} <= set(frame.columns) or {"road", "lat", "lon"} == set(frame.columns)
    return _streets(frame) if is_of_roads else own_layers.of_frame(frame, "shape" if "geometry" in frame else "place")


def _streets(roads: object) -> list[Features]:
    if roads is None:
        return []
    if is_frame(roads):
        return streets.of_roads(to_frame(roads, "roads"))
    return streets.of_file(streets.read(to_path(roads, "roads=, if not a frame,")))


def _zones(zones: object) -> list[Features]:
    return [] if zones is None else own_layers.of_frame(own_layers.load(zones, "zones="), "zone", own_layers.ZONE_COLOR)


def _box_of(features: Sequence[Features]) -> Box:
    """The least box around the features, which may reach across the 180th meridian. An extract's woods do not count."""
    bounds = np.vstack([one.bounds for one in features if not one.look.get("base")] or [np.empty((0, 4))])
    left, top, right, bottom = bounds[np.isfinite(bounds).all(axis=1)].T
    middle = middle_meridian(np.linspace(left, right, 8).ravel() / WORLD * 360 - 180)
    shift = np.round((middle / 360 + 0.5) - (left + right) / 2 / WORLD) * WORLD
    return Box.around(np.column_stack([np.r_[left + shift, right + shift], np.r_[top, bottom]]))
