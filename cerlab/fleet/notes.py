"""What a user should know about a run: inputs that were absent or unusable, and why a fluent is empty."""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from cerlab.calculus import Result, Rules
from cerlab.fleet.enrichment import Enrichment
from cerlab.fleet.fixes import FULL_TANK, Tracks
from cerlab.fleet.motion import DENSE_STEP, LONGEST_STEP
from cerlab.fleet.vehicles import own_value

ABRUPT = ("abruptAcceleration", "abruptDeceleration", "abruptCornering")
NEED_SPEEDING = (*ABRUPT, "iceOnRoad", "closeToGas")


def on_inputs(rules: Rules, tracks: Tracks, enrichment: Enrichment, params: Mapping[str, float]) -> Iterator[str]:
    yield from _set_aside(tracks)
    if tracks.fixes.is_empty():
        yield "There are no fixes."
        return
    yield from doubts(tracks, enrichment, params)
    yield from _weather(tracks.fixes, enrichment)
    for cause, events in _absent(tracks.fixes, enrichment).items():
        if affected := [fluent for fluent in rules.fluents if rules.needs(fluent) & set(events)]:
            yield f"With {cause}, {_listed(events, 'and')} cannot be derived. This affects {_listed(affected, 'and')}."


def on_empty_fluents(
    result: Result, counts: Mapping[str, int], tracks: Tracks, enrichment: Enrichment
) -> Iterator[str]:
    found = {fluent for fluent in result.fluents if counts[fluent]}
    for fluent in result.fluents:
        if fluent not in found:
            findings = _findings(result, fluent, _absent(tracks.fixes, enrichment), found)
            yield f"{fluent} is empty: {'; '.join(findings) or 'its rules never fire'}."


def doubts(tracks: Tracks, enrichment: Enrichment, params: Mapping[str, float]) -> Iterator[str]:
    """Signs that the inputs do not fit together."""
    ids, listed = tracks.names.dtype, enrichment.vehicles["vehicle"]
    if len(listed) and len(tracks.names) and not listed.cast(ids, strict=False).is_in(tracks.names.implode()).any():
        yield f"No vehicle of the table, such as {listed[0]!r}, is among the fixes, which have {tracks.names[0]!r}."
    if enrichment.fuel_is_share is False and "fuel" in tracks.fixes.columns:
        tank = own_value(enrichment.vehicles, "tankSize", params["tankSize"], ids)
        fullest = np.fmax.reduceat(tracks.fixes["fuel"].to_numpy(), tracks.firsts[:-1])
        levels = pl.DataFrame({"vehicle": tracks.names, "fuel": fullest}, nan_to_null=True).with_columns(tank=tank)
        if len(over := levels.filter(pl.col("fuel") > 1.1 * pl.col("tank"))):
            vehicle, level, size = over.top_k(1, by="fuel").row(0)
            yield (
                f"Vehicle {vehicle} has {level:g} liters of fuel in a tank of {size:g}. Set tankSize, or if the "
                "level is a percentage name its column fuel_percent."
            )


def _set_aside(tracks: Tracks) -> Iterator[str]:
    counts = {
        "Rows set aside for lack of a vehicle, time or position": tracks.incomplete,
        "Rows set aside because they repeat a vehicle and time": tracks.repeated,
        "Fixes whose position jumps off the track and gives no event": tracks.fixes["stray"].sum(),
        "Fixes whose speed is neither given nor clear from the positions": tracks.fixes["speed_kmh"].null_count(),
    }
    return (f"{what}: {count:,}." for what, count in counts.items() if count)


def _weather(fixes: pl.DataFrame, enrichment: Enrichment) -> Iterator[str]:
    if enrichment.weather is not None:
        if unknown := fixes["frozen_precipitation"].null_count():
            yield (
                f"Ice is unknown at {unknown:,} of {len(fixes):,} fixes: they lie outside the weather's grid or times, "
                "or it has no precipitation there."
            )
        if not getattr(fixes["time"].dtype, "time_zone", None):
            yield "The fixes' times have no zone, so they were taken as UTC to look up the weather."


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
    if never := [name for name, count in counts.items() if not count]:
        yield f"there was no {_listed(never, 'or')}"
    for name in [name for name, count in counts.items() if count]:
        speeding = _while_speeding(result, name) if "highSpeed" in found else None
        during = "" if speeding is None else f", {f'{speeding:,}' if speeding else 'none'} of them during highSpeed"
        yield f"{name} happened at {counts[name]:,} of the fixes{during}"
    if "highSpeed" in found and set(ABRUPT) <= needs and all(_while_speeding(result, name) == 0 for name in ABRUPT):
        yield "so the fast driving was calm"


def _while_speeding(result: Result, event: str) -> int | None:
    speeding, events = result["highSpeed"], result.inputs[event]
    if events.is_empty() or "vehicle" not in speeding.columns:
        return 0 if events.is_empty() else None
    stamps = not events["time"].dtype.is_integer()
    latest = events.join_asof(
        speeding, left_on="time", right_on="start", by="vehicle", allow_exact_matches=not stamps, check_sortedness=False
    )
    time, end = pl.col("time"), pl.col("end")
    return len(latest.drop_nulls("start").filter(end.is_null() | (time <= end if stamps else time < end)))


def _listed(names: tuple[str, ...] | list[str], word: str) -> str:
    return f"{', '.join(names[:-1])} {word} {names[-1]}" if len(names) > 1 else names[0]
