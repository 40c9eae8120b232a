"""The operators over checked tracks. The plain functions, pipelines and streams all run these."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import polars as pl

from cerlab.core.errors import DataError, did_you_mean
from cerlab.esp import kernels
from cerlab.esp.clock import LONGEST, Clock, Ints, Span, length
from cerlab.esp.limits import Limit, Window, Within, for_pair, from_when, from_within
from cerlab.esp.matching import MAX_ROWS, Matcher
from cerlab.esp.predicates import Where, to_predicate
from cerlab.esp.track import By, Track, fields, key_codes, select, stack, time_columns


class Output(NamedTuple):
    frame: pl.DataFrame
    origins: Ints  # The row of input 0 behind each output row.


class Filter:
    def __init__(
        self,
        *,
        where: Where = None,
        equals: str | None = None,
        contains: str | None = None,
        column: str | None = None,
        min_duration: Span | None = None,
        max_duration: Span | None = None,
    ) -> None:
        self.test, self.equals, self.contains, self.column = to_predicate(where), equals, contains, column
        self.limits = []
        if min_duration is not None:
            self.limits.append(Limit(("start", 0), ("end", 0), -length(min_duration, "min_duration=")))
        if max_duration is not None:
            self.limits.append(Limit(("end", 0), ("start", 0), length(max_duration, "max_duration=")))
        if not Window(self.limits, 1, Clock()).possible:
            raise DataError("The least duration is above the greatest.")

    def apply(self, tracks: Sequence[Track]) -> Output:
        (track,) = tracks
        rows = Window(self.limits, 1, track.clock).eligible(0, track)
        if len(rows) and self.equals is not None:
            rows = rows[(self._text(track)[rows] == str(self.equals)).fill_null(False).to_numpy()]
        if len(rows) and self.contains is not None:
            found = self._text(track)[rows].str.contains(str(self.contains), literal=True)
            rows = rows[found.fill_null(False).to_numpy()]
        if len(rows) and self.test:
            rows = rows[self.test(tracks, [rows])]
        return Output(track.frame[rows], rows)

    def _text(self, track: Track) -> pl.Series:
        known = fields(track.frame.schema)
        types = track.frame.clear().select(**known).schema
        texts = [path for path, dtype in types.items() if dtype in (pl.String, pl.Categorical, pl.Enum)]
        named = [path for path in known if path == "text"] or [path for path in texts if path.endswith(".text")]
        choices = [self.column] if self.column else named or texts
        if len(choices) != 1:
            raise DataError(f"Name the text column of {track.name} with column= (Column).{did_you_mean('', texts)}")
        text = select(track, choices).to_series()
        if text.dtype.is_nested():
            raise DataError(f"The column {choices[0]!r} of {track.name} holds {text.dtype}, not text.")
        return text.cast(pl.String)


class Deduplicate:
    def __init__(self, *, within: Span = 0, by: By = None, where: Where = None, max_rows: int = MAX_ROWS) -> None:
        self.within = length(0 if within is None else within, "within=")
        self.by, self.test, self.max_rows = by, to_predicate(where), _row_limit(max_rows)

    def gap(self, clock: Clock) -> int:
        """The greatest gap between starts at which a record is still a repeat."""
        return min(max(math.ceil(clock.ticks(self.within)) - 1, 0), LONGEST)

    def apply(self, tracks: Sequence[Track], settled: int = 0) -> Output:
        (track,) = tracks
        by = _data_columns(track.frame.schema) if self.by is None and not self.test else self.by
        (keys,), gap = key_codes(tracks, by, nulls_equal=True), self.gap(track.clock)
        if self.test:
            window = Window(from_within((0, gap), 2), 2, Clock())
            keep = Matcher([track, track], [keys, keys], window, self.test, self.max_rows).originals(settled)
        else:
            keep = kernels.spaced(track.times["start"], keys, gap)
        return Output(track.frame.filter(keep), np.flatnonzero(keep))


class Or:
    def apply(self, tracks: Sequence[Track]) -> Output:
        order = np.argsort(np.concatenate([track.times["start"] for track in tracks]), kind="stable")
        frames, names = [track.frame for track in tracks], [track.name for track in tracks]
        return Output(stack(frames, tracks[0].clock, names)[order], order)


class Join:
    """The eight operators that look for partners; `kind` is the name of the function."""

    def __init__(
        self,
        kind: str,
        inputs: int,
        *,
        within: Within = None,
        when: str | None = None,
        by: By = None,
        where: Where | Mapping[int, Where] = None,
        max_rows: int = MAX_ROWS,
    ) -> None:
        self.kind, self.inputs, self.by, self.max_rows = kind, inputs, by, _row_limit(max_rows)
        self.grouping, self.latest = kind in ("and_", "and_then"), kind == "combine_with_last"
        self.limits = self._limits(within, when)
        self._windows: dict[tuple[int, Clock], Window] = {}
        others = range(1, inputs)
        for other in others:
            self._check(other)
        if not isinstance(where, Mapping):
            self.tests = dict.fromkeys(others, to_predicate(where))
        elif self.grouping or not set(where) <= set(others):
            raise DataError(
                f"A mapping as where= needs numbers of inputs from 1 to {inputs - 1}, and is not for groups."
            )
        else:
            self.tests = {other: to_predicate(where.get(other)) for other in others}

    def _limits(self, within: Within, when: str | None) -> list[Limit]:
        if within is not None and when is not None:
            raise DataError("Give the time limits either as within= or as when=, not both.")
        if when is not None:
            limits = from_when(when, self.inputs)
        else:
            limits = [] if self.latest and within is None else from_within(within, self.inputs)
        if not self.grouping and any(0 < one.early[1] != one.late[1] > 0 for one in limits):
            raise DataError("Only And and AndThen can relate two inputs other than input 0.")
        for other in range(1, self.inputs):
            if "then" in self.kind:
                limits.append(Limit(("start", other - 1 if self.grouping else 0), ("start", other)))
            if self.latest:
                limits.append(Limit(("start", other), ("start", 0)))
        return limits

    def _check(self, other: int) -> None:
        window, number = self.window(other, Clock())
        if not window.possible:
            raise DataError(f"The time limits contradict each other: input {other} can never match.")
        if not window.has_upper_limit(number):
            raise DataError(f"Input {other} needs an upper time limit, such as 'start{other} <= end0'.")
        if not window.has_lower_limit(number) and not self.latest:
            raise DataError(f"Input {other} needs a lower time limit, such as 'end{other} >= start0'.")

    def window(self, other: int, clock: Clock) -> tuple[Window, int]:
        """The window that binds input `other`, and the number that the input has in it."""
        key = (0 if self.grouping else other), clock
        if key not in self._windows:
            limits, inputs = (self.limits, self.inputs) if self.grouping else (for_pair(self.limits, other), 2)
            self._windows[key] = Window(limits, inputs, clock)
        return self._windows[key], other if self.grouping else 1

    def apply(self, tracks: Sequence[Track]) -> Output:
        first, keys = tracks[0], key_codes(tracks, self.by)
        if self.grouping:
            rows = Matcher(tracks, keys, self.window(1, first.clock)[0], self.tests[1], self.max_rows).groups()
            return Output(_grouped([track.frame[chosen] for track, chosen in zip(tracks, rows, strict=True)]), rows[0])
        matchers = (
            Matcher([first, tracks[n]], [keys[0], keys[n]], self.window(n, first.clock)[0], test, self.max_rows)
            for n, test in self.tests.items()
        )
        if not self.kind.startswith("combine"):
            matched = np.any([matcher.partners(latest=False) >= 0 for matcher in matchers], axis=0)
            keep = ~matched if "not" in self.kind else matched
            return Output(first.frame.filter(keep), np.flatnonzero(keep))
        owners: list[Ints] = []
        partners = []
        for matcher in matchers:
            if self.latest:
                latest = matcher.partners(latest=True)
                rows = [np.flatnonzero(latest >= 0), latest[latest >= 0]]
            else:
                matcher.produced = sum(map(len, owners))
                rows = matcher.groups()
            owners.append(rows[0])
            partners.append(matcher.tracks[1].frame[rows[1]])
        names = [track.name for track in tracks[1:]] if len(partners) > 1 else []
        combined = _lists(stack(partners, first.clock, names), np.concatenate(owners), len(first))
        return Output(_grouped([first.frame]).with_columns(combined=combined), np.arange(len(first)))


Engine: TypeAlias = Filter | Deduplicate | Or | Join


def _grouped(members: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Aligned frames as one frame of groups, which have the times of the first."""
    columns = time_columns(members[0].columns)
    times = members[0].select(**columns | {"end": columns.get("end", columns["start"])})
    return times.with_columns(member.to_struct(f"record{n}") for n, member in enumerate(members))


