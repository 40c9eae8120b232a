"""What enriched tracks show under some parameters: their silences, limits and signals, and the events for the rules."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from cerlab.calculus import signals
from cerlab.fleet.encounters import near_spans, on_the_clock
from cerlab.fleet.enrichment import Enrichment
from cerlab.fleet.episodes import steps_of
from cerlab.fleet.events import AT_FIXES, EVENTS, OF_FUEL, OF_PAIRS, OF_ZONES, derive, happening
from cerlab.fleet.fixes import Tracks, clock_of
from cerlab.fleet.posted import nothing_posted, posted_limits, with_benefit_of_doubt
from cerlab.fleet.signals import BUILT_IN, column_for, signal_columns
from cerlab.fleet.silence import Silences, signal_lost, silences
from cerlab.fleet.vehicles import own_value
from cerlab.fleet.visits import zone_events
from cerlab.geo.places import Nearby
from cerlab.geo.sphere import Array

# The properties that are kept for other parameters, unless these change.
_LASTING: dict[str, tuple[str, ...]] = {
    "posted": (),
    "silences": ("maxSilence",),
    "lost": ("maxSilence",),
    "steps": ("maxSilence",),
    "fuel_levels": ("tankSize",),
}
_SPARE_REACH = 2  # A radius that has changed will change again, so stations are then sought so many times as far.


@dataclass(frozen=True)
class Observations:
    """Each thing is worked out once, when it is first asked for."""

    tracks: Tracks
    enrichment: Enrichment
    params: Mapping[str, float]
    nearby: Nearby | None = None  # the stations that an earlier change of their radius has found

    def changed(self, enrichment: Enrichment, params: Mapping[str, float]) -> "Observations":
        """The same tracks with an `enrichment` of other events, and other `params`. What they leave alone is kept."""
        tracks, differing = self.tracks, self._differing(params)
        nearby = self.nearby
        if "stationRadius" in differing and enrichment.stations is not None:
            radius = params["stationRadius"]
            nearby = nearby or Nearby(self.params["stationRadius"], tracks.fixes.select("place", "place_m"))
            if nearby.reach < radius:
                nearby = Nearby.of(tracks.fixes, enrichment.stations, _SPARE_REACH * radius)
            tracks = replace(tracks, fixes=tracks.fixes.with_columns(nearby.within(radius)))
        other = Observations(tracks, enrichment, params, nearby)
        lasting = [name for name, deciding in _LASTING.items() if differing.isdisjoint(deciding)]
        vars(other).update({name: known for name, known in vars(self).items() if name in lasting})
        return other

    def without_fixes(self) -> "Observations":
        """What no fixes with these columns show: events that have their columns, and no rows."""
        none = self.tracks.fixes.clear()
        tracks = replace(self.tracks, fixes=none, keys=self.tracks.keys.clear(), firsts=self.tracks.firsts[:1])
        return replace(self, tracks=replace(tracks, names=tracks.names.clear()))

    def outdated_by(self, later: "Observations", name: str) -> bool:
        """Whether the event of that `name` may be different in the `later` ones, which these were `changed` to."""
        if self._differing(later.params).isdisjoint(self._deciding(name)):
            return False
        # A small step often changes no event. To find that out is far quicker than to make the events.
        if name in AT_FIXES:
            before, after = (happening(each.tracks.fixes, each.params, name) for each in (self, later))
            return not before.equals(after)
        return name not in OF_FUEL or not self.fuel_levels.equals(later.fuel_levels)

    def _differing(self, params: Mapping[str, float]) -> set[str]:
        return {name for name, value in self.params.items() if params.get(name) != value}

    def _deciding(self, name: str) -> Collection[str]:
        if name == "postedLimit":
            return ["speedLimit"] if "way_floor_kmh" in self.tracks.fixes.columns else []
        if name in EVENTS:
            return EVENTS[name]
        column = column_for(name, self.columns)
        if column is None:
            return BUILT_IN.get(name, ())
        return ["stationRadius"] if column in ("place", "place_m") else []

    @cached_property
    def silences(self) -> Silences:
        """The silences of the tracks."""
        return silences(self.tracks, self.params["maxSilence"])

    @cached_property
    def lost(self) -> pl.DataFrame:
        """What `signal_lost` gives for the silences."""
        return signal_lost(self.tracks, self.silences, self.params["maxSilence"])

    @cached_property
    def steps(self) -> Array:
        """The meters to each fix from the one before, which are none across a silence."""
        return steps_of(self.tracks, self.silences.rows)

    @cached_property
    def fuel_levels(self) -> pl.Series:
        """The `liters` in the tank at each fix, or null."""
        return self.enrichment.fuel_levels(self.tracks, self.params)

    @cached_property
    def posted(self) -> pl.DataFrame | None:
        """What `posted_limits` gives for the fixes."""
        enrichment = self.enrichment
        roads = None if enrichment.network is None else enrichment.roads
        return posted_limits(self.tracks.fixes, enrichment.zones, roads)

    def has_known_limit(self) -> pl.Series | None:
        """For each fix, whether a limit is posted or its vehicle has one. None if no limit could be posted."""
        if self.posted is None:
            return None
        return self.posted["limit_kmh"].is_not_null() | self._own_limits().is_not_null()

    def _own_limits(self) -> pl.Series:
        keys = self.tracks.keys.to_frame()
        return keys.with_columns(own=own_value(self.enrichment.vehicles, "speedLimit", None, keys.dtypes[0]))["own"]

    def _posted_or_possible(self) -> pl.DataFrame:
        if self.posted is None:
            return nothing_posted(len(self.tracks.fixes))
        return with_benefit_of_doubt(self.posted, self.tracks.fixes, self._own_limits(), self.params["speedLimit"])

    @cached_property
    def columns(self) -> list[str]:
        """The columns of the fixes that can be signals."""
        return signal_columns(self.tracks.fixes.schema)

    def readings(self, signal: str) -> pl.Series | None:
        """The value of a `signal` at each fix, or null. None if the fixes have no such signal."""
        fixes = self.tracks.fixes
        if column := column_for(signal, self.columns):
            values = fixes.get_column(column)
            return values.fill_nan(None) if values.dtype.is_float() else values
        if signal == "speed":
            return fixes["sure_kmh"].alias("speed_kmh")
        if signal == "fuel":
            return self.fuel_levels
        if signal == "limit":
            lowest = pl.min_horizontal(self._posted_or_possible()["limit_kmh"], self._own_limits())
            return pl.select(lowest.fill_null(self.params["speedLimit"])).to_series()
        return None

    def events(self, names: Iterable[str]) -> dict[str, pl.DataFrame]:
        """Those of the events and signals with these `names` that the tracks and their enrichment can give."""
        names = list(names)
        fixes = self.tracks.fixes.with_columns(self.tracks.keys)
        when_and_who = fixes.select("time", "vehicle")
        found = {name: derive(fixes, self.params, name) for name in names if name in AT_FIXES}
        if "fuelLevel" in names:
            found["fuelLevel"] = when_and_who.with_columns(self.fuel_levels).drop_nulls()
        if "signalLost" in names:
            found["signalLost"] = self.lost.select("time", "vehicle")
        if "postedLimit" in names:
            found["postedLimit"] = self._posted_events(when_and_who)
        if self.enrichment.zones is not None and any(name in OF_ZONES for name in names):
            found |= zone_events(self.tracks, self.enrichment.zones, self.silences.rows)
        if any(name in OF_PAIRS for name in names):
            found |= self._pair_events()
        for name in names:
            if name not in EVENTS and (values := self.readings(name)) is not None:
                found |= signals(when_and_who.with_columns(values.alias(name)), by="vehicle")
        return {name: found[name] for name in names if name in found}

    def _posted_events(self, when_and_who: pl.DataFrame) -> pl.DataFrame:
        if self.posted is None:
            return when_and_who.clear().hstack(nothing_posted(0))
        return when_and_who.hstack(self._posted_or_possible()).drop_nulls("limit_kmh")

    def _pair_events(self) -> dict[str, pl.DataFrame]:
        """The beginning and the end of each encounter, for each of its two vehicles."""
        spans = near_spans(self.tracks, self.silences.rows, self.params["nearDistance"])
        spans = on_the_clock(spans, clock_of(self.tracks.fixes)).filter(pl.col("start") < pl.col("end"))
        both = pl.concat([spans, spans.with_columns(vehicle="other", other="vehicle")])
        edges = dict(zip(OF_PAIRS, ("start", "end"), strict=True))
        return {name: both.select(pl.col(edge).alias("time"), "vehicle", "other") for name, edge in edges.items()}
