"""A stratum's plans as routines of the machine.

The goals that do not depend on the cycle are solved first, on columns. Each of their solutions is then fed to the
routine of the remaining goals, at its time.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from cerlab.calculus.columns.cells import filled
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.compile.conditions.timed import Ends
from cerlab.calculus.compile.goal import Body
from cerlab.calculus.compile.plans import TIMED_ROLES, Node, Plan, lookups, reads_any
from cerlab.calculus.evaluate.cycles import machine, memory
from cerlab.calculus.evaluate.cycles.goals import (
    SPAN_TESTS,
    GoalWriter,
    Scope,
    all_arguments,
    all_variables,
    alternatives,
)
from cerlab.calculus.evaluate.cycles.program import Label, Program, Register
from cerlab.calculus.evaluate.instances import delays_of, written_values
from cerlab.calculus.evaluate.solver import Solver
from cerlab.calculus.language.terms import RuleError, Var, is_ground, variables


class Held(NamedTuple):
    """The pairs of a fluent that hold at the floor with their starts, and their deadlines with when each was set."""

    pairs: Table
    timers: Table


class Phase(IntEnum):
    """The order of a node's tasks at one time-point. A termination comes late, since it also breaks what is new."""

    HOLD = 0
    INITIATE = 1
    POSTPONE = 2
    FALL_DUE = 3
    TERMINATE = 4
    ARM = 5


class Routine(NamedTuple):
    address: Label
    rank: int


@dataclass
class Hooks:
    """A node's subroutines, and the routines that are to run for a span that is opened, initiated or closed."""

    columns: list[Register]  # The subroutines' arguments, with a value also for an event.
    span: Register
    return_address: Register
    hold: Label = field(default_factory=Label)
    initiate: Label = field(default_factory=Label)
    terminate: Label = field(default_factory=Label)
    fall_due: Label = field(default_factory=Label)
    on_opening: list[Routine] = field(default_factory=list)
    on_initiation: list[Routine] = field(default_factory=list)
    on_closing: list[Routine] = field(default_factory=list)


