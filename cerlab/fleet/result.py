"""From fixes to episodes in one call."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import polars as pl

from cerlab import calculus
from cerlab.calculus import Events, Result, Rules
from cerlab.core.columns import Frame
from cerlab.core.errors import DataError, warn
from cerlab.core.parameters import Params
from cerlab.core.time import Span, Time
from cerlab.fleet import notes
from cerlab.fleet.enrichment import Enrichment
from cerlab.fleet.episodes import measured, tidied
from cerlab.fleet.events import EVENTS, wanted
from cerlab.fleet.fixes import Tracks, check_fixes, fuel_is_share
from cerlab.fleet.rules import RuleSource, load_rules, settle
from cerlab.fleet.vehicles import own_value

if TYPE_CHECKING:
    import xarray as xr


def recognize(
    fixes: Frame,
    *,
    stations: Frame | None = None,
    weather: "xr.Dataset | None" = None,
    vehicles: Frame | None = None,
    rules: RuleSource | None = None,
    params: Params | None = None,
    roads: Frame | None = None,
    facts: Mapping[str, Frame] | None = None,
    start: Time | None = None,
    end: Time | None = None,
) -> "FleetResult":
    """The episodes in GPS fixes, by the shipped rules or else by `rules`.

    `vehicles` has `vehicle` and any of `speedLimit`, `tankSize` and `lowFuelShare`, which win over `params`.
    `roads` (`road`, `lat`, `lon`) is only drawn on maps. `facts`, `start` and `end` go to the rule engine.
    """
    enrichment = Enrichment.of(stations, weather, vehicles, roads, facts)
    rules = load_rules(rules, enrichment.other_facts)
    return recognize_with(fixes, Events, enrichment=enrichment, rules=rules, params=params, start=start, end=end)


def recognize_with(
    fixes: Frame,
    encode: Callable[[Mapping[str, pl.DataFrame]], Events],
    *,
    enrichment: Enrichment,
    rules: Rules,
    params: Params | None,
    start: Time | None,
    end: Time | None,
) -> "FleetResult":
    """`recognize` for `fixes`, once its `enrichment` and `rules` are checked, with its `params`, `start` and `end`.

    `encode` makes the rules' input of the derived events.
    """
    settled, tracks = settle(rules, params), Tracks.of(check_fixes(fixes))
    if enrichment.fuel_is_share is None:
        enrichment = replace(enrichment, fuel_is_share=fuel_is_share(tracks.fixes))
    tracks = enrichment.enrich(tracks, enrichment.index(settled))
    events = encode(enrichment.events(tracks, settled, wanted(rules)))
    facts = enrichment.facts(tracks.names.dtype)
    found = calculus.recognize(rules, events, facts=facts, params=params, start=start, end=end)
    for doubt in notes.doubts(tracks, enrichment, settled):
        warn(doubt)
    return FleetResult(found, tracks, enrichment)


class FleetResult(Result):
    """A `Result` that keeps its enriched `fixes`, `stations` and `roads`, and measures each episode along the fixes."""

    def __init__(self, result: Result, tracks: Tracks, enrichment: Enrichment, *, whole: bool = True) -> None:
        """`whole` says that the result still has all its input events, as a monitor's has not."""
        super().__init__(result.run)
        self._tracks, self._enrichment, self._whole = tracks, enrichment, whole
        self._settled = settle(self.rules, self.params)
        self.fixes, self.stations, self.roads = tracks.fixes, enrichment.stations, enrichment.roads
        self.notes += notes.on_inputs(self.rules, tracks, enrichment, self._settled)
        if whole and len(tracks.fixes):
            self.notes += notes.on_empty_fluents(result, tracks, enrichment)

    def __getitem__(self, name: str) -> pl.DataFrame:
        return self.episodes(name) if name in self.fluents else super().__getitem__(name)

    def episodes(self, fluent: str, *, bridge: Span | None = None, at_least: Span | None = None) -> pl.DataFrame:
        """`result[fluent]`, with gaps of up to `bridge` closed, and then only episodes that last `at_least` so long."""
        episodes = super().__getitem__(fluent)
        if fluent not in self.fluents:
            raise DataError(f"{fluent} is an event, so it has no episodes. Write result[{fluent!r}].")
        episodes, ids = tidied(episodes, bridge, at_least), self._tracks.names.dtype
        if "vehicle" not in episodes.columns:
            return episodes
        limit = pl.lit(None, pl.Float64)
        if "speedLimit" in self.params:
            limit = own_value(self._enrichment.vehicles, "speedLimit", self.params["speedLimit"], ids)
        vehicle = episodes["vehicle"].cast(ids, strict=False)
        measures = measured(episodes.with_columns(vehicle), self._tracks, limit).drop(episodes.columns, strict=False)
        return (episodes if vehicle.has_nulls() else episodes.with_columns(vehicle)).hstack(measures)

    def rerun(
        self, params: Params | None = None, rules: RuleSource | None = None, events: Mapping[str, Frame] | None = None
    ) -> "FleetResult":
        """The result with other parameters or rules. Only the events and fluents that this affects are derived again.

        `events` replaces or adds input events by name.
        """
        if not self._whole:
            raise DataError("A monitor's result cannot be run again. Pass its .fixes to fleet.recognize.")
        tracks, enrichment = self._tracks, self._enrichment
        rules = self.rules if rules is None else load_rules(rules, enrichment.other_facts, self.rules.predicates)
        params = self._overrides(rules, params)
        settled = settle(rules, params)
        changed = {name for name, value in self._settled.items() if settled.get(name) != value}
        if "stationRadius" in changed and (index := enrichment.index(settled)):
            tracks = replace(tracks, fixes=tracks.fixes.with_columns(index.nearest(tracks.fixes)))
        stale = [name for name in wanted(rules) if EVENTS[name] in changed or name not in self.inputs]
        unwanted = set(EVENTS) - set(wanted(rules))
        kept = {name: given for name, given in self.inputs.inputs.items() if name not in unwanted}
        inputs = Events.of(kept, self.inputs.symbols, self.inputs.clock)
        inputs = inputs.replace({**enrichment.events(tracks, settled, stale), **(events or {})})
        return FleetResult(super().rerun(params, rules, inputs), tracks, enrichment)
