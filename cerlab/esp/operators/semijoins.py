"""AndAny, AndNot and their ordered forms: the records of the first track that have a partner, or that have none."""

from collections.abc import Sequence
from typing import ClassVar, Unpack

import numpy as np
import polars as pl

from cerlab.core.columns import Frame
from cerlab.esp.operators.base import Output
from cerlab.esp.operators.join import Join, Options
from cerlab.esp.operators.registry import register
from cerlab.esp.track import Track


class SemiJoin(Join):
    """Selects records of input 0 by whether they have a partner in any other input."""

    keeps_matched: ClassVar[bool]

    def apply(self, tracks: Sequence[Track]) -> Output:
        first = tracks[0]
        matched = np.zeros(len(first), np.bool_)
        for matcher in self.matchers(tracks):
            matched |= matcher.has_partner()
        keep = matched if self.keeps_matched else ~matched
        return Output(first.frame.filter(keep), np.flatnonzero(keep))


class AndAny(SemiJoin):
    """Keeps the records that have a partner."""

    name = "and_any"
    task_type = "AndAny"
    keeps_matched = True


class AndThenAny(AndAny):
    """Keeps the records that a partner follows."""

    name = "and_then_any"
    task_type = "AndThenAny"
    in_order = True


class AndNot(SemiJoin):
    """Keeps the records that have no partner."""

    name = "and_not"
    task_type = "AndNot"
    keeps_matched = False


class AndNotThen(AndNot):
    """Keeps the records that no partner follows."""

    name = "and_not_then"
    task_type = "AndNotThen"
    in_order = True


@register(AndAny)
def and_any(*tracks: Frame, **options: Unpack[Options]) -> pl.DataFrame:
    """The first track's records that have a partner in at least one other track.

    Args:
        *tracks: Two or more frames with `start` (or `time`), and maybe `peak` and `end`.
        **options: What makes a partner, as `and_` describes in full. `within` is the greatest gap between starts,
            such as "2s" or a number. In its place, `overlap=True` matches whole records that share some time, and
            `when` gives conditions such as "start0 <= start1 <= end0 + 2s".
            `by` names columns that must agree, `where` tests `record0` and the candidate `record1`, and
            `max_rows` limits the work.

    Returns:
        Those records with the first track's own columns, in order of start.

    Examples:
        >>> import polars as pl
        >>> from cerlab import esp
        >>> calls, answers = pl.DataFrame({"time": [0, 20, 40]}), pl.DataFrame({"time": [3, 18]})
        >>> esp.and_any(calls, answers, within=5)["time"].to_list()
        [0, 20]
    """
    return AndAny.run(tracks, options)


@register(AndThenAny)
def and_then_any(*tracks: Frame, **options: Unpack[Options]) -> pl.DataFrame:
    """The first track's records that have a partner starting with or after them.

    Args:
        *tracks: Two or more frames with `start` (or `time`), and maybe `peak` and `end`.
        **options: What makes a partner, as `and_` describes in full. `within` is the greatest gap between starts,
            such as "2s" or a number. In its place, `overlap=True` matches whole records that share some time, and
            `when` gives conditions such as "start0 <= start1 <= end0 + 2s".
            `by` names columns that must agree, `where` tests `record0` and the candidate `record1`, and
            `max_rows` limits the work.

    Returns:
        Those records with the first track's own columns, in order of start.

    Examples:
        >>> import polars as pl
        >>> from cerlab import esp
        >>> calls, answers = pl.DataFrame({"time": [0, 20, 40]}), pl.DataFrame({"time": [3, 18]})
        >>> esp.and_then_any(calls, answers, within=5)["time"].to_list()
        [0]
    """
    return AndThenAny.run(tracks, options)


@register(AndNot)
def and_not(*tracks: Frame, **options: Unpack[Options]) -> pl.DataFrame:
    """The first track's records that have no partner in any other track.

    Args:
        *tracks: Two or more frames with `start` (or `time`), and maybe `peak` and `end`.
        **options: What makes a partner, as `and_` describes in full. `within` is the greatest gap between starts,
            such as "2s" or a number. In its place, `overlap=True` matches whole records that share some time, and
            `when` gives conditions such as "start0 <= start1 <= end0 + 2s".
            `by` names columns that must agree, `where` tests `record0` and the candidate `record1`, and
            `max_rows` limits the work.

    Returns:
        Those records with the first track's own columns, in order of start.

    Examples:
        >>> import polars as pl
        >>> from cerlab import esp
        >>> calls, answers = pl.DataFrame({"time": [0, 20, 40]}), pl.DataFrame({"time": [3, 18]})
        >>> esp.and_not(calls, answers, within=5)["time"].to_list()
        [40]
    """
    return AndNot.run(tracks, options)


@register(AndNotThen)
def and_not_then(*tracks: Frame, **options: Unpack[Options]) -> pl.DataFrame:
    """The first track's records that have no partner starting with or after them.

    Args:
        *tracks: Two or more frames with `start` (or `time`), and maybe `peak` and `end`.
        **options: What makes a partner, as `and_` describes in full. `within` is the greatest gap between starts,
            such as "2s" or a number. In its place, `overlap=True` matches whole records that share some time, and
            `when` gives conditions such as "start0 <= start1 <= end0 + 2s".
            `by` names columns that must agree, `where` tests `record0` and the candidate `record1`, and
            `max_rows` limits the work.

    Returns:
        Those records with the first track's own columns, in order of start.

    Examples:
        >>> import polars as pl
        >>> from cerlab import esp
        >>> calls, answers = pl.DataFrame({"time": [0, 20, 40]}), pl.DataFrame({"time": [3, 18]})
        >>> esp.and_not_then(calls, answers, within=5)["time"].to_list()
        [20, 40]
    """
    return AndNotThen.run(tracks, options)
