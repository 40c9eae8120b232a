"""Time limits: reading `within=`, `overlap=` and `when=`, and what follows from them."""

import itertools
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import NamedTuple, TypeAlias

import numpy as np

from cerlab.core.errors import DataError, LimitError
from cerlab.core.time import DECIMAL_PLACES, Span
from cerlab.esp.kernels import Mask
from cerlab.esp.timebase import LONGEST, Offset, Timebase, length
from cerlab.esp.track import MOMENTS, Track

Within: TypeAlias = Span | tuple[Span, Span] | None
Overlap: TypeAlias = bool | Span | None

_SIDE = re.compile(r"(?P<moment>start|peak|end)(?P<input>\d{1,4}|x)\s*(?P<offset>(?:[+-][^+-]+)*)")


class Term(NamedTuple):
    """A moment of the record of one input: `end1` is Term("end", 1)."""

    moment: str
    input: int


def start_of(number: int) -> Term:
    """The start of the record of the input with that number."""
    return Term("start", number)


@dataclass(frozen=True)
class Limit:
    """early <= late + slack, or < if strict."""

    early: Term
    late: Term
    slack: Offset = field(default_factory=Offset)
    strict: bool = False

    @property
    def inputs(self) -> set[int]:
        """The one or two inputs that it is about."""
        return {self.early.input, self.late.input}


def from_within(within: Within, inputs: int) -> list[Limit]:
    """Every other start lies within this of input 0's start, or between a pair of offsets from it."""
    if isinstance(within, tuple | list) and len(within) == 2:
        least, most = (Offset.of(span, "within=") for span in within)
    else:
        most = length(0 if within is None else within, "within=")
        least = -most
    limits = []
    for other in range(1, inputs):
        limits.append(Limit(start_of(0), start_of(other), -least))
        limits.append(Limit(start_of(other), start_of(0), most))
    return limits


def from_overlap(overlap: Overlap, inputs: int) -> list[Limit]:
    """Every other record shares an instant with that of input 0, or misses it by no more than a margin."""
    margin = length(0 if overlap is True else overlap, "overlap=")
    limits = []
    for other in range(1, inputs):
        limits.append(Limit(start_of(other), Term("end", 0), margin))
        limits.append(Limit(start_of(0), Term("end", other), margin))
    return limits


def from_when(when: str, inputs: int) -> list[Limit]:
    """The limits in text such as "start1 <= end0 + 2s, endX >= start0"."""
    if not isinstance(when, str):
        raise DataError("when= takes text such as 'start1 <= end0, end1 >= start0'. Expressions go in where=.")
    return [limit for chain in re.split(r"(?i),|\band\b", when) for limit in _from_chain(chain.strip(), inputs)]


def _from_chain(chain: str, inputs: int) -> list[Limit]:
    """The limits in one comparison, or in a chain of them such as "start0 <= start1 <= end0"."""
    parts = re.split(r"(<=|>=|==?|<|>)", chain.lower())
    operands, signs = parts[::2], parts[1::2]
    matches = [_SIDE.fullmatch(operand.strip()) for operand in operands]
    sides = [match for match in matches if match]
    if not signs or len(sides) < len(operands):
        raise DataError(
            f"Cannot read the time condition {chain!r}. Compare two of startN, peakN and endN with "
            "<, <=, =, >= or >, as in 'start1 <= end0 + 2s', and put commas between conditions."
        )
    named = {side["input"] for side in sides}
    if any(int(number) >= inputs for number in named - {"x"}):
        raise DataError(f"{chain!r} names an input that is not there: they are 0 to {inputs - 1}.")
    values_of_x = range(1, inputs) if "x" in named else [1]
    limits = []
    for (left, right), sign in zip(itertools.pairwise(sides), signs, strict=True):
        slack = _offset(right["offset"]) + -_offset(left["offset"])
        for x in values_of_x:
            if sign in ("<", "<=", "=", "=="):
                limits.append(Limit(_term(left, x), _term(right, x), slack, strict=sign == "<"))
            if sign in (">", ">=", "=", "=="):
                limits.append(Limit(_term(right, x), _term(left, x), -slack, strict=sign == ">"))
    return limits


