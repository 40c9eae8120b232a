"""A monitor's state in which numbered vehicles stand as text, turned into one in which they are numbers."""

import re
from collections.abc import Collection, Iterable
from functools import partial

import polars as pl

from cerlab.calculus import Rules
from cerlab.calculus.compile.argument_types import ArgumentTypes, Position
from cerlab.calculus.language.terms import Compound, Term
from cerlab.calculus.online.snapshot import Label, Snapshot, with_values_changed
from cerlab.fleet.events import EVENTS, OF_PAIRS
from cerlab.fleet.vehicles import OWN

_RECORDS = ("orders", "late", "window", "waiting")  # The roles of input events, whose first argument is the vehicle.
_NUMBER = "0|-?[1-9][0-9]*"


def quotes_numbers(rules: Rules) -> bool:
    """Whether the `rules` hold text such as '7', which was the one way for them to name a numbered vehicle."""
    return bool(re.search(rf"(['\"])({_NUMBER})\1", rules.text))


def vehicle_positions(rules: Rules, events: Collection[str] = EVENTS) -> set[Position]:
    """Every place in an event, fluent, fact or domain where the `rules` put the vehicle of one of these `events`."""
    types = ArgumentTypes(plan for node in rules.nodes for plan in [*node.plans, *(node.grounding or [])])
    own_facts = {predicate for predicate, _ in OWN.values()}

    def is_given_vehicle(position: Position) -> bool:
        names = {"event": set(events), "fact": own_facts}.get(position.space, set())
        columns = (0, 1) if position.name in OF_PAIRS else (0,)
        return position.name in names and position.column in columns and not position.inside

    return {position for sort in types if any(map(is_given_vehicle, sort)) for position in sort}


def renumber_state(saved: Snapshot, positions: set[Position], ids: pl.DataType) -> None:
    """Changes the records, intervals and timers that are `saved`, at these `positions`, to integer `ids`."""
    for label, frame in saved.frames.items():
        if label.role in ("columns", *_RECORDS) and label.name not in EVENTS:
            continue  # The user's own events name their vehicles as the user does.
        if label.role == "columns":
            saved.frames[label] = frame.cast({"vehicle": ids})
        elif label.role in _RECORDS:
            saved.frames[label] = frame.with_columns(with_values_changed(frame["arg1"], _number))
        elif label.role == "undecided":
            # Nothing says which of these entities are vehicles. A row for an entity that does not exist is harmless.
            numbered = frame.with_columns(with_values_changed(frame["entity"], _number))
            saved.frames[label] = pl.concat([frame, numbered]).unique(maintain_order=True)
        elif label.space:
            saved.frames[label] = _renumbered(label, frame, positions)


def renumbered_facts(name: str, facts: pl.DataFrame, positions: set[Position], ids: pl.DataType) -> pl.DataFrame:
    """The `facts` of that `name`, with integer `ids` in each column of text that is at one of these `positions`."""
    for number, (label, dtype) in enumerate(facts.schema.items()):
        if Position("fact", name, facts.width, number) in positions and not dtype.is_numeric():
            text = pl.col(label).cast(pl.String)
            vehicle = text.cast(ids, strict=False)
            # Any other text, such as "007", was never the id of a numbered vehicle.
            facts = facts.filter(vehicle.cast(pl.String) == text).with_columns(vehicle)
    return facts


def _renumbered(label: Label, frame: pl.DataFrame, positions: Iterable[Position]) -> pl.DataFrame:
    width = label.arity + 1 if label.space == "fluent" else label.arity
    for position in positions:
        if (position.space, position.name, position.width) == (label.space, label.name, width):
            change = partial(_number_inside, position.inside)
            frame = frame.with_columns(with_values_changed(frame.to_series(position.column), change))
    return frame


def _number_inside(steps: tuple[tuple[str, int, int], ...], term: Term) -> Term:
    """The term with a number for the part that the steps (name, arity, argument) lead to, if it has that part."""
    if not steps:
        return _number(term)
    name, arity, argument = steps[0]
    if not (isinstance(term, Compound) and (term.name, len(term.args)) == (name, arity)):
        return term
    args = list(term.args)
    args[argument] = _number_inside(steps[1:], args[argument])
    return Compound(name, args)


def _number(term: Term) -> Term:
    return int(term) if isinstance(term, str) and re.fullmatch(_NUMBER, term) else term
