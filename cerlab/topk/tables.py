"""Answers and reads as the frames that users get."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import polars as pl

from cerlab.core.time import Clock
from cerlab.topk.columns import SCALE
from cerlab.topk.reads import Read
from cerlab.topk.scoring import POINTS, Scoring
from cerlab.topk.search import Answer
from cerlab.topk.window import Evidence

Row: TypeAlias = tuple[Any, ...]

_EVIDENCE = pl.Struct(
    {
        "position": pl.Int64,
        "primitive": pl.String,
        "time": pl.Int64,
        "confidence": pl.Float64,
        "contribution": pl.Float64,
    }
)


@dataclass(frozen=True)
class Tables:
    """How one ranker's rows are written. With `explain`, a ranking has the columns `evidence` and `to_come`."""

    scoring: Scoring
    explain: bool

    def row(self, rank: int, answer: Answer, evidence: Evidence) -> Row:
        """A row of a ranking, but for its time. `evidence` is that of the answer's entity."""
        row = (rank, answer.entity, answer.definition.name, -answer.minus_points / POINTS)
        if not self.explain:
            return row
        matches = self.scoring.matches(answer.definition, evidence)
        stages = [
            {
                "position": match.stage.position,
                "primitive": match.stage.primitive,
                "time": match.time,
                "confidence": match.confidence / SCALE,
                "contribution": round(match.amount / SCALE**2, 12),
            }
            for match in matches
        ]
        return (*row, stages, self.scoring.to_come(answer.definition, matches))

    def rankings(self, rows: list[Row], clock: Clock, entity: pl.DataType, event: pl.DataType) -> pl.DataFrame:
        """The frame of rows that begin with their time in ticks, given the types of the entities and the events."""
        schema: dict[str, Any] = {
            "time": pl.Int64,
            "rank": pl.Int64,
            "entity": entity,
            "event": pl.String,
            "score": pl.Float64,
        }
        typed = [clock.decode(pl.col("time")), pl.col("event").cast(event)]
        if self.explain:
            schema |= {"evidence": pl.List(_EVIDENCE), "to_come": pl.List(pl.String)}
            typed.append(pl.col("evidence").list.eval(pl.element().struct.with_fields(clock.decode(pl.field("time")))))
        return pl.DataFrame(rows, schema, orient="row").with_columns(typed)


def reads_frame(reads: Iterable[Read], clock: Clock, entity: pl.DataType) -> pl.DataFrame:
    """The `time`, `entity`, `primitive` and `confidence` of some reads."""
    rows = [(read.time, read.entity, read.primitive, read.confidence / SCALE) for read in reads]
    schema: dict[str, Any] = {"time": pl.Int64, "entity": entity, "primitive": pl.String, "confidence": pl.Float64}
    return pl.DataFrame(rows, schema, orient="row").with_columns(clock.decode(pl.col("time")))
