"""And and AndThen: groups of one record from each track."""

from collections.abc import Sequence
from typing import Unpack

import polars as pl

from cerlab.core.columns import Frame
from cerlab.esp.keys import key_codes
from cerlab.esp.matching import Matcher
from cerlab.esp.operators.base import Output
from cerlab.esp.operators.join import Join, Options, grouped
from cerlab.esp.operators.registry import register
from cerlab.esp.track import Track


class And(Join):
    """Gives every group that meets the limits, which all inputs share with one predicate."""

    name = "and_"
    task_type = "And"
    forms_groups = True

    def apply(self, tracks: Sequence[Track]) -> Output:
        limits = self.binding(1, tracks[0].timebase).limits
        rows = Matcher(tracks, key_codes(tracks, self.by), limits, self.tests[1], self.max_rows).groups()
        members = [track.frame[chosen] for track, chosen in zip(tracks, rows, strict=True)]
        return Output(grouped(members), rows[0])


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
        **options: The conditions. With neither `within` nor `when`, the starts must be equal.
            within: The greatest gap from the first record's start to each other start, or a pair (least, greatest)
                of offsets from it. Each is a duration such as "2s", or a number where times are numbers.
            when: In place of `within`, conditions on start, peak and end: "start1 <= end0 + 2s, end1 >= start0".
            by: The columns, dotted paths or expressions on which the records must agree.
            where: A Polars expression over `record0`, `record1`..., or a `Lua` script.
            max_rows: The number of matches above which the join is refused, by default 50 million.

    Returns:
        A row for each group, in order of start: the first record's `start` and `end`, and the structs `record0`,
        `record1`... `esp.field` reaches inside them.
    """
    return And.run(tracks, options)


@register(AndThen)
def and_then(*tracks: Frame, **options: Unpack[Options]) -> pl.DataFrame:
    """The groups of `and_` in which no record starts before the one from the previous track.

    Args:
        *tracks: Two or more frames with `start` (or `time`), and maybe `peak` and `end`.
        **options: What makes a partner, as `and_` describes in full. `within` is the greatest gap between starts,
            such as "2s" or a number, and `when` gives conditions such as "start1 <= end0, end1 >= start0" in its
            place. `by` names columns that must agree, `where` tests the group's `record0`, `record1`..., and
            `max_rows` limits the work.

    Returns:
        A row for each group, in order of start: the first record's `start` and `end`, and the structs `record0`,
        `record1`... `esp.field` reaches inside them.
    """
    return AndThen.run(tracks, options)
