import os
from fnmatch import fnmatchcase

import pytest

from tests.needs import REFERENCE

# Set before any test starts, so that notebook kernels inherit them: real data comes from disk or not at all.
os.environ["CERLAB_OFFLINE"] = "1"
if (REFERENCE / "data").is_dir():
    os.environ["CERLAB_DATA"] = str((REFERENCE / "data").resolve())

# What --fast leaves out: tests whose ids begin so, those that use a server, and those marked `slow` where they stand.
SLOW_TESTS = [
    # Kernels, browsers and other processes.
    "tests/test_notebooks.py",
    "tests/test_docs.py",
    "tests/test_docstring_examples.py",
    "tests/released/test_manual.py",
    "tests/views/test_browser",
    "tests/cluster/test_experiments.py",
    "*_after_a_kill_",
    # Long sweeps over what shorter tests also check.
    "tests/esp/test_stream.py::test_chunked_runs_equal_whole_runs",
    "tests/esp/test_definition.py::test_join",
    "tests/calculus/test_conformance.py::test_history_is_the_one_window_answer",
    "tests/calculus/test_explanations.py::test_every_answer_has_reasons",
    "tests/released/test_checkpoints.py::test_a_checkpoint_",
    "tests/ontology/test_alerts.py::test_any_cutting_of_a_feed",
    "tests/ontology/test_health.py::test_any_cutting_of_a_sick_feed",
    # Large real files.
    "tests/ontology/test_conformance.py::test_lubm",
    "tests/ontology/test_real_plants.py",
    "tests/topk/test_learning.py::test_real_homes",
    "tests/fleet/test_real_drives.py",
    "tests/weather/test_real_files.py::test_every_field",
]
FAST_SEEDS = 5  # Of a test that is repeated for many seeds, --fast runs the first few.
SERVERS = {"mosquitto", "two_workers", "postgres_server"}


def pytest_addoption(parser):
    parser.addoption("--fast", action="store_true", help="leave out the tests that are marked slow")


def pytest_collection_modifyitems(config, items):
    for item in items:
        if is_slow(item):
            item.add_marker(pytest.mark.slow)
    if config.getoption("--fast"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


def is_slow(item):
    # The `url` fixture asks for PostgreSQL only once it runs, so its parameter tells.
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    uses_server = SERVERS.intersection(item.fixturenames) or parameters.get("url") == "postgres"
    is_repeat = isinstance(parameters.get("seed"), int) and parameters["seed"] >= FAST_SEEDS
    return uses_server or is_repeat or any(fnmatchcase(item.nodeid, f"{start}*") for start in SLOW_TESTS)
