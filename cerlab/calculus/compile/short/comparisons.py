"""A comparison of numbers: when it may change, what its sides are then, and so when it is true or false."""

from dataclasses import dataclass, field

from cerlab.calculus.compile.conditions.readings import SECONDS_A_DAY
from cerlab.calculus.compile.short.names import Kind
from cerlab.calculus.compile.short.presence import heard, observed, silence_limit
from cerlab.calculus.compile.short.writer import Writer, happens, holds_for, pair, quoted, term, threshold, within
from cerlab.calculus.language.relations import Relation
from cerlab.calculus.language.short.syntax import Calculation, Comparison, Name, Number, Part, Window, function_meant

# What the last operand must be for there to be a value. Above 709.78, exp overflows.
_DOMAINS = {"/": "=\\= 0", "sqrt": ">= 0", "log": "> 0", "exp": "=< 709.78"}


@dataclass(frozen=True)
class Quantity:
    """A name or a window in a comparison, and the variable that holds its value."""

    part: Name | Window
    kind: Kind
    variable: str


@dataclass
class Compared:
    """The `helper` fluent is the comparison's truth, and the event `sides` gives its left and right sides.

    `heard` has the fluent of each signal that must not be silent, and `known` that of each `usual`.
    """

    comparison: Comparison
    helper: str
    sides: str
    quantities: dict[str, Quantity] = field(default_factory=dict)
    heard: dict[str, str] = field(default_factory=dict)
    known: dict[str, str] = field(default_factory=dict)

    @property
    def count(self) -> tuple[Window, Relation, Part] | None:
        """The comparison as a count, a relation and a limit, if it is one."""
        written, (left, right) = self.comparison.relation, self.comparison.operands
        for side, relation, limit in ((left, written, right), (right, written.mirrored, left)):
            if isinstance(side, Window) and side.function == "count":
                return side, relation, limit
        return None

    def absence(self, truth: bool) -> Window | None:
        """The window in which this `truth` of the comparison would say that few or no records came."""
        if not self.count:
            return None
        window, relation, limit = self.count
        sign = relation.sign if truth else relation.opposite.sign
        is_none = sign == "=" and isinstance(limit, Number) and limit.value == 0
        return window if is_none or sign in ("<", "<=") else None


def compared(writer: Writer, comparison: Comparison) -> Compared:
    """Writes the clauses of a comparison."""
    return _Clauses(writer, comparison).written()


