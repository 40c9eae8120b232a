"""Time conditions: reading `within=` and `when=`, and what follows from them."""

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from cerlab.core.errors import DataError, LimitError
from cerlab.esp.clock import LONGEST, Clock, Ints, Offset, Span, length
from cerlab.esp.track import MOMENTS, Track

Within: TypeAlias = Span | tuple[Span, Span] | None
Term: TypeAlias = tuple[str, int]  # ("end", 1) is the end of input 1's record.

_SIDE = re.compile(r"(start|peak|end)(\d{1,4}|x)\s*((?:[+-][^+-]+)*)")


@dataclass(frozen=True)
class Limit:
    """early <= late + slack, or < if strict."""

    early: Term
    late: Term
    slack: Offset = field(default_factory=Offset)
    strict: bool = False


def from_within(within: Within, inputs: int) -> list[Limit]:
    """Every other start lies within this of input 0's start, or between a pair of offsets from it."""
    if isinstance(within, tuple | list) and len(within) == 2:
        least, most = (Offset.of(span, "within=") for span in within)
    else:
        most = length(0 if within is None else within, "within=")
        least = -most
    starts = [("start", other) for other in range(1, inputs)]
    return [
        limit for start in starts for limit in (Limit(("start", 0), start, -least), Limit(start, ("start", 0), most))
    ]


def from_when(when: str, inputs: int) -> list[Limit]:
    """The limits in text such as "start1 <= end0 + 2s, endX >= start0"."""
    if not isinstance(when, str):
        raise DataError("when= takes text such as 'start1 <= end0, end1 >= start0'. Expressions go in where=.")
    limits = []
    for comparison in re.split(r"(?i),|\band\b", when):
        parts = re.split(r"(<=|>=|==?|<|>)", comparison.lower())
        sides = [side for part in parts[::2] if (side := _SIDE.fullmatch(part.strip()))]
        if not 2 <= len(sides) == len(parts[::2]):
            raise DataError(
                f"Cannot read the time condition {comparison.strip()!r}. Compare two of startN, peakN and endN with "
                "<, <=, =, >= or >, as in 'start1 <= end0 + 2s', and put commas between conditions."
            )
        if any(side[2] != "x" and int(side[2]) >= inputs for side in sides):
            raise DataError(f"{comparison.strip()!r} names an input that is not there: they are 0 to {inputs - 1}.")
        others = range(1, inputs if any(side[2] == "x" for side in sides) else 2)
        for (pair, sign), each in itertools.product(zip(itertools.pairwise(sides), parts[1::2], strict=True), others):
            left, right = ((side[1], each if side[2] == "x" else int(side[2])) for side in pair)
            slack = _offset(pair[1][3]) + -_offset(pair[0][3])
            if ">" not in sign:
                limits.append(Limit(left, right, slack, strict=sign == "<"))
            if "<" not in sign:
                limits.append(Limit(right, left, -slack, strict=sign == ">"))
    return limits


def _offset(text: str) -> Offset:
    terms = re.findall(r"([+-])([^+-]+)", text)
    return sum((Offset.of(sign + span.strip(), "A time condition's offset") for sign, span in terms), Offset())


def for_pair(limits: Sequence[Limit], other: int) -> list[Limit]:
    """The limits between input 0 and one other, which becomes input 1."""
    return [
        Limit((one.early[0], min(one.early[1], 1)), (one.late[0], min(one.late[1], 1)), one.slack, one.strict)
        for one in limits
        if {one.early[1], one.late[1]} <= {0, other}
    ]


class Window:
    """Limits in ticks, with all that they imply: `early <= late + slack[early, late]`, infinite if nothing does."""

    def __init__(self, limits: Sequence[Limit], inputs: int, clock: Clock) -> None:
        terms = list(itertools.product(MOMENTS, range(inputs)))
        slack: dict[tuple[Term, Term], float] = dict.fromkeys(itertools.product(terms, terms), math.inf)
        for number in range(inputs):
            for early, late in itertools.combinations_with_replacement(MOMENTS, 2):
                slack[(early, number), (late, number)] = 0
        self.stated = []
        for limit in limits:
            exact = clock.ticks(limit.slack)
            ticks = math.ceil(exact) - 1 if limit.strict else math.floor(exact)
            self.stated.append((limit.early, limit.late, ticks))
            slack[limit.early, limit.late] = min(slack[limit.early, limit.late], ticks)
        for middle, first, last in itertools.product(terms, repeat=3):
            slack[first, last] = min(slack[first, last], slack[first, middle] + slack[middle, last])
        # Rounding to coarse ticks can empty a sound window, so this is a fact about the clock and no error.
        self.possible = all(slack[term, term] == 0 for term in terms)
        if self.possible and any(LONGEST < abs(ticks) < math.inf for ticks in slack.values()):
            raise LimitError("A time limit is longer than 2**60 ticks. Shorten it, or use a coarser time unit.")
        self.slack = slack
        self.terms = {("start", number) for number in range(inputs)}
        self.terms |= {term for limit in limits for term in (limit.early, limit.late)}

    def has_upper_limit(self, other: int) -> bool:
        return self.slack[("start", other), ("end", 0)] < math.inf

    def has_lower_limit(self, other: int) -> bool:
        return self.slack[("start", 0), ("end", other)] < math.inf

    def eligible(self, number: int, track: Track) -> Ints:
        """The rows that meet the limits on their own times, such as `end1 >= start1 + 2s`."""
        keep = np.full(len(track), self.possible)
        for early, late, ticks in self.stated:
            if early[1] == late[1] == number and self.possible:
                keep &= track.times[early[0]] <= track.times[late[0]] + min(ticks, LONGEST)
        return np.flatnonzero(keep)
