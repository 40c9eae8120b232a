"""Fixes fed to a monitor as a real feed would bring them."""

from itertools import pairwise

import numpy as np
from polars.testing import assert_frame_equal

from cerlab import fleet
from tests.fleet.drives import at, seconds


def monitored(fixes, path, *, step=60, wrong=None, events=None, **inputs):
    """The result of a feed that is out of order, withdraws its `wrong` fixes, and is saved and loaded halfway."""
    rng, window = np.random.default_rng(0), 4 * step

    def due(frame):
        return np.array(seconds(frame["time"])) + rng.uniform(0, 2 * step, len(frame)) * (rng.random(len(frame)) < 0.4)

    wrong = fixes.clear() if wrong is None else wrong
    fixes_due, wrong_due = due(fixes), np.array(seconds(wrong["time"]))
    events_due = {name: due(frame) for name, frame in (events or {}).items()}
    queries = list(pairwise(range(-step, int(fixes_due.max()) + 3 * step, step)))
    monitor = fleet.Monitor(window=f"{window}s", **inputs)
    for number, (before, now) in enumerate(queries):

        def arriving(frame, times, before=before, now=now):
            return frame.filter((times > before) & (times <= now))

        given = {name: arriving(events[name], times) for name, times in events_due.items()}
        monitor.push(arriving(fixes, fixes_due).reverse(), events=given)
        monitor.push(arriving(wrong, wrong_due))
        monitor.retract(arriving(wrong, wrong_due + step))
        if number == len(queries) // 2:
            monitor.save(path / "checkpoint")
            monitor = fleet.Monitor.load(path / "checkpoint")
        monitor.advance(at(now))
    monitor.advance(at(now + 86_400))  # The rules let all their events go.
    monitor.close()
    assert monitor.late_count == 0
    return monitor.result


def assert_as_in_batch(fixes, path, *, step=60, wrong=None, **inputs):
    """A monitor finds what `fleet.recognize` does, which is returned."""
    expected, found = fleet.recognize(fixes, **inputs), monitored(fixes, path, step=step, wrong=wrong, **inputs)
    for name in [*expected.fluents, *expected.rules.output_events]:
        assert_frame_equal(found[name], expected[name], check_exact=True)
    assert_frame_equal(found.coverage, expected.coverage)
    return expected
