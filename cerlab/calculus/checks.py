"""Faults that can be seen in the rules alone. Those that may be meant are returned as notes."""

from collections.abc import Iterable, Iterator, Mapping

from cerlab.calculus.parameters import THRESHOLD, Parameter
from cerlab.calculus.planner import SORT, Planner
from cerlab.calculus.plans import PRODUCING, Goal, Node
from cerlab.calculus.program import BUILT_IN, DECLARATIONS, is_pair, misspelt
from cerlab.calculus.terms import Signature, arguments, conjuncts, make, overlap, show, signature
from cerlab.errors import did_you_mean


def check(planner: Planner, nodes: list[Node], parameters: Mapping[str, Parameter]) -> list[str]:
    notes = [*planner.notes, *_unused_helpers(planner)]
    arities: dict[tuple[str, str], int] = {}
    for node in nodes:
        for goal in node.lookups:
            if goal.op == "fact":
                _check_fact(goal, planner, parameters)
            elif goal.op != "seen":
                notes += _check_reference(goal, planner, arities)
        notes += _check_definition(node, nodes)
    return list(dict.fromkeys(notes))


def _check_fact(goal: Goal, planner: Planner, parameters: Mapping[str, Parameter]) -> None:
    program = planner.program
    known = {*program.definitions, *program.dynamic, *program.domains}
    if goal.signature == THRESHOLD and isinstance(name := goal.args[0], str):
        given = {arguments(clause.head)[0] for clause in program.definitions.get(THRESHOLD, [])}
        if name not in given and THRESHOLD not in program.helpers and THRESHOLD not in program.dynamic:
            raise goal.place.error(
                f"Nothing sets this parameter. Add threshold({name}, 1).{did_you_mean(name, parameters)}"
            )
    if goal.signature in known or goal.name.startswith(SORT):
        return
    _check_arity(goal, known)
    if meant := misspelt(goal.name, [name for name, _ in known]):
        raise goal.place.error(
            f"There is no predicate {goal.name}. Did you mean {meant!r}? "
            f"If it comes in facts=, declare it with :- dynamic {goal.name}/{len(goal.args)}."
        )
    for space, (name, _) in planner.defined:
        if name == goal.name:
            form = f"holdsAt({name}(...)=true, T)" if space == "fluent" else f"happensAt({name}(...), T)"
            raise goal.place.error(f"{name} is no predicate, but one of the {space}s. Write {form}.")


def _check_arity(goal: Goal, known: Iterable[Signature]) -> None:
    for name, arity in known:
        if name == goal.name:
            raise goal.place.error(
                f"{name} has {goal.signature[1]} arguments here, but {arity} elsewhere. Write _ for one you don't need."
            )


def _check_reference(goal: Goal, planner: Planner, arities: dict[tuple[str, str], int]) -> Iterator[str]:
    defined = [key for space, key in planner.defined if space == goal.space]
    if goal.signature in defined:
        if not goal.sources:
            pattern = show(make(goal.name, goal.args[: goal.signature[1]]))
            value = f"={show(goal.args[-1])}" if goal.space == "fluent" else ""
            written = [show(plan.product[-1]) for plan in planner.plans if plan.name == goal.name and plan.product]
            hint = did_you_mean(show(goal.args[-1]), written) if goal.args else ""
            yield f"{goal.place}: no rule brings about {pattern}{value}.{hint if 'mean' in hint else ''}"
        return
    _check_arity(goal, defined)
    if arities.setdefault((goal.space, goal.name), goal.signature[1]) != goal.signature[1]:
        _check_arity(goal, [(goal.name, arities[goal.space, goal.name])])
    if goal.space == "event" and ("fluent", goal.signature) in planner.defined:
        return  # A fluent may share its name with an input event.
    declared = {signature(arguments(term)[0])[0] for term in planner.program.declared if is_pair(term)}
    if goal.space == "fluent" and goal.name not in declared:  # noqa: SIM102
        if meant := misspelt(goal.name, [name for name, _ in defined]):
            raise goal.place.error(
                f"There is no fluent {goal.name}. Did you mean {meant!r}? If it is an input, declare it with "
                f"collectIntervals({show(make(goal.name, ['_'] * goal.signature[1]))}=_)."
            )


def _check_definition(node: Node, nodes: list[Node]) -> Iterator[str]:
    if node.kind != "simple":
        return
    produced = [plan for plan in node.plans if plan.role in PRODUCING]
    for plan in node.playing("terminates", "deadline", "postpones"):
        if not any(overlap(plan.head, other.product) for other in produced):
            fluents = {other.name for other in nodes if other.kind == "simple" and other.name != node.name}
            hint = did_you_mean(node.name, fluents)
            pair = f"{show(make(node.name, plan.head[:-1]))}={show(plan.head[-1])}"
            yield f"{plan.clause.place}: no rule initiates {pair}, so this does nothing.{hint if 'mean' in hint else ''}"
    for other in nodes:
        if other.kind == "static" and other.signature == node.signature:
            for plan in other.plans:
                if any(overlap(plan.head, simple.product) for simple in produced):
                    raise plan.clause.place.error(
                        f"This value of {node.name} is also initiated. Define it by holdsFor or by inertia, not both."
                    )


def _unused_helpers(planner: Planner) -> Iterator[str]:
    """A clause that reads events or fluents and that nothing calls was probably meant as a rule."""
    for key, clauses in planner.program.helpers.items():
        if key not in planner.used and key[0] not in DECLARATIONS:
            for clause in clauses:
                timed = any(
                    signature(goal)[0] in ("happensAt", "holdsAt", "holdsFor") for goal in conjuncts(clause.body)
                )
                if timed and clause.place.source != BUILT_IN:
                    yield (
                        f"{clause.place}: no rule uses {key[0]}. "
                        "To report it, write it with initiatedAt, happensAt or holdsFor."
                    )
