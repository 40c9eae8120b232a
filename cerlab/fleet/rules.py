"""The shipped rules, and what a user's own rules may take from them."""

import os
import re
from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path
from typing import TypeAlias

from cerlab.calculus import Rules
from cerlab.calculus.language.program import Predicate
from cerlab.core.errors import DataError
from cerlab.core.files import FilePath
from cerlab.core.parameters import Params
from cerlab.fleet.events import EVENTS, check_params

RULES = Path(__file__).with_name("fleet.prolog")
RuleSource: TypeAlias = Rules | FilePath

_HELPERS = ("lowFuel", "lowFuelShare", "tankSize", "speedLimit")  # each may use those after it


@cache
def shipped() -> Rules:
    """The rules in the file `RULES`."""
    return Rules.read(RULES)


def load_rules(
    source: RuleSource | None, facts: Collection[str], predicates: Mapping[str, Predicate] | None = None
) -> Rules:
    """Rules from an object, text or path, plus the shipped helpers and parameters that they use and do not define."""
    if source is None:
        return shipped()
    if not isinstance(source, Rules | str | os.PathLike):
        raise DataError(f"rules must be Rules, their text or a path, not {type(source).__name__}.")
    rules = _read(source, predicates)
    defined = {name for name, _ in [*rules.program.definitions, *rules.program.dynamic]} | set(facts)
    used = {goal.name for node in rules.nodes for goal in node.lookups}
    added = ""
    for helper in _HELPERS:
        if helper not in defined and (helper in used or f" {helper}(" in added):
            added += _lines(rf"{helper}\(")
    deciding = {EVENTS.get(event) for event in rules.input_events}
    for name in shipped().parameters:
        if name not in rules.parameters and (name in deciding or f"threshold({name}," in added):
            added += _lines(rf"threshold\w*\({name},")
    return Rules.of([*rules.sources, (RULES.name, added)], rules.predicates) if added else rules


def _read(source: RuleSource, predicates: Mapping[str, Predicate] | None) -> Rules:
    if isinstance(source, Rules):
        return source
    if isinstance(source, str) and _is_text(source):
        return Rules(source, predicates=predicates)
    return Rules.read(source, predicates=predicates)


def _is_text(source: str) -> bool:
    """Whether this is the text of rules, and no path."""
    return not source or ":-" in source or "\n" in source or source.rstrip().endswith(").")


def settle(rules: Rules, params: Params | None) -> Mapping[str, float]:
    """Every parameter of the rules and of the enrichment, checked."""
    settled = shipped().settle(None) | rules.settle(params)
    check_params(settled)
    return settled


def _lines(beginning: str) -> str:
    return "".join(re.findall(rf"^{beginning}.*\n", shipped().text, re.MULTILINE))
