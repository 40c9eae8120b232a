"""What a user should know about a run: inputs that were absent or unusable, and why a fluent is empty."""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from cerlab.calculus import Result, Rules
from cerlab.core.intervals import covering
from cerlab.core.notes import Count, Note
from cerlab.core.time import Clock
from cerlab.fleet.enrichment import Enrichment
from cerlab.fleet.fixes import FULL_TANK, Tracks
from cerlab.fleet.motion import DENSE_STEP, LONGEST_STEP
from cerlab.fleet.vehicles import own_value

ABRUPT = ("abruptAcceleration", "abruptDeceleration", "abruptCornering")
NEED_SPEEDING = (*ABRUPT, "iceOnRoad", "closeToGas")

# The codes of the notes that others act on.
NO_FIXES = "no fixes"
LACKING = "lacking input"
UNLISTED = "unlisted vehicles"
OVERFULL = "overfull tank"
UNKNOWN_ICE = "unknown ice"
EMPTY = "empty fluent"


def on_inputs(rules: Rules, tracks: Tracks, enrichment: Enrichment, params: Mapping[str, float]) -> Iterator[Note]:
    """What was set aside from the `tracks`, and what they or the `enrichment` lack for the `rules` and `params`."""
    yield from _set_aside(tracks)
    if tracks.fixes.is_empty():
        yield Note(NO_FIXES, "There are no fixes.")
        return
    yield from doubts(tracks, enrichment, params)
    yield from _weather(tracks.fixes, enrichment)
    for cause, events in _absent(tracks.fixes, enrichment).items():
        affected = [fluent for fluent in rules.fluents if rules.needs(fluent) & set(events)]
        if affected:
            text = f"With {cause}, {_listed(events, 'and')} cannot be derived. This affects {_listed(affected, 'and')}."
            yield Note(LACKING, text, place=cause)


def on_empty_fluents(result: Result, tracks: Tracks, enrichment: Enrichment) -> Iterator[Note]:
    """For each fluent of the `result` that has no episode, what the `tracks` and the `enrichment` say about why."""
    counts = result.counts()
    found = {fluent for fluent in result.fluents if counts[fluent]}
    for fluent in result.fluents:
        if fluent not in found:
            findings = _findings(result, fluent, _absent(tracks.fixes, enrichment), found)
            yield Note(EMPTY, f"{fluent} is empty: {'; '.join(findings) or 'its rules never fire'}.", place=fluent)