def _lists(records: pl.DataFrame, owners: Ints, size: int) -> pl.Series:
    """For each of `size` owners, the list of its records."""
    owned = pl.DataFrame({"owner": owners, "record": records.to_struct()})
    lists = owned.group_by("owner").agg("record")
    none = pl.Series([[]], dtype=lists["record"].dtype)
    places = np.full(size, lists.height)
    places[lists["owner"].to_numpy()] = np.arange(lists.height)
    return pl.concat([lists["record"], none]).gather(places)


def _data_columns(schema: Mapping[str, object], parent: pl.Expr | None = None) -> list[pl.Expr]:
    """Every column but the times, also inside the records of a group."""
    times = {*time_columns(list(schema)).values(), *(["duration"] if "end" in schema else [])}
    columns = []
    for name, dtype in schema.items():
        column = pl.col(name) if parent is None else parent.struct.field(name)
        if isinstance(dtype, pl.Struct) and name.removeprefix("record").isdigit():
            columns += _data_columns(dtype.to_schema(), column)
        elif name == "combined" and isinstance(dtype, pl.List) and isinstance(dtype.inner, pl.Struct):
            inner = _data_columns(dtype.inner.to_schema(), pl.element())
            columns += [column.list.len(), *(column.list.eval(part) for part in inner)]
        elif name not in times:
            columns.append(column)
    return columns


def _row_limit(max_rows: object) -> int:
    if not isinstance(max_rows, int | float) or not 0 <= max_rows <= 10**15:
        raise DataError(f"max_rows= must be a number from 0 to 10**15; got {max_rows!r}.")
    return int(max_rows)
