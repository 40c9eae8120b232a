"""Plans grouped into nodes, and nodes into the order in which they can be computed."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from graphlib import CycleError, TopologicalSorter

from cerlab.calculus.compile.planner import Planner
from cerlab.calculus.compile.plans import LOOKUPS, PRODUCING, TRIGGERS, Goal, Kind, Node, Plan, Stratum, walk
from cerlab.calculus.language.terms import Signature, overlap

_KINDS: dict[str, Kind] = {"happens": "event", "holdsFor": "static", "feeds": "domain"}


def connect(planner: Planner) -> list[Node]:
    """The nodes, with every lookup tied to those that it reads."""
    named: dict[tuple[str, Signature], list[Node]] = defaultdict(list)
    for plan in [*planner.plans, *planner.feeds]:
        kind, peers = _KINDS.get(plan.role, "simple"), named[plan.space, plan.signature]
        met = [node for node in peers if node.kind == kind and any(_same_table(plan, other) for other in node.plans)]
        if not met:
            met = [Node(kind, *plan.signature, grounding=planner.grounding.get((plan.space, plan.signature)))]
            peers += met
        for node in met[1:]:
            met[0].plans += node.plans
            peers.remove(node)
        met[0].plans.append(plan)

    for node in [node for peers in named.values() for node in peers]:
        for goal in [*node.lookups, *(goal for plan in node.plans for goal in plan.support)]:
            space = goal.data if goal.op == "seen" else goal.space
            key = (goal.name, len(goal.args) - (space == "fluent"))
            if space != "fact" and (space, key) not in planner.defined and not named[space, key]:
                named[space, key].append(Node("input event" if space == "event" else "input fluent", *key))
            goal.sources = tuple(source for source in named[space, key] if _may_give(source, goal))
    return [node for peers in named.values() for node in peers]


def _same_table(plan: Plan, other: Plan) -> bool:
    """All values of a simple fluent share a table, since each can end the others."""
    count = len(plan.head) if plan.role in _KINDS else -1
    return plan.role == "feeds" or overlap(plan.head[:count], other.head[:count])


def _may_give(node: Node, goal: Goal) -> bool:
    return not node.is_output or any(plan.role in PRODUCING and overlap(plan.product, goal.args) for plan in node.plans)


def strata(nodes: list[Node]) -> list[Stratum]:
    """The nodes in an order in which each stratum reads only itself and earlier ones."""
    readers = defaultdict(list)
    for node in nodes:
        for source in node.sources:
            readers[source].append(node)
    # Kosaraju's algorithm: sources finish first, so a search back from them finds one cycle at a time.
    finished = _depth_first(nodes, readers.__getitem__, set())
    seen: set[Node] = set()
    groups = [_depth_first([node], lambda node: node.sources, seen) for node in reversed(finished)]
    return [
        _cycle(group) if group[1:] or group[0] in group[0].sources else Stratum((*group,), False)
        for group in groups
        if group
    ]


def waves(ordered: Iterable[Stratum]) -> list[list[Stratum]]:
    """The strata in groups whose members do not depend on each other."""
    depths: dict[Node, int] = {}
    groups: dict[int, list[Stratum]] = defaultdict(list)
    for stratum in ordered:
        depth = 1 + max((depths.get(source, 0) for node in stratum.nodes for source in node.sources), default=0)
        depths |= dict.fromkeys(stratum.nodes, depth)
        groups[depth].append(stratum)
    return [groups[depth] for depth in sorted(groups)]


def upstream(nodes: Iterable[Node], *, through_domains: bool = True) -> list[Node]:
    """The nodes and all that they depend on."""
    return _depth_first(nodes, lambda node: node.sources if through_domains or node.kind != "domain" else [], set())


def _depth_first(roots: Iterable[Node], onward: Callable[[Node], list[Node]], seen: set[Node]) -> list[Node]:
    finished, path = [], [(None, iter(roots))]  # type: ignore[var-annotated]
    while path:
        if (node := next((node for node in path[-1][1] if node not in seen), None)) is not None:
            seen.add(node)
            path.append((node, iter(onward(node))))  # type: ignore[arg-type]
        elif (done := path.pop()[0]) is not None:
            finished.append(done)
    return finished


def _cycle(group: list[Node]) -> Stratum:
    members = set(group)
    inside = {node: [goal for goal in node.lookups if members & set(goal.sources)] for node in group}
    names = ", ".join(sorted({node.name for node in group}))
    for node in group:
        if node.kind == "static":
            raise inside[node][0].place.error(
                f"A cycle through the holdsFor rule of {node.name} has no meaning ({names}). "
                "Let the rules in the cycle test simple fluents with holdsAt."
            )
        for goal in walk(goal for plan in node.plans for goal in plan.goals):
            nested = [inner for branch in goal.branches for inner in walk(branch) if inner.op in LOOKUPS]
            if goal.op in ("aggregate", "first") and any(inner in inside[node] for inner in nested):
                raise goal.place.error(
                    f"A fluent of the cycle ({names}) cannot be counted, or tested after a fact that -> chooses. "
                    "Test it with a plain holdsAt, or with \\+."
                )
    instant = {
        node: {source: goal for goal in goals if goal.op in TRIGGERS for source in goal.sources if source in members}
        for node, goals in inside.items()
    }
    try:
        return Stratum(tuple(TopologicalSorter(instant).static_order()), True)
    except CycleError as error:
        loop = error.args[1]
        raise instant[loop[1]][loop[0]].place.error(
            f"This cycle has no meaning: {' -> '.join(node.name for node in loop)} would cause itself at one "
            "time-point. Test one of its fluents with holdsAt, which reads the state before that point."
        ) from None
