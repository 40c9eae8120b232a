"""Short rules to ordinary clauses: and, or, not, for and until, over the helpers of their conditions."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from itertools import accumulate
from typing import NamedTuple

from cerlab.calculus.compile.short.comparisons import Compared, compared
from cerlab.calculus.compile.short.names import Meaning, Names, compared_text, subjects
from cerlab.calculus.compile.short.presence import held_throughout, late, observed, observed_throughout
from cerlab.calculus.compile.short.states import State, absent_though_given, moment, state
from cerlab.calculus.compile.short.writer import Writer, Written, holds_for, pair
from cerlab.calculus.language.parser import normalized, parse
from cerlab.calculus.language.program import Program
from cerlab.calculus.language.short.syntax import Comparison, Daily, Logic, Name, Part, ShortRule, Stretch
from cerlab.calculus.language.terms import Clause, Place

# The helpers by which a rule tells those above it of its late readings.
_HAS_LATE, _IS_UPHELD = "{} has a late reading", "{} is upheld on time"


class Atom(NamedTuple):
    """A condition with no and, or or not in it. It is true where the helper of its `test` has the value `truth`."""

    test: State | Compared
    truth: bool


@dataclass
class Expanded:
    """What an explanation needs of a rule: its `atoms` by their text, and the helpers for its whole conditions.

    Some truths of an atom say that something is absent. `provisos` has for each of those the helper that holds while
    that can be known. `observed` is the helper outside which the whole rule cannot hold, if there is one. `doubts` has,
    for a condition with `for`, the helper that holds while it waits on a late reading.
    """

    reads_input: bool
    atoms: dict[str, Atom] = field(default_factory=dict)
    conditions: dict[Stretch, str] = field(default_factory=dict)
    provisos: dict[tuple[str, bool], str] = field(default_factory=dict)
    doubts: dict[Stretch, str] = field(default_factory=dict)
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
            self._expand(
                _sources_first(short), program_of(clause for clause in clauses if not isinstance(clause, ShortRule))
            )
        self.clauses = [each for clause in clauses for each in self._standing_for(clause)]

    def _expand(self, rules: Sequence[ShortRule], ordinary: Program) -> None:
        writer = Writer(Names(ordinary, rules))
        timed = _timed(rules)
        for rule in rules:
            writer.begin(rule)
            self.rules[rule] = _Rule(writer, self.rules).written(is_timed=rule.name in timed)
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
        rules = [rule for rule in self._written if (rule.place.source, rule.place.text) == (source, text)]
        for rule in reversed(rules):
            begin = line_starts[rule.place.line - 1] + rule.place.column - 1
            comment = "".join(f"% {line}\n" for line in rule.text.split("\n"))
            clauses = "".join(f"{written.text}\n" for written in self._written[rule])
            text = text[:begin] + comment + clauses + text[begin + len(rule.text) :]
        return text


def _sources_first(rules: Sequence[ShortRule]) -> list[ShortRule]:
    """The rules, each after those that it reads."""
    reads = {rule.name: dict[str, Name]() for rule in rules}
    for rule in rules:
        reads[rule.name] |= {name.name: name for name in subjects(rule) if name.name in reads}
    try:
        ranks = {name: rank for rank, name in enumerate(TopologicalSorter(reads).static_order())}
    except CycleError as error:
        loop = error.args[1]
        read, reader = loop[:2]
        raise reads[reader][read].place.error(
            f"{reader} rests on itself ({' <- '.join(reversed(loop))}). "
            "Give it a name that no signal has, and write 'until' to keep an episode going."
        ) from None
    return sorted(rules, key=lambda rule: ranks[rule.name])


def _timed(rules: Sequence[ShortRule]) -> set[str]:
    """The names that some `for` waits on, itself or through other rules. Sources come first among the rules."""
    timed: set[str] = set()
    for rule in reversed(rules):
        for stretch in rule.stretches:
            if stretch.least or rule.name in timed:
                timed |= {atom.name for atom in _atoms(stretch.condition) if isinstance(atom, Name)}
    return timed


def _atoms(part: Part) -> list[Part]:
    return [atom for operand in part.operands for atom in _atoms(operand)] if isinstance(part, Logic) else [part]


class _Rule:
    """Writes the clauses of the writer's rule. Methods add `goals`, and give the variable for their intervals.

    `earlier` has what became of the rules that it may read.
    """

    def __init__(self, writer: Writer, earlier: Mapping[ShortRule, Expanded]) -> None:
        self.writer, self.rule, self.earlier = writer, writer.rule, earlier
        self.expanded = Expanded(bool(writer.records))
        self.goals: list[str] = []

    def written(self, *, is_timed: bool) -> Expanded:
        """It `is_timed` if another rule asks how long it lasts."""
        rule = self.rule
        if self.writer.names.observed_until:
            self.expanded.observed = observed(self.writer)
        for stretch, word in zip(rule.stretches, ("when", "until"), strict=False):
            self.expanded.conditions[stretch] = self.condition(stretch, word)
        result = self.holds(self.continued(rule.when, rule.until)) if rule.until else self.kept(rule.when)
        self.writer.add(rule.place, holds_for(pair(rule.name), result), *self.goals)
        if is_timed:
            self.pass_on_lateness()
        return self.expanded

    @contextmanager
    def clause(self, name: str, place: Place) -> Iterator[None]:
        """Writes a clause of a helper, which holds in the intervals that the last goal in the block gives."""
        outer, self.goals = self.goals, []
        yield
        self.writer.add(place, holds_for(pair(name), f"I{len(self.goals)}"), *self.goals)
        self.goals = outer

    def continued(self, when: Stretch, until: Stretch) -> str:
        """The helper for the episodes of a rule with until. It has one clause, so a monitor can go on from its past."""
        name = self.writer.helper(f"{when.text} until {until.text}", of_rule=True)
        with self.clause(name, self.rule.place):
            begun, ended, judged = self.kept(when), self.kept(until), self.holds(self.judged(until))
            self.giving(f"extend_through({self.without(begun, [ended])}, {self.without(judged, [ended])}, ")
        return name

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

    def define(self, name: str, part: Part, truth: bool, *, waits: bool, on_time: bool = False) -> None:
        """Writes a clause by which a helper holds where a condition has that `truth`."""
        with self.clause(name, part.place):
            result = self.intervals(part, truth, waits, on_time)
            if self.expanded.observed:
                self.combined("intersect_all", [result, self.holds(self.expanded.observed)])

    def kept(self, stretch: Stretch) -> str:
        """The stretches of a condition that last long enough."""
        name = self.expanded.conditions[stretch]
        if not stretch.least:
            return self.holds(name)
        length, binding = self.writer.length(stretch.least, f"Length{len(self.goals) + 1}")
        self.goals += binding
        if not self.lates(stretch.condition):
            return self.giving(f"holdsAtLeast({pair(name)}, {length}, ")
        doubt = self.expanded.doubts[stretch] = self.doubt(stretch.condition)
        return self.giving(f"holdsAtLeast({pair(name)}, {length}, {self.holds(doubt)}, ")

    def doubt(self, condition: Part) -> str:
        """The helper that holds while a reading is late, unless the condition is true without it."""
        name = self.writer.helper(f"{condition.text} is in doubt", of_rule=True)
        with self.clause(name, condition.place):
            waiting = self.combined("union_all", [self.holds(each) for each in self.lates(condition)])
            self.without(waiting, [self.intervals(condition, True, waits=True, on_time=True)])
        return name

    def lates(self, condition: Part) -> list[str]:
        """The helpers that hold while a reading that a condition rests on is late."""
        found = []
        for atom in _atoms(condition):
            test = self.expanded.atoms[atom.text].test
            if isinstance(test, Compared):
                signals = [Name(name, atom.place, name, is_quoted=True) for name in test.heard]
            else:
                signals = [test.subject] if test.heard and isinstance(test.subject, Name) else []
            found += [helper for signal in signals for helper in late(self.writer, signal)]
            if isinstance(atom, Name) and atom.name in self.writer.late_rules:
                found.append(self.writer.helper(_HAS_LATE.format(atom.name)))
        return list(dict.fromkeys(found))

    def pass_on_lateness(self) -> None:
        """Writes when the rule has a late reading, and when readings that are not late would uphold it."""
        rule, writer = self.rule, self.writer
        if not writer.names.is_short(rule.name):
            return
        for helper in [each for stretch in rule.stretches for each in self.lates(stretch.condition)]:
            writer.late_rules.add(rule.name)
            with self.clause(writer.helper(_HAS_LATE.format(rule.name)), rule.place):
                self.holds(helper)
        upheld = writer.helper(_IS_UPHELD.format(rule.name))
        self.define(upheld, rule.when.condition, True, waits=True, on_time=True)
        if rule.until:
            for truth in (True, False):
                self.define(upheld, rule.until.condition, truth, waits=False, on_time=True)

    def intervals(self, part: Part, truth: bool, waits: bool, on_time: bool) -> str:
        """Where a condition has that `truth`. If it `waits`, an absence needs a whole window, and an input's frame.

        With `on_time`, a signal says nothing while its reading is late.
        """
        if isinstance(part, Logic) and part.operator == "not":
            return self.intervals(part.operands[0], not truth, waits, on_time)
        if isinstance(part, Logic):
            needs_all = (part.operator == "and") == truth
            operands = [self.intervals(operand, truth, waits, on_time) for operand in part.operands]
            return self.combined("intersect_all" if needs_all else "union_all", operands)
        atom = self.atom(part, truth)
        self.expanded.atoms.setdefault(part.text, atom)
        found = self.holds(atom.test.helper, atom.truth == truth)
        if on_time and truth and isinstance(part, Name) and part.name in self.writer.late_rules:
            upheld = self.holds(self.writer.helper(_IS_UPHELD.format(part.name)))
            return self.combined("intersect_all", [found, upheld])
        if on_time and (lates := self.lates(part)):
            found = self.without(found, [self.holds(each) for each in lates])
        proviso = self.proviso(atom.test, atom.truth == truth, waits)
        if proviso is None:
            return found
        if waits or (part.text, truth) not in self.expanded.provisos:
            self.expanded.provisos[part.text, truth] = proviso
        return self.combined("intersect_all", [found, self.holds(proviso)])

    def proviso(self, test: State | Compared, truth: bool, waits: bool) -> str | None:
        """The helper that must hold too, if that `truth` of a test says that something is absent."""
        if isinstance(test, Compared):
            window = test.absence(truth)
            if window and self.writer.names.may_be_unknown(window.subject.name):
                decided = self.decided(window.subject, waits)
                return held_throughout(self.writer, decided, window) if waits else decided
            return observed_throughout(self.writer, window) if window and waits else None
        if truth or isinstance(test.subject, Daily):
            return None
        if self.writer.names.may_be_unknown(test.subject.name):
            return self.decided(test.subject, waits)
        is_of_any_form = test.meaning == Meaning("input")
        return absent_though_given(self.writer, test, test.subject) if is_of_any_form and waits else None

    def decided(self, fluent: Name, waits: bool) -> str:
        """The helper that holds while each short rule of a fluent has the readings to say whether it begins.

        Their conditions are judged anew, as the present rule may observe more entities than they do. For another
        fluent, it holds outside what `unknownWhile` names.
        """
        words = f"{fluent.name} is decided" if waits else f"{fluent.name} can be decided"
        is_written = self.writer.has_helper(words)
        name = self.writer.helper(words, of_rule=True)
        if is_written:
            return name
        apart = _Rule(self.writer, self.earlier)  # Those conditions are no atoms of this rule.
        with apart.clause(name, fluent.place):
            judged = []
            for rule in self.writer.names.short_rules(fluent.name):
                is_true = apart.holds(self.earlier[rule].conditions[rule.when])
                is_false = apart.intervals(rule.when.condition, False, waits, on_time=False)
                judged.append(apart.combined("union_all", [is_true, is_false]))
            if doubts := self.writer.names.unknown_while(fluent.name):
                judged.append(apart.without(apart.holds(observed(self.writer)), [*map(apart.holds, doubts)]))
            apart.combined("intersect_all", judged)
        return name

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

    def without(self, whole: str, parts: list[str]) -> str:
        return self.giving(f"relative_complement_all({whole}, [{', '.join(parts)}], ")

    def giving(self, opening: str) -> str:
        """Adds a goal, given up to its last argument, which is a new variable."""
        variable = f"I{len(self.goals) + 1}"
        self.goals.append(f"{opening}{variable})")
        return variable
