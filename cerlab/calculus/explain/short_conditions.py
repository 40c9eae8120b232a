"""How the conditions of a short rule stood for one entity, in the words of that rule."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from cerlab.calculus.columns import readings
from cerlab.calculus.columns.algebra import PAST
from cerlab.calculus.columns.cells import filled
from cerlab.calculus.columns.rows import TIME
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.compile.plans import Node
from cerlab.calculus.compile.short.comparisons import Compared, Quantity
from cerlab.calculus.compile.short.expansion import Expanded
from cerlab.calculus.compile.short.states import State
from cerlab.calculus.evaluate.run import Run
from cerlab.calculus.explain.attempts import furthest, given, own, starting_with
from cerlab.calculus.explain.why import Interval
from cerlab.calculus.explain.wording import Wording
from cerlab.calculus.language.short.syntax import Logic, Name, Number, Part, Window
from cerlab.calculus.language.terms import Term, show
from cerlab.core.explanation import Explanation, Signal

_READABLE_DIGITS = 6
_ALL_DIGITS = 17  # These tell any two decimals apart.


class Around(NamedTuple):
    """Of a pair's intervals: the last to have ended by a time, the one that holds then, and the next."""

    last: Interval | None
    now: Interval | None
    next: Interval | None


class Conditions:
    """The conditions of one `expanded` rule for one `entity`. A state at a time is that just after its events."""

    def __init__(self, run: Run, words: Wording, expanded: Expanded, entity: int) -> None:
        self.run, self.words, self.expanded, self.entity = run, words, expanded, entity

    def nodes(self, name: str, space: str) -> list[Node]:
        return [node for node in self.run.rules.nodes if (node.name, node.space) == (name, space)]

    def around(self, fluent: str, time: int, value: str = "true") -> Around:
        nodes = self.nodes(fluent, "fluent")
        if not nodes:
            return Around(None, None, None)
        table = own(self.run, nodes, (self.entity, self.run.symbols.cell(value)))
        ended, begun = (int(np.searchsorted(edges, time, "right")) for edges in (table.end, table.start))

        def interval(row: int) -> Interval | None:
            return Interval(int(table.start[row]), int(table.end[row])) if 0 <= row < table.size else None

        return Around(interval(ended - 1), interval(ended) if begun > ended else None, interval(begun))

    def holding(self, fluent: str, time: int, value: str = "true") -> Interval | None:
        return self.around(fluent, time, value).now

    def is_met(self, part: Part, truth: bool, time: int) -> bool:
        """Whether a condition has that `truth`."""
        if isinstance(part, Logic) and part.operator == "not":
            return self.is_met(part.operands[0], not truth, time)
        if isinstance(part, Logic):
            decide = all if part.needs_all(truth) else any
            return decide(self.is_met(operand, truth, time) for operand in part.operands)
        test, affirms = self.expanded.atoms[part.text]
        has_truth = self.holding(test.helper, time, str(affirms == truth).lower())
        return bool(has_truth) and not self.is_unproven(part, truth, time)

    def is_unproven(self, part: Part, truth: bool, time: int) -> bool:
        """Whether that `truth` of an atom says that something is absent, which cannot be known then."""
        proviso = self.expanded.provisos.get((part.text, truth))
        return proviso is not None and not self.holding(proviso, time)

    def deciding(self, part: Part, truth: bool, time: int) -> Iterator[tuple[Part, bool]]:
        """The atoms by which a condition has that `truth` or lacks it, each with the truth that is asked of it."""
        if not isinstance(part, Logic):
            yield part, truth
        elif part.operator == "not":
            yield from self.deciding(part.operands[0], not truth, time)
        else:
            is_met = self.is_met(part, truth, time)
            for operand in part.operands:
                if self.is_met(operand, truth, time) == is_met:
                    yield from self.deciding(operand, truth, time)

    def unobserved(self, time: int) -> str:
        """Why nothing can be said of the entity, if that is so."""
        fluent = self.expanded.observed
        if fluent is None or self.holding(fluent, time):
            return ""
        entity, last = show(self.run.symbols.term(self.entity)), self._last_end(fluent, time)
        if last == PAST:
            return f"{entity} had no record yet" if not self.run.has_forgotten else f"{entity} was not observed"
        return f"{entity} was not observed from {self.words.time(last)}"

    def _last_end(self, fluent: str, time: int) -> int:
        last = self.around(fluent, time).last
        return last.end if last else PAST

    def readings(self, signal: str) -> Table:
        nodes = self.nodes(signal, "event")
        return starting_with(self.run.readings(nodes), (self.entity,)) if nodes else Table.empty(3)

    def reading(self, signal: str, time: int) -> tuple[Term, str] | None:
        """The value and the time of the last reading."""
        table = self.readings(signal)
        (row,), (is_there,) = readings.latest(table, filled(1, self.entity), filled(1, time))
        return (self.run.symbols.term(int(table[1][row])), self.words.time(int(table.time[row]))) if is_there else None

    def silence(self, signal: str, heard: str, time: int) -> str:
        """Why a signal has no reading, if it has none."""
        if self.holding(heard, time):
            return ""
        last, since = self.reading(signal, time), self._last_end(heard, time)
        if last is None:
            return f"{signal} had no reading yet"
        when = f" at {self.words.time(since)}" if since > PAST else ""
        return f"{signal} had no reading: it fell silent{when}, after its reading at {last[1]}"

    def state(self, test: State, time: int) -> str:
        """An event, a signal's state, or a fluent that is not explained by its own rules."""
        subject, held = test.subject, self.holding(test.helper, time)
        form = self.run.form_of(subject.name) if isinstance(subject, Name) and test.meaning.kind == "input" else None
        if isinstance(subject, Name) and test.heard and (form == "signal" or test.meaning.kind == "event"):
            silence, last = self.silence(subject.name, test.heard, time), self.reading(subject.name, time)
            return silence if silence or not last else f"{subject.text} read {show(last[0])} at {last[1]}"
        if test.is_momentary(form):
            told = f"happened at {self.words.time(time)}" if held else "did not happen then"
            return f"{subject.text} {told}"
        if test.meaning.kind == "input" and form is None:
            return f"the data has no {subject.text}"
        words = subject.text if test.value == "true" else f"{subject.text} = {show(test.value, quoted=True)}"
        return f"{words} held {self.words.span(*held)}" if held else f"{words} did not hold"

    def comparison(self, test: Compared, time: int) -> tuple[Explanation, list[Signal]]:
        """Both sides with their values, and the series of a signal that is one of them."""
        for signal, heard in test.heard.items():
            if silence := self.silence(signal, heard, time):
                return Explanation(silence), []
        values = self._values(test, time)
        for quantity in test.quantities.values():
            is_stale = quantity.part.text in test.known and not self.holding(test.known[quantity.part.text], time)
            if is_stale or quantity.variable not in values:
                return Explanation(f"{quantity.part.text} had no value{self._lack(quantity.part)}"), []
        if "Right" not in values:
            return Explanation(f"{test.comparison.text} had no value, as in a division by zero"), []
        sides = dict(zip(test.comparison.operands, (values["Left"], values["Right"]), strict=False))
        reasons = [
            Explanation(text)
            for quantity in test.quantities.values()
            if (text := self._quantity(quantity, values[quantity.variable], time, is_side=quantity.part in sides))
        ]
        return Explanation(self._count(test, sides) or _verdict(test, sides), reasons), list(self._series(test, sides))

    def _values(self, test: Compared, time: int) -> dict[str, float]:
        """The values of the variables in the rule that gives the sides, as far as that gets."""
        plans = [plan for node in self.nodes(test.sides, "event") for plan in node.plans]
        attempts = []
        for plan in plans:
            row = given(self.run, plan, (self.entity,)).binding({TIME: filled(1, time)})
            attempts.append(furthest(self.run, plan, plan.goals, row, skip=1))
        row = max(attempts, key=lambda attempt: attempt.progress).row
        terms = {var.name: self.run.symbols.term(int(row[var][0])) for var in row if row.is_cells(var)}
        return {name: term for name, term in terms.items() if isinstance(term, int | float)}

    def _lack(self, part: Name | Window) -> str:
        if isinstance(part, Name):
            return ""
        if part.function == "usual":
            return f": {part.subject.text} had no reading at this time of day in the {self.length(part.length)} before"
        few = "fewer than two readings" if part.function in ("std", "change") else "no reading"
        return f": {part.subject.text} had {few} in the {self.length(part.length)} before"

    def number(self, length: Number | Name) -> float:
        return length.value if isinstance(length, Number) else self.run.background.params.get(length.name, np.nan)

    def length(self, length: Number | Name) -> str:
        return self.words.length(self.number(length))

    def _quantity(self, quantity: Quantity, value: float, time: int, *, is_side: bool) -> str:
        """What there is to add to the sentence about the sides."""
        part, parameters = quantity.part, self.run.rules.parameters
        if isinstance(part, Name) and quantity.kind == "threshold":
            unit = parameters[part.name].unit if part.name in parameters else ""
            return f"parameter {part.name} is {_short(value)} {unit}".rstrip()
        if isinstance(part, Name) and quantity.kind in ("event", "input") and (last := self.reading(part.name, time)):
            is_news = not is_side or last[1] != self.words.time(time)
            return f"{part.text} read {_short(value)} at {last[1]}" if is_news else ""
        return "" if is_side else f"{part.text} was {_short(value)}"

    def _count(self, test: Compared, sides: dict[Part, float]) -> str:
        if not test.count:
            return ""
        window, relation, limit = test.count
        name, count = window.subject.text, sides[window]
        plural = "s" if count != 1 and name[-1].isalpha() and name[-1] != "s" else ""
        allows_none = (relation.sign, sides[limit]) == ("=", 0)
        wanted = "none allowed" if allows_none else relation.of_count.format(_short(sides[limit]))
        return f"{_short(count)} {name}{plural} in the {self.length(window.length)} before; {wanted}"

    def _series(self, test: Compared, sides: dict[Part, float]) -> Iterator[Signal]:
        for side, other in zip(sides, reversed(sides), strict=True):
            if isinstance(side, Name) and side.name in test.heard:
                _, values, times = self.readings(side.name).columns
                series = {"time": self.run.timing.decode(times), "value": self.run.symbols.decode(values)}
                yield Signal(side.name, pl.DataFrame(series), sides[other])


def _verdict(test: Compared, sides: dict[Part, float]) -> str:
    (left, one), (right, other) = sides.items()
    relation = test.comparison.relation
    digits = _READABLE_DIGITS if one == other or _short(one) != _short(other) else _ALL_DIGITS
    was = "was" if relation.holds(one, other) else "was not"
    return f"{_side(left, _short(one, digits))} {was} {relation.words} {_side(right, _short(other, digits))}"


def _side(part: Part, value: str) -> str:
    """As in "flow 88", "mean(flow, 1h) = 88" or "88"."""
    if not any(isinstance(inner, Name) for inner in part.walk()):
        return part.text
    return f"{part.text} {value}" if isinstance(part, Name) else f"{part.text} = {value}"


def _short(number: float, digits: int = _READABLE_DIGITS) -> str:
    """With all of its whole part, and no more decimals than make up so many digits."""
    rounded = float(f"{number:.{digits}g}") if abs(number) < 10**digits else float(np.rint(number))
    return repr(rounded).removesuffix(".0")