def doubts(tracks: Tracks, enrichment: Enrichment, params: Mapping[str, float]) -> Iterator[Note]:
    """Signs that the `tracks`, the `enrichment` and the `params` do not fit together."""
    ids, listed = tracks.names.dtype, enrichment.vehicles["vehicle"]
    if len(listed) and len(tracks.names) and not listed.cast(ids, strict=False).is_in(tracks.names.implode()).any():
        yield Note(
            UNLISTED,
            f"No vehicle of the table, such as {listed[0]!r}, is among the fixes, which have {tracks.names[0]!r}.",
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


def unknown_ice(unknown: int, total: int | None = None) -> Note:
    """That the weather says nothing of ice at `unknown` fixes, out of a `total` if that is known."""
    share: list[str | Count] = [Count(unknown)] if total is None else [Count(unknown), " of ", Count(total)]
    cause = " fixes: they lie outside the weather's grid or times, or it has no precipitation there."
    return Note(UNKNOWN_ICE, "Ice is unknown at ", *share, cause)


def _set_aside(tracks: Tracks) -> Iterator[Note]:
    strays, speedless = int(tracks.fixes["stray"].sum()), tracks.fixes["speed_kmh"].null_count()
    for code, what, count in [
        ("incomplete", "Rows set aside for lack of a vehicle, time or position", tracks.incomplete),
        ("repeated", "Rows set aside because they repeat a vehicle and time", tracks.repeated),
        ("stray", "Fixes whose position jumps off the track and gives no event", strays),
        ("unknown speed", "Fixes whose speed is neither given nor clear from the positions", speedless),
    ]:
        if count:
            yield Note(code, f"{what}: ", Count(count), ".")


def _weather(fixes: pl.DataFrame, enrichment: Enrichment) -> Iterator[Note]:
    if enrichment.weather is None:
        return
    unknown = fixes["frozen_precipitation"].null_count()
    if unknown:
        yield unknown_ice(unknown, len(fixes))
    if not Clock.of(fixes["time"], "The time of fixes").zone:
        yield Note("no zone", "The fixes' times have no zone, so they were taken as UTC to look up the weather.")


def _absent(fixes: pl.DataFrame, enrichment: Enrichment) -> dict[str, tuple[str, ...]]:
    """For each input that is missing, the events that need it."""

    def lacks(*columns: str) -> bool:
        return not any(name in fixes.columns and fixes[name].count() for name in columns)

    absent: dict[str, tuple[str, ...]] = {}
    if lacks("speed_kmh"):
        absent[f"no speed and no fixes within {LONGEST_STEP} s of each other"] = ("moving", "stopped")
    if lacks("acceleration", "cornering"):
        absent[f"no fixes within {DENSE_STEP} s of each other"] = ABRUPT
    if lacks(*FULL_TANK):
        absent["no fuel level"] = ("fuelLevel",)
    if enrichment.stations is None and lacks("place_m"):
        absent["no stations"] = ("closeToGas",)
    if lacks("frozen_precipitation"):
        absent["no weather" if enrichment.weather is None else "no weather at any fix"] = ("iceOnRoad",)
    return absent


def _findings(result: Result, fluent: str, absent: dict[str, tuple[str, ...]], found: set[str]) -> Iterator[str]:
    """Facts about the events that the fluent reads. They hold however the user has edited the rules."""
    needs = result.rules.needs(fluent)
    for cause, events in absent.items():
        if needs & set(events):
            needs = needs - set(events)
            yield f"the run has {cause}"
    if "moving" in needs and "highSpeed" not in found:
        speed = result.inputs["moving"]["speed_kmh"].max()
        yield f"the top speed was {speed:.0f} km/h" if isinstance(speed, float) else "no vehicle moved"
    if "fuelLevel" in needs:
        yield f"the lowest fuel level was {result.inputs['fuelLevel'].select(pl.min('liters')).item():.1f} liters"
    counts = {name: len(result.inputs[name]) for name in NEED_SPEEDING if name in needs}
    never = [name for name, count in counts.items() if not count]
    if never:
        yield f"there was no {_listed(never, 'or')}"
    for name, count in counts.items():
        if count:
            speeding = _while_speeding(result, name) if "highSpeed" in found else None
            yield f"{name} happened at {count:,} of the fixes{_during_speeding(speeding)}"
    if "highSpeed" in found and set(ABRUPT) <= needs and all(_while_speeding(result, name) == 0 for name in ABRUPT):
        yield "so the fast driving was calm"


def _during_speeding(count: int | None) -> str:
    if count is None:
        return ""
    return f", {count:,} of them during highSpeed" if count else ", none of them during highSpeed"


def _while_speeding(result: Result, event: str) -> int | None:
    """How many of the events happen while highSpeed holds; None if that is no fluent of vehicles."""
    speeding, events = result["highSpeed"], result.inputs[event]
    if events.is_empty():
        return 0
    if "vehicle" not in speeding.columns:
        return None
    if events["time"].dtype.is_integer():
        return covering(events, speeding, ["vehicle"]).count()
    # In continuous time a fluent holds after its start and up to its end, which is [start, end) in the tick before.
    clock = Clock.of(events["time"], "time")
    tick_before = events.with_columns(clock.encode(events["time"], "time") - 1)
    in_ticks = speeding.with_columns(clock.encode(speeding[edge], edge) for edge in ("start", "end"))
    return covering(tick_before, in_ticks, ["vehicle"]).count()


def _listed(names: tuple[str, ...] | list[str], word: str) -> str:
    return f"{', '.join(names[:-1])} {word} {names[-1]}" if len(names) > 1 else names[0]
