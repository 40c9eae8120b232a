"""Deduplicate: one track without its repeats."""

import math
from collections.abc import Mapping, Sequence
from typing import Never

import numpy as np
import polars as pl

from cerlab.core.columns import Frame
from cerlab.core.intervals import Ints, time_columns
from cerlab.core.time import Clock, Span
from cerlab.esp import kernels
from cerlab.esp.buffers import Buffer, Records, Release
from cerlab.esp.candidates import listed
from cerlab.esp.fields import columns_of, is_member
from cerlab.esp.keys import By, key_codes
from cerlab.esp.limits import TimeLimits, from_within
from cerlab.esp.matching import MAX_ROWS, Matcher, row_limit
from cerlab.esp.operators.base import Operator, Output
from cerlab.esp.operators.registry import register
from cerlab.esp.predicates import Where, to_predicate
from cerlab.esp.section import SCRIPT_KEYS, Section
from cerlab.esp.timebase import LONGEST, Timebase, length
from cerlab.esp.track import Track


class Deduplicate(Operator):
    """Compares each record with those kept before it. A stream remembers them for as long as they can be repeated."""

    name = "deduplicate"
    task_type = "Deduplicate"
    task_keys = ("MinTimeInterval", "PredicateType", "By", "MaxRows", *SCRIPT_KEYS)
    takes_one_track = True

    def __init__(
        self, inputs: int, *, within: Span = 0, by: By = None, where: Where = None, max_rows: int = MAX_ROWS
    ) -> None:
        super().__init__(inputs)
        self.within = length(0 if within is None else within, "within=")
        self.by = by
        self.test = to_predicate(where)
        self.max_rows = row_limit(max_rows)

    @classmethod
    def options_from(cls, section: Section, inputs: int) -> dict[str, object]:
        has_script = any(section.value(key) is not None for key in SCRIPT_KEYS)
        predicate_type = section.value("PredicateType")
        by = section.names("By")
        if predicate_type is not None:
            if predicate_type.lower() not in (["lua"] if has_script else ["always", "default"]):
                problem = "PredicateType is lua if there is a script, and always or default if there is none."
                raise section.error(problem, "PredicateType")
            if predicate_type.lower() == "always" and by is None:
                by = []
        return {
            "by": by,
            "max_rows": section.whole_number("MaxRows"),
            "where": section.script(),
            "within": section.duration("MinTimeInterval"),
        }

    def apply(self, tracks: Sequence[Track]) -> Output:
        (track,) = tracks
        return self._originals(track, settled=0)

    def release(self, buffers: Sequence[Buffer], remembered: Records) -> Release:
        (buffer,) = buffers
        due, timebase = buffer.passed, buffer.track.timebase
        records = remembered.plus(buffer.records.only(due), timebase)
        track = Track.of(records.frame, buffer.track.name, timebase)
        frame, rows = self._originals(track, settled=len(remembered))
        kept = Records(frame, records.ranks[rows])
        new = kept.only(rows >= len(remembered))
        recent = kept.only(track.times["start"][rows] >= buffer.watermark - self._gap(timebase))
        return Release(new.frame, new.ranks, buffer.watermark, held=[buffer.records.only(~due)], remembered=recent)

    def reasons(self, tracks: Sequence[Track], row: int) -> list[str]:
        (track,) = tracks
        kept = self._originals(track, settled=0).origins
        if row in kept:
            return ["It repeats no record that was kept just before."]
        starts, keys = track.times["start"], self._keys(track)
        is_near = starts[kept] >= starts[row] - self._gap(track.timebase)
        earlier = kept[(kept < row) & is_near & (keys[kept] == keys[row])]
        if self.test:
            earlier = earlier[self.test([track, track], [earlier, np.full(len(earlier), row)])]
        return listed("It repeats", track, earlier)

    def _keys(self, track: Track) -> Ints:
        by = _data_columns(track.frame.schema) if self.by is None and not self.test else self.by
        return key_codes([track], by, nulls_equal=True)[0]

    def _gap(self, timebase: Timebase) -> int:
        """The most ticks between starts at which a record is still a repeat."""
        just_under = math.ceil(timebase.ticks(self.within)) - 1
        return min(max(just_under, 0), LONGEST)

    def _originals(self, track: Track, settled: int) -> Output:
        """The records that repeat no kept one. The first `settled` are known to be kept."""
        keys = self._keys(track)
        gap = self._gap(track.timebase)
        if self.test:
            limits = TimeLimits.on(Timebase(Clock()), from_within((0, gap), 2), 2)  # The gap is in ticks already.
            keep = Matcher([track, track], [keys, keys], limits, self.test, self.max_rows).originals(settled)
        else:
            keep = kernels.spaced(track.times["start"], keys, gap)
        return Output(track.frame.filter(keep), np.flatnonzero(keep))


def _data_columns(schema: Mapping[str, object], parent: pl.Expr | None = None) -> list[pl.Expr]:
    """Every column but the times, also inside the records of a group."""
    times = set(time_columns(schema).values())
    if "end" in schema:
        times.add("duration")
    columns = []
    for name, column in columns_of(schema, parent).items():
        dtype = schema[name]
        if isinstance(dtype, pl.Struct) and is_member(name):
            columns += _data_columns(dtype.to_schema(), column)
        elif name == "combined" and isinstance(dtype, pl.List) and isinstance(dtype.inner, pl.Struct):
            inner = _data_columns(dtype.inner.to_schema(), pl.element())
            columns += [column.list.len(), *(column.list.eval(part) for part in inner)]
        elif name not in times:
            columns.append(column)
    return columns


@register(Deduplicate)
def deduplicate(
    track: Frame, *, within: Span = 0, by: By = None, where: Where = None, max_rows: int = MAX_ROWS, **unknown: Never
) -> pl.DataFrame:
    """The track without each record that starts with an identical kept one, or less than `within` after it.

    Args:
        track: A frame with `start` (or `time`), and maybe `peak` and `end`.
        within: A duration such as "2s", or a number where times are numbers.
        by: The columns on which identical records agree: by default all but the times. With `[]`, all are identical.
        where: A Polars expression or a `Lua` script that says whether the kept `record0` and the new `record1` are
            identical, alone or together with `by`.
        max_rows: A value above the default lets `where` test more pairs, in proportion.
        **unknown: Any other keyword is refused.

    Returns:
        The kept records with the track's own columns, in order of start.

    Examples:
        >>> import polars as pl
        >>> from cerlab import esp
        >>> plates = pl.DataFrame({"time": [0, 1, 1, 9], "plate": ["A", "A", "B", "A"]})
        >>> esp.deduplicate(plates, by="plate", within=5).rows()
        [(0, 'A'), (1, 'B'), (9, 'A')]
    """
    return Deduplicate.run([track], {"within": within, "by": by, "where": where, "max_rows": max_rows, **unknown})