class _Clauses:
    """`goals` find the quantities at the times of the event `check`, and `needed` fluents must hold meanwhile."""

    def __init__(self, writer: Writer, comparison: Comparison) -> None:
        self.writer, self.place = writer, comparison.place
        helper = writer.helper(comparison.text, of_rule=any(map(self._needs_observing, comparison.walk())))
        self.found = Compared(comparison, helper, f"{helper} has the sides")
        self.check, self.is_checked = term(f"{helper} may change"), False
        self.goals: list[str] = []
        self.needed: list[str] = []

    def _needs_observing(self, part: Part) -> bool:
        if isinstance(part, Window):
            return part.function == "count" or bool(self.writer.names.observed_until)
        return isinstance(part, Name) and self.writer.names.meaning(part).kind in ("calendar", "threshold", "fact")

    def written(self) -> Compared:
        writer, place, found = self.writer, self.place, self.found
        left, right = map(self.expression, found.comparison.operands)
        if not self.is_checked:  # It compares constants.
            self.while_observed()
        sides, checked = term(found.sides, "Left", "Right"), f"{found.helper}, as last checked"
        writer.add(place, happens(sides), happens(self.check), *self.goals, f"Left is {left}", f"Right is {right}")
        written = found.comparison.relation
        for truth, relation in (("true", written), ("false", written.opposite)):
            test = f"Left {relation.prolog} Right"
            writer.add(place, f"initiatedAt({pair(checked, truth)}, T)", happens(sides), test)
        no_sides = f"\\+ {happens(term(found.sides, '_', '_'))}"
        writer.add(place, f"terminatedAt({pair(checked, '_')}, T)", happens(self.check), no_sides)
        pairs = [pair(checked, "Truth"), *map(pair, dict.fromkeys(self.needed))]
        lists = [f"I{number + 1}" for number in range(len(pairs))]
        together = f"intersect_all([{', '.join(lists)}], I)"
        writer.add(place, holds_for(pair(found.helper, "Truth")), *map(holds_for, pairs, lists), together)
        return found

    def check_at(self, part: Part, *goals: str) -> None:
        self.writer.add(part.place, happens(self.check), *goals)
        self.is_checked = True

    def while_observed(self) -> str:
        """Makes the comparison begin and end with the observation of its entity, and gives that fluent's pair."""
        name = observed(self.writer)
        self.needed.append(name)
        self.check_at(self.found.comparison, happens(f"start({pair(name)})"))
        return pair(name)

    def expression(self, part: Part) -> str:
        match part:
            case Number():
                return quoted(part.value)
            case Name() | Window():
                return self.quantity(part)
            case Calculation():
                return self.calculation(part)
        raise part.place.error(f"{part.text} is a condition, not a number. Join conditions with 'and' or 'or'.")

    def calculation(self, part: Calculation) -> str:
        operands = [self.expression(operand) for operand in part.operands]
        if part.operator in _DOMAINS:
            self.goals.append(f"{operands[-1]} {_DOMAINS[part.operator]}")
        if len(operands) == 1:
            return f"{part.operator}({operands[0]})"
        base, exponent = operands
        if part.operator == "**":
            self.goals.append(f"\\+ ({base} =:= 0, {exponent} < 0 ; {base} < 0, {exponent} =\\= floor({exponent}))")
        return f"({f' {part.operator} '.join(operands)})"

    def quantity(self, part: Name | Window) -> str:
        quantities = self.found.quantities
        if part.text not in quantities:
            subject = part if isinstance(part, Name) else part.subject
            word = part.function if isinstance(part, Window) else "".join(filter(str.isalpha, part.name))
            variable = f"{word.capitalize() if word.isascii() and word else 'X'}{len(quantities) + 1}"
            quantities[part.text] = Quantity(part, self.writer.names.meaning(subject).kind, variable)
            if isinstance(part, Window):
                self.window(part, variable)
            else:
                self.name(part, variable)
        return quantities[part.text].variable

    def name(self, name: Name, variable: str) -> None:
        kind, arity = self.writer.names.meaning(name)
        if kind == "threshold" and not name.args:
            self.goals.append(threshold(name.name, variable))
        elif (kind, arity) == ("fact", 2) and not name.args:
            self.goals.append(f"once({term(name.name, variable)})")
        elif kind == "calendar" and not name.args:
            boundary = happens("daily(everyHour)" if name.name == "hour" else "daily('00:00')")
            self.check_at(name, boundary, f"holdsAt({self.while_observed()}, T)")
            self.goals.append(f"{name.name}(T, {variable})")
        else:
            self.signal(name)
            self.goals.append(f"latest({term(name.name, variable)}, T)")
            self.while_heard(name)

    def signal(self, name: Name) -> None:
        """Refuses a name that has no numbers, and checks the comparison at each of its readings."""
        kind, arity = self.writer.names.meaning(name)
        if name.args:
            advice = function_meant(name.name) or " There are mean(flow, 1h), abs(flow) and their like."
            raise name.place.error(f"{name.name} is no function.{advice}")
        if kind == "fluent":
            advice = f"Write it alone, compare its value as in {name.name} = 'high', or write count({name.name}, 1h)."
            raise name.place.error(f"{name.name} is a fluent, not a number. {advice}")
        if kind == "event" and arity != 2:
            raise name.place.error(
                f"{name.name} is no signal, which is an event with an entity and one value. "
                f"Write count({name.name}, 1h), or define a signal from it."
            )
        if kind not in ("event", "input"):
            raise name.place.error(f"{name.name} is no signal, so it has no readings.")
        self.check_at(name, happens(term(name.name, "_")))

    def while_heard(self, signal: Name) -> None:
        self.found.heard[signal.name] = heard(self.writer, signal)
        self.needed.append(self.found.heard[signal.name])

    def window(self, window: Window, variable: str) -> None:
        if isinstance(window.length, Number) and window.length.value <= 0:
            raise window.length.place.error("A window of no length holds nothing. Write one such as 5m.")
        length, binding = self.writer.length(window.length, f"{variable}Length")
        self.goals += binding
        if window.function == "usual":
            self.usual(window, variable, length, binding)
            return
        subject, time, value = window.subject, f"{variable}Time", f"{variable}Item"
        if window.function == "count":
            event = self.counted(subject)
            self.goals.append(f"aggregate_all(count, {within(event, length, time)}, {variable})")
        else:
            self.signal(subject)
            event, readings = term(subject.name, "_"), within(term(subject.name, value), length, time)
            if window.function == "sum":  # Prolog's sum of nothing is 0, but here it is unknown.
                count = f"aggregate_all(count, {within(event, length, f'{variable}Any')}, {variable}Count)"
                self.goals += [count, f"{variable}Count > 0"]
            self.goals.append(f"aggregate_all({window.function}({value}), {readings}, {variable})")
        self.check_at(window, happens(event, "T0"), *binding, f"T is T0 + {length}")
        if self._needs_observing(window):
            self.while_observed()

    def counted(self, name: Name) -> str:
        """The event to count: the name's own, or the start of its episodes."""
        meaning = self.writer.names.meaning(name)
        if meaning.kind not in ("fluent", "event", "input"):
            raise name.place.error(f"{name.name} is no event, signal or fluent, so there is nothing to count.")
        if meaning.kind == "input":
            self.writer.add(name.place, f"anyForm({quoted(name.name)})")
        event = self.writer.pattern(name, meaning)
        event = f"start({event}=true)" if meaning.kind == "fluent" else event
        self.check_at(name, happens(event))
        return event

    def usual(self, window: Window, variable: str, length: str, binding: list[str]) -> None:
        """It is a signal of its own, with a reading for each of the subject's that has some history."""
        if isinstance(window.length, Number) and window.length.value < SECONDS_A_DAY:
            raise window.length.place.error("usual looks at the days before. Write a day or more, as in 7d.")
        writer, subject, place = self.writer, window.subject, window.place
        self.signal(subject)
        self.while_heard(subject)
        own, known = writer.helper(window.text), writer.helper(f"{window.text} is known")
        reading = happens(term(subject.name, "_"))
        limit, limit_binding = silence_limit(writer, subject)
        usual = f"usualAt({', '.join(filter(None, [term(subject.name, 'Usual'), length, limit, 'T']))})"
        writer.add(place, happens(term(own, "Usual")), reading, *binding, *limit_binding, usual)
        writer.add(place, f"initiatedAt({pair(known)}, T)", happens(term(own, "_")))
        writer.add(place, f"terminatedAt({pair(known)}, T)", reading, f"\\+ {happens(term(own, '_'))}")
        self.goals.append(f"latest({term(own, variable)}, T)")
        self.found.known[window.text] = known
        self.needed.append(known)
