"""Real signals, each in a process of its own. The work never ends by itself, so no test needs a clock."""

import subprocess
import sys
import textwrap

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")

PRELUDE = """
import os, signal, threading, time
import numpy as np
from cerlab.core.compiled import is_set, kernel, long_kernel
from cerlab.core.stopping import stoppable
from cerlab.core.threads import in_parallel

signal.signal(signal.SIGINT, signal.default_int_handler)

def interrupted(work, is_under_way):
    def press():
        while not is_under_way():
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=press).start()
    try:
        work()
    except KeyboardInterrupt:
        return True

@kernel
def doubled(numbers):
    return numbers * 2, numbers + numbers
"""


def run(script, tmp_path):
    """The process ends only once all its threads have, so this also shows that the work was stopped."""
    path = tmp_path / "script.py"
    path.write_text(PRELUDE + textwrap.dedent(script) + "\nassert doubled(np.ones(1))[0][0] == 2\n")
    ended = subprocess.run([sys.executable, path], capture_output=True, text=True, timeout=600, check=False)
    assert ended.returncode == 0, ended.stderr
    assert [line for line in ended.stderr.splitlines() if "is compiling" not in line] == []


def test_ctrl_c_stops_kernels_threads_and_libraries(tmp_path):
    script = """
        @long_kernel
        def endless(stop, begun):
            begun[0] = 1
            while not is_set(stop):
                pass
            return begun.copy(), begun.copy()

        begun = np.zeros(1)
        assert interrupted(lambda: endless(begun), begun.any)
        flags = np.zeros((8, 1))
        assert interrupted(lambda: in_parallel(endless, flags), flags.any)

        @kernel
        def waiting(state):
            state[0] = True
            while not is_set(state[1:]):
                pass
            return state.copy(), state.copy()

        state = np.zeros(2, np.bool_)
        assert interrupted(lambda: waiting(state), state.any)
        state[1] = True

        def calls_kernels():
            while True:
                calls.append(doubled(np.ones(1)))

        calls = []
        assert interrupted(lambda: stoppable(calls_kernels), lambda: calls)
    """
    run(script, tmp_path)


def test_ctrl_c_neither_waits_for_the_compiler_nor_crashes_a_quick_kernel(tmp_path):
    script = """
        from numba.core.compiler_lock import global_compiler_lock

        def is_compiling():
            return any(thread.name == "cerlab" for thread in threading.enumerate())

        for _ in range(2):
            doubled(np.ones(1000))
        while is_compiling():
            time.sleep(0.01)
        with global_compiler_lock:  # So the compiler cannot finish.
            assert interrupted(lambda: doubled(np.ones(3, np.int64)), is_compiling)

        numbers, calls = np.ones(1000), [0]

        def again_and_again():
            while True:
                doubled(numbers)
                calls[0] += 1

        for _ in range(50):
            calls[0] = 0
            assert interrupted(again_and_again, lambda: calls[0])
    """
    run(script, tmp_path)


def test_ctrl_c_stops_a_first_sweep_and_later_ones(tmp_path):
    script = """
        import sys, traceback
        import polars as pl
        import cerlab
        from cerlab.calculus.evaluate.cycles import sweep

        def is_sweeping():
            stack = traceback.extract_stack(sys._current_frames()[threading.main_thread().ident])
            return any(frame.filename == sweep.__file__ for frame in stack)

        sweep.MAX_EXTRA_CHANGES = 10**18
        rules = cerlab.Rules("initiatedAt(f=on, T) :- happensAt(go, T). fi(f=on, f=off, 1). fi(f=off, f=on, 1).")
        events = {"go": pl.DataFrame({"time": [1]})}
        for _ in range(3):
            assert interrupted(lambda: cerlab.recognize(rules, events, end=10**15), is_sweeping)
            assert cerlab.recognize(rules, events, end=10).counts() == {"f": 10}
    """
    run(script, tmp_path)
