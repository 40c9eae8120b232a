"""What some tests need beyond the package. Its absence skips a test in a clone and fails it in CI."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
REFERENCE = Path(os.environ.get("CERLAB_REFERENCE", ROOT.parent / "shared"))


def need(available, what):
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def real_data(relative):
    """The path of a real public file, such as "gps/driveplotr/nds_data.csv"."""
    path = REFERENCE / "data" / relative
    need(path.exists(), f"the real file {relative} under CERLAB_REFERENCE")
    return path
