"""Rules together with their facts and parameters, and the checks that need the data's names and types."""

from collections.abc import Collection, Iterator, Mapping
from copy import copy
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np
import polars as pl

from cerlab.calculus.columns.cells import Symbols
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.compile.argument_types import Position, leaves
from cerlab.calculus.compile.conditions.comparisons import Arithmetic, HasType, Unifies
from cerlab.calculus.compile.conditions.facts import Fact, InDomain, Member, Seen
from cerlab.calculus.compile.goal import Goal, walk
from cerlab.calculus.compile.plans import Lookup
from cerlab.calculus.compile.rules import Rules
from cerlab.calculus.evaluate.events import Events, Input
from cerlab.calculus.evaluate.excuses import Excuses
from cerlab.calculus.evaluate.frames import facts_of
from cerlab.calculus.evaluate.records import columns_read
from cerlab.calculus.evaluate.suitability import check_suits, misspelt_texts
from cerlab.calculus.language.advice import comma_before, suggest
from cerlab.calculus.language.parameters import THRESHOLD
from cerlab.calculus.language.terms import Place, Signature, Term, arguments, is_ground, show, variables
from cerlab.core.columns import Frame
from cerlab.core.errors import DataError, counted
from cerlab.core.notes import Note
from cerlab.core.parameters import Params


class Column(NamedTuple):
    """A column of one of the user's frames."""

    label: str
    dtype: pl.DataType


