"""Fills a run's tables, a stratum at a time."""

from cerlab.calculus.columns.algebra import PAST, coalesce
from cerlab.calculus.columns.cells import filled
from cerlab.calculus.columns.rows import TIME
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.compile.plans import Node, Plan, Stratum
from cerlab.calculus.evaluate.cycles import Held, Sweep
from cerlab.calculus.evaluate.inertia import by_fluent_and_time, inertia
from cerlab.calculus.evaluate.instances import Instances, dropped
from cerlab.calculus.evaluate.large_joins import concurrent
from cerlab.calculus.evaluate.records import fluent_intervals
from cerlab.calculus.evaluate.run import Run
from cerlab.calculus.evaluate.solver import Solver


class Evaluation(Run):
    """A run that computes its own tables. A monitor's window overrides what it knows from the query before."""

    breaks = Table.empty(2)
    """Entities, and times at which all their fluents stop holding because the run leaves off there."""

    @property
    def solver(self) -> Solver:
        return Solver(self)

    def compute(self, stratum: Stratum) -> None:
        """The strata that it reads must have been computed, and an input's `records` read."""
        node = stratum.nodes[0]
        if stratum.sequential:
            self._sweep(stratum)
        elif node.kind == "simple":
            self._keep(node, self.by_inertia(node), Table.empty(node.width - 1))
        elif node.kind == "event":
            found = [self._effects(node, plan) for plan in node.plans]
            self.tables[node] = Table.stack(found, node.width).as_events()
        elif node.kind == "static":
            self.tables[node] = self._by_interval_rules(node)
        elif node.kind == "domain":
            self.tables[node] = self.domain(node)
        elif node.kind == "input fluent":
            # A run of points that reaches the end may go on, whereas an interval states its end.
            by_points = node.name in self.events and not self.events.inputs[node.name].lasting
            self.tables[node] = fluent_intervals(self.records[node], self.end - 1 if by_points else self.end)
        else:
            self.tables[node] = self.records[node]

    def held(self, node: Node) -> Held:
        """What holds of a simple fluent at the floor."""
        nothing = Table.empty(node.width - 1)
        return Held(Instances(self).initial(node) if node.playing("initially") else nothing, nothing)

    def domain(self, node: Node) -> Table:
        """The members of a domain, each with the time at which it was first seen."""
        parts = []
        for plan in node.plans:
            rows = self.solver.solve(plan.goals)
            if TIME not in rows:  # It comes from the rules or the facts.
                rows = rows.binding({TIME: filled(rows.size, PAST)})
            parts.append(rows.table([*plan.head, TIME]))
        found = Table.stack(parts, node.width).distinct(node.arity)
        listed = self.facts.get(node.signature)
        return found if listed is None else found.where(~listed.contains(found.subject, found.size))

    def _effects(self, node: Node, plan: Plan) -> Table:
        """The events or initiations that a plan brings about."""
        instances = Instances(self)
        heads = instances.heads(plan, self.solver.points(plan))
        is_effective = instances.effective(node, plan, heads)
        if node.kind == "simple" and not is_effective.all():
            values = heads[node.arity]
            self.dropped.setdefault(node, []).extend(dropped(values[~is_effective], values[is_effective]))
        return heads.where(is_effective)

    def by_inertia(self, node: Node) -> Table:
        """The intervals of a simple fluent that needs no time order, before grounding."""
        initiations = [self.held(node).pairs, *(self._effects(node, plan) for plan in node.playing("initiates"))]
        begun = by_fluent_and_time(Table.stack(initiations, node.width - 1))
        terminations = ((plan, self.solver.points(plan, begun)) for plan in node.playing("terminates"))
        return inertia(begun, terminations, self.breaks, self.symbols)

    def _by_interval_rules(self, node: Node) -> Table:
        parts = []
        for plan in node.plans:
            rows = self.solver.solve(plan.goals, concurrent(plan, self))
            if rows.size:
                heads = rows.table(plan.head)
                is_grounded = Instances(self).grounded(node, heads)
                owners, start, end = rows.where(is_grounded).lists(plan.results[0]).flat()
                parts.append(Table([*(column[owners] for column in heads.where(is_grounded).columns), start, end]))
        return coalesce(Table.stack(parts, node.width))

    def _sweep(self, stratum: Stratum) -> None:
        held = {node: self.held(node) for node in stratum.nodes if node.kind == "simple"}
        swept = Sweep(self.solver, stratum.nodes, held)
        for node in stratum.nodes:
            if node.kind == "event":
                self.tables[node] = swept.events(node)
            else:
                self._keep(node, swept.intervals(node), swept.timers(node))
                self.dropped[node] = swept.dropped(node)

    def _keep(self, node: Node, intervals: Table, armed: Table) -> None:
        self.ungrounded[node], self.armed[node] = intervals, armed
        self.tables[node] = intervals.where(Instances(self).grounded(node, intervals))
