"""And and AndThen: groups of one record from each track."""

from collections.abc import Sequence
from typing import Unpack

import numpy as np
import polars as pl

from cerlab.core.columns import Frame
from cerlab.esp.candidates import listed, partners
from cerlab.esp.keys import key_codes
from cerlab.esp.matching import Matcher
from cerlab.esp.operators.base import Output
from cerlab.esp.operators.join import Join, Options, grouped
from cerlab.esp.operators.registry import register
from cerlab.esp.track import Track, gathered


class And(Join):
    """Gives every group that meets the limits, which all inputs share with one predicate."""

    name = "and_"
    task_type = "And"
    forms_groups = True

    def apply(self, tracks: Sequence[Track]) -> Output:
        rows = list(zip(*self._matcher(tracks).parts(), strict=True))
        members = [gathered(track.frame, parts) for track, parts in zip(tracks, rows, strict=True)]
        return Output(grouped(members), np.concatenate(rows[0], dtype=np.int64))

    def _matcher(self, tracks: Sequence[Track]) -> Matcher:
        limits = self.binding(1, tracks[0].timebase).limits
        return Matcher(tracks, key_codes(tracks, self.by), limits, self.tests[1], self.max_rows)

    def reasons(self, tracks: Sequence[Track], row: int) -> list[str]:
        rows = self._matcher([tracks[0].only(np.arange(len(tracks[0])) == row), *tracks[1:]]).groups()
        if len(rows[0]):
            return [line for other in self.others for line in partners(tracks[other], np.unique(rows[other]))]
        candidates = [self.candidates(tracks, row, other) for other in self.others]
        lacking = [each for each in candidates if not len(each.timely)]
        if lacking:
            return [line for each in lacking for line in each.sentences()]
        causes = ["passes the predicate"] * bool(self.tests[1]) + ["meets the limits between them"] * (self.inputs > 2)
        timely = [line for each in candidates for line in listed("In time", each.track, each.timely)]
        return [f"Every track has a record in time, but no group {' and '.join(causes)}.", *timely]


class AndThen(And):
    """And, with the starts in the order of the inputs."""

    name = "and_then"
    task_type = "AndThen"
    in_order = True


@register(And)
def and_(*tracks: Frame, **options: Unpack[Options]) -> pl.DataFrame:
    """Every group of one record per track that meets the conditions.

    Args:
        *tracks: Two or more frames with `start` (or `time`), and maybe `peak` and `end`.
        **options: The conditions. With none of `within`, `overlap` and `when`, the starts must be equal.
            within: The greatest gap from the first record's start to each other start, or a pair (least, greatest)
                of offsets from it. Each is a duration such as "2s", or a number where times are numbers.
            overlap: In place of `within`, True to match whole records: each other record shares an instant with the
                first. A duration or number, such as "5s", also lets it miss the first by that much.
            when: In place of `within`, conditions on start, peak and end: "start1 <= end0 + 2s, end1 >= start0".
            by: The columns, dotted paths or expressions on which the records must agree.
            where: A Polars expression over `record0`, `record1`..., or a `Lua` script.
            max_rows: The number of matches above which the join is refused, by default 50 million.

    Returns:
        A row for each group, in order of start: the first record's `start` and `end`, and the structs `record0`,
        `record1`... `esp.field` reaches inside them.

    Examples:
        >>> import polars as pl
        >>> from cerlab import esp
        >>> calls, answers = pl.DataFrame({"time": [10]}), pl.DataFrame({"time": [8, 13, 40]})
        >>> esp.and_(calls, answers, within=5).select("start", answered=esp.field("record1.time")).rows()
        [(10, 8), (10, 13)]
    """
    return And.run(tracks, options)


@register(AndThen)
def and_then(*tracks: Frame, **options: Unpack[Options]) -> pl.DataFrame:
    """The groups of `and_` in which no record starts before the one from the previous track.

    Args:
        *tracks: Two or more frames with `start` (or `time`), and maybe `peak` and `end`.
        **options: What makes a partner, as `and_` describes in full. `within` is the greatest gap between starts,
            such as "2s" or a number. In its place, `overlap=True` matches whole records that share some time, and
            `when` gives conditions such as "start0 <= start1 <= end0 + 2s".
            `by` names columns that must agree, `where` tests the group's `record0`, `record1`..., and
            `max_rows` limits the work.

    Returns:
        A row for each group, in order of start: the first record's `start` and `end`, and the structs `record0`,
        `record1`... `esp.field` reaches inside them.

    Examples:
        >>> import polars as pl
        >>> from cerlab import esp
        >>> calls, answers = pl.DataFrame({"time": [10]}), pl.DataFrame({"time": [8, 13, 40]})
        >>> esp.and_then(calls, answers, within=5).select("start", answered=esp.field("record1.time")).rows()
        [(10, 13)]
    """
    return AndThen.run(tracks, options)
