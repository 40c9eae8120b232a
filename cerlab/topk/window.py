"""The sliding window: one small table per basic window and entity, merged only where something changed."""

import heapq
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

from cerlab.topk.changes import LastChanges, a_day
from cerlab.topk.reads import Entity, Grid, Read


class Sighting(NamedTuple):
    """The reads of one primitive: the highest confidence, when it was first reached, and the time in use."""

    confidence: int
    time: int
    micros: int
    reads: tuple[tuple[int, int], ...]  # every (time, confidence), kept only where stage order matters


Evidence: TypeAlias = dict[str, Sighting]  # By primitive.


def _note(evidence: Evidence, primitive: str, new: Sighting) -> None:
    old = evidence.get(primitive)
    if old:
        is_better = new.confidence > old.confidence or (new.confidence == old.confidence and new.time < old.time)
        best = new if is_better else old
        new = Sighting(best.confidence, best.time, old.micros + new.micros, old.reads + new.reads)
    evidence[primitive] = new


class Window:
    """The last `width` basic windows. Basic window number s holds the reads in ((s - 1) x step, s x step].

    A read that lasts is *held* from its first basic window on. In its last it becomes a sighting like any other, and
    so it expires one window after its end. While the window `follows_changes`, an entity's last change is evidence too,
    until `longest_quiet` ticks have passed.
    """

    def __init__(self, grid: Grid, ordered: bool = False, durations: bool = False) -> None:
        self.closed: int | None = None
        self.evidence: dict[Entity, Evidence] = {}
        self.follows_changes = False
        self.longest_quiet: int | None = None
        self.last_changes = LastChanges(a_day(grid.clock))
        self._grid, self._ordered, self._durations = grid, ordered, durations
        self._basic: dict[int, dict[Entity, Evidence]] = {}
        self._waiting: list[int] = []  # a heap of the basic windows not yet closed
        self._live: dict[Entity, dict[int, Evidence]] = {}
        self._changed: set[Entity] = set()
        self._to_hold: dict[int, list[Read]] = {}  # By the basic window from which they are held.
        self._held: dict[Entity, list[Read]] = {}
        self._open: set[tuple[Entity, str, int]] = set()  # The entity, primitive and time of each read with no end yet.

    @property
    def has_open_reads(self) -> bool:
        """Whether some read goes on until further notice."""
        return bool(self._open)

    def is_late(self, read: Read) -> bool:
        """Whether a read tells something new about a closed basic window."""
        if self.closed is None or read.slot > self.closed:
            return False
        if _identity(read) in self._open:
            return read.last_slot is not None and read.last_slot <= self.closed
        return True

    def add(self, read: Read) -> None:
        """Note a read. One for a closed basic window still counts in the windows to come that cover it."""
        if self.follows_changes:
            self.last_changes.add(read)
            if self.is_late(read):
                self._live.setdefault(read.entity, {})  # However old it is, it may be the last change.
        if read.last_slot is None:
            if _identity(read) not in self._open:
                self._open.add(_identity(read))
                self._hold(read)
            return
        if self._open:
            self._open.discard(_identity(read))
        if read.last_slot > read.slot:
            self._hold(read)
        slot = read.last_slot
        if self.closed is None or slot > self.closed:
            self._await(slot)
            _note(self._table(slot, read.entity), read.primitive, self._sighting(read, read.micros))
        elif slot > self.closed + 1 - self._grid.width:
            _note(self._table(slot, read.entity), read.primitive, self._sighting(read, read.micros))
            self._enter(slot, read.entity)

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
            expired = slot - self._grid.width
            for entity in self._basic.pop(expired, ()):
                del self._live[entity][expired]
                self._changed.add(entity)
            self._update_held(slot)
            for entity in self.last_changes.advance(slot * self._grid.step, self.longest_quiet):
                self._live.setdefault(entity, {})
                self._changed.add(entity)
            for entity in [entity for entity in self._changed if entity in self._live]:
                self._merge(entity, slot)
            yield slot, self._changed
            self.closed, self._changed = slot, set()
        self.closed = last

    def to_json(self) -> dict[str, Any]:
        """For a checkpoint. JSON's keys are text, so what is kept by entity or basic window becomes a list of pairs."""
        return {
            "closed": self.closed,
            "evidence": list(self.evidence.items()),
            "last_changes": self.last_changes.to_json(),
            "basic": [(slot, list(tables.items())) for slot, tables in self._basic.items()],
            "waiting": self._waiting,
            "live": [(entity, list(slots)) for entity, slots in self._live.items()],
            "changed": list(self._changed),
            "to_hold": list(self._to_hold.items()),
            "held": list(self._held.items()),
            "open": list(self._open),
        }

    def restore(self, stored: dict[str, Any]) -> None:
        """Takes on what `to_json` gave."""
        self.closed, self._waiting, self._changed = stored["closed"], stored["waiting"], set(stored["changed"])
        self.evidence = _restored(stored["evidence"])
        self.last_changes.restore(stored["last_changes"])
        self._basic = {slot: _restored(tables) for slot, tables in stored["basic"]}
        self._live = {entity: {slot: self._basic[slot][entity] for slot in slots} for entity, slots in stored["live"]}
        self._to_hold = {slot: [Read(*read) for read in reads] for slot, reads in stored["to_hold"]}
        self._held = {entity: [Read(*read) for read in reads] for entity, reads in stored["held"]}
        self._open = {tuple(identity) for identity in stored["open"]}

    def _sighting(self, read: Read, micros: int) -> Sighting:
        trail = ((read.time, read.confidence),) if self._ordered else ()
        return Sighting(read.confidence, read.time, micros, trail)

    def _table(self, slot: int, entity: Entity) -> Evidence:
        return self._basic.setdefault(slot, {}).setdefault(entity, {})

    def _await(self, slot: int) -> None:
        if slot not in self._basic and slot not in self._to_hold:
            heapq.heappush(self._waiting, slot)

    def _hold(self, read: Read) -> None:
        slot = read.slot if self.closed is None else max(read.slot, self.closed + 1)
        self._await(slot)
        self._to_hold.setdefault(slot, []).append(read)

    def _update_held(self, slot: int) -> None:
        for read in self._to_hold.pop(slot, ()):
            self._held.setdefault(read.entity, []).append(read)
            self._live.setdefault(read.entity, {})
            self._changed.add(read.entity)
        for entity, reads in list(self._held.items()):
            going_on = [read for read in reads if self._goes_on(read, slot)]
            if len(going_on) < len(reads) or self._durations:  # The time in use grows at every step.
                self._changed.add(entity)
            if going_on:
                self._held[entity] = going_on
            else:
                del self._held[entity]

    def _goes_on(self, read: Read, slot: int) -> bool:
        return _identity(read) in self._open if read.last_slot is None else read.last_slot > slot

    def _enter(self, slot: int, entity: Entity) -> None:
        self._live.setdefault(entity, {})[slot] = self._basic[slot][entity]
        self._changed.add(entity)

    def _merge(self, entity: Entity, slot: int) -> None:
        merged = self.evidence[entity] = {}
        for table in self._live[entity].values():
            for primitive, sighting in table.items():
                _note(merged, primitive, sighting)
        for read in self._held.get(entity, ()):
            so_far = self._grid.micros(slot * self._grid.step - read.time)
            _note(merged, read.primitive, self._sighting(read, so_far))
        time, confidences = self.last_changes.of(entity)
        for name, confidence in confidences.items():
            merged[name] = Sighting(confidence, time, 0, ((time, confidence),))
        if not merged:
            del self._live[entity], self.evidence[entity]


def _restored(tables: list[Any]) -> dict[Entity, Evidence]:
    return {
        entity: {
            primitive: Sighting(confidence, time, micros, tuple(map(tuple, reads)))
            for primitive, (confidence, time, micros, reads) in evidence.items()
        }
        for entity, evidence in tables
    }


def _identity(read: Read) -> tuple[Entity, str, int]:
    """What the row that gives a read's end shares with the row that began it."""
    return read.entity, read.primitive, read.time
