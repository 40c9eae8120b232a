"""Whether the data suits the calendar, the durations and the short rules, asked before anything is computed."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from cerlab.calculus.compile.conditions.calendar import OnCalendar
from cerlab.calculus.compile.goal import walk
from cerlab.calculus.compile.rules import Rules
from cerlab.calculus.compile.short.comparisons import Compared
from cerlab.calculus.compile.short.expansion import Expanded
from cerlab.calculus.compile.short.states import State
from cerlab.calculus.evaluate.events import Events, Input
from cerlab.calculus.language.short.syntax import Logic, Name, Part, ShortRule, Window
from cerlab.calculus.language.terms import show
from cerlab.core.notes import Note


def check_suits(rules: Rules, events: Events) -> None:
    """Raises a `RuleError` at the part of a rule that the data cannot serve."""
    for rule, expanded in rules.expansion.rules.items():
        if not expanded.reads_input:
            raise rule.place.error(
                f"{rule.name} reads no data, so nothing says of whom it holds. "
                "Name an input whose entities it is about, as in observedFrom(flow)."
            )
        if events.clock and events.clock.kind != "integer":  # With integers, events at consecutive ticks do last.
            _check_can_last(rule, expanded, events)
        for test, _ in expanded.atoms.values():
            if isinstance(test, Compared):
                _check_numbers(test, events)
            elif isinstance(test.subject, Name) and (given := _given(test.subject, events)) and test.heard:
                _check_state(test, test.subject, given, events)
    for node, mention in rules.mentions.items():
        if node.takes_any_form and node.name in events and not events.inputs[node.name].schema:
            raise mention.place.error(
                f"The frame of {node.name} has only times, so nothing says whose records they are. "
                "Add a column of entities; beside cerlab.signals(table), it holds 'all'."
            )
    if events.clock is None:
        return
    for goal in walk(goal for node in rules.nodes for plan in node.plans for goal in plan.goals):
        if isinstance(goal, OnCalendar):
            goal.zone(events.clock)
    if rules.durations and events.clock.is_numeric:
        raise rules.durations[0].error(
            f"The data has {events.clock}, whose unit is unknown, so a duration has none either. "
            "Write it as a plain number, such as 300, or give timestamps."
        )


def misspelt_texts(rules: Rules, events: Events) -> Iterator[Note]:
    """A note for each text that its signal never reads, although it does read it in other capitals or spacing."""
    for test, _ in (atom for expanded in rules.expansion.rules.values() for atom in expanded.atoms.values()):
        if isinstance(test, Compared) or not isinstance(test.subject, Name) or test.value == "true":
            continue
        given = _given(test.subject, events)
        cells = np.unique(given.arguments[1]).tolist() if given and given.form == "signal" else []
        texts = [show(events.symbols.term(cell)) for cell in cells]
        alike = [text for text in texts if text.strip().casefold() == test.value.strip().casefold()]
        if alike and test.value not in alike:
            told = f"{test.subject.name} never reads {test.value!r}. Did you mean {alike[0]!r}?"
            yield test.subject.place.note("never equal", told)


def _check_can_last(rule: ShortRule, expanded: Expanded, events: Events) -> None:
    def instant(part: Part, truth: bool) -> Part | None:
        """An event without which a condition cannot have that `truth`."""
        if isinstance(part, Logic):
            if part.operator == "not":
                return instant(part.operands[0], not truth)
            found = [instant(operand, truth) for operand in part.operands]
            return next(filter(None, found), None) if part.needs_all(truth) or all(found) else None
        test, affirms = expanded.atoms[part.text]
        if not isinstance(test, State) or affirms != truth:
            return None
        given = _given(test.subject, events) if isinstance(test.subject, Name) else None
        return test.subject if test.is_momentary(given.form if given else None) else None

    for stretch in rule.stretches:
        if stretch.least and (event := instant(stretch.condition, True)):
            raise event.place.error(
                f"{event.text} is an event, which is true for an instant and never for {stretch.least.text}. "
                f"Say what ends it, as in: going when {event.text} until ... Or count it in a window."
            )


def _given(name: Name, events: Events) -> Input | None:
    given = events.inputs.get(name.name)
    return given if given and given.table.size else None


def _value_type(given: Input) -> pl.DataType:
    return [*given.schema.values()][-1]


def _check_numbers(test: Compared, events: Events) -> None:
    for quantity in test.quantities.values():
        part = quantity.part
        name = part.subject if isinstance(part, Window) else part
        is_counted = isinstance(part, Window) and part.function == "count"
        if is_counted or quantity.kind not in ("event", "input") or not (given := _given(name, events)):
            continue
        if given.form == "fluent":
            raise name.place.error(f"{name.name} is given by intervals, so it is no number. Write {name.text} alone.")
        if given.form == "event":
            raise name.place.error(
                f"{name.name} is no signal, which has an entity and one value besides the time; its frame has "
                f"{', '.join(given.schema) or 'neither'}. Use cerlab.signals(table), or write count({name.text}, 1h)."
            )
        if _value_type(given) == pl.Boolean:
            raise name.place.error(f"{name.name} is true or false. Write it alone, or cast its column to a number.")
        if _value_type(given) in (pl.String, pl.Categorical, pl.Enum):
            raise name.place.error(
                f"{name.name} holds text, such as {events.symbols.term(int(given.arguments[1][0]))!r}. "
                f"Compare it with quoted text, as in {name.text} = 'on', or cast its column to a number."
            )


def _check_state(test: State, name: Name, given: Input, events: Events) -> None:
    if given.form == "fluent":
        return
    is_text = given.form == "signal" and _value_type(given) in (pl.String, pl.Categorical, pl.Enum)
    if test.value != "true" and not is_text and _value_type(given) != pl.Null:
        raise name.place.error(f"{name.name} holds no text, so it never equals {test.value!r}. Write no quotes.")
    if test.value == "true" and is_text:
        others = np.setdiff1d(given.arguments[1], events.symbols.cells(["true", "false"]))
        if len(others):
            raise name.place.error(
                f"{name.name} holds text, so it is neither true nor false. "
                f"Write {name.text} = {events.symbols.term(int(others[0]))!r}, or count({name.text}, 1h) > 0."
            )
