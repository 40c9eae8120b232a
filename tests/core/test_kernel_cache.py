import os
import subprocess
import sys

import pytest

from tests.needs import ROOT

pytestmark = pytest.mark.slow

INNER = """
from cerlab.core.compiled import kernel
@kernel
def step(x):
    return x + {step}
"""
OUTER = """
from cerlab.core.compiled import kernel
from parts import inner
from parts.limits import FACTOR
@kernel
def answer(x):
    return inner.step(x) * FACTOR
"""


@pytest.fixture
def parts(tmp_path):
    folder = tmp_path / "parts"
    folder.mkdir()
    for name, text in {"inner": INNER.format(step=1), "limits": "FACTOR = 2", "outer": OUTER}.items():
        (folder / f"{name}.py").write_text(text)
    return folder


def run(parts):
    """The answer, and whether it said that it was compiling. There is no home to write to."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA", "XDG"))}
    env |= {"PYTHONPATH": str(ROOT), "HOME": os.devnull}
    command = [sys.executable, "-B", "-c", "from parts.outer import answer; print(answer(1))"]
    ended = subprocess.run(command, cwd=parts.parent, env=env, capture_output=True, text=True, check=True)
    return int(ended.stdout), ended.stderr.count("is compiling")


def test_a_kernel_is_compiled_again_just_when_something_that_it_uses_has_changed(parts):
    assert [run(parts), run(parts)] == [(4, 1), (4, 0)]
    (parts / "inner.py").write_text(INNER.format(step=2))
    assert run(parts) == (6, 1)
    (parts / "limits.py").write_text("FACTOR = 10")
    assert run(parts) == (30, 1)


def test_kernels_run_where_nothing_can_be_written(parts):
    (parts / "__pycache__").touch()  # A file in the folder's place stops root too.
    assert run(parts) == (4, 1)
