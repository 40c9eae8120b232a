"""What a user should know about a run: inputs that were absent or unusable, and why a fluent is empty."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from cerlab.calculus import Result, Rules
from cerlab.core.errors import did_you_mean, in_words
from cerlab.core.intervals import covering
from cerlab.core.notes import Count, Note
from cerlab.core.time import Clock
from cerlab.fleet.coverage import can_begin
from cerlab.fleet.enrichment import Enrichment
from cerlab.fleet.episodes import rows_of
from cerlab.fleet.events import ABRUPT, EVENTS, OF_ZONES, wanted
from cerlab.fleet.fixes import FULL_TANK, INCOMPLETE, REPEATED, Tracks
from cerlab.fleet.motion import DENSE_STEP
from cerlab.fleet.observations import Observations
from cerlab.fleet.posted import unused_limit_columns
from cerlab.fleet.signals import BUILT_IN, column_for
from cerlab.fleet.vehicles import own_value
from cerlab.fleet.visits import ZONE_ROWS

NEED_SPEEDING = (*ABRUPT, "iceOnRoad", "closeToGas")

# The codes of the notes that others act on.
NO_FIXES = "no fixes"
UNLISTED = "unlisted vehicles"
OVERFULL = "overfull tank"
LATE = "late fixes"
SPARSE = "too sparse"
UNKNOWN_ICE = "unknown ice"
UNKNOWN_SPEED = "unknown speed"
SET_ASIDE = "set aside"
EMPTY = "empty fluent"
LACKING = "lacking input"
UNKNOWN_LIMIT = "unknown limit"
UNREAD_LIMITS = "unread limits"
NO_SOURCE = "no source"
UNUSED_COLUMN = "unused column"
ELSEWHERE = "elsewhere"
# All that `on_survey` gives.
OF_SURVEY = (NO_FIXES, ELSEWHERE, SPARSE, UNKNOWN_ICE, UNKNOWN_SPEED, UNKNOWN_LIMIT, EMPTY, LACKING)
DOUBTS = (UNLISTED, OVERFULL, UNREAD_LIMITS, NO_SOURCE)  # all that `doubts` gives, which are also warnings

# First what may make the answer wrong, then what it leaves open, and last what the user knows already.
_BY_IMPORTANCE = (
    *(NO_FIXES, *DOUBTS, UNUSED_COLUMN, ELSEWHERE, LATE),
    *(SPARSE, UNKNOWN_ICE, UNKNOWN_SPEED, UNKNOWN_LIMIT, INCOMPLETE, REPEATED, SET_ASIDE),
    *(EMPTY, LACKING),
)
_INPUTS = {"fuelLevel": "no fuel level", "closeToGas": "no stations", "iceOnRoad": "no weather"}
_OF_LIMITS = ("postedLimit", "limit", "speedLimit", "road_limit_kmh")  # the inputs by which rules learn of limits
_MOSTLY = 0.5  # What cannot be judged at more than this share of the fixes is too sparse to tell.
_CALM = 0.9  # Fast driving is only called calm if a maneuver would have shown at this share of its fixes.


class Survey(NamedTuple):
    """How many `fixes` there are, and how many show each thing. The surveys of a fleet's parts add up to its own."""

    fixes: int
    followed: int  # by another fix, with no silence between
    with_speed: int
    with_maneuver: int
    with_fuel: int
    with_stations: int
    with_weather: int
    with_ice: int  # known to be there or not
    without_limit: int  # in a run that has limits of zones, roads or fixes
    outside_zones: int  # in a run that has zones
    off_roads: int  # in a run that matches them to roads

    @classmethod
    def of(cls, observed: Observations) -> "Survey":
        """That of what was `observed`."""
        fixes, enrichment, has_limit = observed.tracks.fixes, observed.enrichment, observed.has_known_limit()

        def count(*columns: str, unless_given: Sequence[str] = ()) -> int:
            """The fixes with any of the columns. The user's own events of some names are taken to cover them all."""
            if any(name in enrichment.events for name in unless_given):
                return len(fixes)
            are_known = [pl.col(name).is_not_null() for name in columns if name in fixes.columns]
            return int(fixes.select(pl.any_horizontal(are_known).sum()).item()) if are_known else 0

        near_stations = count("place_m", unless_given=["closeToGas"])
        with_ice = count("frozen_precipitation", unless_given=["iceOnRoad"])
        return cls(
            fixes=len(fixes),
            followed=len(fixes) - len(observed.silences.rows),
            with_speed=count("speed_kmh"),
            with_maneuver=count("acceleration", "cornering", unless_given=ABRUPT),
            with_fuel=count(*FULL_TANK, unless_given=["fuelLevel"]),
            with_stations=near_stations if enrichment.stations is None else len(fixes),
            with_weather=with_ice if enrichment.weather is None else len(fixes),
            with_ice=with_ice,
            without_limit=0 if has_limit is None else int((~has_limit).sum()),
            outside_zones=0 if enrichment.zones is None else len(fixes) - count(ZONE_ROWS),
            off_roads=0 if enrichment.network is None else len(fixes) - count("road"),
        )

    @classmethod
    def total(cls, parts: Iterable["Survey"]) -> "Survey":
        """That of all the `parts` together."""
        return cls(*map(sum, zip(*parts, strict=True)))

    @property
    def never_given(self) -> list[str]:
        """The events whose input the run does not have."""
        given = {"fuelLevel": self.with_fuel, "closeToGas": self.with_stations, "iceOnRoad": self.with_weather}
        return [event for event, count in given.items() if not count]

    def unable_to_show(self, rules: Rules, fluents: Iterable[str]) -> list[str]:
        """Those `fluents` of the `rules` that cannot begin without an input which the run does not have."""
        return [fluent for fluent in fluents if not can_begin(rules, fluent, self.never_given)]


