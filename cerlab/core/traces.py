"""Signals over time, with what the rules compare them with."""

from dataclasses import dataclass, field

import polars as pl


@dataclass
class Trace:
    """One signal of one entity. Each series has `time` and `value`: a value holds until the next, and null is unknown.

    Attributes:
        name, entity, unit: What was measured, where, and in what unit, which may be empty.
        readings: The series of the signal itself.
        limits: What it is compared with, by words such as "> 1.5 * median(flow, 3d)". Each is a number or a series.
        baselines: The levels that are worked out from it, by words such as "median(flow, 3d)". Each is a series.
        fluents: The fluents that rest on it.
    """

    name: str
    entity: str
    unit: str
    readings: pl.DataFrame
    limits: dict[str, pl.DataFrame | float] = field(default_factory=dict)
    baselines: dict[str, pl.DataFrame] = field(default_factory=dict)
    fluents: set[str] = field(default_factory=set)


def with_gaps(series: pl.DataFrame, ends: pl.Series) -> pl.DataFrame:
    """A `series` that is unknown from each of the `ends` until its next value."""
    gaps = pl.DataFrame({"time": ends.drop_nulls()}).with_columns(value=pl.lit(None, pl.Float64))
    return pl.concat([gaps, series]).sort("time", maintain_order=True)
