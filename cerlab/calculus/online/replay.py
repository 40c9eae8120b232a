"""Recorded events, answered window by window in the order of their arrival."""

import math
from collections.abc import Iterator, Mapping
from time import sleep

from cerlab.calculus.columns.cells import Cells
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.columns.timing import Timing
from cerlab.calculus.compile.rules import Rules
from cerlab.calculus.evaluate.background import Background
from cerlab.calculus.evaluate.batch import bounds, clock_of
from cerlab.calculus.evaluate.events import Events, Input, as_events
from cerlab.calculus.online.first_frames import FirstFrames
from cerlab.calculus.online.intake import Order
from cerlab.calculus.online.retention import Retention
from cerlab.calculus.online.state import State
from cerlab.calculus.result import Result
from cerlab.core.columns import Frame
from cerlab.core.errors import DataError, warn
from cerlab.core.feeds import deliveries
from cerlab.core.pacing import Pace
from cerlab.core.parameters import Params
from cerlab.core.time import Span, Time


def replay(
    rules: Rules,
    events: Mapping[str, Frame],
    *,
    window: Span,
    step: Span,
    start: Time | None = None,
    end: Time | None = None,
    tick: Span | None = None,
    facts: Mapping[str, Frame] | None = None,
    params: Params | None = None,
    incremental: bool = True,
    speed: float | None = None,
) -> Iterator[tuple[Time, Result]]:
    """Answers recorded events as a monitor would have, each coming in at its `arrival` or else at its time.

    Args:
        rules, events, start, tick, facts, params: As for `recognize`.
        window, step: How far back a query reads, and the distance between queries. Both are durations such as "5m",
            or numbers if the times are numbers.
        end: The last query time. By default all arrivals are waited for.
        incremental: As for `Monitor`.
        speed: Paces the queries by the clock: so many recorded seconds, or units where times are numbers, pass in a
            second. By default nothing waits.

    Returns:
        The query time and the result, cut to its window, at every `step` after `start` and at `end`.

    Examples:
        >>> import polars as pl
        >>> import cerlab
        >>> rules = cerlab.Rules("happensAt(hard(V), T) :- happensAt(brake(V, Force), T), Force > 3.")
        >>> brakes = pl.DataFrame({"time": [4, 12, 15], "vehicle": "van", "force": [5, 2, 4]})
        >>> for time, result in cerlab.replay(rules, {"brake": brakes}, window=10, step=10, start=0, end=20):
        ...     print(time, result["hard"].rows())
        10 [('van', 4)]
        20 [('van', 15)]
    """
    events = as_events(events)
    timing = Timing.of(clock_of(events, start, end), tick)
    background = Background(rules, facts, params, events.symbols)
    first, last = bounds(events, timing, start, end)
    if first is None or last is None:
        return iter(())
    width, stride = timing.span(window, "window"), timing.span(step, "step")
    if stride > width:
        raise DataError(f"A step of {step} is longer than the window of {window}, so records would be skipped.")
    for note in [*background.absent(events), *background.check(events)]:
        warn(note)
    if end is None:
        last = max([last, *(int(given.arrivals.max()) for given in events.inputs.values() if given.table.size)])
    state = State(background, width, timing, incremental, fixed_start=True, timed=True)
    state.announce(events)
    state.named = set(events)
    FirstFrames(rules).announce(state)
    state.start = state.floor = first
    # Queries fall on whole steps from the start that users see.
    origin = first + 1 if timing.is_continuous and start is None else first
    times = [*range(origin + stride, last, stride), last]
    return _queries(state, Retention(background, timing), events, times, Pace(math.inf if speed is None else speed))


def _queries(
    state: State, retention: Retention, events: Events, times: list[int], pace: Pace
) -> Iterator[tuple[Time, Result]]:
    queues = {name: deliveries(given.arrivals, times) for name, given in events.inputs.items()}
    for now in times:
        sleep(pace.until(now / state.timing.per_unit))
        for name, queue in queues.items():
            rows = next(queue)
            if len(rows):
                arrived = _rows(events.inputs[name], rows)
                state.forms.setdefault(name, arrived.holding(Table.empty(arrived.table.width)))
                state.orders.append(Order(name, arrived, retracts=False))
        state.evaluate(retention, now)
        state.late = []
        run = state.as_run()
        window_start = now - state.window
        run.earliest = max(run.start, window_start if state.timing.is_continuous else window_start + 1)
        for node in run.rules.nodes:
            if node.kind == "event":
                run.tables[node] = run.tables[node].where(run.tables[node].time > window_start)
        query_time = state.timing.time(now)
        assert query_time is not None
        yield query_time, Result(run)


def _rows(given: Input, rows: Cells) -> Input:
    return given.holding(Table(column[rows] for column in (*given.arguments, *given.times)).by_time())
