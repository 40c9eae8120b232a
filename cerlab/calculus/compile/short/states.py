"""The conditions that compare no numbers: a fluent, an event, a fact, a signal's state, and daily."""

from dataclasses import dataclass

from cerlab.calculus.compile.conditions.calendar import EVERY_HOUR, time_of_day
from cerlab.calculus.compile.conditions.readings import INPUT_FORMS
from cerlab.calculus.compile.short.names import Meaning
from cerlab.calculus.compile.short.presence import heard, observed, reported
from cerlab.calculus.compile.short.writer import Writer, happens, holds_for, pair, quoted, term
from cerlab.calculus.language.short.syntax import Daily, Name

_INSTANT = "1.0e-9"  # A deadline is never shorter than the step from one time to the next.


@dataclass
class State:
    """A `subject` that has a `value`. The `helper` fluent is true while it does, and false while it has another.

    If the subject may be a signal, `heard` is the fluent that holds while it has a reading.
    """

    helper: str
    subject: Name | Daily
    meaning: Meaning
    value: str
    heard: str | None = None
    has_instants: bool = False

    def is_momentary(self, form: str | None) -> bool:
        """Whether it is true for instants only, if the subject's frame has that `form`."""
        is_event = form == "event" or (form == "signal" and self.heard is None)
        return self.has_instants and (self.meaning.kind != "input" or is_event)


def state(writer: Writer, subject: Name, value: str, truth: bool) -> State:
    """Writes the clauses that say when the state is true or, if that is the `truth` asked for, false."""
    words = subject.text if value == "true" else f"{subject.text} = {quoted(value)}"
    found = State(writer.helper(words, of_rule=True), subject, writer.names.meaning(subject), value)
    kind, arity = found.meaning
    if subject.name in writer.names.observed_states and kind in ("input", "event") and value == "true":
        lasting = pair(reported(writer, subject, found.meaning))
        writer.add(subject.place, holds_for(pair(found.helper)), holds_for(lasting))
        _otherwise_false(writer, found, truth)
        found.meaning = Meaning("fluent", arity)  # So it is explained as what it stands for.
    elif kind == "input" and arity:
        _event_or_fluent(writer, found, subject, truth)
    elif kind == "input":
        _of_any_form(writer, found, subject, truth)
    elif kind == "event" and arity == 2 and not subject.args:
        _signal(writer, found, subject)
    elif kind == "event" and value == "true":
        _instants(writer, found, happens(writer.pattern(subject, found.meaning)))
        _otherwise_false(writer, found, truth)
    elif kind == "fluent":
        _fluent(writer, found, subject, writer.pattern(subject, found.meaning), truth)
    elif kind == "fact" and (arity == 2 or value == "true"):
        fact = writer.pattern(subject, found.meaning) if value == "true" else term(subject.name, quoted(value))
        writer.add(subject.place, holds_for(pair(found.helper)), holds_for(pair(observed(writer))), fact)
        _otherwise_false(writer, found, truth)
    elif value == "true":
        raise subject.place.error(f"{subject.text} is a number, not a condition. Compare it, as in {subject.text} > 5.")
    else:
        hint = " Monday is 1, and Sunday is 7." if subject.name == "weekday" else ""
        raise subject.place.error(f"{subject.text} holds no text, so it cannot be compared with {value!r}.{hint}")
    return found


def moment(writer: Writer, daily: Daily, truth: bool) -> State:
    """daily('10:00'), for each entity that is observed then."""
    if daily.time != EVERY_HOUR:
        time_of_day(daily.time, daily.place)
    found = State(writer.helper(daily.text, of_rule=True), daily, Meaning("calendar"), "true")
    event, is_observed = happens(f"daily({quoted(daily.time)})"), pair(observed(writer))
    _instants(writer, found, event, f"holdsAt({is_observed}, T)")
    _instants(writer, found, happens(f"start({is_observed})"), event)
    _otherwise_false(writer, found, truth)
    return found


