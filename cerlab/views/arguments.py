"""What users pass to the views: results, frames and names."""

import re
from collections.abc import Iterable

import polars as pl

from cerlab.calculus import Rules
from cerlab.core.columns import to_frame
from cerlab.core.errors import DataError
from cerlab.core.pandas_frames import is_pandas
from cerlab.core.results import BaseResult


def is_frame(given: object) -> bool:
    """Whether what was `given` is a Polars or pandas frame."""
    return isinstance(given, pl.DataFrame | pl.LazyFrame) or is_pandas(given)


def require_result(given: object, view: str, reason: str) -> BaseResult:
    """What was `given`, if it is a result. Otherwise the error names the `view` and the `reason` that it needs one."""
    if isinstance(given, BaseResult):
        return given
    advice = " A frame can be passed to views.timeline, views.compare, views.score and views.save."
    raise DataError(
        f"{view} {reason}, so it needs the result of recognize, not {type(given).__name__}."
        + (advice if is_frame(given) else "")
    )


def frame_of(given: object, name: str) -> pl.DataFrame:
    """The frame that was `given`, or the intervals of a result. `name` is what errors call it."""
    if isinstance(given, BaseResult):
        return given.intervals
    if not is_frame(given):
        raise DataError(f"{name} must be a Polars or pandas frame, or a result, not {type(given).__name__}.")
    return to_frame(given, name)


def rules_of(result: BaseResult) -> Rules | None:
    """The rules behind a `result`, if its engine has any."""
    rules = getattr(result, "rules", None)
    return rules if isinstance(rules, Rules) else None


def as_names(names: object) -> list[str]:
    """One name or several `names`, as a list of text."""
    if isinstance(names, Iterable) and not isinstance(names, str):
        return [str(name) for name in names]
    return [str(names)]


def in_natural_order(names: Iterable[str]) -> list[str]:
    """The `names`, sorted so that "van 2" comes before "van 10"."""
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))


def is_text(dtype: pl.DataType) -> bool:
    """Whether a column of this `dtype` holds names."""
    return dtype in (pl.String, pl.Categorical, pl.Enum)
