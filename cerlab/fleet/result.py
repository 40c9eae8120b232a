"""From fixes to episodes in one call."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import polars as pl

from cerlab import calculus
from cerlab.calculus import Events, Result, Rules
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.evaluate import output, records
from cerlab.calculus.evaluate.run import Run
from cerlab.calculus.language.terms import Place
from cerlab.core.columns import Frame
from cerlab.core.errors import DataError, warn
from cerlab.core.parameters import Params
from cerlab.core.time import Span, Time
from cerlab.fleet import notes
from cerlab.fleet.coverage import coverage
from cerlab.fleet.enrichment import Enrichment
from cerlab.fleet.episodes import measured
from cerlab.fleet.events import EVENTS, wanted
from cerlab.fleet.fixes import Tracks, fuel_is_share
from cerlab.fleet.limits import limits
from cerlab.fleet.rules import RuleSource, load_rules, settle
from cerlab.fleet.silence import signal_lost, silences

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
    """Finds speeding, dangerous driving and chances to refuel in GPS fixes, or what rules of your own describe.

    Args:
        fixes: A Polars or pandas frame with `vehicle`, `time`, `lat` and `lon`, in any order, as `read_gps` gives.
            Times are timestamps, dates, durations, or integer or decimal seconds. It may also have `speed_kmh`,
            `heading_deg`, and a fuel level as `fuel_l`, `fuel_share` or `fuel_percent`.
        stations: Gas stations, with `lat` and `lon`, as `read_places` gives.
        weather: From `read_weather`, for ice on the road. The times of the fixes then need a zone.
        vehicles: `vehicle` and any of `speedLimit` (km/h), `tankSize` (liters) and `lowFuelShare` (0 to 1). A value
            here wins over the parameter.
        rules: `Rules`, their text or their path. By default those of the file `fleet.RULES`.
        params: Values for the rules' thresholds, such as {"speedLimit": 80}.
        roads: `road`, `lat` and `lon`, which are only drawn on maps.
        facts, start, end: As for `cerlab.recognize`.

    Returns:
        A `FleetResult`, in which `result[name]` is a frame of that fluent's episodes with their measures.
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
    settled, tracks = settle(rules, params), Tracks.of(enrichment.checked(fixes))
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
    """A `Result` that keeps the fixes, and measures each episode along them.

    `result[fluent]` has `vehicle`, `value`, `start`, `end`, `duration`, `distance_km`, `top_speed_kmh`, `limit_kmh`,
    where the episode began as `lat`, `lon` and `place`, and `ended_by`: "silence", "rule", or null while it is open.

    Attributes:
        fixes: The fixes, sorted by vehicle and time, with their motion, weather and nearest station.
        stations, roads: As they were given, or None.
        last_heard: The rows of `fixes` that a silence follows.
        survey: The counts of fixes on which the notes rest.
    """

    def __init__(self, result: Result, tracks: Tracks, enrichment: Enrichment, *, whole: bool = True) -> None:
        """The `result` is of these `tracks` and `enrichment`. It is `whole` unless a monitor has dropped its events."""
        super().__init__(result.run)
        self._tracks, self._enrichment, self._whole = tracks, enrichment, whole
        self._settled = settle(self.rules, self.params)
        self.fixes, self.stations, self.roads = tracks.fixes, enrichment.stations, enrichment.roads
        self._silences = silences(tracks, self._settled["maxSilence"])
        self.last_heard = self._silences.rows
        self.survey = notes.Survey.of(tracks, enrichment, self._silences)
        counts = self.counts()
        empty = [fluent for fluent in self.fluents if whole and not counts[fluent]]
        self.notes += notes.doubts(tracks, enrichment, self._settled)
        self.notes += notes.set_aside(tracks)
        self.notes += notes.on_survey(
            self.rules, self.survey, empty, partial(notes.why_empty, result, tracks, self.survey)
        )
        self.notes = notes.by_importance(self.notes)

    @cached_property
    def coverage(self) -> pl.DataFrame:
        """A row for each `vehicle`, with its `fixes` and the time that it was `observed`, which leaves out silences.

        A column for each fluent has the share of that time, from 0 to 1, in which the fixes show what its rules need.
        `set_aside` counts the rows that were not believed in whole or in part, and `reasons` says why.
        """
        levels = self._enrichment.fuel_levels(self._tracks, self._settled)
        return coverage(self.rules, self._tracks, self._enrichment, self.last_heard, levels)

    def __getitem__(self, name: str) -> pl.DataFrame:
        return self.episodes(name) if name in self.fluents else super().__getitem__(name)

    def episodes(self, fluent: str, *, bridge: Span | None = None, at_least: Span | None = None) -> pl.DataFrame:
        """A fluent's episodes, with short gaps closed and then short episodes dropped.

        Args:
            fluent: Its name.
            bridge: Episodes with the same arguments and value that are at most this far apart become one.
            at_least: Episodes that are shorter than this are left out. An open one is always kept.
                Both are durations such as "30s", or seconds where the times are numbers.

        Returns:
            The columns of `result[fluent]`, measured over the joined episodes.
        """
        return self._measured(fluent, super().episodes(fluent, bridge=bridge, at_least=at_least))

    def _plain_episodes(self, fluent: str) -> pl.DataFrame:
        return super().__getitem__(fluent)

    def _measured(self, fluent: str, episodes: pl.DataFrame) -> pl.DataFrame:
        if "vehicle" not in episodes.columns:
            return episodes
        vehicle = episodes["vehicle"].cast(self._tracks.names.dtype, strict=False)
        lost = signal_lost(self._tracks, self._silences, self._settled["maxSilence"]).with_columns(row=self.last_heard)
        measures = measured(episodes.with_columns(vehicle), self._tracks, self._limits(fluent, episodes), lost)
        measures = measures.drop(episodes.columns, strict=False)
        return (episodes if vehicle.has_nulls() else episodes.with_columns(vehicle)).hstack(measures)

    def _limits(self, fluent: str, episodes: pl.DataFrame) -> pl.Series:
        """The limit of each of a fluent's `episodes`. One that was joined from several has that of the first."""
        nodes = self.rules.outputs(fluent)
        table = output.visible(self.run, self.run.merged(nodes))
        found = limits(self._run_with_events, nodes, Table([*table.pair, table.start]))
        limit = pl.Series("the limit", found, nan_to_null=True)  # No argument has a name with a space.
        keys = episodes.columns[: episodes.columns.index("start") + 1]
        unjoined = self._frame(nodes[0], table, limit).unique(keys, keep="first")
        return episodes.select(keys).join(unjoined, on=keys, how="left", maintain_order="left")[limit.name]

    @cached_property
    def _run_with_events(self) -> Run:
        """The run. A monitor's has let its old events go, and gets them back from the fixes."""
        run = self.run
        if self._whole:
            return run
        names = [name for name in wanted(self.rules) if name in self.rules.input_events]
        events = Events(self._enrichment.events(self._tracks, self._settled, names), symbols=run.symbols)
        run = copy(run)
        for node in [node for node in run.tables if node.kind == "input event" and node.name in events]:
            run.tables[node] = records.read(node, events.inputs[node.name], Place(), run.timing, run.symbols)
        run.floor = run.start
        return run

    def rerun(
        self, params: Params | None = None, rules: RuleSource | None = None, events: Mapping[str, Frame] | None = None
    ) -> "FleetResult":
        """The result with other parameters or rules. Only the events and fluents that this affects are derived again.

        Args:
            params: Values for some parameters. The others stay as they are.
            rules: Other `Rules`, their text or their path.
            events: Frames that replace input events, or add to them, by name.

        Returns:
            A new result. This one is unchanged.
        """
        if not self._whole:
            raise DataError("A monitor's result cannot be run again. Pass its .fixes to fleet.recognize.")
        tracks, enrichment = self._tracks, self._enrichment
        rules = self.rules if rules is None else load_rules(rules, enrichment.other_facts, self.rules.predicates)
        params = self._overrides(rules, params)
        settled = settle(rules, params)
        changed = {name for name, value in self._settled.items() if settled.get(name) != value}
        index = enrichment.index(settled) if "stationRadius" in changed else None
        if index is not None:
            tracks = replace(tracks, fixes=tracks.fixes.with_columns(index.nearest(tracks.fixes)))
        stale = [name for name in wanted(rules) if EVENTS[name] in changed or name not in self.inputs]
        unwanted = set(EVENTS) - set(wanted(rules))
        kept = {name: given for name, given in self.inputs.inputs.items() if name not in unwanted}
        inputs = Events.of(kept, self.inputs.symbols, self.inputs.clock)
        inputs = inputs.replace({**enrichment.events(tracks, settled, stale), **(events or {})})
        return FleetResult(super().rerun(params, rules, inputs), tracks, enrichment)