def absent_though_given(writer: Writer, found: State, subject: Name) -> str:
    """The fluent that holds while an input's state is false. With no frame it may be a signal, and so is unknown."""
    name = writer.helper(f"{found.helper[1:]} is known to be false")
    for form in INPUT_FORMS:
        guard = f"givenAs({quoted(subject.name)}, {form})"
        writer.add(subject.place, holds_for(pair(name)), guard, holds_for(pair(found.helper, "false")))
    return name


def _of_any_form(writer: Writer, found: State, subject: Name, truth: bool) -> None:
    """Only the input's frame tells how to read it, so there are clauses for each form."""
    name = quoted(subject.name)
    writer.add(subject.place, f"anyForm({name})")
    _signal(writer, found, subject, f"givenAs({name}, signal)")
    if found.value == "true":
        _instants(writer, found, happens(term(subject.name, "_")), f"givenAs({name}, event)")
    writer.add(subject.place, holds_for(pair(found.helper)), holds_for(pair(subject.name, quoted(found.value))))
    _otherwise_false(writer, found, truth, f"\\+ givenAs({name}, signal)")


def _event_or_fluent(writer: Writer, found: State, subject: Name, truth: bool) -> None:
    name, pattern = quoted(subject.name), writer.pattern(subject, found.meaning)
    writer.add(subject.place, f"anyForm({name})")
    if found.value == "true":
        _instants(writer, found, happens(pattern), f"\\+ givenAs({name}, fluent)")
    _fluent(writer, found, subject, pattern, truth)


def _signal(writer: Writer, found: State, subject: Name, *guards: str) -> None:
    """A signal is true while it reads true or a number other than 0."""
    place, read = subject.place, writer.helper(f"{found.helper[1:]}, as last read")
    reading = [happens(term(subject.name, "_")), *guards, f"latest({term(subject.name, 'X')}, T)"]
    test = "(atom(X), X == true ; number(X), X =\\= 0)" if found.value == "true" else f"X == {quoted(found.value)}"
    writer.add(place, f"initiatedAt({pair(read)}, T)", *reading, test)
    writer.add(place, f"initiatedAt({pair(read, 'false')}, T)", *reading, f"\\+ {test}")
    found.heard = heard(writer, subject)
    for truth in ("true", "false"):
        operands = holds_for(pair(read, truth), "Read"), holds_for(pair(found.heard), "Heard")
        writer.add(place, holds_for(pair(found.helper, truth)), *operands, "intersect_all([Read, Heard], I)")


def _instants(writer: Writer, found: State, *goals: str) -> None:
    """An event is true for one instant."""
    place, instant = found.subject.place, writer.helper(f"{found.helper[1:]} happens")
    found.has_instants = True
    writer.add(place, f"initiatedAt({pair(instant)}, T)", *goals)
    writer.add(place, f"fi({pair(instant)}, {pair(instant, 'false')}, {_INSTANT})")
    writer.add(place, f"p({pair(instant)})")
    writer.add(place, holds_for(pair(found.helper)), holds_for(pair(instant)))


def _fluent(writer: Writer, found: State, subject: Name, fluent: str, truth: bool) -> None:
    writer.add(subject.place, holds_for(pair(found.helper)), holds_for(f"{fluent}={quoted(found.value)}"))
    if found.value == "true" and writer.names.has_own_false(subject.name):
        writer.add(subject.place, holds_for(pair(found.helper, "false")), holds_for(f"{fluent}=false"))
    else:
        _otherwise_false(writer, found, truth)


def _otherwise_false(writer: Writer, found: State, truth: bool, *guards: str) -> None:
    """What has no readings is false whenever its entity is observed and it is not true."""
    if not truth:
        operands = holds_for(pair(observed(writer)), "Observed"), holds_for(pair(found.helper), "Held")
        head, place = holds_for(pair(found.helper, "false")), found.subject.place
        writer.add(place, head, *guards, *operands, "relative_complement_all(Observed, [Held], I)")
