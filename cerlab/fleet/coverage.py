"""For how long each vehicle was observed, and in how much of that time each fluent could be judged."""

from collections.abc import Collection
from itertools import combinations

import numpy as np
import polars as pl

from cerlab.calculus import Rules
from cerlab.calculus.compile.conditions.intervals import Difference, Union
from cerlab.calculus.compile.plans import Lookup, Node, Plan
from cerlab.fleet.events import ABRUPT, EVENTS, OF_ZONES, wanted
from cerlab.fleet.fixes import Tracks, clock_of, micros_per_tick
from cerlab.fleet.observations import Observations
from cerlab.fleet.silence import observed_micros
from cerlab.geo.sphere import Array

_ESSENTIAL = ("moving", "stopped", "position")  # All other inputs but the maneuvers are ones that a run may do without.
_MOST_ALTERNATIVES = 3  # Of inputs that can stand in for each other. To try every group would take exponential time.
_TAKEN = ("vehicle", "fixes", "observed", "limit_known", "set_aside", "reasons")


def coverage(rules: Rules, observed: Observations) -> pl.DataFrame:
    """`FleetResult.coverage` of the `rules`, from what was `observed`."""
    tracks, clock = observed.tracks, clock_of(observed.tracks.fixes)
    steps = observed_micros(tracks, observed.silences.rows)
    known, has_limit = _known(rules, observed), observed.has_known_limit()
    if has_limit is not None:
        known = known.with_columns(limit_known=has_limit)
    # Few combinations occur, so the rest is done on a small frame.
    totals = known.with_columns(step=steps).group_by(pl.exclude("step")).agg(pl.sum("step"), fixes=pl.len())
    totals = totals.cast({"vehicle": tracks.names.dtype})
    length, ticks = pl.sum("step"), pl.sum("step") // micros_per_tick(clock)

    def share(is_counted: pl.Expr) -> pl.Expr:
        return pl.when(length > 0).then(pl.col("step").filter(is_counted).sum() / length)

    shares = {
        f"{fluent}_share" if fluent in _TAKEN else fluent: share(_is_judged(rules, fluent, known.columns))
        for fluent in rules.fluents
    }
    if has_limit is not None:
        shares["limit_known"] = share(pl.col("limit_known"))
    table = totals.group_by("vehicle").agg(
        pl.sum("fixes").cast(pl.Int64), observed=clock.decode_lengths(ticks), **shares
    )
    table = table.join(_set_aside(tracks), on="vehicle", how="full", coalesce=True)
    nothing = clock.decode_lengths(pl.lit(0, pl.Int64))
    return table.with_columns(pl.col("fixes", "set_aside").fill_null(0), pl.col("observed").fill_null(nothing)).sort(
        "vehicle"
    )


def judged(rules: Rules, observed: Observations) -> pl.DataFrame:
    """For each fix that was `observed` and each fluent of the `rules`, whether the step from that fix shows it."""
    known = _known(rules, observed)
    return known.select(
        **{fluent: _is_judged(rules, fluent, known.columns).over("vehicle") for fluent in rules.fluents}
    )


def can_begin(rules: Rules, fluent: str, absent: Collection[str]) -> bool:
    """Whether some rule could begin an episode of the `fluent` if the `absent` events never happen."""
    blocked = {node for node in rules.nodes if node.is_input and node.name in absent}
    for stratum in rules.strata:
        for node in stratum.nodes:
            plans = node.playing("initiates", "initially", "happens", "holdsFor")
            if plans and all(_is_blocked(plan, blocked) for plan in plans):
                blocked.add(node)
    return not blocked.issuperset(rules.outputs(fluent))


def _is_blocked(plan: Plan, blocked: set[Node]) -> bool:
    lookups = [goal for goal in plan.goals if isinstance(goal, Lookup) and goal.space != "fact" and goal.sources]
    are_blocked = [blocked.issuperset(goal.sources) for goal in lookups]
    needs_only_some = any(isinstance(goal, Union | Difference) for goal in plan.goals)
    return any(are_blocked) and (all(are_blocked) or not needs_only_some)


