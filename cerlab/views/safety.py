"""A fleet's drivers or vehicles, ranked by their episodes per 100 km beside the driving that each rate rests on."""

from numbers import Real

import polars as pl

from cerlab.core.errors import DataError, did_you_mean
from cerlab.fleet import FleetResult

LEAST_KM = 20  # On less, a single episode is a rate of over 5 per 100 km.
_Z = 1.96  # for a range that holds the true rate 19 times in 20
_NO_OFFENSES = ("inZone", "near", "reFuelOpportunity")
_DRIVER_COLUMNS = ("driver", "driverid", "drivername")


def ranking(result: FleetResult, fluent: str, *, by: str | None = None, min_km: float = LEAST_KM) -> pl.DataFrame:
    """Who has the most episodes of a fluent per 100 km, and on how much driving that rests.

    Args:
        result: From `fleet.recognize`.
        fluent: Its name, such as "highSpeed".
        by: A column of the fixes, or "hour". By default it is their driver if they name one, and else their vehicle.
        min_km: The least distance that earns a rank. Those with less are listed below the others.

    Returns:
        `rank`, the column `by`, `episodes`, the rate `per_100km`, the range from `low` to `high` that chance leaves
        open, the `judged_km` that the rate rests on, all `distance_km`, the time `driving`, and a `remark` where
        there is no rank.
    """
    if not isinstance(result, FleetResult):
        raise DataError(f"A ranking needs the result of fleet.recognize, not {type(result).__name__}.")
    return ranked(result.summary(by or whose(result)), fluent, min_km)


def whose(result: FleetResult) -> str:
    """The column of the `result`'s fixes that names the driver, or else the vehicle."""
    fixes = result.fixes
    named = [name for name in fixes.columns if "".join(filter(str.isalnum, name.lower())) in _DRIVER_COLUMNS]
    return next((name for name in named if fixes[name].count()), "vehicle")


def offenses(summary: pl.DataFrame) -> list[str]:
    """The fluents of a `summary` that a report ranks by, unless it is told which."""
    return [name for name in _rated(summary) if name not in _NO_OFFENSES and summary[f"{name}_count"].sum()]


def _rated(summary: pl.DataFrame) -> list[str]:
    return [name.removesuffix("_per_100km") for name in summary.columns if name.endswith("_per_100km")]


def ranked(summary: pl.DataFrame, fluent: str, min_km: float) -> pl.DataFrame:
    """The `ranking` for a `fluent` from a result's `summary`, in which a rank takes `min_km`."""
    if fluent not in _rated(summary):
        raise DataError(f"There is no fluent {fluent!r} of a vehicle.{did_you_mean(str(fluent), _rated(summary))}")
    if not isinstance(min_km, Real) or not float(min_km) >= 0:
        raise DataError(f"min_km must be a number of kilometers, 0 or more; got {min_km!r}.")
    if summary.columns[1] != "distance_km":
        raise DataError("A ranking goes by one column. result.summary takes several.")
    who = pl.nth(0)
    count, km, rate = (pl.col(f"{fluent}_{measure}") for measure in ("count", "judged_km", "per_100km"))
    remark = (
        pl.when(pl.col("distance_km") == 0)
        .then(pl.lit("no driving observed"))
        .when(rate.is_null())
        .then(pl.lit("could not be judged"))
        .when(km < min_km)
        .then(pl.lit(f"too little driving: under {min_km:g} km"))
        .when(who.is_null())
        .then(pl.lit("the fixes name nobody"))
    )
    per_100km = pl.when(rate.is_not_null()).then(100 / km)
    table = summary.select(
        pl.when(remark.is_null()).then(rate).rank("min", descending=True).cast(pl.Int64).alias("rank"),
        who,
        episodes=count,
        per_100km=rate,
        low=pl.when(count > 0).then(_poisson_bound(count, -_Z)).otherwise(0) * per_100km,
        high=_poisson_bound(count + 1, _Z) * per_100km,
        judged_km=km,
        distance_km="distance_km",
        driving="driving",
        remark=remark,
    )
    return table.sort("rank", "judged_km", descending=[False, True], nulls_last=True, maintain_order=True)


def _poisson_bound(count: pl.Expr, z: float) -> pl.Expr:
    """Byar's approximation to a bound on the mean behind a count."""
    return count * (1 - 1 / (9 * count) + z / (3 * count.sqrt())) ** 3