def by_importance(notes: Iterable[Note]) -> list[Note]:
    """The `notes` with the most important first. Those on the rules themselves come before all of the fleet's."""
    return sorted(notes, key=lambda note: _BY_IMPORTANCE.index(note.code) if note.code in _BY_IMPORTANCE else -1)


def on_survey(rules: Rules, survey: Survey, empty: Sequence[str], why: Callable[[str], str]) -> Iterator[Note]:
    """What the `survey` leaves open for the `rules`, and a note on each `empty` fluent, which says `why` it is."""
    if not survey.fixes:
        yield Note(NO_FIXES, "There are no fixes.")
        return
    yield from _elsewhere(survey)
    yield from _too_sparse(rules, survey)
    if survey.with_weather and survey.with_ice < survey.fixes:
        cause = " fixes: they lie outside the weather's grid or times, or it has no precipitation there."
        yield Note(UNKNOWN_ICE, "Ice is unknown at ", *_share(survey.fixes - survey.with_ice, survey.fixes), cause)
    if survey.with_speed < survey.fixes:
        what = "Fixes whose speed is neither given nor clear from the positions: "
        yield Note(UNKNOWN_SPEED, what, Count(survey.fixes - survey.with_speed), ".")
    if survey.without_limit and "postedLimit" in rules.input_events:
        unknown = _share(survey.without_limit, survey.fixes)
        yield Note(UNKNOWN_LIMIT, "No speed limit is known at ", *unknown, " fixes, where speedLimit applies.")
    impossible = survey.unable_to_show(rules, empty)
    for fluent in empty:
        if fluent not in impossible:
            yield Note(EMPTY, f"{fluent} is empty{why(fluent)}.", place=fluent)
    yield from _never_given(rules, survey.never_given, impossible)


def _elsewhere(survey: Survey) -> Iterator[Note]:
    advice = "Check that they are of the same area, and have the longitude first."
    if survey.outside_zones == survey.fixes:
        yield Note(ELSEWHERE, f"No fix lies in any of the zones. {advice}", place="zones")
    if survey.off_roads > _MOSTLY * survey.fixes:
        off = _share(survey.off_roads, survey.fixes)
        yield Note(ELSEWHERE, "No road is near ", *off, f" fixes. {advice}", place="roads")


