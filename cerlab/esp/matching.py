"""Which records go together: row numbers in, row numbers out."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from cerlab.core.errors import DataError, LimitError
from cerlab.core.intervals import Ints
from cerlab.core.threads import in_parallel
from cerlab.esp import kernels
from cerlab.esp.kernels import Mask, RowNumbers
from cerlab.esp.limits import Term, TimeLimits, start_of
from cerlab.esp.predicates import Predicate
from cerlab.esp.search import Index, Search, batches, box_for, subset
from cerlab.esp.track import Track

MAX_ROWS = 50_000_000


def row_limit(max_rows: object) -> int:
    """A user's `max_rows=`, checked."""
    if not isinstance(max_rows, int | float) or not 0 <= max_rows <= 10**15:
        raise DataError(f"max_rows= must be a number from 0 to 10**15; got {max_rows!r}.")
    return int(max_rows)


def _at(values: Ints, groups: dict[int, Ints], number: int) -> Ints:
    """A column of input `number`, for each partial group. Only in groups of several records can a row repeat."""
    return subset(values, groups[number]) if len(groups) == 1 else values[groups[number]]


class Matcher:
    """The groups of one record per track that share a key, meet the time limits and pass a predicate."""

    def __init__(
        self, tracks: Sequence[Track], keys: Sequence[Ints], limits: TimeLimits, test: Predicate | None, max_rows: int
    ) -> None:
        self.tracks, self.keys, self.limits, self.test, self.max_rows = tracks, keys, limits, test, max_rows
        self.indexes = [Index(track, keys[n], limits.eligible(n, track)) for n, track in enumerate(tracks)]
        self.max_tested = int(max(max_rows, MAX_ROWS) * (test.allowance if test else 10))
        self.tested = self.produced = 0

    def groups(self) -> list[Ints]:
        """For each track, its row in every group, in order of the groups."""
        return [np.concatenate(column, dtype=np.int64) for column in zip(*self.parts(), strict=True)]

    def parts(self) -> Sequence[Sequence[RowNumbers]]:
        """The same in one or more parts, each with some of the groups."""
        inputs = len(self.tracks)
        nothing = [[np.empty(0, np.int64)] * inputs]
        if not self.limits.possible:
            return nothing
        if inputs > 2:
            self._drop_dead_ends()
        elif self.test is None and (parts := self._pairs_by_block()):
            return parts
        return list(self._extend([self.indexes[0].rows()], 1)) or nothing  # This also refuses, with the whole size.

    def _pairs_by_block(self) -> Sequence[Sequence[RowNumbers]]:
        """The pairs of two tracks, found with little memory. If there are too many it gives no part at all."""
        sizes = [self.produced]

        def pairs(block: slice) -> list[RowNumbers]:
            if sum(sizes) > self.max_rows:
                return []
            rows = self.indexes[0].rows(block)
            search = self._search(1, {0: rows})
            counts = search.count(search.probes, budget=self.max_rows)
            sizes.append(int(counts.sum()))
            if sum(sizes) > self.max_rows:
                return []
            probes, partners = search.pairs(search.probes, counts)
            return [rows[probes].astype(np.uint32), partners.astype(np.uint32)]  # As Polars numbers its rows.

        parts = in_parallel(pairs, self.indexes[1].blocks(self.tracks[0]))
        return parts if all(parts) else []

    def has_partner(self) -> Mask:
        """Which records of the first of two tracks have a partner."""
        if self.test is not None:
            return self.partners(latest=False) >= 0
        return self._has_candidate(0, 1)

    def partners(self, *, latest: bool) -> Ints:
        """For each record of the first of two tracks, the row of a partner, or of the latest one; else -1."""
        found = np.full(len(self.tracks[0]), -1)
        rows = self.indexes[0].rows()
        if not len(rows):
            return found
        search = self._search(1, {0: rows}, "start" if latest else None)
        if self.test is None:
            probes, partners = search.pairs(search.probes, search.count(search.probes, cap=1), cap=1)
            found[rows[probes]] = partners
            return found
        # Look back in doubling steps, so that a record which finds a partner early costs no more tests.
        floor, undecided, step = search.first, search.probes, 2
        while len(undecided):
            search.first = np.maximum(floor, search.stop - step)
            counts = search.count(undecided)
            self._spend(int(counts.sum()))
            for batch in batches(counts):
                probes, partners = search.pairs(undecided[batch], counts[batch])
                passed = self.test(self.tracks, [rows[probes], partners])
                np.maximum.at(found, rows[probes[passed]], partners[passed])
            undecided = undecided[(found[rows[undecided]] < 0) & (search.first > floor)[undecided]]
            search.stop, step = search.first, step * 4
        return found

    def originals(self, settled: int) -> Mask:
        """Which records of a track matched with itself repeat no earlier kept one. The first `settled` are kept."""
        assert self.test is not None
        keep = np.ones(len(self.tracks[0]), np.bool_)
        search = self._search(1, {0: self.indexes[0].rows()})
        search.first = np.empty_like(search.first)
        search.first[search.ordered.order] = np.arange(1, len(keep) + 1)
        counts = search.count(search.probes)
        for batch in batches(counts):
            probes = search.probes[batch][keep[batch]]
            if not len(probes):
                continue
            earlier, later = search.pairs(probes, counts[probes])
            self._spend(len(later))
            undecided = keep[later] & (later >= settled)
            earlier, later = earlier[undecided], later[undecided]
            same = self.test(self.tracks, [earlier, later], dropping=True)
            kernels.drop_duplicates(keep, earlier[same], later[same])
        return keep

    def _times(self, rows: dict[int, Ints]) -> dict[Term, Ints]:
        """The ticks of each term that is known, given the rows of some inputs."""
        known = [term for term in self.limits.terms if term.input in rows]
        return {term: _at(self.tracks[term.input].times[term.moment], rows, term.input) for term in known}

    def _search(self, number: int, rows: dict[int, Ints], axis: str | None = None) -> Search:
        first = next(iter(rows))
        box = box_for(self.limits, number, self._times(rows))
        return Search(self.indexes[number], _at(self.keys[first], rows, first), box, axis)

    def _has_candidate(self, number: int, other: int) -> Mask:
        """Which records of track `number` are eligible, and have a record of track `other` in time."""
        found = np.zeros(len(self.tracks[number]), np.bool_)

        def look(block: slice) -> None:
            rows = self.indexes[number].rows(block)
            if len(rows):
                search = self._search(other, {number: rows})
                found[rows] = search.count(search.probes, cap=1) > 0

        in_parallel(look, self.indexes[other].blocks(self.tracks[number]))
        return found

    def _drop_dead_ends(self) -> None:
        """Forget the records that have no partner in some later track."""
        for number in reversed(range(len(self.tracks) - 1)):
            for later in range(number + 1, len(self.tracks)):
                self.indexes[number] = Index(self.tracks[number], self.keys[number], self._has_candidate(number, later))

    def _next_records(self, rows: list[Ints]) -> Search:
        """The candidates to extend each partial group, leaving out those that start too late for the tracks to come."""
        groups = dict(enumerate(rows))
        known, keys = self._times(groups), _at(self.keys[0], groups, 0)
        latest: dict[Term, Ints] = {}
        for number in reversed(range(len(rows), len(self.tracks))):
            box = box_for(self.limits, number, known)
            for term, start in latest.items():
                slack = self.limits.slack[start_of(number), term]
                if slack < math.inf:
                    np.minimum(box["start"].high, start + int(slack), out=box["start"].high)
            search = Search(self.indexes[number], keys, box, "start" if number > len(rows) else None)
            if number > len(rows) and len(search.ordered.ticks):
                # A group with no candidate here is lost anyway, so the stray bound that it gets does no harm.
                latest[start_of(number)] = search.ordered.ticks[search.stop - 1]
        return search

    def _extend(self, rows: list[Ints], scale: float) -> Iterator[list[Ints]]:
        """Complete partial groups, a batch at a time. They are about one in `scale` of all that there are."""
        search = self._next_records(rows)
        last = len(rows) + 1 == len(self.tracks)
        budget = self.max_rows if last and self.test is None else self.max_tested
        counts = search.count(search.probes, budget=budget)
        size, exact = search.size(counts, budget)
        if last and self.test is None:
            self._produce(size, scale, exact)
            probes, partners = search.pairs(search.probes, counts)
            yield [*(column[probes] for column in rows), partners]
            return
        if last or size > counts.sum():
            self._spend(size)
        for batch in batches(counts):
            probes, partners = search.pairs(search.probes[batch], counts[batch])
            longer = [*(column[probes] for column in rows), partners]
            share = scale * size / len(probes)
            if last and self.test is not None:
                passed = self.test(self.tracks, longer)
                self._produce(int(passed.sum()), share, exact)
                yield [column[passed] for column in longer]
            else:
                self._spend(len(probes))
                yield from self._extend(longer, share)

    def _produce(self, count: int, scale: float, exact: bool) -> None:
        self.produced += count
        if self.produced > self.max_rows:
            size = f"{self.produced:,}" if exact and scale == 1 else f"about {max(self.produced, count * scale):,.0f}"
            raise LimitError(
                f"The join would give {size} matches; the limit is {self.max_rows:,}. "
                "Narrow the time limits, add a key with by=, or raise max_rows=."
            )

    def _spend(self, count: int) -> None:
        self.tested += count
        if self.tested > self.max_tested:
            raise LimitError(
                f"The join would have to test {self.tested:,} candidates or more; the limit is {self.max_tested:,}. "
                "Narrow the time limits, move equalities into by=, or raise max_rows=."
            )
