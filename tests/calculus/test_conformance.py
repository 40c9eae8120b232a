import pytest

import cerlab
from tests.calculus.support import CASES, as_text

pytestmark = pytest.mark.filterwarnings("ignore::cerlab.errors.CerlabWarning")
ONE_WINDOW = [case for case in CASES if "window" not in case.spec]


@pytest.mark.parametrize("case", ONE_WINDOW, ids=lambda case: case.folder.name)
def test_one_window_gives_rtecs_answer(case):
    result = cerlab.recognize(*case.load(), **case.bounds)
    assert as_text(result.intervals) == case.expected("expected.csv")
    assert as_text(result.events) == case.expected("expected_events.csv")