def _known(rules: Rules, observed: Observations) -> pl.DataFrame:
    """The `vehicle` of each fix and, for each input that a fix may fail to show, whether it does."""
    tracks, enrichment = observed.tracks, observed.enrichment
    fixes, never = tracks.fixes, pl.repeat(False, pl.len())

    def has(column: str) -> pl.Expr:
        return pl.col(column).is_not_null() if column in fixes.columns else never

    has_stations = enrichment.stations is not None or "place_m" in fixes.columns
    known = {
        "moving": has("speed_kmh"),
        "stopped": has("speed_kmh"),
        "abruptAcceleration": has("acceleration"),
        "abruptDeceleration": has("acceleration"),
        "abruptCornering": has("cornering"),
        "fuelLevel": pl.lit(observed.fuel_levels.is_not_null()),
        "closeToGas": ~pl.col("stray") & has_stations,
        "iceOnRoad": ~pl.col("stray") & has("frozen_precipitation"),
        "position": ~pl.col("stray"),
    }
    if enrichment.zones is None:
        known |= dict.fromkeys(OF_ZONES, never)
    known |= dict.fromkeys(rules.input_fluents - set(rules.input_events), never)
    for name in wanted(rules, enrichment.events):
        if name not in EVENTS:
            readings = observed.readings(name)
            known[name] = never if readings is None else pl.lit(_has_reading(readings, observed.silences.rows))
    known |= dict.fromkeys(known.keys() & enrichment.events.keys(), ~never)
    return fixes.select(tracks.keys, **{_column(name): shows for name, shows in known.items()})


def _column(name: str) -> str:
    """A signal may have any name, also that of another column."""
    return f"shows {name}"


def _has_reading(readings: pl.Series, silent: Array) -> pl.Series:
    """Whether each fix has a reading, or one before it has with no silence between."""
    stretch = pl.Series(np.searchsorted(silent, np.arange(len(readings))))
    last_read = pl.select(pl.when(readings.is_not_null()).then(stretch).forward_fill()).to_series()
    return last_read.eq_missing(stretch)


def _is_judged(rules: Rules, fluent: str, columns: Collection[str]) -> pl.Expr:
    """Within one vehicle's rows of `_known`, which has these `columns`: whether all that the fluent needs is known.

    An input that the vehicle lacks altogether is left out, if the fluent can begin without it.
    """
    shows = {name: pl.col(_column(name)) for name in sorted(rules.needs(fluent)) if _column(name) in columns}
    known = [shows[name] for name in _ESSENTIAL if name in shows]
    if maneuvers := [shows[name] for name in ABRUPT if name in shows]:
        known.append(pl.any_horizontal(maneuvers))
    optional = [name for name in shows if name not in (*_ESSENTIAL, *ABRUPT)]
    known += [shows[name] | ~shows[name].any() for name in optional]
    groups = [group for count in range(1, _MOST_ALTERNATIVES + 1) for group in combinations(optional, count)]
    for absent in dict.fromkeys([*groups, tuple(optional)]):
        if absent and not can_begin(rules, fluent, absent):
            known.append(pl.any_horizontal(shows[name] for name in absent))
    return pl.all_horizontal(pl.col("vehicle").is_not_null(), *known)


def _set_aside(tracks: Tracks) -> pl.DataFrame:
    """For each vehicle that has some: how many rows were `set_aside` in whole or in part, and the `reasons`."""
    doubted = tracks.fixes.select("vehicle", reason="set_aside").drop_nulls().group_by("vehicle", "reason").len("rows")
    counts = pl.concat([tracks.dropped, doubted.cast(tracks.dropped.schema)]).drop_nulls("vehicle")
    commonest_first = counts.sort("rows", "reason", descending=[True, False])
    reasons = pl.format("{}: {}", "reason", "rows").str.join(", ")
    return commonest_first.group_by("vehicle").agg(set_aside=pl.sum("rows"), reasons=reasons)