class Background:
    """All that a run needs apart from events and bounds."""

    excuses: Excuses | None = None  # Only a monitor has any.

    def __init__(
        self, rules: Rules, facts: Mapping[str, Frame] | None, params: Params | None, symbols: Symbols
    ) -> None:
        if not isinstance(rules, Rules):
            raise DataError(f"Expected Rules, not {type(rules).__name__}. Write Rules(text) or Rules.read(path).")
        if not isinstance(facts, Mapping | None):
            raise DataError(f"facts must be a mapping from predicates to frames, not {type(facts).__name__}.")
        self.rules, self.symbols, self.params = rules, symbols, rules.settle(params)
        self.frames = {name: facts_of(frame, name) for name, frame in (facts or {}).items()}
        self._check_facts()
        self.facts = {key: self._table(key) for key in {*rules.program.facts, *self._given()}}

    def with_params(self, params: Params) -> "Background":
        background = copy(self)
        background.params = self.rules.settle({**self.params, **params})
        background.facts = self.facts | {THRESHOLD: background._table(THRESHOLD)}
        return background

    def _given(self) -> list[Signature]:
        return [(name, frame.width) for name, frame in self.frames.items()]

    def _table(self, key: Signature) -> Table:
        rows = [arguments(clause.head) for clause in self.rules.program.facts.get(key, [])]
        if key == THRESHOLD:
            rows = [(name, self.params.get(name, value)) for name, value in rows]  # type: ignore[arg-type]
        parts = [Table(map(self.symbols.cells, zip(*rows, strict=True)), size=len(rows))]
        if key in self._given():
            parts.append(Table(map(self.symbols.encode, self.frames[key[0]].get_columns())))
        return Table.stack(parts, key[1])

    def _check_facts(self) -> None:
        program, given = self.rules.program, self._given()
        known = {*program.signatures, *given}
        for goal in (goal for node in self.rules.nodes for goal in node.lookups if isinstance(goal, Fact)):
            frame = self.frames.get(goal.name)
            if frame is not None and not any(key in given for key in self._uses(goal.name)):
                raise goal.place.error(
                    f"{goal.name} has {counted(len(goal.args), 'argument')} here, but its frame has "
                    f"{counted(frame.width, 'column')}: {', '.join(frame.columns)}."
                )
            if goal.signature not in known and not isinstance(goal, InDomain):
                hint = suggest(goal.name, [*dict(known), *program.predicates])
                raise goal.place.error(
                    f"{comma_before(goal.place)}There is no predicate {goal.name}/{len(goal.args)}. "
                    f"Define it, or give it in facts=.{hint}"
                )
        for name, arity in given:
            if (name, arity) == THRESHOLD and self.rules.parameters:
                raise DataError("Parameters are set with params=, not with facts=.")
            if not program.has_table((name, arity)):
                raise DataError(f"The rules define {name}. To add facts to it, write :- dynamic {name}/{arity}.")

    def _uses(self, name: str) -> set[Signature]:
        return {goal.signature for node in self.rules.nodes for goal in node.lookups if goal.name == name}

    def columns(self, events: Events) -> dict[Position, Column]:
        """The name and type of the user's column at each position that inputs and facts fill."""
        found = {}
        for node, goal in self.rules.mentions.items():
            if given := events.inputs.get(node.name):
                for at, label in enumerate(columns_read(node, given, goal.place)):
                    found[Position(node.space, node.name, len(goal.args), at)] = Column(label, given.schema[label])
        for name, frame in self.frames.items():
            found |= {
                Position("fact", name, frame.width, at): Column(*column)
                for at, column in enumerate(frame.schema.items())
            }
        return found

    def check(self, events: Events, earlier: Mapping[str, Input] | None = None) -> list[Note]:
        """Refuses inputs that cannot fit the rules, and gives notes on those that probably don't.

        `earlier` has the columns of the inputs that a monitor was given before.
        """
        check_suits(self.rules, events)
        for name, given in events.inputs.items():
            outputs = [] if any(node.name == name for node in self.rules.mentions) else self.rules.outputs(name)
            if outputs and given.table.size:
                place = outputs[0].plans[0].clause.place
                raise place.error(f"The rules define {name}, so rename the input of that name.")
        self._check_spare_columns(events)
        empty = {name for name, given in events.inputs.items() if not given.table.size}
        empty |= {name for name, frame in self.frames.items() if frame.is_empty()}
        columns = self.columns(Events.of({**(earlier or {}), **events.inputs}, self.symbols, events.clock))
        columns = {position: column for position, column in columns.items() if position.name not in empty}
        self._check_column_order(columns)
        columns = {position: column for position, column in columns.items() if _has_one_kind(column.dtype)}
        plans = [plan for node in self.rules.nodes for plan in node.plans]
        notes = [note for plan in plans for note in _check_comparisons(list(walk(plan.goals)), columns)]
        return list(dict.fromkeys([*notes, *self._mismatches(columns), *misspelt_texts(self.rules, events)]))

    def _check_spare_columns(self, events: Events) -> None:
        """A fluent's last column is its value, so a rule with one argument too few would just never find it true."""
        for node, mention in self.rules.mentions.items():
            given = events.inputs.get(node.name)
            if node.takes_any_form and not (given and given.lasting):
                continue
            if node.space != "fluent" or not given or not given.table.size or "value" in given.schema:
                continue
            reading = [goal for other in self.rules.nodes for goal in other.lookups if node in goal.sources]
            reading = [goal for goal in reading if not isinstance(goal, Seen)]
            if len(given.schema) != node.arity + 1 or any(goal.args[node.arity] != "true" for goal in reading):
                continue
            if not np.isin(given.arguments[node.arity], self.symbols.cells(["true", "false"])).any():
                raise mention.place.error(
                    f"{node.name} has {counted(node.arity, 'argument')} here, but its frame has the columns "
                    f"{', '.join(given.schema)}, and the last is not true or false. "
                    "Select the columns that the rule means, or write _ for the others."
                )

    def _check_column_order(self, columns: Mapping[Position, Column]) -> None:
        """Arguments go by position, so frames with the same columns in another order would be matched crosswise."""
        frames: dict[str, dict[str, Position]] = {}
        for position, column in columns.items():
            frames.setdefault(position.name, {})[column.label] = position
        for (name, one), (other_name, other) in combinations(frames.items(), 2):
            for a, b in permutations([label for label in one if label in other], 2):
                linked = self.rules.argument_types[one[a]]
                is_reordered = (one[a].column < one[b].column) != (other[a].column < other[b].column)
                if is_reordered and other[b] in linked and other[a] not in linked:
                    raise DataError(
                        f"Arguments go by position, so the rules match column {a!r} of {name} ({', '.join(one)}) with "
                        f"column {b!r} of {other_name} ({', '.join(other)}). Select the columns in the same order or, "
                        "if that match is meant, rename them."
                    )

    def _mismatches(self, columns: Mapping[Position, Column]) -> Iterator[Note]:
        """Text never equals a number, nor 2 the decimal 2.0, so such a match would fail without a sign."""
        for linked in self.rules.argument_types:
            kinds = {
                kind_of(columns[at].dtype): f"column {columns[at].label!r} of {at.name}"
                for at in linked
                if at in columns
            }
            if len(kinds) > 1:
                (one, here), (other, there), *_ = kinds.items()
                yield _never_equal(here, one, there, other)
            elif kinds:
                ((kind, here),) = kinds.items()
                for at in linked:
                    for term, place in self._constants(at):
                        yield from _unequal(term, place, here, kind)

    def _constants(self, at: Position) -> list[tuple[Term, Place]]:
        """What rules write at a position, unless its column is only part of what may stand there."""
        facts = self.rules.program.facts.get((at.name, at.width), []) if at.space == "fact" and not at.inside else []
        written = [(arguments(clause.head)[at.column], clause.place) for clause in facts[:1]]
        if (at.space, at.signature) not in self.rules.defined:
            written += [(term, plan.clause.place) for term, plan in self.rules.argument_types.constants.get(at, [])]
        return written

    def absent(self, events: Collection[str]) -> list[Note]:
        """A note for each input that the rules read and the events lack."""
        read = {node.name for node in self.rules.mentions}
        notes = []
        for node, goal in sorted(self.rules.mentions.items(), key=lambda item: item[1].place.line):
            if node.name not in events and not (node.takes_any_form and node.space == "fluent"):
                outputs = self.rules.output_events if node.space == "event" else self.rules.fluents
                if self.rules.expansion.rules:  # In a short rule, a name could have been meant as any of these.
                    outputs = [*self.rules.output_events, *self.rules.fluents, *self.rules.parameters]
                hint = suggest(node.name, {*events} - read) or suggest(node.name, [*events, *outputs])
                if node.name in self.rules.fluents and node.space == "event":
                    hint = f" For the fluent, write start({node.name}(...)=true) or test it with holdsAt."
                notes.append(goal.place.note("absent", f"the data has no {node.space} {node.name!r}.{hint}"))
        return notes


