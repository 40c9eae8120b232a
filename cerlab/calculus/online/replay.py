"""Recorded events fed to a monitor in the order of their arrival."""

from collections.abc import Iterator, Mapping
from datetime import datetime

import numpy as np

from cerlab.calculus.columns.tables import Table
from cerlab.calculus.columns.timing import Clock, Span, Time
from cerlab.calculus.compile.rules import Rules
from cerlab.calculus.evaluate.background import Background
from cerlab.calculus.evaluate.batch import bounds, clock_of
from cerlab.calculus.evaluate.events import Events, Input, as_events
from cerlab.calculus.language.parameters import Params
from cerlab.calculus.online.monitor import Monitor
from cerlab.calculus.online.state import State
from cerlab.calculus.result import Result
from cerlab.core.columns import Frame
from cerlab.core.errors import DataError, warn


def replay(
    rules: Rules,
    events: Mapping[str, Frame],
    *,
    window: Span,
    step: Span,
    start: Time | None = None,
    end: Time | None = None,
    tick: Span = 1,
    facts: Mapping[str, Frame] | None = None,
    params: Params | None = None,
    incremental: bool = True,
) -> Iterator[tuple[int | datetime, Result]]:
    """The query time and the result, cut to its window, at every `step` after `start` and at `end`.

    A record comes in at its `arrival` or, without one, at its time. By default all arrivals are waited for.
    """
    events = as_events(events)
    clock = clock_of(events, start, end).ticking(tick)
    background = Background(rules, facts, params, events.symbols)
    first, last = bounds(events, clock, start, end)
    if first is None or last is None:
        return iter(())
    width, stride = clock.span(window, "window"), clock.span(step, "step")
    if stride > width:
        raise DataError(f"A step of {step} is longer than the window of {window}, so records would be skipped.")
    for note in background.absent(events):
        warn(note)
    queues = {name: _by_arrival(given) for name, given in events.inputs.items()}
    if end is None:
        last = max([last, *(int(queue[-1][-1]) for queue in queues.values() if queue.size)])
    monitor = Monitor.of(State(background, width, clock, incremental, start=first, fixed_start=True, timed=True))
    # Queries fall on whole steps from the start that users see.
    origin = first + 1 if clock.stamps and start is None else first
    return _queries(monitor, events, queues, clock, [*range(origin + stride, last, stride), last], width)


def _by_arrival(given: Input) -> Table:
    """The records, with their arrival in a last column."""
    count, columns = len(given.schema), given.table.columns
    arrival = columns[count] if given.has_arrival else columns[-1]
    records = [*columns[:count], *columns[count + given.has_arrival :]]
    order = np.argsort(arrival, kind="stable")
    return Table(column[order] for column in (*records, arrival))


def _queries(
    monitor: Monitor, events: Events, queues: Mapping[str, Table], clock: Clock, times: list[int], window: int
) -> Iterator[tuple[int | datetime, Result]]:
    sent = dict.fromkeys(queues, 0)
    for now in times:
        batch = {}
        for name, queue in queues.items():
            arrived = slice(sent[name], int(np.searchsorted(queue[-1], now, "right")))
            batch[name] = events.inputs[name].holding(Table(queue.rows(arrived).columns[:-1]).by_time())
            sent[name] = arrived.stop
        monitor.push(Events.of(batch, events.symbols, clock))
        run = monitor.window_at(now)
        run.earliest = max(run.start, now - window + (not clock.stamps))
        for node in run.rules.nodes:
            if node.kind == "event":
                run.tables[node] = run.tables[node].where(run.tables[node][-1] > now - window)
        yield clock.time(now), Result(run)  # type: ignore[misc]