def _too_sparse(rules: Rules, survey: Survey) -> Iterator[Note]:
    if survey.followed < _MOSTLY * survey.fixes and survey.fixes > 1:
        alone = _share(survey.fixes - survey.followed, survey.fixes)
        advice = " fixes, so little time counts as observed. If such gaps are usual for the trackers, set maxSilence."
        yield Note(SPARSE, "Too sparse to tell how long anything lasted: a silence follows ", *alone, advice)
    affected = _affected(rules, ABRUPT)
    if affected and survey.with_maneuver < _MOSTLY * max(survey.followed, 1):
        yield Note(
            SPARSE,
            "Too sparse to tell maneuvers: at ",
            *_share(survey.fixes - survey.with_maneuver, survey.fixes),
            f" fixes there are no fixes within {DENSE_STEP} s that are exact enough, so {in_words(ABRUPT, 'and')} "
            f"cannot be derived. This affects {in_words(affected, 'and')}.",
            place="maneuvers",
        )


def _never_given(rules: Rules, events: Sequence[str], impossible: Sequence[str]) -> Iterator[Note]:
    """One note on all the inputs whose `events` are absent. It also says which fluents that makes `impossible`."""
    causes: dict[str, list[str]] = defaultdict(list)
    for event in events:
        if affected := _affected(rules, [event]):
            causes[in_words(affected, "and")].append(_INPUTS[event])
    clauses = [f"{in_words(inputs, 'and')}, which affects {fluents}" for fluents, inputs in causes.items()]
    if clauses:
        verb = "are" if len(impossible) > 1 else "is"
        opening = f"{in_words(impossible, 'and')} {verb} empty. " if impossible else ""
        lacks_fuel = any(_INPUTS["fuelLevel"] in inputs for inputs in causes.values())
        advice = " If the file has a fuel level, give fuel= and fuel_unit= to fleet.read_gps." if lacks_fuel else ""
        yield Note(LACKING, f"{opening}The run has {'. It also has '.join(clauses)}.{advice}")


def _affected(rules: Rules, events: Sequence[str]) -> list[str]:
    return [fluent for fluent in rules.fluents if rules.needs(fluent).intersection(events)]


def _share(part: int, whole: int) -> tuple[Count, str, Count]:
    return Count(part), " of ", Count(whole)


def doubts(rules: Rules, observed: Observations) -> Iterator[Note]:
    """Signs that the `rules`, their parameters and the inputs that were `observed` do not fit together."""
    yield from _on_vehicles(observed.tracks, observed.enrichment, observed.params)
    yield from _on_sources(rules, observed)


def on_columns(rules: Rules, fixes: pl.DataFrame) -> Iterator[Note]:
    """A note on each column of the `fixes` that looks like the speed limits which the `rules` want, and is not used."""
    if "postedLimit" in rules.input_events:
        for name in unused_limit_columns(fixes):
            advice = "To judge by it, rename it to speedLimit, or to speed_limit_mph."
            yield Note(UNUSED_COLUMN, f"The column {name!r} is not taken as the speed limit. {advice}", place=name)


def _on_sources(rules: Rules, observed: Observations) -> Iterator[Note]:
    read, given = {node.name for node in rules.mentions}, observed.enrichment.events
    has_one_limit = ("speedLimit", 2) in rules.program.definitions and not read.intersection(_OF_LIMITS)
    if has_one_limit and observed.posted is not None and observed.posted["limit_kmh"].count():
        yield Note(
            UNREAD_LIMITS,
            "The rules do not use the speed limits of the zones, roads or fixes. In place of speedLimit(V, Limit), "
            "write limitAt(V, Limit, T).",
        )
    if observed.enrichment.zones is None and (names := sorted(read.intersection([*OF_ZONES, "inZone"]) - set(given))):
        yield Note(NO_SOURCE, f"The rules read {in_words(names, 'and')}, for which the run needs zones=.")
    if observed.enrichment.zones is not None and not given.keys() & {*OF_ZONES, "inZone"}:
        yield from _on_zone_names(rules, observed.enrichment.zones["zone"].unique().sort().to_list())
    for name in wanted(rules, given):
        is_absent = name not in EVENTS and name not in BUILT_IN and not column_for(name, observed.columns)
        if is_absent and (hint := did_you_mean(name, observed.columns)):
            if name == "speedLimit":
                hint = " For the limit at each fix, write limit."
            yield Note(NO_SOURCE, f"The fixes have no column {name!r}.{hint}", place=name)


