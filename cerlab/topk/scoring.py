"""The exact score of one event for one entity, stage by stage."""

from dataclasses import dataclass
from typing import NamedTuple

from cerlab.topk.columns import SCALE
from cerlab.topk.index import Definition, Stage
from cerlab.topk.window import Evidence

# Scores are rounded to 12 decimals, three fewer than their factors have, so that 1/3 + 1/3 + 1/3 ties with 1.
POINTS = 10**12
_PER_POINT = SCALE * SCALE // POINTS


class Match(NamedTuple):
    """A stage, the read that fills it, and what that adds in units of 1 / SCALE²."""

    stage: Stage
    time: int
    q: int
    amount: int


@dataclass(frozen=True)
class Scoring:
    """Neither option can raise a score above the plain sum, so the search's bounds hold for all."""

    ordered: bool
    durations: bool

    def points(self, definition: Definition, evidence: Evidence) -> int:
        """The score in units of 1 / POINTS; a positive score never rounds to zero."""
        if self.ordered or self.durations:
            total = sum(match.amount for match in self.matches(definition, evidence))
        else:
            total = sum(v * evidence[name].q for _, name, v, _ in definition.stages if name in evidence)
        return total and max(1, (total + _PER_POINT // 2) // _PER_POINT)

    def matches(self, definition: Definition, evidence: Evidence) -> list[Match]:
        seen = [(stage, evidence[stage.primitive]) for stage in definition.stages if stage.primitive in evidence]
        if not self.ordered:
            matches = [self._match(stage, sighting.time, sighting.q, sighting.micros) for stage, sighting in seen]
            return [match for match in matches if match.amount]
        # chains[i] is the heaviest run through the stages so far that uses no read after times[i].
        times = sorted({time for _, sighting in seen for time, _ in sighting.reads})
        chains: list[tuple[int, list[Match]]] = [(0, [])] * len(times)
        for stage, sighting in seen:
            q_at, best = dict(sorted(sighting.reads)), chains[0]
            for i, time in enumerate(times):
                total, chain = chains[i]
                if time in q_at:
                    match = self._match(stage, time, q_at[time], sighting.micros)
                    if match.amount:
                        total, chain = total + match.amount, [*chain, match]
                chains[i] = best = (total, chain) if total > best[0] else best
        return chains[-1][1] if chains else []

    def to_come(self, definition: Definition, matches: list[Match]) -> list[str]:
        """The primitives of the stages not yet filled; in stage order, only those after the last filled one."""
        filled = {match.stage.position for match in matches}
        first = definition.stages.index(matches[-1].stage) if self.ordered else 0
        return [stage.primitive for stage in definition.stages[first:] if stage.position not in filled]

    def _match(self, stage: Stage, time: int, q: int, micros: int) -> Match:
        cut_short = self.durations and micros < stage.micros
        return Match(stage, time, q, stage.v * q * micros // stage.micros if cut_short else stage.v * q)
