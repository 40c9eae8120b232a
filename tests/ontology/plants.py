"""A steady plant with a little noise, in which changes are planted. Times are hours after `START`."""

from datetime import datetime, timedelta
from functools import cache

import numpy as np
import polars as pl

from cerlab.ontology import Barrier, Ontology

START = datetime(2024, 3, 1)
LEVELS = {"q": 1000, "spareQ": 1000, "ph": 7.2, "sparePh": 7.2, "ec": 1000, "ntu": 0.4}
INLET = {"q": "flow", "spareQ": "flow", "ph": "pH", "sparePh": "pH", "ec": "conductivity"}
ALL_EPISODES = "SELECT ?e { ?e a :Episode }"


@cache
def works():
    barriers = Barrier("influent", "Inlet", INLET), Barrier("sand", "Filter", {"ntu": "turbidity"})
    return Ontology.read().with_plant("North works", *barriers)


def hour(number):
    return START + timedelta(hours=number)


def storm(start, end):
    return [("q", 3000, start, end), ("spareQ", 3000, start, end), ("ec", 400, start, end)]


def discharge(start, end):
    return [("ph", 4.5, start, end), ("sparePh", 4.5, start, end), ("ec", 2400, start, end)]


def readings(*changes, hours=144, minutes=5, noise=0.01, seed=0):
    """Each change is a column, its level (or None), and the hours from and until which it has that."""
    rng = np.random.default_rng(seed)
    rows = pl.DataFrame({"time": pl.datetime_range(START, hour(hours), f"{minutes}m", eager=True)})
    rows = rows.with_columns(**{name: float(level) for name, level in LEVELS.items()})
    rows = overwritten(rows, *changes)
    return rows.with_columns(pl.col(name) * (1 + noise * rng.standard_normal(rows.height)) for name in LEVELS)


def overwritten(rows, *changes):
    """The rows with exact values, as a frozen sensor gives them."""
    for name, value, start, end in changes:
        during = pl.col("time").is_between(hour(start), hour(end), closed="left")
        rows = rows.with_columns(pl.when(during).then(value).otherwise(name).alias(name))
    return rows


def spans(result, kind, *columns):
    """The start and end of each episode in hours, after any other columns."""
    hours = ((pl.col("start", "end") - START).dt.total_seconds() / 3600).round(2)
    return result[kind].select(*columns, hours).rows()


def found(result):
    return {kind: count for kind, count in result.counts().items() if count}
