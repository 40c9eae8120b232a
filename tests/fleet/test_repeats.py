"""A monitor tells a freeze from a stop as a batch run does, however long after its beginning that shows."""

import polars as pl
import pytest

from cerlab import fleet
from tests.fleet.drives import IDLING, at, drive, positions, spans
from tests.fleet.feeds import assert_as_in_batch
from tests.fleet.test_faults import frozen_for, with_speeds

NIGHT = 36_000  # seconds, far more than a monitor otherwise holds
STEP = 60
ABRUPT_STOP = positions(drive([100] * 10 + [0] * (NIGHT // STEP) + [100] * 10, STEP))
FREEZE = frozen_for(NIGHT, STEP)
FREEZE_READ_AS_REST = with_speeds(FREEZE, [100] * 11 + [0] * (len(FREEZE) - 21) + [100] * 10)


@pytest.mark.parametrize(
    ("fixes", "stops"),
    [(ABRUPT_STOP, 1), (positions(FREEZE), 0), (FREEZE_READ_AS_REST, 0)],
    ids=["a stop that looked frozen", "a freeze", "a freeze that looked like a stop"],
)
def test_a_monitor_corrects_the_whole_of_a_long_repeat(fixes, stops, tmp_path):
    assert len(assert_as_in_batch(fixes, tmp_path, step=1800, rules=IDLING)["idle"]) == stops


def test_the_encounters_of_a_long_repeat_are_corrected_too(tmp_path):
    beside = drive([0] * len(ABRUPT_STOP), STEP, vehicle="b", off=9 * STEP * 100j / 3.6 + 20)
    rules = "holdsFor(together(V, W)=true, I) :- holdsFor(near(V, W)=true, I), V @< W."
    result = assert_as_in_batch(pl.concat([ABRUPT_STOP, positions(beside)]), tmp_path, step=3600, rules=rules)
    assert result["together"]["duration"].item().total_seconds() > NIGHT


def test_with_a_sink_what_is_final_stays_unobserved():
    finished = []
    monitor = fleet.Monitor(window="10m", rules=IDLING, sink=finished.append)
    for batch in ABRUPT_STOP.iter_slices(60):
        monitor.push(batch)
        monitor.advance(batch["time"].max())
    monitor.close()
    ((true_start, true_end),) = spans(fleet.recognize(ABRUPT_STOP, rules=IDLING), "idle")
    ((start, end),) = pl.concat(finished).select("start", "end").rows()
    assert at(true_start) < start < at(true_end - 2 * 3600) and end == at(true_end)
    assert monitor.late_count == 0