def _term(side: re.Match[str], x: int) -> Term:
    return Term(side["moment"], x if side["input"] == "x" else int(side["input"]))


def _offset(text: str) -> Offset:
    terms = re.findall(r"([+-])([^+-]+)", text)
    return sum((Offset.of(sign + span.strip(), "A time condition's offset") for sign, span in terms), Offset())


def for_pair(limits: Sequence[Limit], other: int) -> list[Limit]:
    """The limits between input 0 and one other, which becomes input 1."""

    def renumbered(term: Term) -> Term:
        return Term(term.moment, 1) if term.input == other else term

    return [
        replace(limit, early=renumbered(limit.early), late=renumbered(limit.late))
        for limit in limits
        if limit.inputs <= {0, other}
    ]


class TimeLimits:
    """Limits in ticks, with all that they imply.

    Attributes:
        slack: For any two terms, `early <= late + slack[early, late]`. It is infinite if nothing bounds them.
        possible: Whether any records could meet the limits.
        terms: Every start, and the other terms that a limit names.
    """

    def __init__(self, limits: Sequence[Limit], inputs: int, to_ticks: Callable[[Offset], Fraction]) -> None:
        terms = [Term(moment, number) for moment in MOMENTS for number in range(inputs)]
        slack: dict[tuple[Term, Term], float] = dict.fromkeys(itertools.product(terms, terms), math.inf)
        for number in range(inputs):
            for early, late in itertools.combinations_with_replacement(MOMENTS, 2):
                slack[Term(early, number), Term(late, number)] = 0
        self._stated = []
        for limit in limits:
            exact = to_ticks(limit.slack)
            ticks = math.ceil(exact) - 1 if limit.strict else math.floor(exact)
            self._stated.append((limit, ticks))
            slack[limit.early, limit.late] = min(slack[limit.early, limit.late], ticks)
        for middle, first, last in itertools.product(terms, repeat=3):  # Floyd and Warshall's shortest paths.
            slack[first, last] = min(slack[first, last], slack[first, middle] + slack[middle, last])
        self.slack = slack
        self.possible = all(slack[term, term] == 0 for term in terms)
        self.terms = {start_of(number) for number in range(inputs)}
        self.terms |= {term for limit in limits for term in (limit.early, limit.late)}

    @staticmethod
    def on(timebase: Timebase, limits: Sequence[Limit], inputs: int) -> "TimeLimits":
        """The limits for tracks of one timebase. Coarse ticks can make sound limits impossible, which is no error."""
        found = TimeLimits(limits, inputs, timebase.ticks)
        if found.possible and any(LONGEST < abs(ticks) < math.inf for ticks in found.slack.values()):
            raise LimitError("A time limit is longer than 2**60 ticks. Shorten it, or use a coarser time unit.")
        return found

    @staticmethod
    def as_written(limits: Sequence[Limit], inputs: int) -> "TimeLimits":
        """The limits before any track is known, to tell whether they are `possible` and which terms they bound."""
        if any(limit.slack.micros for limit in limits) and any(limit.slack.number for limit in limits):
            # Only `unit=` will tell how the numbers compare with the durations.
            limits = [Limit(limit.early, limit.late) for limit in limits]
        return TimeLimits(limits, inputs, lambda offset: offset.micros + offset.number * 10**DECIMAL_PLACES)

    def has_upper_limit(self, other: int) -> bool:
        """Whether a record of input `other` can start too late for one of input 0."""
        return self.slack[start_of(other), Term("end", 0)] < math.inf

    def has_lower_limit(self, other: int) -> bool:
        """Whether a record of input `other` can end too early for one of input 0."""
        return self.slack[start_of(0), Term("end", other)] < math.inf

    def eligible(self, number: int, track: Track) -> Mask:
        """Which records meet the limits on their own times, such as `end1 >= start1 + 2s`."""
        keep = np.full(len(track), self.possible)
        for limit, ticks in self._stated:
            if self.possible and limit.inputs == {number}:
                keep &= track.times[limit.early.moment] <= track.times[limit.late.moment] + min(ticks, LONGEST)
        return keep
