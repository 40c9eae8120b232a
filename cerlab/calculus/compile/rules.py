"""An event description, parsed, checked and planned."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from cerlab.calculus.compile import checks, graph
from cerlab.calculus.compile.conditions.facts import Seen
from cerlab.calculus.compile.diagram import Diagram
from cerlab.calculus.compile.planner import Planner
from cerlab.calculus.compile.plans import Lookup, Node
from cerlab.calculus.compile.short.expansion import Expansion
from cerlab.calculus.language import parameters
from cerlab.calculus.language.at_once import with_effects_at_once
from cerlab.calculus.language.parser import parse
from cerlab.calculus.language.program import Predicate, Program
from cerlab.calculus.language.terms import RuleError
from cerlab.core.errors import DataError, did_you_mean, warn
from cerlab.core.files import FilePath, find_files, read_text
from cerlab.core.parameters import Params

MAX_CHARACTERS = 5_000_000


class Rules:
    """Rules in RTEC's syntax or the short form, checked and planned. A mistake raises a `RuleError` with its line.

    Args:
        text: The rules, facts and `threshold` parameters. For files, use `Rules.read`.
        predicates: Predicates written in Python, by name. Each takes a Polars expression per argument and returns a
            Boolean one; used with one argument more, it binds that to whatever it returns.

    Attributes:
        parameters: The default, range, unit and label of each `threshold`.
        notes: What is allowed but probably not meant. Each is also given as a warning.

    Examples:
        >>> import cerlab
        >>> rules = cerlab.Rules("threshold(limit, 8). warm when celsius > limit.")
        >>> list(rules.fluents), rules.parameters["limit"].default
        (['warm'], 8)
    """

    def __init__(self, text: str, *, predicates: Mapping[str, Predicate] | None = None) -> None:
        if not isinstance(text, str):
            raise DataError(f"Rules takes text, not {type(text).__name__}. Rules.read takes paths.")
        if re.fullmatch(r"[^\n(]*\.(pl|prolog)", text.strip()):
            raise RuleError(f"{text!r} looks like a path. Write Rules.read({text!r}).")
        self._plan([("", text)], predicates or {})
        for note in self.notes:
            warn(note)

    @classmethod
    def read(cls, *paths: FilePath, predicates: Mapping[str, Predicate] | None = None) -> "Rules":
        """Rules from UTF-8 files.

        Args:
            paths: Files, or folders that stand for all .prolog and .pl files under them.
            predicates: Python predicates, as for `Rules`.
        """
        if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
            raise DataError("Rules.read takes one or more paths, as in Rules.read('rules.prolog', 'facts.prolog').")
        if any(":-" in str(path) for path in paths):
            raise DataError("Rules.read takes paths. For the text of rules, write Rules(text).")
        files = find_files(paths, kind=".prolog or .pl file", in_folder="**/*", wanted=_holds_rules)
        rules = cls.of([(file.name, read_text(file, most=MAX_CHARACTERS + 1)) for file in files], predicates or {})
        for note in rules.notes:
            warn(note)
        return rules

    @classmethod
    def of(cls, sources: Sequence[tuple[str, str]], predicates: Mapping[str, Predicate]) -> "Rules":
        """Rules from `sources`, which are (file name, text) pairs, and Python `predicates`. It gives no warnings."""
        rules = cls.__new__(cls)
        rules._plan(sources, predicates)
        return rules

    def _plan(self, sources: Sequence[tuple[str, str]], predicates: Mapping[str, Predicate]) -> None:
        if sum(len(text) for _, text in sources) > MAX_CHARACTERS:
            raise RuleError(f"Rules may have {MAX_CHARACTERS:,} characters in all. Give large tables as facts=.")
        self.sources, self.predicates = list(sources), dict(predicates)
        clauses = with_effects_at_once([clause for name, text in sources for clause in parse(text, name)])
        program_of = partial(Program, files=[name for name, _ in sources], predicates=predicates)
        self.durations = [place for clause in clauses for place in clause.durations]
        try:
            self.expansion = Expansion(clauses, program_of)
            self.program = program_of(self.expansion.clauses)
            self.parameters = parameters.declared(self.program)
            planner = Planner(self.program)
        except RecursionError:
            raise RuleError("Conditions and helpers are nested too deeply. Split the rule into fluents.") from None
        self.argument_types, self.defined = planner.argument_types, planner.defined
        self.nodes = graph.connect(planner)
        self.notes = checks.check(planner, self.nodes, self.parameters)
        self.strata = graph.strata(self.nodes)

    def __reduce__(self) -> tuple[Any, ...]:
        return Rules.of, (self.sources, self.predicates)

    def __repr__(self) -> str:
        parts = {"fluents": self.fluents, "derived events": self.output_events, "input events": self.input_events}
        listed = "; ".join(f"{label}: {', '.join(names)}" for label, names in parts.items() if names)
        return f"Rules({listed})"

    @property
    def text(self) -> str:
        """The text of all its files."""
        return "\n".join(text for _, text in self.sources)

    @property
    def expanded(self) -> str:
        """The text with ordinary clauses in place of each rule in the short form. It gives the same answers."""
        return "\n".join(self.expansion.text(name, text) for name, text in self.sources)

    @property
    def fluents(self) -> list[str]:
        """The names of the output fluents, in the order of the text."""
        return self._names("simple", "static")

    @property
    def output_events(self) -> list[str]:
        """The names of the events that the rules derive."""
        return self._names("event")

    @property
    def input_events(self) -> list[str]:
        """The names of the events that the rules read from the data."""
        return self._names("input event")

    @cached_property
    def input_fluents(self) -> set[str]:
        """The names of the fluents that come from the data."""
        return {node.name for node in self.nodes if node.kind == "input fluent"}

    def _names(self, *kinds: str) -> list[str]:
        return list(dict.fromkeys(node.name for node in self.nodes if node.kind in kinds and self._matters(node)))

    def _matters(self, node: Node) -> bool:
        return not node.is_hidden and (not node.is_input or node in self.mentions)

    @cached_property
    def mentions(self) -> dict[Node, Lookup]:
        """Where the rules first read each input. One that only fills a domain is not among them."""
        goals = [goal for node in self.nodes for goal in node.lookups if not isinstance(goal, Seen)]
        return {source: goal for goal in reversed(goals) for source in goal.sources if source.is_input}

    def outputs(self, name: str) -> list[Node]:
        """The nodes of the output fluent or event of that `name`."""
        return [node for node in self.nodes if node.name == name and node.is_shown]

    def needs(self, name: str) -> set[str]:
        """The names of the inputs that the output of that `name` depends on."""
        return {node.name for node in graph.upstream(self.outputs(name)) if node.is_input}

    def triggers(self, fluent: str) -> set[str]:
        """The input events that the initiating rules of a `fluent` ask for."""
        goals = [goal for node in self.outputs(fluent) for plan in node.playing("initiates") for goal in plan.goals]
        return {
            source.name
            for goal in goals
            if isinstance(goal, Lookup)
            for source in goal.sources
            if source.kind == "input event"
        }

    def settle(self, params: Params | None) -> dict[str, float]:
        """The value of every parameter, given the `params` to override."""
        if not isinstance(params, Mapping | None):
            raise DataError(f"params must be a mapping from names to numbers, not {type(params).__name__}.")
        settled = {name: parameter.default for name, parameter in self.parameters.items()}
        for name, value in (params or {}).items():
            if name not in settled:
                hint = did_you_mean(str(name), settled) or f" Declare it with threshold({name}, 1)."
                raise DataError(f"The rules have no parameter {name!r}.{hint}")
            settled[name] = self.parameters[name].settle(value)
        return settled

    def graph(self) -> Diagram:
        """A drawing of what depends on what, which a notebook displays. `str` of it gives the SVG."""
        return Diagram(self.strata, self.mentions)


def _holds_rules(file: Path) -> bool:
    return file.suffix in (".pl", ".prolog")
