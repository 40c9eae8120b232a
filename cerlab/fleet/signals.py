"""Which column of the fixes a rule means by the name of a signal."""

import re
from collections.abc import Collection, Iterable

import polars as pl

from cerlab.core.columns import is_plain, letters
from cerlab.core.errors import DataError

# The signals that are worked out, each with the parameters that it depends on.
BUILT_IN = {"speed": (), "fuel": ("tankSize",), "limit": ("speedLimit",)}
OWN_PREFIX = "own_"  # of a user's column that has the name of one which a run adds

_NO_SIGNALS = ("vehicle", "time", "arrival")
_UNIT = re.compile(r"\s*[(\[].*[)\]]\s*$")


def with_own_columns_kept(fixes: pl.DataFrame, added: Iterable[str]) -> pl.DataFrame:
    """The `fixes` with another name for each column that one of those `added` by a run would replace."""
    if {"stray", "set_aside"} <= set(fixes.columns):  # These are a result's fixes, so the columns are not the user's.
        return fixes
    clashing = [name for name in added if name in fixes.columns and OWN_PREFIX + name not in fixes.columns]
    return fixes.rename({name: OWN_PREFIX + name for name in clashing})


def signal_columns(schema: pl.Schema) -> list[str]:
    """The columns in a `schema` of fixes that can be signals."""
    return [name for name, dtype in schema.items() if name not in _NO_SIGNALS and is_plain(dtype)]


def column_for(signal: str, columns: Collection[str]) -> str | None:
    """The one of the `columns` that gives a `signal`. None if there is none, or the signal is worked out.

    Failing its very name, a column answers to its letters and digits in any case, with or without its unit in
    brackets. So `engineRpm` and `engine_rpm` mean "Engine RPM", and `co2` means "CO2 (kg/h)".
    """
    if OWN_PREFIX + signal in columns:
        return OWN_PREFIX + signal
    if signal in columns and signal != "fuel":  # The column of that name has slosh, and may be in another unit.
        return signal
    if signal in BUILT_IN:
        return None
    fitting = [column for column in columns if letters(signal) in (letters(column), letters(_UNIT.sub("", column)))]
    if len(fitting) > 1:
        raise DataError(
            f"The signal {signal} could be the column {fitting[0]!r} or {fitting[1]!r} of the fixes. "
            "Write the column's whole name, in single quotes."
        )
    return fitting[0] if fitting else None