def _on_zone_names(rules: Rules, zones: list[str]) -> Iterator[Note]:
    """A note for each zone that the `rules` name, and that is none of the `zones`."""
    goals = [goal for node in rules.nodes for goal in node.lookups if goal.name in (*OF_ZONES, "inZone")]
    named = {goal.args[1] for goal in goals if goal.signature == (goal.name, 2)}
    for name in sorted(name for name in named if isinstance(name, str) and name not in zones):
        yield Note(
            NO_SOURCE, f"The rules name {name!r}, which is none of the zones.{did_you_mean(name, zones)}", place=name
        )
    for number in sorted(name for name in named if isinstance(name, int)):
        yield Note(NO_SOURCE, f"A zone's name is text, so write '{number}' with its quotes.", place=str(number))


def _on_vehicles(tracks: Tracks, enrichment: Enrichment, params: Mapping[str, float]) -> Iterator[Note]:
    ids, listed = tracks.names.dtype, enrichment.vehicles["vehicle"]
    if len(listed) and len(tracks.names) and not listed.cast(ids, strict=False).is_in(tracks.names.implode()).any():
        yield Note(
            UNLISTED,
            f"The table of vehicles is not used, as it lists none that has fixes. Its first is {listed[0]!r}, "
            f"and theirs is {tracks.names[0]!r}.",
        )
    if enrichment.fuel_is_share is False and "fuel" in tracks.fixes.columns and len(tracks.fixes):
        tank = own_value(enrichment.vehicles, "tankSize", params["tankSize"], ids)
        fullest = np.fmax.reduceat(tracks.fixes["fuel"].to_numpy(), tracks.firsts[:-1])
        levels = pl.DataFrame({"vehicle": tracks.names, "fuel": fullest}, nan_to_null=True).with_columns(tank=tank)
        overfull = levels.filter(pl.col("fuel") > 1.1 * pl.col("tank"))
        if len(overfull):
            vehicle, level, size = overfull.top_k(1, by="fuel").row(0)
            yield Note(
                OVERFULL,
                f"Vehicle {vehicle} has {level:g} liters of fuel in a tank of {size:g}. Set tankSize, or if the "
                "level is a percentage name its column fuel_percent.",
                place=str(vehicle),
            )


def set_aside(tracks: Tracks) -> Iterator[Note]:
    """How many rows of the `tracks` were set aside in whole or in part, for each reason."""
    for code, what, count in [
        (INCOMPLETE, "Rows set aside for lack of a vehicle, time or position: ", tracks.incomplete),
        (REPEATED, "Rows set aside because they repeat a vehicle and time: ", tracks.repeated),
    ]:
        if count:
            yield Note(code, what, Count(count), ".")
    for reason, count in tracks.fixes["set_aside"].drop_nulls().value_counts().sort("set_aside").rows():
        yield Note(SET_ASIDE, f"Fixes with a value set aside ({reason}): ", Count(count), ".", place=reason)


def why_empty(result: Result, tracks: Tracks, survey: Survey, fluent: str) -> str:
    """What the `result`, its `tracks` and their `survey` say about an empty `fluent`, to follow "is empty"."""
    return f": {'; '.join(_findings(result, tracks, survey, fluent)) or 'its rules never fire'}"


