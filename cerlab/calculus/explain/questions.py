"""A user's question, put in the engine's terms."""

import re
from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from cerlab.calculus.columns.cells import FIRST_SYMBOL, Cells, Symbols
from cerlab.calculus.compile.plans import Node
from cerlab.calculus.compile.rules import Rules
from cerlab.calculus.evaluate.events import UnknownNameError
from cerlab.calculus.evaluate.instances import written_values
from cerlab.calculus.evaluate.run import Run
from cerlab.calculus.evaluate.signals import ONLY_ENTITY
from cerlab.calculus.explain.attempts import Instance, own
from cerlab.calculus.explain.short_rules import Inquiry
from cerlab.calculus.explain.why import Behind
from cerlab.calculus.language.advice import suggest
from cerlab.calculus.language.literals import NUMBER, number
from cerlab.calculus.language.terms import Var, show
from cerlab.core.errors import DataError, counted, did_you_mean
from cerlab.core.explanation import Explanation
from cerlab.core.time import Time

_MOST_VALUES = 5  # Of those that holdsFor rules give a fluent at once.


def explain(
    run: Run, name: str, args: Sequence[object], value: object, at: Time, behind: Behind, *, edges: bool
) -> Explanation:
    """Why something holds at a time, or why not. With `edges`, the events that begin and end an interval are in it.

    With no `value`, the question is about the one that holds. Without `edges`, it is about `true` if that is a value.
    """
    named = outputs(run.rules, name)
    if not args and all(node.arity == 1 for node in named) and _has_no_entities(run):
        args = [ONLY_ENTITY]
    nodes = [node for node in named if node.arity == len(args) and node.space == named[0].space]
    if not nodes:
        raise DataError(f"{name} has {counted(named[0].arity, 'argument')}, not {len(args)}. The time goes in at=.")
    is_fluent = nodes[0].space == "fluent"
    given = [*args, value] if is_fluent and value is not None else args
    columns = run.merged(nodes).columns
    instance = tuple(_cell(each, column, run.symbols) for each, column in zip(given, columns, strict=False))
    time, inquiry = run.timing.instant(at, "at"), Inquiry(run, behind)
    instances = [instance]
    if is_fluent and value is None:
        instances = _pairs_meant(inquiry, nodes, instance, time, edges=edges)
    answers = [_answer(inquiry, nodes, each, time, edges=edges) for each in instances[:_MOST_VALUES]]
    told = answers[0] if len(answers) == 1 else Explanation(f"{name} has {len(instances):,} values then", answers)
    told.signals = list(inquiry.signals.values())
    if args and isinstance(args[0], str):
        told.reasons = [*_about_stranger(run, nodes, instance[0]), *told.reasons]
    return told


def _about_stranger(run: Run, nodes: Sequence[Node], entity: int) -> list[Explanation]:
    """A misspelt entity would pass for one to which nothing happened."""
    is_written = any(not isinstance(plan.head[0], Var) for node in nodes for plan in node.plans)
    inputs = [given.arguments for given in run.events.inputs.values()]
    tables = [table.columns for table in (run.merged(nodes), *run.facts.values())]
    if is_written or run.has_forgotten or any(entity in column for each in (*tables, *inputs) for column in each):
        return []
    name = show(run.symbols.term(entity))
    entities = {text for each in inputs if each for text in run.symbols.texts(np.unique(each[0]))}
    return [Explanation(f"no record or fact has {name} as an argument.{suggest(name, entities)}".removesuffix("."))]


def _answer(inquiry: Inquiry, nodes: Sequence[Node], instance: Instance, time: int, *, edges: bool) -> Explanation:
    found = inquiry.occurrence(nodes, instance, time)
    if found is None and edges:
        found = inquiry.occurrence(nodes, instance, time, edges=True)
    return inquiry.account(nodes, instance, found) if found else inquiry.miss(nodes, instance, time)


def _pairs_meant(
    inquiry: Inquiry, nodes: Sequence[Node], fluent: Instance, time: int, *, edges: bool
) -> list[Instance]:
    """The pairs that a question with no value is about. The fluent alone stands for any value."""
    run, true = inquiry.run, inquiry.run.symbols.cell("true")
    *_, all_values = run.merged(nodes).pair
    is_boolean = true in all_values or any("true" in written_values(node) for node in nodes)
    if is_boolean and not edges:
        return [(*fluent, true)]
    intervals = own(run, nodes, fluent)
    for with_edges in (False, edges):
        *_, values = intervals.where(inquiry.fitting(intervals, time, edges=with_edges)).pair
        if len(values):
            return [(*fluent, value) for value in ([true] if true in values else np.unique(values).tolist())]
    return [(*fluent, true) if is_boolean else fluent]


def _has_no_entities(run: Run) -> bool:
    """Whether all inputs are about the one entity that `signals` makes up."""
    firsts = [column for given in run.events.inputs.values() for column in given.arguments[:1] if len(column)]
    return bool(firsts) and all((column == run.symbols.cell(ONLY_ENTITY)).all() for column in firsts)


def outputs(rules: Rules, name: str) -> list[Node]:
    if nodes := rules.outputs(name):
        return nodes
    raise UnknownNameError(
        f"The rules define no {name!r}.{did_you_mean(str(name), rules.fluents + rules.output_events)}"
    )


def _cell(given: object, column: Cells, symbols: Symbols) -> int:
    """The cell that an argument means, be it a value or the text that `intervals` shows. The column settles a doubt."""
    given = given.item() if isinstance(given, np.generic) else given
    text = str(given).lower() if isinstance(given, bool) else str(given)
    known = symbols.texts(np.arange(len(symbols.terms)) + FIRST_SYMBOL).index_of(text)
    readings = [] if known is None else [FIRST_SYMBOL + known]
    if re.fullmatch(NUMBER, text):
        spelt = number(text)
        # What was given as text is first tried as text.
        readings = [*readings, symbols.cell(spelt)] if isinstance(given, str) else [symbols.cell(spelt), *readings]
        if isinstance(spelt, int) and abs(spelt) < 2**53:
            readings.append(symbols.cell(float(spelt)))
        elif isinstance(given, Decimal) and given == int(given):  # A long id in a column that has decimal places.
            readings.append(symbols.cell(int(given)))
    present = [cell for cell in readings if cell in column]
    return (present or readings or [symbols.cell(text)])[0]
