"""Rules together with their facts and parameters, and the checks that need the data's names and types."""

from collections.abc import Collection, Mapping
from copy import copy
from itertools import combinations, permutations

import numpy as np

from cerlab.calculus.columns.cells import Symbols
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.compile.argument_types import Position
from cerlab.calculus.compile.conditions.facts import Fact, InDomain, Seen
from cerlab.calculus.compile.rules import Rules
from cerlab.calculus.evaluate.events import Events, Input
from cerlab.calculus.evaluate.excuses import Excuses
from cerlab.calculus.evaluate.frames import facts_of
from cerlab.calculus.evaluate.kinds import Column, check_kinds
from cerlab.calculus.evaluate.records import columns_read
from cerlab.calculus.evaluate.suitability import check_suits, misspelt_texts
from cerlab.calculus.language.advice import comma_before, suggest
from cerlab.calculus.language.parameters import THRESHOLD
from cerlab.calculus.language.terms import Signature, arguments
from cerlab.core.columns import Frame
from cerlab.core.errors import DataError, counted
from cerlab.core.notes import Note
from cerlab.core.parameters import Params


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
        return list(dict.fromkeys([*check_kinds(self.rules, columns), *misspelt_texts(self.rules, events)]))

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