def _findings(result: Result, tracks: Tracks, survey: Survey, fluent: str) -> Iterator[str]:
    """Facts about the events that the fluent reads. They hold however the user has edited the rules."""
    needs = result.rules.needs(fluent) - set(survey.never_given)
    signals = [name for name in result.inputs if name in needs and name not in EVENTS]
    unread = [name for name in signals if not result.inputs.inputs[name].table.size]
    if lacking := [*sorted(needs - set(result.inputs)), *unread]:
        yield f"it cannot be told, as the run has no {in_words(lacking, 'or')}"
        return
    has_speeding = "highSpeed" in result.fluents and result.counts()["highSpeed"] > 0
    if needs & {"moving", "stopped"} and not survey.with_speed:
        yield "it is too sparse to tell, as no fix has a speed"
        return
    if "moving" in needs and not has_speeding:
        speed = result.inputs["moving"].to_series(-1).max()
        yield (
            f"the top speed was {speed:.0f} km/h{_apart_from_noise(tracks)}"
            if isinstance(speed, float)
            else "no vehicle moved"
        )
    if "fuelLevel" in needs and len(result.inputs["fuelLevel"]):
        yield f"the lowest fuel level was {result.inputs['fuelLevel'].select(pl.last().min()).item():.1f} liters"
    verdict = None
    if (
        has_speeding
        and set(ABRUPT) <= needs
        and all(_while_speeding(result, result.inputs[name]) == 0 for name in ABRUPT)
    ):
        verdict = _on_fast_driving(result, tracks)
    if not survey.with_maneuver:
        needs -= set(ABRUPT)
    if not survey.with_ice:
        needs -= {"iceOnRoad"}
    counts = {name: len(result.inputs[name]) for name in NEED_SPEEDING if name in needs}
    if never := [name for name, count in counts.items() if not count]:
        yield f"no {in_words(never, 'or')} was seen"
    for name, count in counts.items():
        if count:
            speeding = _while_speeding(result, result.inputs[name]) if has_speeding else None
            yield f"{name} happened at {count:,} of the fixes{_during_speeding(speeding)}"
    if verdict:
        yield verdict
    elif not survey.with_maneuver and result.rules.needs(fluent).intersection(ABRUPT):
        yield "the fixes are too sparse to tell maneuvers"


def _apart_from_noise(tracks: Tracks) -> str:
    """Rules see the sure speeds, whose top can be below that which an episode would report."""
    lowered_by = tracks.fixes.select(pl.max("speed_kmh") - pl.max("sure_kmh")).item()
    return ", apart from peaks that noise can explain" if lowered_by and lowered_by >= 1 else ""


def _on_fast_driving(result: Result, tracks: Tracks) -> str | None:
    """What it means that no maneuver was seen during highSpeed. None if that is no fluent of vehicles."""
    if "vehicle" not in result["highSpeed"].columns:
        return None
    fast = tracks.fixes[rows_of(result["highSpeed"], tracks)]
    measurable = len(fast.filter(pl.col("acceleration").is_not_null()))
    if not measurable:
        return "it is too sparse to tell, as no fast fix had a measurable acceleration"
    # The last fix of a track never has one.
    if measurable < _CALM * (len(fast) - fast["vehicle"].n_unique()):
        share = f"{measurable:,} of {len(fast):,} fast fixes"
        return f"it is too sparse to tell, as only {share} had a measurable acceleration"
    return "so the fast driving was calm"


def _during_speeding(count: int | None) -> str:
    if count is None:
        return ""
    return f", {count:,} of them during highSpeed" if count else ", none of them during highSpeed"


def _while_speeding(result: Result, events: pl.DataFrame) -> int | None:
    """How many of the events happen while highSpeed holds; None if that is no fluent of vehicles."""
    speeding = result["highSpeed"]
    if events.is_empty():
        return 0
    if "vehicle" not in speeding.columns or events.schema.get("vehicle") != speeding.schema["vehicle"]:
        return None
    if events["time"].dtype.is_integer():
        return covering(events, speeding, ["vehicle"]).count()
    # In continuous time a fluent holds after its start and up to its end, which is [start, end) in the tick before.
    clock = Clock.of(events["time"], "time")
    tick_before = events.with_columns(clock.encode(events["time"], "time") - 1)
    in_ticks = speeding.with_columns(clock.encode(speeding[edge], edge) for edge in ("start", "end"))
    return covering(tick_before, in_ticks, ["vehicle"]).count()
