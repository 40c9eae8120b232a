import os

from tests.needs import REFERENCE

# Set before any test starts, so that notebook kernels inherit them: real data comes from disk or not at all.
os.environ["CERLAB_OFFLINE"] = "1"
if (REFERENCE / "data").is_dir():
    os.environ["CERLAB_DATA"] = str((REFERENCE / "data").resolve())
