"""The eleven operators as plain functions: frames in, a new frame out, in order of start."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, Never, TypedDict, Unpack

import polars as pl

from cerlab.core.columns import Frame
from cerlab.core.errors import DataError, did_you_mean
from cerlab.esp.clock import Clock, Span
from cerlab.esp.engines import Deduplicate, Engine, Filter, Join, Or
from cerlab.esp.limits import Within
from cerlab.esp.matching import MAX_ROWS
from cerlab.esp.predicates import Where
from cerlab.esp.track import By, to_tracks


class Options(TypedDict, total=False):
    """What makes a record a partner; `and_` describes each."""

    within: Within
    when: str | None
    by: By
    where: Where | Mapping[int, Where]
    max_rows: int


def filter(
    track: Frame,
    where: Where = None,
    *,
    equals: str | None = None,
    contains: str | None = None,
    column: str | None = None,
    min_duration: Span | None = None,
    max_duration: Span | None = None,
    **unknown: Never,
) -> pl.DataFrame:
    """The records that meet every given condition; a duration equal to a limit passes.

    `equals` and `contains` test `column`: by default the one called `text`, or the only text column.
    """
    text = {"equals": equals, "contains": contains, "column": column, **unknown}
    return _run("filter", [track], {"where": where, "min_duration": min_duration, "max_duration": max_duration} | text)


def deduplicate(
    track: Frame, *, within: Span = 0, by: By = None, where: Where = None, max_rows: int = MAX_ROWS, **unknown: Never
) -> pl.DataFrame:
    """The track without each record that starts with an identical kept one, or less than `within` after it.

    Identical records agree on the columns `by`: by default all but the times, while `by=[]` makes all records alike.
    `where` judges the kept `record0` and the new `record1`, alone or together with `by`.
    """
    return _run("deduplicate", [track], {"within": within, "by": by, "where": where, "max_rows": max_rows, **unknown})


def or_(*tracks: Frame, names: Sequence[str] | None = None, **unknown: Never) -> pl.DataFrame:
    """All records of all tracks. The new column `track` gives each one's source, from `names` or as "input0"..."""
    if names is not None and (isinstance(names, str) or len(names) != len(tracks)):
        raise DataError(f"names= needs a list of {len(tracks)} names, one for each track.")
    return _run("or_", tracks, unknown, [str(name) for name in names or ()])


def and_(*tracks: Frame, **options: Unpack[Options]) -> pl.DataFrame:
    """Every group of one record per track that meets the conditions: `start`, `end`, `record0`, `record1`...

    within: the greatest gap from the first record's start to each other start, or a pair (least, greatest).
    when: conditions on start, peak and end, such as "start1 <= end0 + 2s, end1 >= start0". With neither, equal starts.
    by: the columns on which the records must agree.
    where: a Polars expression over `record0`, `record1`..., or a `Lua` script.
    max_rows: the number of matches above which the join is refused.
    """
    return _run("and_", tracks, options)


def and_then(*tracks: Frame, **options: Unpack[Options]) -> pl.DataFrame:
    """The groups of `and_` in which no record starts before the one from the previous track."""
    return _run("and_then", tracks, options)


def and_any(*tracks: Frame, **options: Unpack[Options]) -> pl.DataFrame:
    """The first track's records that have a partner in at least one other track. Options as for `and_`."""
    return _run("and_any", tracks, options)


def and_then_any(*tracks: Frame, **options: Unpack[Options]) -> pl.DataFrame:
    """The first track's records that have a partner starting with or after them. Options as for `and_`."""
    return _run("and_then_any", tracks, options)


def and_not(*tracks: Frame, **options: Unpack[Options]) -> pl.DataFrame:
    """The first track's records that have no partner in any other track. Options as for `and_`."""
    return _run("and_not", tracks, options)


def and_not_then(*tracks: Frame, **options: Unpack[Options]) -> pl.DataFrame:
    """The first track's records that have no partner starting with or after them. Options as for `and_`."""
    return _run("and_not_then", tracks, options)


def combine(*tracks: Frame, **options: Unpack[Options]) -> pl.DataFrame:
    """Each record of the first track as `record0`, with the list `combined` of its partners. Options as for `and_`."""
    return _run("combine", tracks, options)


def combine_with_last(*tracks: Frame, **options: Unpack[Options]) -> pl.DataFrame:
    """As `combine`, with each other track's latest partner that starts no later; of any age unless limited."""
    return _run("combine_with_last", tracks, options)


JOINS = (and_, and_then, and_any, and_then_any, and_not, and_not_then, combine, combine_with_last)
OPERATORS = (filter, deduplicate, or_, *JOINS)


def to_engine(kind: str, inputs: int, options: Mapping[str, Any]) -> Engine:
    """The engine behind the operator called `kind`."""
    engine = {"filter": Filter, "deduplicate": Deduplicate, "or_": Or}.get(kind, Join)
    known = inspect.signature(engine).parameters.keys() - {"kind", "inputs"}
    for option in options.keys() - known:
        raise DataError(f"{kind} has no option {option!r}.{did_you_mean(option, known)}")
    if engine in (Filter, Deduplicate) and inputs != 1:
        raise DataError(f"{kind} takes one track; got {inputs}.")
    if inputs < (2 if engine is Join else 1):
        raise DataError(f"{kind} takes two or more tracks; got {inputs}.")
    return Join(kind, inputs, **options) if engine is Join else engine(**options)


def _run(kind: str, frames: Sequence[Frame], options: Mapping[str, Any], names: Sequence[str] = ()) -> pl.DataFrame:
    engine = to_engine(kind, len(frames), options)
    return engine.apply(to_tracks(frames, names or [f"input{n}" for n in range(len(frames))], Clock())).frame
