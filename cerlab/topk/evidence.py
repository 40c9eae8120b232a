"""The reads behind one score, as sentences."""

import polars as pl

from cerlab.core.explanation import Explanation, shown, shown_length
from cerlab.topk.beats import clocks, without
from cerlab.topk.changes import LAST_CHANGE, a_day, is_last_change
from cerlab.topk.columns import SCALE, Lengths
from cerlab.topk.index import Index, Stage
from cerlab.topk.reads import Entity, Grid, to_reads
from cerlab.topk.scoring import POINTS, Match, Scoring
from cerlab.topk.search import Search
from cerlab.topk.tables import Row, Tables
from cerlab.topk.window import Window

_MOST_NAMED = 8
_DEPTH = 64  # The rows in each fetch, which change the cost and never the ranking.
_RULES = {"min": "The score is the least share, and needs every stage.", "max": "The score is the greatest share."}


class Moment:
    """One entity's window at the `time` of a ranking. That and the times of the `reads` are in ticks."""

    def __init__(
        self, index: Index, scoring: Scoring, grid: Grid, reads: pl.DataFrame, entity: Entity, time: int
    ) -> None:
        self._index, self._scoring, self._grid, self._entity = index, scoring, grid, entity
        begun = reads.filter(pl.col("time") <= time, entity=entity)
        has_expired = (pl.col("end") <= time - grid.width * grid.step).fill_null(False)
        reporting = clocks(reads.filter(entity=entity), a_day(grid.clock)) if index.has_last_changes else {}
        expired = without(begun.filter(has_expired), reporting)
        ended_last = expired.filter(pl.col("end") == pl.col("end").max())  # That end may still be the last change.
        self._reads = pl.concat([ended_last, begun.filter(~has_expired)])
        if scoring.durations and "duration" in reads.columns:
            self._reads = self._reads.with_columns(Lengths().read(self._reads["duration"], "reads"))
        window, slot = Window(grid, scoring.ordered, scoring.durations), grid.slot(time)
        window.follows_changes = index.has_last_changes
        window.last_changes.beats = reporting
        window.closed = slot - 1  # A read that began hours ago then costs one slide, not one for each step since.
        for read in to_reads(self._reads, grid, scoring.durations):
            window.add(read)
        for _ in window.slide(slot):
            pass
        self._evidence = window.evidence.get(entity, {})

    def ranking(self, k: int) -> list[Row]:
        """The rows of the entity's `k` best events, with their evidence."""
        if not self._evidence:
            return []
        with self._index.aside():
            answers = Search(self._index, self._scoring, {self._entity: self._evidence}, k, _DEPTH).run([])
        tables = Tables(self._scoring, explain=True)
        return [tables.row(place, answer, self._evidence) for place, answer in enumerate(answers, 1)]

    def account(self, event: int) -> tuple[float, list[Explanation]]:
        """The score of the event with that number, and what each of its stages gave or lacked."""
        with self._index.aside():
            (definition,) = self._index.definitions([event])
        matches = self._scoring.matches(definition, self._evidence)
        filled = [match.stage for match in matches]
        unfilled = [stage for stage in definition.stages if stage not in filled]
        lines = [self._about(match) for match in matches]
        lines += [self._about_wasted(stage) for stage in unfilled if stage.primitive in self._evidence]
        unread = [stage.primitive for stage in unfilled if stage.primitive not in self._evidence]
        lacks_change = any(map(is_last_change, unread)) and not any(is_last_change(stage.primitive) for stage in filled)
        unread = [primitive for primitive in unread if not is_last_change(primitive)]
        if unread:
            more = f" and {len(unread) - _MOST_NAMED:,} more" if len(unread) > _MOST_NAMED else ""
            lines.append(f"Not read in the window: {', '.join(unread[:_MOST_NAMED])}{more}.")
        changed = sorted(name.removesuffix(LAST_CHANGE) for name in self._evidence if is_last_change(name))
        if lacks_change and changed:
            lines.append(f"The last change, of {' and '.join(changed)}, gave nothing.")
        if self._scoring.score in _RULES:
            lines.append(_RULES[self._scoring.score])
        return self._scoring.points(definition, self._evidence) / POINTS, [Explanation(line) for line in lines]

    def _about(self, match: Match) -> str:
        stage, clock = match.stage, self._grid.clock
        share = f"{match.amount / SCALE**2:.4g}"
        if is_last_change(stage.primitive):
            sensor = stage.primitive.removesuffix(LAST_CHANGE)
            since = shown(clock, match.time)
            return f"{sensor} gave {share} as the last to change: no sensor has gone on or off since {since}."
        ends = self._reads.filter(primitive=stage.primitive, time=match.time)["end"]
        when = f"at {shown(clock, match.time)}"
        if ends.has_nulls():
            when = f"from {shown(clock, match.time)} on"
        elif max(ends) > match.time:
            when = f"from {shown(clock, match.time)} to {shown(clock, max(ends))}"
        text = f"{stage.primitive} gave {share}: it was read {when}, with confidence {match.confidence / SCALE:.4g}"
        in_use = self._evidence[stage.primitive].micros
        if self._scoring.durations and in_use < stage.micros:
            text += f", and was in use for {self._length(in_use)} of the expected {self._length(stage.micros)}"
        return f"{text}."

    def _about_wasted(self, stage: Stage) -> str:
        was_not_used = self._scoring.durations and stage.micros and not self._evidence[stage.primitive].micros
        cause = "it was in use for no time" if was_not_used else "it was read out of stage order"
        return f"{stage.primitive} gave nothing: {cause}."

    def _length(self, micros: int) -> str:
        return shown_length(self._grid.clock, micros * self._grid.clock.per_unit / 10**6)
