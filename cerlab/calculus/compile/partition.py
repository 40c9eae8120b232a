"""The argument that rules are keyed on, so that each entity can be treated apart from the others."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from cerlab.calculus.compile.plans import Lookup, Node, Plan, lookups
from cerlab.calculus.compile.rules import Rules
from cerlab.calculus.language.terms import RuleError, Term, Var


def partition_keys(rules: Rules) -> dict[str, int]:
    """For each input and output of the `rules`, the position of the entity among its arguments.

    Raises `RuleError`, with the reason, if some rule relates different entities.
    """
    positions = entity_positions([node for node in rules.nodes if not node.is_input])
    keys: dict[str, int] = {}
    for node, position in positions.items():
        if node.kind != "domain" and keys.setdefault(node.name, position) != position:
            raise RuleError(f"The rules cannot be split by entity: {node.name} is keyed on two different arguments.")
    return keys


def entity_positions(nodes: Collection[Node]) -> dict[Node, int]:
    """Positions, for the nodes and what they read, at which each plan has one and the same variable."""
    ties: dict[Node, list[list[_Mention]]] = defaultdict(list)
    for node in nodes:
        for plan in [*node.plans, *(node.grounding or [])]:
            reads = [(source, goal.args, goal) for goal in lookups(plan.goals) for source in goal.sources]
            # What no input affects, such as an initial value, is the same in every part.
            if reads:
                mentions: list[_Mention] = [(node, plan.head, plan), *reads]
                for mentioned, _, _ in mentions:
                    ties[mentioned].append(mentions)
    positions: dict[Node, int] = {}
    for node in nodes:
        if node not in positions and node in ties:
            positions |= _first_that_works(node, ties)
    return positions


_Mention = tuple[Node, tuple[Term, ...], Plan | Lookup]


def _first_that_works(node: Node, ties: dict[Node, list[list[_Mention]]]) -> dict[Node, int]:
    failures = []
    for position in range(node.arity):
        try:
            return _spread({node: position}, [node], ties)
        except RuleError as failure:
            failures.append(failure)
    raise failures[0] if failures else _refusal(node.plans[0], f"{node.name} has no argument that names an entity")


def _spread(positions: dict[Node, int], pending: list[Node], ties: dict[Node, list[list[_Mention]]]) -> dict[Node, int]:
    while pending:
        known = pending.pop()
        for mentions in ties[known]:
            entity = next(patterns[positions[known]] for node, patterns, _ in mentions if node is known)
            for node, patterns, where in mentions:
                fitting = _places(entity, patterns[: node.arity])
                if not fitting or positions.get(node, fitting[0]) not in fitting:
                    raise _refusal(where, f"{node.name} here is not about the entity of the rest of its rule alone")
                if node not in positions:
                    positions[node] = fitting[0]
                    pending.append(node)
    return positions


def _places(entity: Term, patterns: Iterable[Term]) -> list[int]:
    return [at for at, pattern in enumerate(patterns) if pattern is entity and isinstance(entity, Var)]


def _refusal(where: Plan | Lookup, reason: str) -> RuleError:
    place = where.place if isinstance(where, Lookup) else where.clause.place
    return place.error(f"The rules cannot be split by entity: {reason}.")
