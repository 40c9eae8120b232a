"""The new records for which a rule has no value, as when one makes it divide by zero."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cerlab.calculus.columns.cells import Mask
from cerlab.calculus.evaluate.events import Events
from cerlab.calculus.language.terms import NoValueError
from cerlab.calculus.online.intake import Order
from cerlab.calculus.online.state import State
from cerlab.core.feeds import Unreadable, as_text, culprits


def without_culprits(state: State, query: Callable[[State], object]) -> tuple[State, list[Unreadable]]:
    """A draft without the records that make the `query` fail, and those records.

    The query is tried on drafts with more and more of the new records, in order of time. So of a divisor and the event
    that is divided by it, the later one is set aside. What fails with no new record, as at a deadline, is excused.
    """
    waiting = [Order(name, state.forms[name].holding(table), False) for name, table in state.store.waiting.items()]
    orders = [*waiting, *state.orders]
    pushes = [order for order in orders if not order.retracts]
    times = np.concatenate([np.empty(0, np.int64), *(order.given.table.time for order in pushes)])
    by_time = np.argsort(times, kind="stable")
    ends = np.cumsum([order.given.table.size for order in pushes], dtype=np.int64)

    def draft(kept_by_time: Mask) -> State:
        kept = np.empty_like(kept_by_time)
        kept[by_time] = kept_by_time
        masks = iter(np.split(kept, ends[:-1]))
        own = [order if order.retracts else _only(order, next(masks)) for order in orders]
        return replace(state, orders=own, store=replace(state.store, waiting={}))

    def record(row: int) -> str:
        number = int(np.searchsorted(ends, row, "right"))
        order = pushes[number]
        size = order.given.table.size
        given = _only(order, np.arange(size) == row - ends[number] + size).given
        frame = Events.of({order.name: given}, state.background.symbols, state.timing.clock)[order.name]
        return as_text({"event": order.name, **frame.row(0, named=True)})

    excuses = state.background.excuses
    assert excuses is not None
    with excuses.accepting():
        query(draft(np.zeros(len(times), np.bool_)))
    found = culprits(len(times), lambda kept: query(draft(kept)), NoValueError)
    refused = [Unreadable(*case) for case in excuses.new.items()]
    refused += [Unreadable(record(by_time[place]), reason) for place, reason in found.items()]
    return draft(~np.isin(np.arange(len(times)), list(found))), refused


def _only(order: Order, kept: Mask) -> Order:
    return replace(order, given=order.given.holding(order.given.table.where(kept)))
