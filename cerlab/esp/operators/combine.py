"""Combine and CombineWithLast: each record of the first track with a list of its partners."""

from collections.abc import Sequence
from typing import Unpack

import numpy as np
import polars as pl

from cerlab.core.columns import Frame
from cerlab.core.errors import DataError
from cerlab.core.intervals import Ints
from cerlab.esp.kernels import Mask
from cerlab.esp.keys import key_codes
from cerlab.esp.limits import Limit, Within, start_of
from cerlab.esp.matching import Matcher
from cerlab.esp.operators.base import Output
from cerlab.esp.operators.join import Join, Options, grouped
from cerlab.esp.operators.registry import register
from cerlab.esp.track import Track, stack


class Combine(Join):
    """Lists all the partners of each record of input 0."""

    name = "combine"
    task_type = "Combine"

    def apply(self, tracks: Sequence[Track]) -> Output:
        first, *others = tracks
        owners: list[Ints] = []
        partners = []
        for track, matcher in zip(others, self.matchers(tracks), strict=True):
            matcher.produced = sum(len(rows) for rows in owners)  # `max_rows` is for all inputs together.
            owner_rows, partner_rows = self.pairs(matcher)
            owners.append(owner_rows)
            partners.append(track.frame[partner_rows])
        names = [track.name for track in others] if len(others) > 1 else []
        combined = _lists(stack(partners, first.timebase, names), np.concatenate(owners), len(first))
        return Output(grouped([first.frame]).with_columns(combined=combined), np.arange(len(first)))

    def pairs(self, matcher: Matcher) -> list[Ints]:
        """Rows of input 0, and beside them the rows of the partners to list."""
        return matcher.groups()


class CombineWithLast(Combine):
    """Lists the latest partner from each other input that starts no later, which by default may be of any age."""

    name = "combine_with_last"
    task_type = "CombineWithLast"
    needs_lower_limit = False

    def stated_limits(self, within: Within, when: str | None) -> list[Limit]:
        return [] if within is None and when is None else super().stated_limits(within, when)

    def own_limits(self) -> list[Limit]:
        return [Limit(start_of(other), start_of(0)) for other in self.others]

    def pairs(self, matcher: Matcher) -> list[Ints]:
        latest = matcher.partners(latest=True)
        return [np.flatnonzero(latest >= 0), latest[latest >= 0]]

    def reasons(self, tracks: Sequence[Track], row: int) -> list[str]:
        return [line for other in self.others for line in self.candidates(tracks, row, other).sentences(latest=True)]

    def still_needed(self, other: int, track: Track, horizon: float) -> Mask:
        needed = super().still_needed(other, track, horizon)
        limits, number = self.binding(other, track.timebase)
        if self.tests[other] or any(term.moment != "start" for term in limits.terms):
            if not limits.has_lower_limit(number):
                raise DataError(
                    "On a stream, CombineWithLast with a predicate, peak or end needs an age limit, to forget by."
                )
        else:
            # Of the records that are early enough for everything to come, only each key's last can be chosen.
            is_early = track.times["start"] <= horizon + limits.slack[start_of(number), start_of(0)]
            latest_first = np.flatnonzero(is_early)[::-1]
            (keys,) = key_codes([track], self.by)
            _, last_of_each_key = np.unique(keys[latest_first], return_index=True)
            needed[np.delete(latest_first, last_of_each_key)] = False
        return needed


def _lists(records: pl.DataFrame, owners: Ints, size: int) -> pl.Series:
    """For each of `size` owners, the list of its records."""
    owned = pl.DataFrame({"owner": owners, "record": records.to_struct()})
    lists = owned.group_by("owner").agg("record")
    empty = pl.Series([[]], dtype=lists["record"].dtype)
    places = np.full(size, lists.height)  # That of the empty list.
    places[lists["owner"].to_numpy()] = np.arange(lists.height)
    return pl.concat([lists["record"], empty]).gather(places)


@register(Combine)
def combine(*tracks: Frame, **options: Unpack[Options]) -> pl.DataFrame:
    """Each record of the first track with the list of all its partners.

    Args:
        *tracks: Two or more frames with `start` (or `time`), and maybe `peak` and `end`.
        **options: What makes a partner, as `and_` describes in full. `within` is the greatest gap between starts,
            such as "2s" or a number. In its place, `overlap=True` matches whole records that share some time, and
            `when` gives conditions such as "start0 <= start1 <= end0 + 2s".
            `by` names columns that must agree, `where` tests `record0` and the candidate `record1`, and
            `max_rows` limits the work.

    Returns:
        A row for each record of the first track, in order of start: its `start` and `end`, the struct `record0`, and
        the list `combined`, which may be empty. With several other tracks, each partner names its `track`.

    Examples:
        >>> import polars as pl
        >>> from cerlab import esp
        >>> calls, answers = pl.DataFrame({"time": [0, 20]}), pl.DataFrame({"time": [3, 4]})
        >>> esp.combine(calls, answers, within=5).select("start", "combined").rows()
        [(0, [{'time': 3}, {'time': 4}]), (20, [])]
    """
    return Combine.run(tracks, options)


@register(CombineWithLast)
def combine_with_last(*tracks: Frame, **options: Unpack[Options]) -> pl.DataFrame:
    """Each record of the first track with each other track's latest partner that starts no later.

    With no time limit, the partner may be of any age.

    Args:
        *tracks: Two or more frames with `start` (or `time`), and maybe `peak` and `end`.
        **options: What makes a partner, as `and_` describes in full. `within` is the greatest gap between starts,
            such as "2s" or a number. In its place, `overlap=True` matches whole records that share some time, and
            `when` gives conditions such as "start0 <= start1 <= end0 + 2s".
            `by` names columns that must agree, `where` tests `record0` and the candidate `record1`, and
            `max_rows` limits the work.

    Returns:
        A row for each record of the first track, in order of start: its `start` and `end`, the struct `record0`, and
        the list `combined`, which may be empty. With several other tracks, each partner names its `track`.

    Examples:
        >>> import polars as pl
        >>> from cerlab import esp
        >>> cars = pl.DataFrame({"time": [45]})
        >>> lights = pl.DataFrame({"time": [0, 30, 60], "color": ["green", "red", "green"]})
        >>> esp.combine_with_last(cars, lights).select("start", "combined").rows()
        [(45, [{'time': 30, 'color': 'red'}])]
    """
    return CombineWithLast.run(tracks, options)
