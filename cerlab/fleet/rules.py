"""The shipped rules, and what a user's own rules may take from them."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import TypeAlias

from cerlab.calculus import Rules
from cerlab.calculus.compile.conditions.facts import Fact
from cerlab.calculus.language.parser import DIRECTIVE, parse
from cerlab.calculus.language.program import Predicate, is_pair
from cerlab.calculus.language.terms import Clause, Signature, arguments, signature
from cerlab.core.errors import DataError
from cerlab.core.files import FilePath
from cerlab.core.parameters import Params
from cerlab.fleet.enrichment import Enrichment
from cerlab.fleet.events import EVENTS, check_params
from cerlab.fleet.signals import BUILT_IN

RULES = Path(__file__).with_name("fleet.prolog")
RuleSource: TypeAlias = Rules | FilePath

_ON_DEMAND = RULES.with_name("on_demand.prolog")
_ADDED = "the added rules"  # what errors and explanations call the text that `load_rules` adds
_FOR_SHORT_RULES = (("observedFrom", 1), ("observedUntil", 1), ("observedState", 1))


@cache
def shipped() -> Rules:
    """The rules in the file `RULES`."""
    return Rules.read(RULES)


def load_rules(
    source: RuleSource | None, enrichment: Enrichment, predicates: Mapping[str, Predicate] | None = None
) -> Rules:
    """Rules from an object, text or path, plus the shipped fluents, helpers and parameters that they use undefined.

    With zones in the `enrichment` they also get `inZone`. What it has as facts or events counts as defined.
    """
    if not isinstance(source, Rules | str | os.PathLike | None):
        raise DataError(f"rules must be Rules, their text or a path, not {type(source).__name__}.")
    own = rules = shipped() if source is None else _read(source, predicates)
    taken: set[_Subject] = set()
    while lacking := set(_lacking(rules, enrichment)).intersection(_library()) - taken:
        taken |= lacking
        taken |= _parameters_read(taken) - {("parameter", name) for name in own.parameters}
        added = "".join(text for subject, text in _library().items() if subject in taken)
        rules = Rules.of([*own.sources, (_ADDED, added)], own.predicates)
    return rules


_Subject: TypeAlias = tuple[str, Signature | str]  # a kind of thing, and which one


def _lacking(rules: Rules, enrichment: Enrichment) -> Iterator[_Subject]:
    """The fluents, predicates and parameters that the rules need and do not have."""
    program = rules.program
    # To a short rule, a name that the text does not define may be a fluent, and one with a further argument.
    read = {(node.name, node.arity) for node in rules.mentions if node.space == "fluent"}
    read |= {(node.name, arity) for node in rules.mentions if node.takes_any_form for arity in (1, 2)}
    if rules.expansion.rules:
        yield from (("predicate", key) for key in _FOR_SHORT_RULES if key not in program.definitions)
    if enrichment.zones is None:
        read.discard(("inZone", 2))
    else:
        read.add(("inZone", 2))
    yield from (("fluent", key) for key in read if not rules.outputs(key[0]) and key[0] not in enrichment.events)
    facts = [goal for node in rules.nodes for goal in node.lookups if isinstance(goal, Fact)]
    defined = {*program.definitions, *program.dynamic}
    for goal in facts:
        if goal.signature not in defined and goal.name not in enrichment.other_facts:
            yield "predicate", goal.signature
    deciding = [name for event in rules.input_events for name in (EVENTS | BUILT_IN).get(event, ())]
    if rules.expansion.rules and "speedTolerance" in rules.input_events:  # A short rule took it for a signal.
        deciding.append("speedTolerance")
    yield from (("parameter", name) for name in deciding if name not in rules.parameters)


def _parameters_read(subjects: Collection[_Subject]) -> set[_Subject]:
    """Rules that read a parameter cannot even be planned without it."""
    text = "".join(_library()[subject] for subject in subjects)
    return {("parameter", name) for name in re.findall(r"threshold\((\w+), [A-Z]", text)}


@cache
def _library() -> dict[_Subject, str]:
    """The text of each shipped fluent, predicate and parameter."""
    texts: dict[_Subject, str] = defaultdict(str)
    for clause in parse(RULES.read_text(encoding="utf-8") + _ON_DEMAND.read_text(encoding="utf-8"), RULES.name):
        if signature(clause.head)[0] != DIRECTIVE:
            texts[_subject(clause)] += f"{clause.text}\n"
    return dict(texts)


def _subject(clause: Clause) -> _Subject:
    name, _ = key = signature(clause.head)
    first, *_ = arguments(clause.head)
    if name.startswith("threshold"):
        return "parameter", str(first)
    return ("fluent", signature(arguments(first)[0])) if is_pair(first) else ("predicate", key)


def _read(source: RuleSource, predicates: Mapping[str, Predicate] | None) -> Rules:
    if isinstance(source, Rules):
        return source
    if isinstance(source, str) and _is_text(source):
        return Rules(source, predicates=predicates)
    return Rules.read(source, predicates=predicates)


def _is_text(source: str) -> bool:
    """Whether this is the text of rules, and no path."""
    has_syntax = any(sign in source for sign in (":-", "\n", " when ")) or source.rstrip().endswith(").")
    return not source or (has_syntax and not os.path.isfile(source))  # noqa: PTH113  A Path refuses long text.


def settle(rules: Rules, params: Params | None) -> Mapping[str, float]:
    """Every parameter of the rules and of the enrichment, checked."""
    settled = _defaults() | rules.settle(params)
    check_params(settled)
    return settled


@cache
def _defaults() -> dict[str, float]:
    return shipped().settle(None) | Rules.read(_ON_DEMAND).settle(None)
