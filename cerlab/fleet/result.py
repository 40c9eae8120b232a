"""From fixes to episodes in one call."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import polars as pl

from cerlab import calculus
from cerlab.calculus import Events, Result, Rules
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.compile.argument_types import Position
from cerlab.calculus.compile.plans import Node
from cerlab.calculus.evaluate import output, records
from cerlab.calculus.evaluate.run import Run
from cerlab.calculus.language.terms import Place, Term
from cerlab.core.columns import Frame
from cerlab.core.errors import DataError, did_you_mean, warn
from cerlab.core.explanation import Explanation
from cerlab.core.files import Files
from cerlab.core.parameters import Params
from cerlab.core.stopping import stoppable
from cerlab.core.time import MICROS, Span, Time
from cerlab.fleet import notes
from cerlab.fleet.coverage import coverage, judged
from cerlab.fleet.deciding import behind
from cerlab.fleet.enrichment import Enrichment
from cerlab.fleet.episodes import Located, Summaries, ended_by, measured, place_of_start, summarized
from cerlab.fleet.events import EVENTS, check_events, wanted
from cerlab.fleet.fixes import Tracks, fuel_is_share
from cerlab.fleet.limits import limits
from cerlab.fleet.observations import Observations
from cerlab.fleet.renumbering import vehicle_positions
from cerlab.fleet.rules import RuleSource, load_rules, settle
from cerlab.fleet.summary import stretch, summary

if TYPE_CHECKING:
    import xarray as xr


def recognize(
    fixes: Frame | Files,
    *,
    stations: Frame | Files | None = None,
    weather: "xr.Dataset | None" = None,
    vehicles: Frame | Files | None = None,
    rules: RuleSource | None = None,
    params: Params | None = None,
    roads: Frame | Files | None = None,
    zones: Frame | Files | None = None,
    events: Mapping[str, Frame] | None = None,
    facts: Mapping[str, Frame] | None = None,
    start: Time | None = None,
    end: Time | None = None,
) -> "FleetResult":
    """Finds speeding, dangerous driving and chances to refuel in GPS fixes, or what rules of your own describe.

    The fixes, stations, vehicles, roads and zones may each be given as the path of a file that needs no hints.

    Args:
        fixes: A Polars or pandas frame with `vehicle`, `time`, `lat` and `lon`, in any order, as `read_gps` gives.
            Times are timestamps, dates, durations, or integer or decimal seconds. It may also have `speed_kmh`,
            `heading_deg`, a `speedLimit` in km/h, and a fuel level as `fuel_l`, `fuel_share` or `fuel_percent`. Rules
            can read any further column as a signal, `name(Vehicle, Value)`.
        stations: Gas stations, with `lat` and `lon`, as `read_places` gives.
        weather: From `read_weather`, for ice on the road. The times of the fixes then need a zone.
        vehicles: `vehicle` and any of `speedLimit` (km/h), `tankSize` (liters) and `lowFuelShare` (0 to 1). A value
            here wins over the parameter.
        rules: `Rules`, their text or their path. By default those of the file `fleet.RULES`.
        params: Values for the rules' thresholds, such as {"speedLimit": 80}.
        roads: From `read_roads`. Each track is matched to them, and their speed limits count. A frame of `road`, `lat`
            and `lon` is only drawn on maps.
        zones: From `read_zones`. They give the fluent `inZone`, and their speed limits count.
        events: Further input for the rules, as for `cerlab.recognize`, with times of the fixes' kind. A frame takes
            the place of the event that the fixes would give under that name.
        facts, start, end: As for `cerlab.recognize`.

    Returns:
        A `FleetResult`, in which `result[name]` is a frame of that fluent's episodes with their measures.

    Examples:
        >>> from cerlab import fleet
        >>> fixes = fleet.read_gps("datasets/fleet/gps.csv").filter(vehicle="van-02")  # simulated
        >>> result = fleet.recognize(fixes, params={"speedLimit": 90})
        >>> first = result["highSpeed"].row(0, named=True)
        >>> print(first["vehicle"], first["start"], first["duration"])
        van-02 2025-01-15 07:07:31+00:00 0:04:40
    """
    enrichment = Enrichment.of(stations, weather, vehicles, roads, facts, zones)
    enrichment = replace(enrichment, events=check_events(events))
    rules = load_rules(rules, enrichment)
    return recognize_with(fixes, Events, enrichment=enrichment, rules=rules, params=params, start=start, end=end)


def recognize_with(
    fixes: Frame | Files,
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
    settled, checked = settle(rules, params), enrichment.checked(fixes)
    tracks = stoppable(lambda: Tracks.of(checked))
    if enrichment.fuel_is_share is None:
        enrichment = replace(enrichment, fuel_is_share=fuel_is_share(tracks.fixes))
    enriched = stoppable(lambda: enrichment.enrich(tracks, enrichment.index(settled)))
    observed = stoppable(lambda: Observations(enriched, enrichment, settled))
    events = encode(stoppable(lambda: observed.events(wanted(rules, enrichment.events))) | dict(enrichment.events))
    facts = enrichment.facts(tracks.names.dtype)
    found = calculus.recognize(rules, events, facts=facts, params=params, start=start, end=end)
    result = FleetResult(found, observed)
    for note in result.notes:
        if note.code in notes.DOUBTS:
            warn(note)
    return result


class FleetResult(Result):
    """A `Result` that keeps the fixes, and measures each episode along them.

    `result[fluent]` has `vehicle`, `value`, `start`, `end`, `duration`, `distance_km`, `top_speed_kmh`, `limit_kmh`,
    where the episode began as `lat`, `lon` and `place`, and `ended_by`: "silence", "rule", or null while it is open.
    A fluent of two vehicles is measured along the first.

    Attributes:
        fixes: The fixes, sorted by vehicle and time, with their motion, weather, nearest station, zones and road.
        stations, roads, zones: As they were given, or None.
        last_heard: The rows of `fixes` that a silence follows.
        has_sink: Whether this is a monitor's result, whose finished episodes have gone to a sink.
        survey: The counts of fixes on which the notes rest.
    """

    def __init__(self, result: Result, observed: Observations, *, whole: bool = True, has_sink: bool = False) -> None:
        """The `result` is of what was `observed`. It is `whole` unless a monitor has dropped its events."""
        super().__init__(result.run)
        tracks, enrichment = observed.tracks, observed.enrichment
        self._observed, self._tracks, self._whole = observed, tracks, whole
        self.has_sink = has_sink
        self.fixes, self.last_heard = tracks.fixes, observed.silences.rows
        self.stations, self.roads, self.zones = enrichment.stations, enrichment.roads, enrichment.zones
        self.survey = notes.Survey.of(observed)
        counts = self.counts()
        empty = [fluent for fluent in self.fluents if whole and not counts[fluent]]
        self.notes += notes.doubts(self.rules, observed)
        self.notes += notes.on_columns(self.rules, observed.tracks.fixes)
        self.notes += notes.set_aside(tracks)
        why_empty = partial(notes.why_empty, result, tracks, self.survey)
        self.notes += notes.on_survey(self.rules, self.survey, empty, why_empty)
        self.notes = notes.by_importance(self.notes)

    @cached_property
    def coverage(self) -> pl.DataFrame:
        """A row for each `vehicle`, with its `fixes` and the time that it was `observed`, which leaves out silences.

        A column for each fluent has the share of that time, from 0 to 1, in which the fixes show what its rules need.
        `set_aside` counts the rows that were not believed in whole or in part, and `reasons` says why. If zones, roads
        or the fixes give speed limits, `limit_known` has the share of the time in which a limit was known.
        """
        return coverage(self.rules, self._observed)

    def summary(
        self,
        by: str | Sequence[str] = "vehicle",
        *,
        vehicles: Sequence[object] | None = None,
        between: Sequence[Time] | None = None,
    ) -> pl.DataFrame:
        """The driving that was observed, and each fluent's episodes in it. What could not be judged is null.

        Args:
            by: A column of the fixes such as "driver", "hour" for the hour of the day, or a list of them.
            vehicles: A list of the only vehicles to count.
            between: The two times between which to count. An episode counts if any part of it lies there.

        Returns:
            A row for each group, with its `distance_km` and the time `driving` and `observed`. For each fluent of a
            vehicle there are columns such as `highSpeed_count`, `highSpeed_duration`, the distance that could show an
            episode as `highSpeed_judged_km`, and the rate in that distance as `highSpeed_per_100km`.
        """
        if self.has_sink:
            raise DataError("This monitor's episodes have gone to its sink. For a summary, call fleet.recognize.")
        episodes = {}
        for fluent in self.fluents:
            if len({node.arity for node in self.rules.outputs(fluent)}) == 1:  # Otherwise it has no one frame.
                found = self._plain_episodes(fluent).filter(pl.col("value").cast(pl.String) != "false")
                if columns := self._vehicle_columns(fluent, found):
                    episodes[fluent] = found.select("start", "end", vehicle=columns[0])
        since, until = (int(time) * MICROS // self.run.timing.per_unit for time in (self.run.start, self.run.end))
        if between is not None:
            first, last = stretch(between, self.run.timing.clock)
            since, until = max(since, first), min(until, last)
        return summary(self._observed, episodes, judged(self.rules, self._observed), (since, until), by, vehicles)

    def __getitem__(self, name: str) -> pl.DataFrame:
        return self.episodes(name) if name in self.fluents else super().__getitem__(name)

    def episodes(
        self,
        fluent: str,
        *,
        bridge: Span | None = None,
        at_least: Span | None = None,
        summaries: Summaries | None = None,
    ) -> pl.DataFrame:
        """A fluent's episodes, with short gaps closed and then short episodes dropped.

        Args:
            fluent: Its name.
            bridge: Episodes with the same arguments and value that are at most this far apart become one.
            at_least: Episodes that are shorter than this are left out. An open one is always kept.
                Both are durations such as "30s", or seconds where the times are numbers.
            summaries: For each signal, how to sum up its readings during an episode, as in {"rpm": "max"}. The ways
                are "min", "max", "mean", "median", "std", "sum", "first", "last" and "count", or a list of them.

        Returns:
            The columns of `result[fluent]`, measured over the joined episodes, and then the summaries, as `rpm_max`.
        """
        episodes = self._measured(fluent, super().episodes(fluent, bridge=bridge, at_least=at_least))
        return episodes if summaries is None else self._summarized(fluent, episodes, summaries)

    def _shown_counts(self) -> dict[str, str]:
        shown = super()._shown_counts()
        empty = [fluent for fluent in self.fluents if shown[fluent] == "0"]
        return shown | dict.fromkeys(self.survey.unable_to_show(self.rules, empty), "unknown")

    def _behind(self, event: str, args: Sequence[Term], time: Time | None) -> Explanation | None:
        return behind(self._observed, event, args, time)

    def _plain_episodes(self, fluent: str) -> pl.DataFrame:
        return super().__getitem__(fluent)

    @cached_property
    def _vehicle_positions(self) -> set[Position]:
        return vehicle_positions(self.rules, [*EVENTS, *wanted(self.rules, self._observed.enrichment.events)])

    def argument_sources(self, fluent: str) -> list[str | None]:
        """For each argument of a `fluent`, the input column that feeds it. That of any vehicle is "vehicle"."""
        vehicles = self._vehicle_arguments(self.rules.outputs(fluent)[0])
        return ["vehicle" if at in vehicles else name for at, name in enumerate(super().argument_sources(fluent))]

    def _vehicle_arguments(self, node: Node) -> list[int]:
        width = node.arity + 1 if node.space == "fluent" else node.arity
        positions = (Position(node.space, node.name, width, at) for at in range(node.arity))
        return [position.column for position in positions if position in self._vehicle_positions]

    def _columns(self, node: Node) -> dict[str, pl.DataType | None]:
        """A vehicle is named and typed as in the fixes, whatever else feeds it. A second one is the `other`."""
        columns, arguments = super()._columns(node), self._vehicle_arguments(node)
        if len(arguments) > 1 and "near" not in self.fluents:
            return columns
        named = list(columns.items())
        for at, label in zip(arguments, ("vehicle", "other"), strict=False):
            named[at] = label, self._tracks.names.dtype
        return dict(named) if len(dict(named)) == len(columns) else columns

    def _vehicle_columns(self, fluent: str, episodes: pl.DataFrame) -> list[str]:
        found = [episodes.columns[at] for at in self._vehicle_arguments(self.rules.outputs(fluent)[0])]
        return found or [name for name in episodes.columns if name == "vehicle"]

    def _measured(self, fluent: str, episodes: pl.DataFrame) -> pl.DataFrame:
        observed, tracks, columns = self._observed, self._tracks, self._vehicle_columns(fluent, episodes)
        if not columns:
            return episodes
        located, limit = Located.of(episodes, tracks, columns[0]), self._limits(fluent, episodes)
        measures = measured(located, tracks, observed.steps, limit, observed.params["restSpeed"])
        measures = measures.with_columns(ended_by(episodes, columns, observed.lost))
        if len(columns) > 1:  # What happens between two vehicles begins between their fixes.
            measures = measures.with_columns(place_of_start(located, tracks, self.last_heard))
        vehicles = [episodes[name].cast(tracks.names.dtype, strict=False) for name in columns]
        typed = episodes.with_columns(vehicle for vehicle in vehicles if not vehicle.has_nulls())
        return typed.hstack(measures.drop(episodes.columns, strict=False))

    def _summarized(self, fluent: str, episodes: pl.DataFrame, summaries: Summaries) -> pl.DataFrame:
        columns = self._vehicle_columns(fluent, episodes)
        if not isinstance(summaries, Mapping) or not all(isinstance(signal, str) for signal in summaries):
            raise DataError(f'summaries says how to sum up each signal, as in {{"rpm": "max"}}; got {summaries!r}.')
        if not columns:
            raise DataError(f"{fluent} is about no vehicle, so its episodes have no fixes to sum up.")
        located = Located.of(episodes, self._tracks, columns[0])
        for signal, ways in summaries.items():
            readings = self._observed.readings(signal)
            if readings is None:
                raise DataError(f"The fixes have no column {signal!r}.{did_you_mean(signal, self._observed.columns)}")
            episodes = episodes.with_columns(summarized(located, self._tracks, readings.alias(signal), ways))
        return episodes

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
        given = self._observed.enrichment.events
        names = [name for name in wanted(self.rules, given) if name in self.rules.input_events]
        held = {name: frame for name, frame in given.items() if len(frame)}
        events = Events({**self._observed.events(names), **held}, symbols=run.symbols).on(run.timing.clock)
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
            events: Frames that replace input events, or add to them, by name. They stay for later reruns.

        Returns:
            A new result. This one is unchanged.
        """
        if not self._whole:
            raise DataError("A monitor's result cannot be run again. Pass its .fixes to fleet.recognize.")
        earlier, fresh = self._observed, check_events(events)
        enrichment = replace(earlier.enrichment, events={**earlier.enrichment.events, **fresh})
        rules = self.rules if rules is None else load_rules(rules, enrichment, self.rules.predicates)
        params = self._overrides(rules, params)
        settled = settle(rules, params)
        observed, names = earlier.changed(enrichment, settled), wanted(rules, enrichment.events)
        stale = [name for name in names if name not in self.inputs or earlier.outdated_by(observed, name)]
        kept = {name: given for name, given in self.inputs.inputs.items() if name in (*names, *enrichment.events)}
        inputs = Events.of(kept, self.inputs.symbols, self.inputs.clock).replace({**observed.events(stale), **fresh})
        result = FleetResult(super().rerun(params, rules, inputs), observed)
        if rules is self.rules and not fresh:  # A slider need not wait for these to be worked out again.
            result._vehicle_positions = self._vehicle_positions
        return result

    def with_fixes(self, fixes: Frame | Files) -> "FleetResult":
        """The result for other fixes, with these rules, parameters, stations, weather, vehicles, roads and zones.

        Args:
            fixes: As for `fleet.recognize`.

        Returns:
            A new result over all their time. The `events` that were given with the present fixes are left behind.
        """
        enrichment = replace(self._observed.enrichment, events={}, fuel_is_share=None)
        rules = load_rules(self.rules, enrichment)
        return recognize_with(
            fixes, Events, enrichment=enrichment, rules=rules, params=self.params, start=None, end=None
        )
