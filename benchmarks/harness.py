"""What the benchmarks share: timing, the check that answers agree, and one way to print a figure."""

import importlib.util
import os
import time
from pathlib import Path

REFERENCE = Path(os.environ.get("CERLAB_REFERENCE", Path(__file__).parents[2] / "shared"))


class UnavailableError(Exception):
    """A benchmark cannot run here; the message says what it needs."""


def reference(relative):
    """The path of a baseline or a real file."""
    if not (REFERENCE / relative).exists():
        raise UnavailableError(f"needs {relative} under CERLAB_REFERENCE")
    return REFERENCE / relative


def baseline_module(name):
    spec = importlib.util.spec_from_file_location(f"baseline_{name}", reference(f"baselines/{name}.py"))
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def best_of(work, runs=5):
    """The shortest time in seconds of `work()`, and its answer."""
    seconds = []
    for _ in range(runs):
        began = time.perf_counter()
        answer = work()
        seconds.append(time.perf_counter() - began)
    return min(seconds), answer


def agree(identical, what):
    if not identical:
        raise AssertionError(f"the answers differ: {what}")


def report(what, figure, unit, *, at_most=None, at_least=None, detail=""):
    """Print one figure, and whether it meets its target."""
    verdict = ""
    if at_most is not None:
        verdict = f"[target <= {at_most:g}: {'met' if figure <= at_most else 'MISSED'}]"
    if at_least is not None:
        verdict = f"[target >= {at_least:g}: {'met' if figure >= at_least else 'MISSED'}]"
    print(f"  {what}: {figure:,.2f} {unit} {verdict} {detail}".rstrip(), flush=True)
