"""The threshold algorithm over the matrix of entity, stage count and band.

Bounds are floats, and only decide what to read. The ranking and the threshold come from exact probes alone.
"""

import bisect
import heapq
from collections.abc import Iterable
from itertools import count
from typing import NamedTuple

from cerlab.topk.columns import SCALE
from cerlab.topk.index import Band, Definition, Group, Index, InvertedList
from cerlab.topk.reads import Entity
from cerlab.topk.scoring import POINTS, Scoring
from cerlab.topk.window import Evidence


class Answer(NamedTuple):
    """Sorts best first: by falling score, then entity, then event."""

    minus_points: int
    entity: Entity
    event: int
    definition: Definition


class Unopened(NamedTuple):
    """An entity's next band, by its place among the bands, and the entity's confidence in each primitive."""

    place: int
    confidences: dict[int, float]


class Cell:
    """One entity's progress through its lists of one stage count and band, each with the confidence of its read."""

    def __init__(self, entity: Entity, stage_count: int, group: Group, lists: list[tuple[float, InvertedList]]) -> None:
        self.entity, self.stage_count, self.group, self.lists = entity, stage_count, group, lists
        self.cap = group.cap * max([confidence for confidence, _ in lists])
        self.cursors = [0] * len(lists)
        self.highs = [confidence * source.top_value for confidence, source in lists]  # The most that each can give.
        self.partial: dict[int, float] = {}  # For each event that was met, its sum so far.
        self.found: dict[int, int] = {}  # For each such event, one bit for each list in which it has turned up.

    def unseen(self) -> float:
        """The best score of an event not yet met: it lies in no more lists than it has stages."""
        return min(self.cap, sum(sorted(self.highs)[-self.stage_count :]))

    def unseen_stage(self, place: int) -> float:
        """The most that a stage of an event not yet met can give, if it is the event's best, or second best, or so."""
        return min(self.cap, sorted(self.highs)[-place]) if place <= len(self.highs) else 0.0

    def read(self, index: Index, depth: int, floor: float, admit: bool) -> list[int]:
        """Takes a page of the most promising list. Returns the events whose partial sum has reached `floor`.

        Unless told to `admit` them, it passes over events that were not met before.
        """
        best = self.highs.index(max(self.highs))
        confidence, source = self.lists[best]
        page = index.read(source, self.cursors[best], depth)
        self.cursors[best] += len(page)
        _, last_value = page[-1]
        self.highs[best] = confidence * last_value if self.cursors[best] < source.length else 0.0
        partial, found = self.partial, self.found
        bit = 1 << best
        reached = []
        for event, value in page:
            if event in partial:
                total = partial[event] + confidence * value
                found[event] |= bit
            elif admit:
                total = confidence * value
                found[event] = bit
            else:
                continue
            partial[event] = total
            if total >= floor:
                reached.append(event)
        return sorted(reached, key=partial.__getitem__, reverse=True)

    def in_doubt(self, floor: float, probed: set[int], enough: int) -> list[int]:
        """Up to `enough` events that reach `floor` if their other stages lie in the best lists left.

        Those passed over on the way are dropped for good, so all the calls together look at each about once.
        """
        lists = sorted([(high, 1 << number) for number, high in enumerate(self.highs) if high], reverse=True)
        partial, found = self.partial, self.found
        needed: dict[int, float] = {}  # The partial sum that is enough, by the lists in which an event was found.
        doubtful: dict[int, float] = {}
        while partial:
            event, total = partial.popitem()
            bits = found[event]
            if bits not in needed:
                elsewhere = [high for high, bit in lists if not bits & bit]
                stages_left = self.stage_count - bits.bit_count()
                needed[bits] = floor - sum(elsewhere[:stages_left])
            if total >= needed[bits] and event not in probed:
                doubtful[event] = total
                if len(doubtful) == enough:
                    break
        partial.update(doubtful)
        return list(doubtful)


