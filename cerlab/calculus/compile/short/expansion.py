"""Short rules to ordinary clauses: and, or, not, for and until, over the helpers of their conditions."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from itertools import accumulate
from typing import NamedTuple

from cerlab.calculus.compile.short.comparisons import Compared, compared
from cerlab.calculus.compile.short.names import Names, compared_text, subjects
from cerlab.calculus.compile.short.presence import observed, observed_throughout
from cerlab.calculus.compile.short.states import State, moment, state
from cerlab.calculus.compile.short.writer import Writer, Written, holds_for, pair
from cerlab.calculus.language.parser import normalized, parse
from cerlab.calculus.language.program import Program
from cerlab.calculus.language.short.syntax import Comparison, Daily, Logic, Name, Part, ShortRule, Stretch
from cerlab.calculus.language.terms import Clause


class Atom(NamedTuple):
    """A condition with no and, or or not in it. It is true where the helper of its `test` has the value `truth`."""

    test: State | Compared
    truth: bool


@dataclass
class Expanded:
    """What an explanation needs of a rule: its `atoms` by their text, and the helpers for its whole conditions.

    `waits` has, by the text of a window, the helper that holds once all of it has been observed. `observed` is the
    helper outside which the whole rule cannot hold, if there is one.
    """

    reads_input: bool
    atoms: dict[str, Atom] = field(default_factory=dict)
    conditions: dict[Stretch, str] = field(default_factory=dict)
    waits: dict[str, str] = field(default_factory=dict)
    observed: str | None = None


class Expansion:
    """The ordinary `clauses` of a program, in which those of each short rule stand in its place.

    `rules` has what became of each short rule, and `origins` the short rule of each clause that it expanded to.
    """

    def __init__(self, clauses: Sequence[Clause], program_of: Callable[[Iterable[Clause]], Program]) -> None:
        short = [clause for clause in clauses if isinstance(clause, ShortRule)]
        self.rules: dict[ShortRule, Expanded] = {}
        self.origins: dict[Clause, ShortRule] = {}
        self._written: dict[ShortRule, list[Written]] = {rule: [] for rule in short}
        if short:
            _check_no_cycle(short)
            self._expand(short, program_of(clause for clause in clauses if not isinstance(clause, ShortRule)))
        self.clauses = [each for clause in clauses for each in self._standing_for(clause)]

    def _expand(self, rules: Sequence[ShortRule], ordinary: Program) -> None:
        writer = Writer(Names(ordinary, rules))
        for rule in rules:
            writer.begin(rule)
            self.rules[rule] = _Rule(writer).written()
        for written in writer.written.values():
            self._written[written.rule].append(written)

    def _standing_for(self, clause: Clause) -> Iterator[Clause]:
        """The clauses of a short rule have its text and places, so that errors speak of what the user wrote."""
        if not isinstance(clause, ShortRule):
            yield clause
            return
        for written in self._written[clause]:
            (parsed,) = parse(written.text, at=written.place)
            own = Clause(parsed.head, parsed.body, written.place, clause.text)
            self.origins[own] = clause
            yield own

    def text(self, source: str, text: str) -> str:
        """The text of one source with its short rules as comments, each followed by its clauses."""
        text = normalized(text)
        line_starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
        for rule in reversed([rule for rule in self.rules if (rule.place.source, rule.place.text) == (source, text)]):
            begin = line_starts[rule.place.line - 1] + rule.place.column - 1
            comment = "".join(f"% {line}\n" for line in rule.text.split("\n"))
            clauses = "".join(f"{written.text}\n" for written in self._written[rule])
            text = text[:begin] + comment + clauses + text[begin + len(rule.text) :]
        return text


def _check_no_cycle(rules: Sequence[ShortRule]) -> None:
    reads = {rule.name: dict[str, Name]() for rule in rules}
    for rule in rules:
        reads[rule.name] |= {name.name: name for name in subjects(rule) if name.name in reads}
    try:
        TopologicalSorter(reads).prepare()
    except CycleError as error:
        loop = error.args[1]
        read, reader = loop[:2]
        raise reads[reader][read].place.error(
            f"{reader} rests on itself ({' <- '.join(reversed(loop))}). "
            "Give it a name that no signal has, and write 'until' to keep an episode going."
        ) from None


class _Rule:
    """Writes the clauses of the writer's rule. Methods add `goals`, and give the variable for their intervals."""

    def __init__(self, writer: Writer) -> None:
        self.writer, self.rule, self.expanded = writer, writer.rule, Expanded(bool(writer.records))
        self.goals: list[str] = []

    def written(self) -> Expanded:
        rule = self.rule
        if self.writer.names.observed_until:
            self.expanded.observed = observed(self.writer)
        for stretch, word in zip(rule.stretches, ("when", "until"), strict=False):
            self.expanded.conditions[stretch] = self.condition(stretch, word)
        result = self.kept(rule.when)
        if rule.until:
            ended, judged = self.kept(rule.until), self.holds(self.judged(rule.until))
            begun = self.giving(f"relative_complement_all({result}, [{ended}], ")
            allowed = self.giving(f"relative_complement_all({judged}, [{ended}], ")
            result = self.giving(f"extend_through({begun}, {allowed}, ")
        self.writer.add(rule.place, holds_for(pair(rule.name), result), *self.goals)
        return self.expanded

    def condition(self, stretch: Stretch, word: str) -> str:
        """The helper that holds while a whole condition is true."""
        name = self.writer.helper(f"{word} {stretch.condition.text}", of_rule=True)
        self.define(name, stretch.condition, True, waits=True)
        return name

    def judged(self, stretch: Stretch) -> str:
        """The helper that holds while a condition has the readings to be true or false."""
        condition = stretch.condition
        name = self.writer.helper(f"{condition.text} can be judged", of_rule=True)
        for truth in (True, False):
            self.define(name, condition, truth, waits=False)
        return name

    def define(self, name: str, part: Part, truth: bool, *, waits: bool) -> None:
        """Writes a clause by which a helper holds where a condition has that `truth`."""
        outer, self.goals = self.goals, []
        result = self.intervals(part, truth, waits)
        if self.expanded.observed:
            result = self.combined("intersect_all", [result, self.holds(self.expanded.observed)])
        self.writer.add(part.place, holds_for(pair(name), result), *self.goals)
        self.goals = outer

    def kept(self, stretch: Stretch) -> str:
        """The stretches of a condition that last long enough."""
        name = self.expanded.conditions[stretch]
        if not stretch.least:
            return self.holds(name)
        length, binding = self.writer.length(stretch.least, f"Length{len(self.goals) + 1}")
        self.goals += binding
        return self.giving(f"holdsAtLeast({pair(name)}, {length}, ")

    def intervals(self, part: Part, truth: bool, waits: bool) -> str:
        """Where a condition has that `truth`. If it `waits`, an absence needs a window that was all observed."""
        if isinstance(part, Logic) and part.operator == "not":
            return self.intervals(part.operands[0], not truth, waits)
        if isinstance(part, Logic):
            needs_all = (part.operator == "and") == truth
            operands = [self.intervals(operand, truth, waits) for operand in part.operands]
            return self.combined("intersect_all" if needs_all else "union_all", operands)
        atom = self.atom(part, truth)
        self.expanded.atoms.setdefault(part.text, atom)
        found = self.holds(atom.test.helper, atom.truth == truth)
        if waits and isinstance(atom.test, Compared) and (window := atom.test.absence(truth)):
            waited = self.expanded.waits[window.text] = observed_throughout(self.writer, window)
            return self.combined("intersect_all", [found, self.holds(waited)])
        return found

    def atom(self, part: Part, truth: bool) -> Atom:
        if isinstance(part, Daily):
            return Atom(moment(self.writer, part, truth), True)
        if isinstance(part, Name):
            return Atom(state(self.writer, part, "true", truth), True)
        if not isinstance(part, Comparison):
            raise part.place.error(f"{part.text} is a number, not a condition. Compare it, as in {part.text} > 5.")
        subject, text = part.operands[0], compared_text(part)
        if not (text and isinstance(subject, Name)):
            return Atom(compared(self.writer, part), True)
        affirms = (part.operator == "=") != (text.name == "false")
        value = "true" if text.name == "false" else text.name
        return Atom(state(self.writer, subject, value, affirms == truth), affirms)

    def holds(self, name: str, truth: bool = True) -> str:
        return self.giving(f"holdsFor({pair(name, str(truth).lower())}, ")

    def combined(self, predicate: str, operands: list[str]) -> str:
        return self.giving(f"{predicate}([{', '.join(operands)}], ")

    def giving(self, opening: str) -> str:
        """Adds a goal, given up to its last argument, which is a new variable."""
        variable = f"I{len(self.goals) + 1}"
        self.goals.append(f"{opening}{variable})")
        return variable
