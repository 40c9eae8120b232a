"""Plans grouped into nodes, and nodes into the order in which they can be computed."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from graphlib import CycleError, TopologicalSorter

from cerlab.calculus.compile.conditions.nested import Not
from cerlab.calculus.compile.conditions.timed import Trigger
from cerlab.calculus.compile.goal import walk
from cerlab.calculus.compile.planner import Planner
from cerlab.calculus.compile.plans import PRODUCING, Kind, Lookup, Node, Plan, Stratum, lookups, reads_any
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
        home, *others = met
        for node in others:
            home.plans += node.plans
            peers.remove(node)
        home.plans.append(plan)

    for node in [node for peers in named.values() for node in peers]:
        for goal in [*node.lookups, *(goal for plan in node.plans for goal in lookups(plan.support))]:
            if goal.is_built_in:
                continue
            key = goal.space, goal.signature
            if goal.space != "fact" and key not in planner.defined and not named[key]:
                kind = "input event" if goal.space == "event" else "input fluent"
                named[key].append(Node(kind, *goal.signature, takes_any_form=goal.name in planner.program.any_form))
            goal.sources = tuple(source for source in named[key] if _may_give(source, goal))
    return [node for peers in named.values() for node in peers]


def _same_table(plan: Plan, other: Plan) -> bool:
    if plan.role in ("happens", "holdsFor"):
        return overlap(plan.head, other.head)
    # All values of a simple fluent share a table, since each can end the others.
    return plan.role == "feeds" or overlap(plan.arguments, other.arguments)


def _may_give(node: Node, goal: Lookup) -> bool:
    return not node.is_output or any(overlap(plan.product, goal.args) for plan in node.playing(*PRODUCING))


def strata(nodes: list[Node]) -> list[Stratum]:
    """The nodes in an order in which each stratum reads only itself and earlier ones."""
    readers = defaultdict(list)
    for node in nodes:
        for source in node.sources:
            readers[source].append(node)
    # Kosaraju's algorithm: sources finish first, so a search back from them finds one cycle at a time.
    finished = _depth_first(nodes, readers.__getitem__, set())
    seen: set[Node] = set()
    ordered = []
    for node in reversed(finished):
        if node not in seen:
            group = _depth_first([node], lambda each: each.sources, seen)
            is_cycle = len(group) > 1 or node in node.sources
            ordered.append(_cycle(group) if is_cycle else Stratum((node,), cyclic=False))
    return ordered


def waves(ordered: Iterable[Stratum]) -> list[list[Stratum]]:
    """The strata in groups whose members do not depend on each other."""
    depths: dict[Node, int] = {}
    groups: dict[int, list[Stratum]] = defaultdict(list)
    for stratum in ordered:
        depth = 1 + max((depths.get(source, 0) for node in stratum.nodes for source in node.sources), default=0)
        depths |= dict.fromkeys(stratum.nodes, depth)
        groups[depth].append(stratum)
    return [groups[depth] for depth in sorted(groups)]


def upstream(nodes: Iterable[Node]) -> list[Node]:
    """The nodes and all that they depend on, other than through a domain."""
    return _depth_first(nodes, lambda node: [] if node.kind == "domain" else node.sources, set())


def _depth_first(roots: Iterable[Node], onward: Callable[[Node], list[Node]], seen: set[Node]) -> list[Node]:
    """The nodes that are newly reached, each after all that it leads to. A long chain would overflow recursion."""
    finished: list[Node] = []
    path: list[Node] = []
    pending: list[Iterator[Node]] = [iter(roots)]
    while pending:
        node = next((node for node in pending[-1] if node not in seen), None)
        if node is not None:
            seen.add(node)
            path.append(node)
            pending.append(iter(onward(node)))
        else:
            pending.pop()
            if path:
                finished.append(path.pop())
    return finished


def _cycle(group: list[Node]) -> Stratum:
    members = set(group)
    inside = {node: [goal for goal in node.lookups if members & set(goal.sources)] for node in group}
    names = ", ".join(sorted({node.name for node in group if not node.is_hidden}))
    for node in sorted(group, key=lambda node: node.is_hidden):
        if node.kind == "static":
            raise inside[node][0].place.error(
                f"A cycle through the holdsFor rule of {node.name} has no meaning ({names}). "
                "Let the rules in the cycle test simple fluents with holdsAt."
            )
        for lookup in inside[node]:
            if lookup.recalls:
                raise lookup.place.error(
                    f"{lookup.name} is read at an earlier time by a rule that it depends on itself ({names}). "
                    "Remember it in a fluent that is tested with holdsAt at the time of the rule, and let a deadline "
                    "end that: fi(recent(X)=true, recent(X)=false, 300)."
                )
        for goal in walk(goal for plan in node.plans for goal in plan.goals):
            if not isinstance(goal, Not) and any(reads_any(branch, members) for branch in goal.branches):
                raise goal.place.error(
                    f"A fluent of the cycle ({names}) cannot be counted, or tested after a fact that -> chooses. "
                    "Test it with a plain holdsAt, or with \\+."
                )
    # For each node, the members whose events it reads at the same time-point, and where it does.
    instant: dict[Node, dict[Node, Lookup]] = {node: {} for node in group}
    for node, goals in inside.items():
        for goal in goals:
            if isinstance(goal, Trigger):
                instant[node] |= {source: goal for source in goal.sources if source in members}
    try:
        return Stratum(tuple(TopologicalSorter(instant).static_order()), cyclic=True)
    except CycleError as error:
        loop = error.args[1]
        cause, effect = loop[:2]
        raise instant[effect][cause].place.error(
            f"This cycle has no meaning: {' -> '.join(node.name for node in loop)} would cause itself at one "
            "time-point. Test one of its fluents with holdsAt, which reads the state before that point."
        ) from None
