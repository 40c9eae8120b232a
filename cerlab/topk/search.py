"""The threshold algorithm over the matrix of entity, stage count and band.

Bounds are floats, and only decide what to read. The ranking and the threshold come from exact probes alone.
"""

import bisect
import heapq
from collections.abc import Iterable
from itertools import count
from typing import Any, NamedTuple

from cerlab.topk.columns import SCALE
from cerlab.topk.index import Definition, Group, Index, InvertedList
from cerlab.topk.scoring import POINTS, Scoring
from cerlab.topk.window import Evidence


class Answer(NamedTuple):
    """Sorts best first: by falling score, then entity, then event."""

    minus_points: int
    entity: Any
    event: int
    definition: Definition


class Cell:
    """One entity's progress through its lists of one stage count and band."""

    def __init__(self, entity: Any, n: int, group: Group, lists: list[tuple[float, InvertedList]]) -> None:
        self.entity, self.n, self.group, self.lists = entity, n, group, lists
        self.clip = group.cap * max([q for q, _ in lists])
        self.cursors = [0] * len(lists)
        self.highs = [q * source.top_v for q, source in lists]  # the most that each list can still give
        self.partial: dict[int, float] = {}
        self.found: dict[int, int] = {}  # one bit for each list in which the event has turned up

    def unseen(self) -> float:
        """The best score of an event not yet met: it lies in at most n lists."""
        return min(self.clip, sum(sorted(self.highs)[-self.n :]))

    def read(self, index: Index, depth: int, floor: float, admit: bool) -> list[int]:
        """Take a page of the most promising list. Returns the events whose partial sum has reached `floor`."""
        j = self.highs.index(max(self.highs))
        q, source = self.lists[j]
        page = index.read(source, self.cursors[j], depth)
        self.cursors[j] += len(page)
        self.highs[j] = q * page[-1][1] if self.cursors[j] < source.length else 0.0
        partial, found, bit, reached = self.partial, self.found, 1 << j, []
        for event, v in page:
            if event in partial:
                total = partial[event] = partial[event] + q * v
                found[event] |= bit
            elif admit:
                total = partial[event] = q * v
                found[event] = bit
            else:
                continue
            if total >= floor:
                reached.append(event)
        return sorted(reached, key=partial.__getitem__, reverse=True)

    def in_doubt(self, floor: float, probed: set[int], enough: int) -> list[int]:
        """Up to `enough` events that reach `floor` if their other stages lie in the best lists left.

        Those passed over on the way are dropped for good, so all the calls together look at each about once.
        """
        lists = sorted([(high, 1 << j) for j, high in enumerate(self.highs) if high], reverse=True)
        partial, found = self.partial, self.found
        need: dict[int, float] = {}
        doubtful: dict[int, float] = {}
        while partial:
            event, total = partial.popitem()
            bits = found[event]
            if bits not in need:
                need[bits] = floor - sum([high for high, bit in lists if not bits & bit][: self.n - bits.bit_count()])
            if total >= need[bits] and event not in probed:
                doubtful[event] = total
                if len(doubtful) == enough:
                    break
        partial.update(doubtful)
        return list(doubtful)


class Search:
    """The k best (entity, event) pairs of one window."""

    def __init__(self, index: Index, scoring: Scoring, evidence: dict[Any, Evidence], k: int, depth: int) -> None:
        self.index, self.scoring, self.evidence, self.k, self.depth = index, scoring, evidence, k, depth
        self.best: list[Answer] = []
        self._lowest = 0.0  # the lowest floor of any entity
        self._probed: dict[Any, set[int]] = {entity: set() for entity in evidence}

    def run(self, previous: Iterable[Answer]) -> list[Answer]:
        """`previous` are the last window's answers: most are still good, and they raise the threshold at once."""
        for answer in previous:
            if answer.entity in self.evidence:
                self._score(answer.entity, answer.event, answer.definition)
        for cell in self._read_until_no_unseen_event_can_win():
            self._settle(cell)
        return self.best

    def _floor(self, entity: Any) -> float:
        """The threshold: just under what rounds to the k-th best score, or just over if the entity would lose a tie."""
        loses_ties = len(self.best) == self.k and entity > self.best[-1].entity
        return self._lowest + loses_ties / POINTS

    def _read_until_no_unseen_event_can_win(self) -> Iterable[Cell]:
        # The matrix is a heap. An entity's next band waits in it under its cap, so low bands are never opened.
        matrix: list[tuple[float, Any, int, Cell | tuple[dict[int, float], int]]] = []
        started: dict[Cell, None] = {}
        order, bands, known = count(), self.index.bands, self.index.primitives
        for entity, evidence in self.evidence.items():
            if qs := {known[name]: seen.q / SCALE for name, seen in evidence.items() if name in known}:
                heapq.heappush(matrix, (-bands[0][0] * max(qs.values()), entity, next(order), (qs, 0)))
        while matrix and -matrix[0][0] >= self._lowest:
            minus_bound, entity, _, item = heapq.heappop(matrix)
            if -minus_bound < self._floor(entity):
                continue
            if isinstance(item, Cell):
                self._read(item, admit=True)
                started[item] = None
                cells = [item]
            else:
                qs, level = item
                cells = self._open(entity, qs, *bands[level][1:])
                if level + 1 < len(bands):
                    bound = bands[level + 1][0] * max(qs.values())
                    heapq.heappush(matrix, (-bound, entity, next(order), (qs, level + 1)))
            for cell in cells:
                if bound := cell.unseen():
                    heapq.heappush(matrix, (-bound, entity, next(order), cell))
        return started

    def _open(self, entity: Any, qs: dict[int, float], band: int, groups: dict[int, Group]) -> list[Cell]:
        by_count: dict[int, list[tuple[float, InvertedList]]] = {}
        for q, lists in zip(qs.values(), self.index.lists(qs, band), strict=True):
            for source in lists:
                by_count.setdefault(source.n, []).append((q, source))
        return [Cell(entity, n, groups[n], lists) for n, lists in by_count.items()]

    def _settle(self, cell: Cell) -> None:
        """Decide the events that were met: read on until it is cheaper to probe those still in doubt."""
        affordable = int(self.depth / cell.group.mean_stages)
        while cell.clip >= self._floor(cell.entity) and any(cell.highs):
            doubtful = cell.in_doubt(self._floor(cell.entity), self._probed[cell.entity], affordable + 1)
            if len(doubtful) <= affordable:
                for event, definition in zip(doubtful, self.index.definitions(doubtful), strict=True):
                    self._score(cell.entity, event, definition)
                return
            self._read(cell, admit=False)

    def _read(self, cell: Cell, admit: bool) -> None:
        for event in cell.read(self.index, self.depth, self._floor(cell.entity), admit):
            if cell.partial[event] >= self._floor(cell.entity) and event not in self._probed[cell.entity]:
                self._score(cell.entity, event, self.index.definitions([event])[0])

    def _score(self, entity: Any, event: int, definition: Definition) -> None:
        self._probed[entity].add(event)
        if points := self.scoring.points(definition, self.evidence[entity]):
            bisect.insort(self.best, Answer(-points, entity, event, definition))
            del self.best[self.k :]
            if len(self.best) == self.k:
                self._lowest = (-self.best[-1].minus_points - 0.75) / POINTS
