"""Faults that can be seen in the rules alone. Those that may be meant are returned as notes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from cerlab.calculus.compile.conditions.facts import Fact, InDomain, Seen
from cerlab.calculus.compile.planner import Planner
from cerlab.calculus.compile.plans import PRODUCING, Lookup, Node
from cerlab.calculus.language.advice import comma_before, misspelt, suggest
from cerlab.calculus.language.parameters import THRESHOLD
from cerlab.calculus.language.program import BUILT_IN, DECLARATIONS, HIDDEN, Program, is_pair
from cerlab.calculus.language.terms import (
    Place,
    Signature,
    Term,
    arguments,
    conjuncts,
    make,
    occurrences,
    overlap,
    show,
    show_subject,
    signature,
)
from cerlab.core.errors import counted, did_you_mean
from cerlab.core.notes import Note
from cerlab.core.parameters import Parameter


def check(planner: Planner, nodes: list[Node], parameters: Mapping[str, Parameter]) -> list[Note]:
    notes = [*planner.notes, *_unused_helpers(planner), *_stray_variables(planner.program)]
    arities: dict[tuple[str, str], int] = {}
    for node in nodes:
        for goal in node.lookups:
            if isinstance(goal, Fact):
                _check_fact(goal, planner, parameters)
            elif not (isinstance(goal, Seen) or goal.is_built_in):
                notes += _check_reference(goal, planner, arities)
        if node.kind == "simple":
            notes += _check_definition(node, nodes, planner)
    return list(dict.fromkeys([*notes, *_stray_groundings(planner)]))


def _check_fact(goal: Fact, planner: Planner, parameters: Mapping[str, Parameter]) -> None:
    program = planner.program
    known = program.signatures
    if isinstance(name := goal.parameter, str):
        given = {arguments(clause.head)[0] for clause in program.definitions.get(THRESHOLD, [])}
        if name not in given and THRESHOLD not in program.helpers and THRESHOLD not in program.dynamic:
            raise goal.place.error(
                f"{comma_before(goal.place)}Nothing sets this parameter. "
                f"Add threshold({name}, 1).{did_you_mean(name, parameters)}"
            )
    if goal.signature in known or isinstance(goal, InDomain):
        return
    _check_arity(goal.signature, goal.place, known)
    if meant := misspelt(goal.name, [*(name for name, _ in known), *program.predicates]):
        raise goal.place.error(
            f"There is no predicate {goal.name}. Did you mean {meant!r}? "
            f"If it comes in facts=, declare it with :- dynamic {goal.name}/{len(goal.args)}."
        )
    for space, (name, _) in planner.defined:
        if name == goal.name:
            form = f"holdsAt({name}(...)=true, T)" if space == "fluent" else f"happensAt({name}(...), T)"
            raise goal.place.error(
                f"{name} is no predicate, but one of the {space}s. Write {form}. "
                f"If it also comes in facts=, declare it with :- dynamic {name}/{len(goal.args)}."
            )


def _check_arity(used: Signature, place: Place, known: Iterable[Signature]) -> None:
    for name, arity in known:
        if name == used[0]:
            advice = "Write _ for one you don't need." if used[1] < arity else "Give it the same ones everywhere."
            raise place.error(f"{name} has {counted(used[1], 'argument')} here, but {arity} elsewhere. {advice}")


def _check_reference(goal: Lookup, planner: Planner, arities: dict[tuple[str, str], int]) -> Iterator[Note]:
    defined = [key for space, key in planner.defined if space == goal.space]
    if goal.signature in defined:
        if not goal.sources:
            subject = show_subject(goal.name, goal.args, goal.space)
            hint = _other_value(goal.name, goal.args, planner)
            yield goal.place.note("never brought about", f"no rule brings about {subject}.{hint}")
        return
    _check_arity(goal.signature, goal.place, defined)
    first = arities.setdefault((goal.space, goal.name), goal.signature[1])
    if first != goal.signature[1]:
        _check_arity(goal.signature, goal.place, [(goal.name, first)])
    declared = {signature(arguments(term)[0])[0] for term in planner.program.declared if is_pair(term)}
    is_undeclared = goal.space == "fluent" and goal.name not in {*declared, *planner.program.any_form}
    if is_undeclared and (meant := misspelt(goal.name, [name for name, _ in defined if not name.startswith(HIDDEN)])):
        raise goal.place.error(
            f"There is no fluent {goal.name}. Did you mean {meant!r}? If it is an input, declare it with "
            f"collectIntervals({show(make(goal.name, ['_'] * goal.signature[1]))}=_)."
        )


def _check_definition(node: Node, nodes: list[Node], planner: Planner) -> Iterator[Note]:
    produced = [plan for plan in node.plans if plan.role in PRODUCING]
    for plan in node.playing("terminates", "deadline", "postpones"):
        if not any(overlap(plan.head, other.product) for other in produced):
            begun = {other.signature for other in nodes if other.playing("initiates", "initially")}
            if node.signature not in begun:
                _check_arity(node.signature, plan.clause.place, begun)
            hint = _other_value(node.name, plan.head, planner) if produced else suggest(node.name, dict(begun))
            pair = show_subject(node.name, plan.head, "fluent")
            yield plan.clause.place.note("no effect", f"no rule initiates {pair}, so this does nothing.{hint}")
    for other in nodes:
        if other.kind == "static" and other.signature == node.signature:
            for plan in other.plans:
                if any(overlap(plan.head, simple.product) for simple in produced):
                    raise plan.clause.place.error(
                        f"This value of {node.name} is also initiated. Define it by holdsFor or by inertia, not both."
                    )


def _other_value(name: str, patterns: tuple[Term, ...], planner: Planner) -> str:
    """A hint at the value, or the last argument, that rules do give."""
    if not patterns:
        return ""
    *_, wanted = patterns
    producing = [plan for plan in planner.plans if plan.name == name and plan.role in PRODUCING and plan.head]
    given = [last for *_, last in (plan.product for plan in producing) if isinstance(last, str)]
    return suggest(show(wanted), given)


def _unused_helpers(planner: Planner) -> Iterator[Note]:
    """A clause that reads events or fluents and that nothing calls was probably meant as a rule."""
    for key, clauses in planner.program.helpers.items():
        if key == ("preProcessing", 1):
            yield clauses[0].place.note("unused", "preProcessing is never called here. Give what it computes as input.")
        elif key not in planner.used and key[0] not in DECLARATIONS:
            for clause in clauses:
                called = {signature(goal)[0] for goal in conjuncts(clause.body)}
                if called & {"happensAt", "holdsAt", "holdsFor"} and clause.place.source != BUILT_IN:
                    advice = "To report it, write it with initiatedAt, happensAt or holdsFor."
                    yield clause.place.note("unused", f"no rule uses {key[0]}. {advice}")


def _stray_variables(program: Program) -> Iterator[Note]:
    """A misspelt variable is a new one, and matches anything."""
    for clause in [*program.rules, *(clause for group in program.helpers.values() for clause in group)]:
        uses = Counter(var.name for var in occurrences([clause.head, clause.body]) if not var.name.startswith("_"))
        repeated = [name for name in uses if uses[name] > 1 and len(name) > 3]
        for name in uses:
            if uses[name] == 1 and (meant := misspelt(name, repeated)):
                yield clause.place.note(
                    "misspelt", f"{name} occurs once, so it matches anything. Did you mean {meant!r}?"
                )


def _stray_groundings(planner: Planner) -> Iterator[Note]:
    """A misspelt grounding leaves its fluent with none, or hides a value."""
    clauses = planner.program.helpers.get(("grounding", 1), [])
    pairs = {clause: arguments(pair) for clause in clauses if is_pair(pair := arguments(clause.head)[0])}
    grounded = {signature(fluent) for fluent, _ in pairs.values()}
    bare = [key for space, key in planner.defined if space == "fluent" and key not in grounded]
    read = {goal.name for plan in planner.plans for goal in plan.goals}
    for clause, (fluent, value) in pairs.items():
        name, patterns = signature(fluent)[0], (*arguments(fluent), value)
        plans = [plan for plan in planner.plans if plan.name == name and plan.role in PRODUCING]
        if plans:
            unmatched = not any(overlap(patterns, plan.product) for plan in plans if len(plan.head) == len(patterns))
            hint = _other_value(name, patterns, planner) if unmatched else ""
        else:
            hint = "" if name in read else suggest(name, [other for other, n in bare if n == len(patterns) - 1])
        if hint:
            pair = show_subject(name, patterns, "fluent")
            yield clause.place.note("never brought about", f"no rule brings about {pair}.{hint}")
