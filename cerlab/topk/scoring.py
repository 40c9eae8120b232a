"""The exact score of one event for one entity, stage by stage."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias, get_args

from cerlab.core.errors import DataError
from cerlab.topk.changes import is_last_change
from cerlab.topk.columns import SCALE
from cerlab.topk.index import Definition, Stage
from cerlab.topk.window import Evidence, Sighting

Score: TypeAlias = Literal["sum", "min", "max"]

# Scores are rounded to 12 decimals, three fewer than their factors have, so that 1/3 + 1/3 + 1/3 ties with 1.
POINTS = 10**12
_PER_POINT = SCALE * SCALE // POINTS


class Match(NamedTuple):
    """A stage, the read that fills it, and what that adds in units of 1 / SCALE²."""

    stage: Stage
    time: int
    confidence: int
    amount: int


@dataclass(frozen=True)
class Scoring:
    """No option can raise a score above the plain sum, so the search's bounds hold for all."""

    ordered: bool
    durations: bool
    score: str = "sum"

    @staticmethod
    def of(ordered: bool, durations: bool, score: object) -> "Scoring":
        """The scoring for a user's options."""
        if str(score).lower() not in get_args(Score):
            raise DataError(f"score must be 'sum', 'min' or 'max'; got {score!r}.")
        return Scoring(ordered, durations, str(score).lower())

    def points(self, definition: Definition, evidence: Evidence) -> int:
        """The score in units of 1 / POINTS; a positive score never rounds to zero."""
        if self.ordered or self.durations or self.score != "sum":
            total = self._total(definition, self.matches(definition, evidence))
        else:
            total = sum(
                stage.value * evidence[stage.primitive].confidence
                for stage in definition.stages
                if stage.primitive in evidence
            )
        if not total:
            return 0
        return max(1, (total + _PER_POINT // 2) // _PER_POINT)

    def _total(self, definition: Definition, matches: list[Match]) -> int:
        amounts = [match.amount for match in matches]
        if self.score == "min":
            return min(amounts) if len(amounts) == len(definition.stages) else 0
        return max(amounts, default=0) if self.score == "max" else sum(amounts)

    def matches(self, definition: Definition, evidence: Evidence) -> list[Match]:
        """The stages that add to the score, in order, each with its read."""
        seen = [(stage, evidence[stage.primitive]) for stage in definition.stages if stage.primitive in evidence]
        if self.ordered and self.score == "sum":
            return self._heaviest_chain(seen)
        if self.ordered and self.score == "min":
            return self._strongest_chain(seen) or self._heaviest_chain(seen)
        matches = [self._match(stage, sighting.time, sighting.confidence, sighting.micros) for stage, sighting in seen]
        return [match for match in matches if match.amount]

    def _heaviest_chain(self, seen: list[tuple[Stage, Sighting]]) -> list[Match]:
        """Of the sets of stages that were read in stage order, the one that adds most."""
        times = sorted({time for _, sighting in seen for time, _ in sighting.reads})
        # For each time, the total and the matches of the heaviest chain of the stages so far that uses no later read.
        totals = [0] * len(times)
        chains: list[list[Match]] = [[] for _ in times]
        for stage, sighting in seen:
            confidence_at = dict(sorted(sighting.reads))  # Of the reads at one time, the surest comes last.
            best_total, best_chain = totals[0], chains[0]
            for place, time in enumerate(times):
                total, chain = totals[place], chains[place]
                if time in confidence_at:
                    match = self._match(stage, time, confidence_at[time], sighting.micros)
                    if match.amount:
                        total, chain = total + match.amount, [*chain, match]
                if total > best_total:
                    best_total, best_chain = total, chain
                totals[place], chains[place] = best_total, best_chain
        return chains[-1] if chains else []

    def _strongest_chain(self, seen: list[tuple[Stage, Sighting]]) -> list[Match]:
        """Of the ways to fill all these stages in order, the one whose weakest stage is strongest, if there is any."""
        chains: list[list[Match]] = [[]]  # For each read of the latest stage, the strongest chain that ends in it.
        for stage, sighting in seen:
            longer = []
            for time, confidence in sorted(sighting.reads):
                match = self._match(stage, time, confidence, sighting.micros)
                earlier = [chain for chain in chains if not chain or chain[-1].time <= time]
                if earlier and match.amount:
                    longer.append([*max(earlier, key=_weakest), match])
            chains = longer
        return max(chains, key=_weakest, default=[])

    def to_come(self, definition: Definition, matches: list[Match]) -> list[str]:
        """The primitives of the stages not yet filled; in stage order, only those after the last filled one."""
        filled = {match.stage.position for match in matches}
        first = definition.stages.index(matches[-1].stage) if self.ordered and matches else 0
        unfilled = [stage.primitive for stage in definition.stages[first:] if stage.position not in filled]
        return [primitive for primitive in unfilled if not is_last_change(primitive)]

    def _match(self, stage: Stage, time: int, confidence: int, micros: int) -> Match:
        amount = stage.value * confidence
        if self.durations and micros < stage.micros:
            amount = amount * micros // stage.micros
        return Match(stage, time, confidence, amount)


def _weakest(chain: list[Match]) -> int:
    return min((match.amount for match in chain), default=0)