class Routines:
    """Writes the `program`. `fed` counts the rows that its routines are to run for.

    With `by_entity`, the machine does all of one entity before the next.
    """

    def __init__(self, solver: Solver, nodes: Sequence[Node], held: Mapping[Node, Held]) -> None:
        self.solver, self.nodes, self.fed = solver, nodes, 0
        self.program = program = Program()
        self.goals = GoalWriter(program, solver, nodes)
        self.by_entity = all(_stays_with_entity(plan, nodes) for node in nodes for plan in node.playing(*TIMED_ROLES))
        self.by_entity &= all(node.arity for node in nodes)
        self._hooks = {
            node: Hooks([program.fresh() for _ in range(node.arity + 1)], program.fresh(), program.fresh())
            for node in nodes
        }
        for node, (pairs, timers) in held.items():
            self._recall(node, pairs, Phase.HOLD, self._hooks[node].hold)
            self._recall(node, timers, Phase.INITIATE, self._hooks[node].initiate)
        for node in nodes:
            for plan in node.playing(*TIMED_ROLES):
                for goals in alternatives(plan.goals, nodes):
                    self._rule(node, plan if goals == plan.goals else replace(plan, goals=goals))
            for plan in node.playing("postpones", "deadline"):
                self._timer(node, plan)
        # These come last, when the indexes and the hooks are all known.
        for node in nodes:
            self._subroutines(node)

    def _begin(self, node: Node, phase: Phase) -> Routine:
        self.program.on_failure = Label()
        return Routine(self.program.place(Label()), self._rank(node, phase))

    def _rank(self, node: Node, phase: Phase) -> int:
        return self.nodes.index(node) * len(Phase) + phase

    def _call(self, node: Node, subroutine: Label, values: Sequence[Register], targets: Sequence[Register]) -> None:
        """Ends a routine: after the call, it looks for its next solution."""
        for value, target in zip(values, targets, strict=False):
            self.program.add(machine.COPY, value, target)
        self.program.add(machine.CALL, subroutine, self._hooks[node].return_address)
        self.program.add(machine.JUMP)

    def _feed(self, routine: Routine, table: Table) -> list[Register]:
        """Has the routine run for each row of an event table, which it finds in these registers."""
        program = self.program
        table = table.where(table.time <= self.solver.end)
        table = table.by_time() if self.by_entity else table.sorted_by([table.width - 1])
        groups, *others = table.subject if self.by_entity else (filled(table.size, 0), *table.subject)
        columns = [groups, table.time, *others]
        address, first = program.table(columns), program.fresh(len(others))
        if table.size:
            program.tasks.append((groups[0], table.time[0], routine.rank, routine.address.address, address))
        program.add(machine.FEED, len(columns), program.row_cells, routine.rank, first)
        self.fed += table.size
        registers = list(range(first, first + len(others)))
        return [memory.GROUP, *registers] if self.by_entity else registers

    def _recall(self, node: Node, pairs: Table, phase: Phase, subroutine: Label) -> None:
        """What was so at the floor is done again, at its own time."""
        if pairs.size:
            columns = self._feed(self._begin(node, phase), pairs)
            self._call(node, subroutine, columns, self._hooks[node].columns)

    def _rule(self, node: Node, plan: Plan) -> None:
        hooks, scope = self._hooks[node], Scope()
        routine = self._begin(node, Phase.TERMINATE if plan.role == "terminates" else Phase.INITIATE)
        if reads_any([plan.trigger], self.nodes):
            self._listen(routine, plan, scope)
            rest = plan.goals[1:]
        else:
            outputs, table, rest = self._solved_ahead(plan)
            scope.update(zip(outputs, self._feed(routine, table), strict=True))
        self.goals.body(rest, scope)
        if plan.role == "terminates":
            span, _ = self.goals.spans(node, plan.head, machine.PRESENT, scope)
            self._call(node, hooks.terminate, [span], [hooks.span])
        else:
            columns = [self.goals.value(term, scope) for term in plan.head]
            self._effective(node, plan, columns)
            self._call(node, hooks.initiate, columns, hooks.columns)

    def _listen(self, routine: Routine, plan: Plan, scope: Scope) -> None:
        """Has the routine run for each span that may be its triggering event."""
        trigger = plan.trigger
        (source,) = trigger.sources
        hooks = self._hooks[source]
        (hooks.on_closing if isinstance(trigger, Ends) else hooks.on_opening).append(routine)
        columns = self.goals.read_span(source, memory.SUBJECT, SPAN_TESTS[type(trigger)])
        self.goals.match(trigger.args, columns, scope)
        self.goals.visible(source, columns)

    def _solved_ahead(self, plan: Plan) -> tuple[list[Var], Table, Body]:
        """Variables, their values by the goals that can be solved on columns, and the goals that remain."""
        if not reads_any(plan.goals, self.nodes):
            return plan.outputs, self.solver.points(plan), ()

        def solved(ahead: Body) -> tuple[list[Var], Table, Body]:
            rest = tuple(goal for goal in plan.goals if goal not in ahead)
            early = replace(plan, head=(*plan.head, *all_variables(rest)), goals=ahead)
            return early.outputs, self.solver.points(early), rest

        try:
            return solved(_independent(plan.goals, self.nodes))
        except RuleError:  # A test of the cycle may be what guards a division, so the written order decides.
            count = next(at for at, goal in enumerate(plan.goals) if reads_any([goal], self.nodes))
            return solved(plan.goals[:count])

    def _effective(self, node: Node, plan: Plan, columns: Sequence[Register]) -> None:
        """As `Instances.effective` has it, a value from the data needs grounding or a mention."""
        if node.grounding is None or (node.kind == "simple" and is_ground(plan.value)):
            return
        program, has_effect = self.program, Label()
        self.goals.if_grounded(node, columns, has_effect)
        if node.kind == "simple":
            for value in written_values(node):
                with self.goals.attempt(on_success=has_effect):
                    self.goals.match([value], columns[-1:], {})
            program.add(machine.NOTE, program.tag((node, "dropped")), columns[-1])
        program.add(machine.JUMP)
        program.place(has_effect)

    def _timer(self, node: Node, plan: Plan) -> None:
        """The routine that postpones or sets a deadline whenever a pair is initiated."""
        program, goals, hooks, scope = self.program, self.goals, self._hooks[node], Scope()
        hooks.on_initiation.append(self._begin(node, Phase.ARM if plan.role == "deadline" else Phase.POSTPONE))
        columns = goals.read_span(node, memory.SUBJECT, machine.GOES_ON if plan.role == "deadline" else machine.PRESENT)
        goals.match(plan.head, columns, scope)
        goals.body(plan.goals, scope)
        if plan.role == "postpones":
            program.add(machine.POSTPONE)
        else:
            run, delay = self.solver.run, program.fresh()
            value, length = (goals.value(term, scope) for term in plan.results)
            goals.ask(lambda cells: [delays_of(plan, np.array(cells), run).tolist()], [length], delay, 1)
            with goals.attempt(on_success=program.on_failure):
                program.add(machine.SAME, value, columns[-1])
            program.add(machine.ARM, hooks.fall_due, self._rank(node, Phase.FALL_DUE), delay, value)
            program.add(machine.NOTE, program.tag((node, "armed")), memory.SUBJECT)
        program.add(machine.JUMP)

    def _subroutines(self, node: Node) -> None:
        program, hooks = self.program, self._hooks[node]
        program.place(hooks.hold)
        self._open(node)
        program.add(machine.RETURN, hooks.return_address)

        program.place(hooks.initiate)
        span, opened, closed = self._open(node)
        if node.kind == "event":
            program.add(machine.BREAK, span, program.fresh())
        self._schedule(hooks.on_opening, opened)
        self._schedule(hooks.on_initiation, span)
        self._schedule(hooks.on_closing, closed)
        program.add(machine.RETURN, hooks.return_address)

        program.place(hooks.terminate)
        program.add(machine.BREAK, hooks.span, closed)
        self._schedule(hooks.on_closing, closed)
        program.add(machine.RETURN, hooks.return_address)

        if node.playing("deadline"):
            self._fall_due(node)

    def _open(self, node: Node) -> tuple[Register, Register, Register]:
        """Initiates what the node's registers hold. It gives the span, that span if it is new, and the one closed."""
        program, columns = self.program, self._hooks[node].columns
        owner, span = program.fresh(), program.fresh(3)
        program.add(machine.ENTRY, program.tag((node, all_arguments(node))), owner, key=columns[:-1])
        program.add(machine.INITIATE, owner, columns[-1], span)
        for link, keys in enumerate(self.goals.indexes[node], memory.LINKS):
            entry = owner
            if keys != all_arguments(node):
                entry = program.fresh()
                program.add(machine.ENTRY, program.tag((node, keys)), entry, key=[columns[at] for at in keys])
            program.add(machine.LINK, entry, link, span + 1)
        return span, span + 1, span + 2

    def _schedule(self, routines: Sequence[Routine], span: Register) -> None:
        for routine in routines:
            self.program.add(machine.SCHEDULE, routine.address, routine.rank, span)

    def _fall_due(self, node: Node) -> None:
        program, hooks = self.program, self._hooks[node]
        program.on_failure, span = Label(), program.fresh(2 + node.arity)
        value, args = span + 1, range(span + 2, span + 2 + node.arity)
        program.place(hooks.fall_due)
        program.add(machine.FALL_DUE, node.arity, span)
        is_tied = Label()
        with self.goals.attempt(on_success=is_tied):
            program.add(machine.SAME, value, program.constant(machine.TIED))
        self._call(node, hooks.initiate, [*args, value], hooks.columns)
        program.place(is_tied)
        self._call(node, hooks.terminate, [span], [hooks.span])


def _stays_with_entity(plan: Plan, cycle: Collection[Node]) -> bool:
    """Whether all that the plan reads of the cycle, and does, is about one first argument that its event names.

    If all plans are so, entities are taken one by one. The events are in that order already.
    """
    entity = next(iter(plan.arguments), None)
    read = [goal for goal in lookups(plan.goals) if reads_any([goal], cycle)]
    return entity in variables(*plan.trigger.args) and all(goal.args[:1] == (entity,) for goal in read)


def _independent(goals: Body, cycle: Collection[Node]) -> Body:
    """The goals that neither read the cycle nor share a variable that is first met in one that does."""
    found, bound, late = [], set[Var](), set[Var]()
    for goal in goals:
        own = set(all_variables([goal]))
        if reads_any([goal], cycle) or own & late:
            late |= own - bound
        else:
            found.append(goal)
            bound |= set(goal.binds)
    return tuple(found)
