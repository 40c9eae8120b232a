"""Why a rule in the short form holds, or why not, without a word of the helpers that it expands to."""

from collections.abc import Container
from dataclasses import replace

from cerlab.calculus.columns.algebra import OPEN
from cerlab.calculus.compile.plans import Node, Plan
from cerlab.calculus.compile.short.comparisons import Compared
from cerlab.calculus.compile.short.states import State
from cerlab.calculus.evaluate.solver import Solver
from cerlab.calculus.explain.attempts import Instance, given, starting_with
from cerlab.calculus.explain.short_conditions import Conditions
from cerlab.calculus.explain.why import Interval, before_the_window
from cerlab.calculus.explain.why_not import WhyNot
from cerlab.calculus.explain.wording import rule as rule_of
from cerlab.calculus.language.short.syntax import Name, Part, ShortRule, Stretch
from cerlab.core.explanation import Explanation

_UNITS = (86_400, 3_600, 60)  # A day, an hour and a minute.
_MOST_COUNTED = 5  # So many of the events in a count are told.


class Inquiry(WhyNot):
    """Explains rules of both forms. Those in the short form are holdsFor rules to the engine."""

    def _short_rules(self, node: Node) -> tuple[dict[ShortRule, list[Plan]], Node]:
        """The plans of each short rule, and the node with its other plans."""
        found: dict[ShortRule, list[Plan]] = {}
        others: list[Plan] = []
        for plan in node.plans:
            origin = None if node.is_hidden else self.run.rules.expansion.origins.get(plan.clause)
            (found.setdefault(origin, []) if origin else others).append(plan)
        return found, replace(node, plans=others)

    def _conditions_of(self, rule: ShortRule, instance: Instance) -> Conditions:
        return Conditions(self.run, self.words, self.run.rules.expansion.rules[rule], instance[0])

    def _operands(self, node: Node, instance: Instance, interval: Interval, around: Interval) -> list[Explanation]:
        rules, rest = self._short_rules(node)
        told = super()._operands(rest, instance, interval, around)
        for rule, plans in rules.items():
            is_only = len(plans) == len(node.plans)
            parts = [interval] if is_only else self._parts_by(plans, instance, interval)
            if parts and around.start != interval.end:
                told.append(self._began(rule, plans[0], instance, parts[0].start))
            if parts and around.end != interval.start:
                told.append(self._ended(rule, plans[0], instance, parts[-1].end))
        return told

    def _parts_by(self, plans: list[Plan], instance: Instance, interval: Interval) -> list[Interval]:
        """What one of several rules for a fluent gives of an interval."""
        parts = set()
        for plan in plans:
            if (rows := Solver(self.run).solve(plan.goals, given(self.run, plan, instance))).size:
                _, starts, ends = rows.lists(plan.results[0]).flat()
                parts |= set(map(Interval, starts.tolist(), ends.tolist()))
        return sorted(part for part in parts if part.start < interval.end and part.end > interval.start)

    def _began(self, rule: ShortRule, plan: Plan, instance: Instance, time: int) -> Explanation:
        lead = f"began at {self.words.time(time)}"
        if self._forgotten(time):
            return before_the_window(lead)
        reasons = self._stretch(self._conditions_of(rule, instance), rule.when, time)
        return Explanation(f"{lead} by {rule_of(plan)}", reasons, rule.text)

    def _ended(self, rule: ShortRule, plan: Plan, instance: Instance, time: int) -> Explanation:
        if time == OPEN:
            return Explanation("nothing has ended it yet")
        lead = f"ended at {self.words.time(time)}"
        if self._forgotten(time):
            return before_the_window(lead)
        conditions, began_by = self._conditions_of(rule, instance), len(self._inputs)
        if rule.until and self._is_kept(conditions, rule.until, time):
            reasons = self._stretch(conditions, rule.until, time)
        elif rule.until:
            unknown = self._deciding(conditions, rule.until.condition, time)
            reasons = [Explanation(f"{rule.until.condition.text} could no longer be judged", unknown)]
        else:
            reasons = self._deciding(conditions, rule.when.condition, time)
        del self._inputs[began_by:]
        return Explanation(f"{lead} by {rule_of(plan)}", reasons, rule.text)

    def _gap(self, node: Node, instance: Instance, time: int) -> list[Explanation]:
        rules, rest = self._short_rules(node)
        told = super()._gap(rest, instance, time)
        if not rules or instance[-1] != self.run.symbols.cell("true"):
            return told
        point = time - self.run.timing.shift
        if self._forgotten(point):
            return [*told, Explanation(self.words.forgotten())]
        if point <= self.run.end:
            for rule, plans in rules.items():
                reasons = self._obstacles(rule, self._conditions_of(rule, instance), point)
                told.append(Explanation(f"missed by {rule_of(plans[0])}", reasons, rule.text))
        rule, plans = next(iter(rules.items()))
        last, _, following = self._conditions_of(rule, instance).around(node.name, point)
        if last:
            ending = [self._ended(rule, plans[0], instance, last.end)] if len(plans) == len(node.plans) else []
            told.append(Explanation(f"it last held {self.words.span(*last)}", ending))
        if following:
            told.append(Explanation(self.words.next_start(following.start)))
        return told

    def _obstacles(self, rule: ShortRule, conditions: Conditions, time: int) -> list[Explanation]:
        """Why a rule gives nothing at a time."""
        reasons = self._deciding(conditions, rule.when.condition, time)
        held = conditions.holding(conditions.expanded.conditions[rule.when], time)
        if held is None:
            return [replace(reason, text=f"but {reason.text}") for reason in reasons]
        if rule.until and self._is_kept(conditions, rule.when, time):
            ending = self._stretch(conditions, rule.until, time)
            return [*reasons, Explanation(f"but so did what ends it: {rule.until.condition.text}", ending)]
        return [*reasons, Explanation(f"but {self._lasted(conditions, rule.when, held)}")]

    def _stretch(self, conditions: Conditions, stretch: Stretch, time: int) -> list[Explanation]:
        """Why a condition is true at a time, and how long it lasts."""
        reasons = self._deciding(conditions, stretch.condition, time)
        held = conditions.holding(conditions.expanded.conditions[stretch], time)
        return [*reasons, Explanation(self._lasted(conditions, stretch, held))] if held and stretch.least else reasons

    def _counted(self, conditions: Conditions, stretch: Stretch, held: Interval) -> Interval:
        """The part of a stretch that counts towards its `for`: not the wait for a reading that has not come."""
        helper = conditions.expanded.doubts.get(stretch)
        doubt = conditions.holding(helper, min(held.end, self.run.end)) if helper else None
        return Interval(held.start, max(doubt.start, held.start)) if doubt else held

    def _length(self, held: Interval) -> float:
        return (min(held.end, self.run.end) - held.start) / self.run.timing.per_unit

    def _is_kept(self, conditions: Conditions, stretch: Stretch, time: int) -> bool:
        held = conditions.holding(conditions.expanded.conditions[stretch], time)
        if held is None or not stretch.least:
            return held is not None
        return self._length(self._counted(conditions, stretch, held)) >= conditions.number(stretch.least)

    def _in_words(self, length: float) -> str:
        """A length that nobody chose, and that so needs several units: "1 h 20 min 5 s"."""
        if self.run.timing.clock.is_numeric:
            return self.words.length(length)
        parts = []
        for unit in _UNITS:
            parts.append(length - length % unit)
            length %= unit
        return " ".join(self.words.length(part) for part in [*parts, round(length, 6)] if part) or "an instant"

    def _lasted(self, conditions: Conditions, stretch: Stretch, held: Interval) -> str:
        counted = self._counted(conditions, stretch, held)
        lasted = f"{self._in_words(self._length(counted))}{' so far' if counted.end == OPEN else ''}"
        missed = "" if counted == held else ", when a reading was due and did not come"
        needed = f"; {conditions.length(stretch.least)} needed" if stretch.least else ""
        return f"that lasted {lasted}, {self.words.span(*counted)}{missed}{needed}"

    def _deciding(self, conditions: Conditions, condition: Part, time: int) -> list[Explanation]:
        """The parts of a condition by which it is true at a time, or by which it is not."""
        if unobserved := conditions.unobserved(time):
            return [Explanation(unobserved)]
        reasons = [self._atom(conditions, *deciding, time) for deciding in conditions.deciding(condition, True, time)]
        return list({reason.text: reason for reason in reasons}.values())

    def _atom(self, conditions: Conditions, part: Part, truth: bool, time: int) -> Explanation:
        test, affirms = conditions.expanded.atoms[part.text]
        if isinstance(test, Compared):
            told, signals = conditions.comparison(test, time)
            self.signals |= {(signal.label, signal.threshold): signal for signal in signals}
            self._note_inputs(part)
            told.reasons += self._counted_events(conditions, test, time)
        else:
            told = self._state(conditions, test, time)
        seems_met = conditions.holding(test.helper, time, str(affirms == truth).lower())
        if seems_met and conditions.is_unproven(part, truth, time):
            fluents = {rule.name for rule in self.run.rules.expansion.rules}
            return Explanation(_doubt(test, truth, fluents), [told])
        if not (affirms and truth) and conditions.holding(test.helper, time):
            return replace(told, text=f"{told.text}, which the rule excludes")
        return told

    def _counted_events(self, conditions: Conditions, test: Compared, time: int) -> list[Explanation]:
        """The last events that a comparison has counted, if there is a deciding number behind them."""
        if not test.count:
            return []
        window, *_ = test.count
        name, nodes = window.subject.name, conditions.nodes(window.subject.name, "event")
        if not nodes:
            return []
        times = starting_with(self.run.recalled(nodes), (conditions.entity,)).time
        counted = times[(times <= time) & (time - times < conditions.number(window.length) * self.run.timing.per_unit)]
        decided = {at: self._decided(name, (conditions.entity,), at) for at in counted[-_MOST_COUNTED:].tolist()}
        return [Explanation(f"{name} at {self.words.time(at)}{text}") for at, text in decided.items() if text]

    def _state(self, conditions: Conditions, test: State, time: int) -> Explanation:
        """A fluent of the entity alone is explained by its own rules."""
        subject = test.subject
        nodes = conditions.nodes(subject.name, "fluent") if isinstance(subject, Name) else []
        if test.meaning != ("fluent", 1) or not nodes:
            text = conditions.state(test, time)
            if conditions.holding(test.helper, time):
                self._note_inputs(subject)
            if isinstance(subject, Name):
                text += self._decided(subject.name, (conditions.entity,), time)
            return Explanation(text)
        instance, shown = (conditions.entity, self.run.symbols.cell(test.value)), time + self.run.timing.shift
        if held := conditions.holding(nodes[0].name, time, test.value):
            return self.account(nodes, instance, held, "start")
        return self.miss(nodes, instance, shown)

    def _note_inputs(self, part: Part) -> None:
        self._inputs += [name.name for name in part.walk() if isinstance(name, Name) and name.name in self.run.events]


def _doubt(test: State | Compared, truth: bool, fluents: Container[str]) -> str:
    """Why something that seems to be absent is unknown. `fluents` are those that short rules give."""
    if isinstance(test, State):
        return f"{test.subject.text} could not be judged"
    window = test.absence(truth)
    assert window is not None
    if window.subject.name in fluents:
        return f"{window.text} covered time in which {window.subject.text} could not be judged"
    return f"{window.text} reached back into time that was not observed"
