"""Which sensor changed last. A door that is left open says little, but that nothing has moved since says much."""

import heapq
from typing import Any

import polars as pl

from cerlab.topk.reads import Entity, Read

LAST_CHANGE = " (last change)"  # After a primitive's name, it makes the name of a stage that its last change fills.


def is_last_change(primitive: str) -> bool:
    """Whether a stage is filled by a sensor's being the last to change, and not by a read in the window."""
    return primitive.endswith(LAST_CHANGE)


def last_changes(reads: pl.DataFrame) -> pl.DataFrame:
    """For reads in ticks, the stretches for which each primitive was its entity's last to change. The last is open."""
    by = ["entity"] if "entity" in reads.columns else []
    edges = pl.concat([reads.select(*by, "primitive", start=edge) for edge in ("time", "end")]).drop_nulls().unique()
    following = pl.col("start").shift(-1)
    moments = edges.select(*by, "start").unique().sort("start")
    moments = moments.with_columns(end=following.over(by) if by else following)
    return edges.join(moments, on=[*by, "start"]).with_columns(pl.col("primitive") + LAST_CHANGE)


class LastChanges:
    """The same as time goes by. A read makes a change when it begins and when it ends; simultaneous ones all count."""

    def __init__(self) -> None:
        self._coming: list[tuple[int, Entity, str, int]] = []  # A heap of times, with each one's read.
        self._latest: dict[Entity, tuple[int, dict[str, int]]] = {}

    def add(self, read: Read) -> None:
        """Note the changes of a read."""
        for time in {read.time, read.end}:
            if time is not None:
                heapq.heappush(self._coming, (time, read.entity, read.primitive + LAST_CHANGE, read.confidence))

    def advance(self, now: int) -> set[Entity]:
        """Take in the changes up to a time in ticks. Gives the entities that had any."""
        entities = set()
        while self._coming and self._coming[0][0] <= now:
            time, entity, name, confidence = heapq.heappop(self._coming)
            entities.add(entity)
            if entity not in self._latest or time > self._latest[entity][0]:
                self._latest[entity] = time, {}
            latest, confidences = self._latest[entity]
            if time == latest:
                confidences[name] = max(confidence, confidences.get(name, 0))
        return entities

    def to_json(self) -> list[Any]:
        """For a checkpoint."""
        return [self._coming, list(self._latest.items())]

    def restore(self, stored: list[Any]) -> None:
        """Takes on what `to_json` gave."""
        coming, latest = stored
        self._coming = [tuple(change) for change in coming]
        self._latest = {entity: tuple(change) for entity, change in latest}

    def of(self, entity: Entity) -> tuple[int, dict[str, int]]:
        """The time of an entity's last change, and the confidence of each stage name that it fills."""
        return self._latest.get(entity, (0, {}))
