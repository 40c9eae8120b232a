"""The sliding window: one small table per basic window and entity, merged only where something changed."""

import heapq
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias


class Sighting(NamedTuple):
    """The reads of one primitive: the highest confidence, when it was first reached, and the time in use."""

    confidence: int
    time: int
    micros: int
    reads: tuple[tuple[int, int], ...]  # every (time, confidence), kept only where stage order matters


Entity: TypeAlias = Any  # Text or a whole number, and the same kind throughout a run.
Evidence: TypeAlias = dict[str, Sighting]  # By primitive.


def _note(evidence: Evidence, primitive: str, new: Sighting) -> None:
    old = evidence.get(primitive)
    if old:
        is_better = new.confidence > old.confidence or (new.confidence == old.confidence and new.time < old.time)
        best = new if is_better else old
        new = Sighting(best.confidence, best.time, old.micros + new.micros, old.reads + new.reads)
    evidence[primitive] = new


class Window:
    """The last `width` basic windows. Basic window number s holds the reads in ((s - 1) x step, s x step]."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.closed: int | None = None
        self.evidence: dict[Entity, Evidence] = {}
        self._basic: dict[int, dict[Entity, Evidence]] = {}
        self._waiting: list[int] = []  # a heap of the basic windows not yet closed
        self._live: dict[Entity, dict[int, Evidence]] = {}
        self._changed: set[Entity] = set()

    def add(self, slot: int, entity: Entity, primitive: str, sighting: Sighting) -> None:
        """Note a read. One for a closed basic window still counts in the windows to come that cover it."""
        if self.closed is None or slot > self.closed:
            if slot not in self._basic:
                heapq.heappush(self._waiting, slot)
            _note(self._basic.setdefault(slot, {}).setdefault(entity, {}), primitive, sighting)
        elif slot > self.closed + 1 - self.width:
            _note(self._basic.setdefault(slot, {}).setdefault(entity, {}), primitive, sighting)
            self._enter(slot, entity)

    def slide(self, last: int) -> Iterator[tuple[int, set[Entity]]]:
        """Close basic windows up to `last`, skipping silence. Yields each with the entities whose evidence changed.

        One counts as closed only when the caller comes back for the next, so a failed search can be run again.
        """
        while self._live or self._waiting:
            slot = self.closed + 1 if self._live and self.closed is not None else self._waiting[0]
            if slot > last:
                break
            self.closed = slot - 1
            if self._waiting and self._waiting[0] == slot:
                heapq.heappop(self._waiting)
            for entity in self._basic.get(slot, ()):
                self._enter(slot, entity)
            for entity in self._basic.pop(slot - self.width, ()):
                del self._live[entity][slot - self.width]
                self._changed.add(entity)
            for entity in [entity for entity in self._changed if entity in self._live]:
                self._merge(entity)
            yield slot, self._changed
            self.closed, self._changed = slot, set()
        self.closed = last

    def _enter(self, slot: int, entity: Entity) -> None:
        self._live.setdefault(entity, {})[slot] = self._basic[slot][entity]
        self._changed.add(entity)

    def _merge(self, entity: Entity) -> None:
        merged = self.evidence[entity] = {}
        for table in self._live[entity].values():
            for primitive, sighting in table.items():
                _note(merged, primitive, sighting)
        if not merged:
            del self._live[entity], self.evidence[entity]
