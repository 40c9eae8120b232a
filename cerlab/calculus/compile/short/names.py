"""What the names in short rules stand for, as far as the rest of the rules tell."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Literal, NamedTuple, TypeAlias

from cerlab.calculus.compile.drafts import Drafter
from cerlab.calculus.compile.plans import PRODUCING, Plan, Space, lookups
from cerlab.calculus.language.advice import misspelt, suggest
from cerlab.calculus.language.parameters import THRESHOLD
from cerlab.calculus.language.program import Program, fluent_pattern, is_pair
from cerlab.calculus.language.short.syntax import CALENDAR, Comparison, Name, Part, ShortRule
from cerlab.calculus.language.terms import Clause, Place, Signature, Term, arguments, show

# An "input" is a name of which the rules say nothing more. Its frame shows whether it is a signal, event or fluent.
Kind: TypeAlias = Literal["threshold", "calendar", "fact", "fluent", "event", "input"]


class Meaning(NamedTuple):
    """`arity` counts the entity too. An input has one only if a rule gives it arguments, and is then no signal."""

    kind: Kind
    arity: int = 0


class Record(NamedTuple):
    """An input whose first argument is the entity."""

    name: str
    meaning: Meaning


class Names:
    """The names of a program, and the declarations that bear on its short rules."""

    def __init__(self, program: Program, rules: Iterable[ShortRule]) -> None:
        self._program = program
        self._rules: dict[str, list[ShortRule]] = defaultdict(list)
        for rule in rules:
            self._rules[rule.name].append(rule)
        drafter = Drafter(program)
        plans = [plan for clause in program.rules for plan in drafter.drafts(clause)]
        self._plans: dict[str, list[Plan]] = defaultdict(list)
        for plan in plans:
            if plan.role in PRODUCING:
                self._plans[plan.name].append(plan)
        self.thresholds = {show(arguments(each.head)[0]): each for each in program.definitions.get(THRESHOLD, [])}
        self._declared = [fluent_pattern(pair, Place()) for pair in program.declared if is_pair(pair)]
        # Of two meanings for a name, the later one here wins.
        read = [(goal.space, goal.signature) for plan in plans for goal in lookups(plan.goals) if goal.space != "fact"]
        signals = [show(arguments(clause.head)[0]) for clause in program.definitions.get(("maxSilence", 2), [])]
        timed: list[tuple[Space, Signature]] = [
            *(("event", (name, 2)) for name in signals),
            *(("fluent", (name, len(patterns) - 1)) for name, patterns in self._declared),
            *read,
            *((plan.space, plan.signature) for own in self._plans.values() for plan in own),
            *(("fluent", (name, 1)) for name in self._rules),
        ]
        facts = sorted({*program.definitions, *program.dynamic})
        named = [name for rule in chain(*self._rules.values()) for name in subjects(rule)]
        self._meanings = {
            **{name.name: Meaning("input", 1 + len(name.args)) for name in named if name.args},
            **{name: Meaning("fact", arity) for name, arity in facts if arity == 1},
            **{name: Meaning(space, arity) for space, (name, arity) in timed},
            **dict.fromkeys(self.thresholds, Meaning("threshold")),
            **{name: Meaning("fact", arity) for name, arity in facts if arity == 2 and not self.is_defined(name)},
        }
        self.observed_from = [self._event(clause) for clause in program.definitions.get(("observedFrom", 1), [])]
        self.observed_until = [self._event(clause) for clause in program.definitions.get(("observedUntil", 1), [])]
        self.observed_states = {self._event(each).name for each in program.definitions.get(("observedState", 1), [])}

    def is_defined(self, name: str) -> bool:
        """Whether rules give this fluent or event, and not the data."""
        return name in self._rules or name in self._plans

    def is_short(self, name: str) -> bool:
        """Whether short rules alone give this fluent."""
        return name in self._rules and name not in self._plans

    def short_rules(self, name: str) -> list[ShortRule]:
        """Those that give this fluent."""
        return self._rules.get(name, [])

    def meaning(self, name: Name) -> Meaning:
        if name.name in CALENDAR and not name.is_quoted:
            return Meaning("calendar")
        if name.name not in self._meanings:
            self._check_spelling(name)
        return self._meanings.get(name.name, Meaning("input"))

    def _check_spelling(self, name: Name) -> None:
        if not name.is_quoted and (meant := misspelt(name.name, [*self.thresholds, *CALENDAR])):
            raise name.place.error(
                f"There is no threshold {name.name}. Did you mean {meant!r}? If it is in the data, write '{name.name}'."
            )

    def hint(self, name: Name) -> str:
        """A question to append to a message, if a threshold has nearly that name."""
        return suggest(name.name, self.thresholds)

    def has_own_false(self, name: str) -> bool:
        """Whether an input fluent is declared with the value false, and so is unknown where it has no value."""
        is_declared = any(other == name and patterns[-1] == "false" for other, patterns in self._declared)
        return is_declared and not self.is_defined(name)

    def may_be_unknown(self, fluent: str) -> bool:
        """Whether short rules or a declaration say when this fluent cannot be judged."""
        return bool(self.short_rules(fluent) or self.unknown_while(fluent))

    def unknown_while(self, fluent: str) -> list[str]:
        """The fluents during which, by `unknownWhile`, this one is not false."""
        found = []
        for clause in self._program.definitions.get(("unknownWhile", 2), []):
            name, doubt = arguments(clause.head)
            if not (isinstance(name, str) and isinstance(doubt, str)):
                raise clause.place.error("Write unknownWhile(storm, meterOff), with the names of two fluents.")
            if name == fluent:
                found.append(doubt)
        return found

    def silence_limit(self, signal: str) -> Term | None:
        """What `maxSilence` says of a signal: a number or a threshold's name. None leaves it to the rhythm."""
        facts = self._program.definitions
        own = [clause for clause in facts.get(("maxSilence", 2), []) if arguments(clause.head)[0] == signal]
        given = own or facts.get(("maxSilence", 1), [])
        if given[1:]:
            raise given[1].place.error(f"maxSilence is given twice for {signal}. Keep one.")
        if not given:
            return None
        limit = arguments(given[0].head)[-1]
        if not (limit in self.thresholds or (isinstance(limit, int | float) and limit > 0)):
            raise given[0].place.error("Write maxSilence(flow, 10m), with a duration, a threshold's name or inf.")
        return limit

    def _event(self, clause: Clause) -> Record:
        (name,) = arguments(clause.head)
        if not isinstance(name, str):
            raise clause.place.error("Write the name of an event alone, as in observedFrom(heartbeat).")
        return Record(name, self._meanings.get(name, Meaning("input")))

    def records(self, rule: ShortRule) -> list[Record]:
        """The inputs whose records show that an entity is there for a rule. One that reads none takes all others'."""
        if self.observed_from:
            return self.observed_from
        if own := set(self._inputs_of(rule, set())):
            return sorted(own)
        seen: set[str] = set()
        return sorted(each for other in chain(*self._rules.values()) for each in self._inputs_of(other, seen))

    def _inputs_of(self, rule: ShortRule, seen: set[str]) -> Iterator[Record]:
        for name in subjects(rule):
            yield from self._inputs_behind(Record(name.name, self._meanings.get(name.name, Meaning("input"))), seen)

    def _inputs_behind(self, record: Record, seen: set[str]) -> Iterator[Record]:
        """The record itself if it is an input, and else those that its rules read about the same entity."""
        if record.name in seen or record.meaning.kind not in ("fluent", "event", "input"):
            return
        seen.add(record.name)
        if not self.is_defined(record.name):
            yield record
        for rule in self._rules.get(record.name, []):
            yield from self._inputs_of(rule, seen)
        for plan in self._plans.get(record.name, []):
            for goal in lookups(plan.goals):
                if goal.space != "fact" and goal.signature[1] and goal.args[:1] == plan.arguments[:1]:
                    yield from self._inputs_behind(Record(goal.name, Meaning(goal.space, goal.signature[1])), seen)


def subjects(rule: ShortRule) -> Iterator[Name]:
    """The names in a rule, less the calendar's and those that stand for text."""
    texts = {id(text) for part in rule.walk() if (text := compared_text(part))}
    for part in rule.walk():
        if isinstance(part, Name) and id(part) not in texts and (part.is_quoted or part.name not in CALENDAR):
            yield part


def compared_text(part: Part) -> Name | None:
    """The text in `status = 'ok'` or `pump != true`."""
    match part:
        case Comparison(operator="=" | "!=", operands=(Name(), Name(args=()) as text)):
            return text if text.is_quoted or text.name in ("true", "false") else None
    return None
