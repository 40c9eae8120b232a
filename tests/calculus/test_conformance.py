import pytest

import cerlab
from tests.calculus.support import CASES, as_text, monitored

pytestmark = pytest.mark.filterwarnings("ignore::cerlab.core.errors.CerlabWarning")
ONE_WINDOW = [case for case in CASES if "window" not in case.spec]


@pytest.mark.parametrize("case", ONE_WINDOW, ids=lambda case: case.folder.name)
def test_one_window_gives_rtecs_answer(case):
    result = cerlab.recognize(*case.load(), **case.bounds)
    assert as_text(result.intervals) == case.expected("expected.csv")
    assert as_text(result.events) == case.expected("expected_events.csv")


@pytest.mark.usefixtures("always_rerun")
@pytest.mark.parametrize("incremental", [True, False])
@pytest.mark.parametrize("case", [case for case in CASES if "window" in case.spec], ids=lambda case: case.folder.name)
def test_windows_give_rtecs_answer_at_every_query(case, incremental):
    sliding = {"window": case.spec["window"], "step": case.spec["step"], "incremental": incremental}
    intervals, events = [], []
    for time, result in cerlab.replay(*case.load(), **case.bounds, **sliding):
        intervals += [(str(time), *row) for row in as_text(result.intervals)]
        events += [(str(time), *row) for row in as_text(result.events)]
    assert sorted(intervals) == case.expected("expected_windows.csv")
    assert sorted(events) == case.expected("expected_events.csv")


@pytest.mark.usefixtures("always_rerun")
@pytest.mark.parametrize(("window", "step"), [(1, 1), (5, 5), (7, 3), (20, 4)])
@pytest.mark.parametrize("case", ONE_WINDOW, ids=lambda case: case.folder.name)
def test_history_is_the_one_window_answer_under_any_window(case, window, step):
    unit = case.bounds["tick"] * max(1, (case.spec["end"] // case.bounds["tick"]) // 60)
    result = monitored(*case.load(), window * unit, step * unit, **case.bounds)
    assert as_text(result.intervals) == case.expected("expected.csv")
    assert as_text(result.events) == case.expected("expected_events.csv")