class Search:
    """The k best (entity, event) pairs of one window."""

    def __init__(self, index: Index, scoring: Scoring, evidence: dict[Entity, Evidence], k: int, depth: int) -> None:
        self.index, self.scoring, self.evidence, self.k, self.depth = index, scoring, evidence, k, depth
        self.best: list[Answer] = []
        self._lowest = 0.0  # the lowest floor of any entity
        self._probed: dict[Entity, set[int]] = {entity: set() for entity in evidence}

    def run(self, previous: Iterable[Answer]) -> list[Answer]:
        """`previous` are the last window's answers: most are still good, and they raise the threshold at once."""
        for answer in previous:
            if answer.entity in self.evidence:
                self._score(answer.entity, answer.event, answer.definition)
        started = self._read_until_no_unseen_event_can_win()
        # Under MIN and MAX one stage must reach the threshold alone, so whatever could win has been probed by now.
        if self.scoring.score == "sum":
            for cell in started:
                self._settle(cell)
        return self.best

    def _unseen(self, cell: Cell) -> float:
        """The best score of an event that a cell has not met."""
        if self.scoring.score == "sum":
            return cell.unseen()
        # A catalog without stage counts gives every event the number of all primitives.
        is_counted = cell.stage_count < len(self.index.primitives)
        return cell.unseen_stage(cell.stage_count if self.scoring.score == "min" and is_counted else 1)

    def _floor(self, entity: Entity) -> float:
        """The threshold: just under what rounds to the k-th best score, or just over if the entity would lose a tie."""
        loses_ties = len(self.best) == self.k and entity > self.best[-1].entity
        return self._lowest + 1 / POINTS if loses_ties else self._lowest

    def _read_until_no_unseen_event_can_win(self) -> Iterable[Cell]:
        # The matrix is a heap of (minus the bound, entity, arrival, item), so that the highest bound comes first.
        matrix: list[tuple[float, Entity, int, Cell | Unopened]] = []
        arrivals, bands, known = count(), self.index.bands, self.index.primitives
        started: dict[Cell, None] = {}

        def queue_band(entity: Entity, place: int, confidences: dict[int, float]) -> None:
            """A band waits under its cap, so low bands are never opened."""
            bound = bands[place].cap * max(confidences.values())
            heapq.heappush(matrix, (-bound, entity, next(arrivals), Unopened(place, confidences)))

        for entity, evidence in self.evidence.items():
            confidences = {known[name]: seen.confidence / SCALE for name, seen in evidence.items() if name in known}
            if confidences:
                queue_band(entity, 0, confidences)
        while matrix:
            minus_bound, entity, _, item = heapq.heappop(matrix)
            if -minus_bound < self._lowest:
                break
            if -minus_bound < self._floor(entity):
                continue
            if isinstance(item, Cell):
                self._read(item, admit=True)
                started[item] = None
                cells = [item]
            else:
                cells = self._open(entity, item.confidences, bands[item.place])
                if item.place + 1 < len(bands):
                    queue_band(entity, item.place + 1, item.confidences)
            for cell in cells:
                bound = self._unseen(cell)
                if bound:
                    heapq.heappush(matrix, (-bound, entity, next(arrivals), cell))
        return started

    def _open(self, entity: Entity, confidences: dict[int, float], band: Band) -> list[Cell]:
        by_count: dict[int, list[tuple[float, InvertedList]]] = {}
        for confidence, lists in zip(confidences.values(), self.index.lists(confidences, band.number), strict=True):
            for source in lists:
                by_count.setdefault(source.stage_count, []).append((confidence, source))
        return [Cell(entity, stage_count, band.groups[stage_count], lists) for stage_count, lists in by_count.items()]

    def _settle(self, cell: Cell) -> None:
        """Decide the events that were met: read on until it is cheaper to probe those still in doubt."""
        affordable = int(self.depth / cell.group.mean_stages)
        while cell.cap >= self._floor(cell.entity) and any(cell.highs):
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

    def _score(self, entity: Entity, event: int, definition: Definition) -> None:
        self._probed[entity].add(event)
        points = self.scoring.points(definition, self.evidence[entity])
        if points:
            bisect.insort(self.best, Answer(-points, entity, event, definition))
            del self.best[self.k :]
            if len(self.best) == self.k:
                self._lowest = (-self.best[-1].minus_points - 0.75) / POINTS
