"""The helpers that say when there is anything to judge: an entity is observed, and a signal is heard."""

from cerlab.calculus.compile.short.names import Meaning, Record
from cerlab.calculus.compile.short.writer import Writer, happens, holds_for, pair, quoted, term, threshold, within
from cerlab.calculus.language.program import HIDDEN
from cerlab.calculus.language.short.syntax import Name, Window
from cerlab.calculus.language.terms import Place

# A rule that reads no input cannot be run. It is still accepted, as the fleet adds `observedFrom` to what it has read.
_NO_RECORD = Record(f"{HIDDEN}no record", Meaning("event", 1))


def observed(writer: Writer) -> str:
    """The fluent that holds from an entity's first record on, except from `observedUntil` to its next record."""
    name, place = writer.helper("the entity is observed", of_rule=True), writer.rule.place
    for record in writer.records or [_NO_RECORD]:
        for event in _events(writer, record, place):
            writer.add(place, f"initiatedAt({pair(name)}, T)", happens(event))
    _end_with_observation(writer, name, place)
    return name


def observed_throughout(writer: Writer, window: Window) -> str:
    """The fluent that holds while the entity has been observed for all of a window."""
    return _long_begun(writer, observed(writer), window, "observed", "observation")


def held_throughout(writer: Writer, helper: str, window: Window) -> str:
    """The fluent that holds while the entity has been observed, and a helper has held, for all of a window."""
    words = helper.removeprefix(HIDDEN)
    name = writer.helper(f"{words} throughout {window.length.text}", of_rule=True)
    needed = [observed_throughout(writer, window), helper, _long_begun(writer, helper, window, words, words)]
    operands = map(holds_for, map(pair, needed), ["Observed", "Held", "LongBegun"])
    writer.add(window.place, holds_for(pair(name)), *operands, "intersect_all([Observed, Held, LongBegun], I)")
    return name


def _long_begun(writer: Writer, helper: str, window: Window, state: str, noun: str) -> str:
    """The fluent that holds while a helper last began a window ago or more. `state` and `noun` name the helper."""
    place, begins = window.place, f"start({pair(helper)})"
    name = writer.helper(f"{state} for {window.length.text}", of_rule=True)
    due = term(writer.helper(f"{window.length.text} after {noun} began", of_rule=True))
    length, binding = writer.length(window.length, "Length")
    writer.add(place, happens(due), happens(begins, "T0"), *binding, f"T is T0 + {length}")
    writer.add(place, f"initiatedAt({pair(name)}, T)", happens(due), *binding, f"\\+ {within(begins, length, 'T0')}")
    writer.add(place, f"terminatedAt({pair(name)}, T)", happens(begins))
    return name


def heard(writer: Writer, signal: Name) -> str:
    """The fluent that holds from each reading of a signal until it falls silent."""
    name, place, reading = writer.helper(f"{signal.name} is heard"), signal.place, term(signal.name, "_")
    writer.add(place, f"initiatedAt({pair(name)}, T)", happens(reading))
    _end_with_observation(writer, name, place)
    if signal.name in writer.names.observed_states:
        _end_without(writer, name, happens(reading), place)
    limit, binding = silence_limit(writer, signal)
    if limit is None:
        _end_by_rhythm(writer, name, signal)
    elif limit != "inf":
        writer.add(place, f"fi({pair(name)}, {pair(name, 'false')}, {limit})", *binding)
        writer.add(place, f"p({pair(name)})")
    return name


def late(writer: Writer, signal: Name) -> list[str]:
    """The fluent that holds from when a reading is due until it comes, if the signal goes by its rhythm."""
    if signal.name in writer.names.observed_states or writer.names.silence_limit(signal.name) is not None:
        return []
    name = writer.helper(f"{signal.name} is late")
    guards = [f"givenAs({quoted(signal.name)}, signal)"] if writer.names.meaning(signal).kind == "input" else []
    writer.add(signal.place, f"initiatedAt({pair(name)}, T)", happens(f"readingDue({term(signal.name)})"), *guards)
    writer.add(signal.place, f"terminatedAt({pair(name)}, T)", happens(term(signal.name, "_")))
    return [name]


def reported(writer: Writer, event: Name, meaning: Meaning) -> str:
    """The fluent that holds from each such event until a record of `observedFrom` comes without it."""
    name, place = writer.helper(f"{event.text} is reported"), event.place
    if meaning.kind == "input":
        writer.add(place, f"anyForm({quoted(event.name)})")
    report = happens(writer.pattern(event, meaning))
    writer.add(place, f"initiatedAt({pair(name)}, T)", report)
    _end_without(writer, name, report, place)
    _end_with_observation(writer, name, place)
    return name


def silence_limit(writer: Writer, signal: Name) -> tuple[str | None, list[str]]:
    """The signal's `maxSilence`, if it has one: a number, or a variable with the goal that binds it."""
    limit = writer.names.silence_limit(signal.name)
    if isinstance(limit, str):
        return "Limit", [threshold(limit, "Limit")]
    return None if limit is None else quoted(limit), []


def _end_by_rhythm(writer: Writer, name: str, signal: Name) -> None:
    place, reading, silent = signal.place, happens(term(signal.name, "_")), happens(f"silent({term(signal.name)})")
    if not (writer.names.observed_from and writer.names.observed_until):
        writer.add(place, f"terminatedAt({pair(name)}, T)", silent)
        return
    # Something else tells when the whole entity falls silent. So it takes a sign of life to show that a signal has.
    overdue = pair(writer.helper(f"{signal.name} is overdue"))
    writer.add(place, f"initiatedAt({overdue}, T)", silent)
    writer.add(place, f"terminatedAt({overdue}, T)", reading)
    _end_without(writer, name, reading, place, f"holdsAt({overdue}, T)")


def _end_without(writer: Writer, name: str, missing: str, place: Place, *goals: str) -> None:
    """Ends a fluent at each record of `observedFrom` at which the `goals` hold and the goal `missing` does not."""
    for record in writer.names.observed_from:
        for sign in _events(writer, record, place):
            writer.add(place, f"terminatedAt({pair(name)}, T)", happens(sign), *goals, f"\\+ {missing}")


def _end_with_observation(writer: Writer, name: str, place: Place) -> None:
    for record in writer.names.observed_until:
        for event in _events(writer, record, place):
            writer.add(place, f"terminatedAt({pair(name)}, T)", happens(event))


def _events(writer: Writer, record: Record, place: Place) -> list[str]:
    """The events that are the records of an input, or the starts of its intervals."""
    name = Name(record.name, place, record.name)
    if record.meaning.kind == "fluent":
        return [f"start({writer.pattern(name, record.meaning)}=_)"]
    if record.meaning.kind == "input":
        writer.add(place, f"anyForm({quoted(record.name)})")
    return [writer.pattern(name, record.meaning)]
