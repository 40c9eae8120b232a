"""The wait for the first frame of each input that may be a signal or an event.

A signal with no reading is unknown, whereas an event with no record has not happened, and only its frame tells which a
name is. Until that comes, a monitor forgets nothing, so that it can then judge the past as a batch run would.
"""

from cerlab.calculus.columns.tables import Table
from cerlab.calculus.compile.conditions.nested import Not
from cerlab.calculus.compile.conditions.readings import GivenAs
from cerlab.calculus.compile.goal import walk
from cerlab.calculus.compile.rules import Rules
from cerlab.calculus.evaluate.events import Input
from cerlab.calculus.language.terms import show
from cerlab.calculus.online.state import State
from cerlab.core.errors import in_words, warn

MOST_KEPT = 1_000_000  # Records. Memory must stay bounded even if a frame never comes.
_NO_SIGNAL = Input({}, Table.empty(1))


class FirstFrames:
    """`kept` counts the records that are kept for the wait. It is None once the wait is over."""

    def __init__(self, rules: Rules, kept: int | None = 0) -> None:
        goals = (goal for node in rules.nodes for plan in node.plans for goal in plan.goals)
        negated = walk(goal for goal in goals if isinstance(goal, Not))
        self._names = {show(goal.args[0]) for goal in negated if isinstance(goal, GivenAs)}
        self.kept = kept if self._names else None
        self._has_warned = self._has_warned_of_signals = False

    def announce(self, state: State) -> None:
        """Lets a query see the events and fluents that have had only empty frames. The state does so for signals."""
        only_named = (self._names & state.named) - {*state.forms, *state.announced}
        state.announced = state.announced | dict.fromkeys(sorted(only_named), _NO_SIGNAL)

    def warn_if_overdue(self, state: State, now: int) -> None:
        """Separate feeds seldom begin at once, so a frame is given a window to come."""
        lacking = sorted(self._names - state.named)
        if lacking and not self._has_warned and _is_overdue(state, now):
            self._has_warned = True
            warn(
                f"The monitor has had no frame of {in_words(lacking)}, so it cannot tell an event that has not "
                f"happened from a signal with no reading. Until one comes, 'not {lacking[0]}' is unknown, the "
                "monitor's memory grows, and its sinks get nothing from any rule. Push a frame of each input at the "
                "beginning, even an empty one."
            )

    def warn_of_lacking_signals(self, state: State) -> None:
        """A source of signals that lacks a name of the short rules would otherwise just seem to have no episodes."""
        rules = state.background.rules
        if self._has_warned_of_signals or not rules.expansion.rules or not _is_overdue(state, state.now):
            return
        lacking = sorted({node.name for node in rules.mentions} - state.named - self._names)
        if lacking and state.forms and all(given.form == "signal" for given in state.forms.values()):
            self._has_warned_of_signals = True
            warn(
                f"The rules read {in_words(lacking)}, of which no record has come for over a window. "
                f"The source has given {in_words(sorted(state.forms))}."
            )

    def count(self, state: State) -> None:
        """Notes that a query has been answered from that state's orders."""
        if self.kept is not None:
            kept = self.kept + sum(order.given.table.size for order in state.orders)
            self.kept = kept if self._names - state.named and kept <= MOST_KEPT else None


def _is_overdue(state: State, now: int | None) -> bool:
    return now is not None and state.start is not None and now - state.start > state.window