def _has_one_kind(dtype: pl.DataType) -> bool:
    return dtype != pl.Null and not dtype.is_nested()


_KINDS = {int: "integers", float: "decimals"}


def kind_of(dtype: pl.DataType) -> str:
    if dtype.is_integer() or (isinstance(dtype, pl.Decimal) and not dtype.scale):
        return "integers"
    return "decimals" if dtype.is_numeric() or dtype.is_temporal() else "text"


def _unequal(constant: Term, place: Place, column: str, kind: str) -> Iterator[Note]:
    if _KINDS.get(type(constant), "text") != kind:
        yield place.note(
            "never equal",
            f"{show(constant, quoted=True)} never equals {column}, which holds {kind}. "
            "Cast the column, quote text, or compare numbers with =:=.",
        )


def _check_comparisons(goals: list[Goal], columns: Mapping[Position, Column]) -> Iterator[Note]:
    """Refuses arithmetic on a column of text, and notes an equality across kinds, unless the rule tests the kind."""
    tested = {goal.args[0] for goal in goals if isinstance(goal, HasType)}
    sources = {
        term: (f"column {columns[at].label!r} of {at.name}", kind_of(columns[at].dtype))
        for goal in goals
        if isinstance(goal, Lookup)
        for at, term in leaves(goal.space, goal.name, goal.args)
        if at in columns and term not in tested
    }
    for goal in goals:
        for var in (var for var in variables(*goal.args) if var in sources):
            column, kind = sources[var]
            if isinstance(goal, Arithmetic) and kind == "text":
                raise goal.place.error(
                    f"{var} is used as a number, but {column} holds text. "
                    "Compare text with = or \\=, or cast the column to a number."
                )
            if isinstance(goal, Unifies) and var in goal.args:
                for constant in filter(is_ground, goal.args):
                    yield from _unequal(constant, goal.place, column, kind)
            if isinstance(goal, Member) and var in goal.args:
                yield from _unlisted(goal, column, kind)
        if isinstance(goal, Unifies) and all(arg in sources for arg in goal.args):
            (here, one), (there, other) = (sources[arg] for arg in goal.args)
            if one != other:
                yield _never_equal(here, one, there, other)


def _unlisted(goal: Member, column: str, kind: str) -> Iterator[Note]:
    """A list may well mix text and numbers, but not a number of the other kind, nor only values of another."""
    strangers = [item for item in goal.items if _KINDS.get(type(item), "text") != kind]
    if kind != "text" and len(strangers) < len(goal.items):
        strangers = [item for item in strangers if type(item) in _KINDS and float(item).is_integer()]  # type: ignore[arg-type]
    elif len(strangers) < len(goal.items):
        strangers = []
    for item in strangers[:1]:
        yield from _unequal(item, goal.place, column, kind)


def _never_equal(here: str, one: str, there: str, other: str) -> Note:
    return Note(
        "never equal", f"The rules match {here} ({one}) with {there} ({other}), which are never equal. Cast one."
    )
