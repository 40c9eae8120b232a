"""For how long each vehicle was observed, and in how much of that time each fluent could be judged."""

from collections.abc import Collection
from itertools import combinations

import numpy as np
import polars as pl

from cerlab.calculus import Rules
from cerlab.calculus.compile.conditions.intervals import Difference, Union
from cerlab.calculus.compile.plans import Lookup, Node, Plan
from cerlab.fleet.enrichment import Enrichment
from cerlab.fleet.events import ABRUPT
from cerlab.fleet.fixes import MICROS, Tracks, clock_of
from cerlab.geo.sphere import Array

# The events that rest on an input which a run may do without.
OPTIONAL = ("fuelLevel", "closeToGas", "iceOnRoad")


def coverage(rules: Rules, tracks: Tracks, enrichment: Enrichment, silent: Array, levels: pl.Series) -> pl.DataFrame:
    """`FleetResult.coverage` of the `rules`, from enriched `tracks`, their `silent` rows and their fuel `levels`."""
    fixes, clock = tracks.fixes, clock_of(tracks.fixes)
    steps = np.diff(tracks.micros, append=0)
    steps[silent] = 0
    known = fixes.select(tracks.keys, step=steps, **_known(fixes, enrichment, levels))
    # Few combinations occur, so the rest is done on a small frame.
    totals = (
        known.group_by(pl.exclude("step")).agg(pl.sum("step"), fixes=pl.len()).cast({"vehicle": tracks.names.dtype})
    )
    observed, ticks = pl.sum("step"), pl.sum("step") // (MICROS // clock.per_unit)
    taken = ("vehicle", "fixes", "observed", "set_aside", "reasons")
    shares = {
        f"{fluent}_share" if fluent in taken else fluent: pl.when(observed > 0).then(
            pl.col("step").filter(_is_judged(rules, fluent)).sum() / observed
        )
        for fluent in rules.fluents
    }
    table = totals.group_by("vehicle").agg(
        pl.sum("fixes").cast(pl.Int64), observed=clock.decode_lengths(ticks), **shares
    )
    table = table.join(_set_aside(tracks), on="vehicle", how="full", coalesce=True)
    nothing = clock.decode_lengths(pl.lit(0, pl.Int64))
    return table.with_columns(pl.col("fixes", "set_aside").fill_null(0), pl.col("observed").fill_null(nothing)).sort(
        "vehicle"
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


def _known(fixes: pl.DataFrame, enrichment: Enrichment, levels: pl.Series) -> dict[str, pl.Expr]:
    """For each event, whether a fix shows if it happens."""

    def has(column: str) -> pl.Expr:
        return pl.col(column).is_not_null() if column in fixes.columns else pl.repeat(False, pl.len())

    has_stations = enrichment.stations is not None or "place_m" in fixes.columns
    return {
        "moving": has("speed_kmh"),
        "stopped": has("speed_kmh"),
        "abruptAcceleration": has("acceleration"),
        "abruptDeceleration": has("acceleration"),
        "abruptCornering": has("cornering"),
        "fuelLevel": pl.lit(levels.is_not_null()),
        "closeToGas": ~pl.col("stray") & has_stations,
        "iceOnRoad": ~pl.col("stray") & has("frozen_precipitation"),
        "position": ~pl.col("stray"),
    }


def _is_judged(rules: Rules, fluent: str) -> pl.Expr:
    """Within one vehicle's rows: whether all that the fluent needs is known.

    An input that the vehicle lacks altogether is left out, if the fluent can begin without it.
    """
    needs = rules.needs(fluent)
    known = [pl.col(name) for name in ("moving", "stopped", "position") if name in needs]
    if maneuvers := [name for name in ABRUPT if name in needs]:
        known.append(pl.any_horizontal(maneuvers))
    optional = [name for name in OPTIONAL if name in needs]
    known += [pl.col(name) | ~pl.col(name).any() for name in optional]
    for count in range(1, len(optional) + 1):
        for absent in combinations(optional, count):
            if not can_begin(rules, fluent, absent):
                known.append(pl.any_horizontal(absent))
    return pl.all_horizontal(pl.col("step") >= 0, *known)


def _set_aside(tracks: Tracks) -> pl.DataFrame:
    """For each vehicle that has some: how many rows were `set_aside` in whole or in part, and the `reasons`."""
    doubted = tracks.fixes.select("vehicle", reason="set_aside").drop_nulls().group_by("vehicle", "reason").len("rows")
    counts = pl.concat([tracks.dropped, doubted.cast(tracks.dropped.schema)]).drop_nulls("vehicle")
    commonest_first = counts.sort("rows", "reason", descending=[True, False])
    reasons = pl.format("{}: {}", "reason", "rows").str.join(", ")
    return commonest_first.group_by("vehicle").agg(set_aside=pl.sum("rows"), reasons=reasons)
