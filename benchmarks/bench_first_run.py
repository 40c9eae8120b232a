"""The README's first example on a new installation, against its second run."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import best_of, report
from cerlab.workspace import ROOT


def main():
    example = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)[0]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "datasets").symlink_to(ROOT / "datasets")
        with_no_kernels = os.environ | {"NUMBA_CACHE_DIR": str(Path(folder, "kernels")), "PYTHONPATH": str(ROOT)}

        def seconds(code):
            command = [sys.executable, "-c", code]
            return best_of(lambda: subprocess.run(command, cwd=folder, env=with_no_kernels, check=True), 1)[0]

        report("cerlab compile", seconds("from cerlab.cli import main; main(['compile'])"), "s")
        first, second = seconds(example), seconds(example)
    detail = f"({first:.1f} s against {second:.1f} s)"
    report("the README's example after that", first / second, "x its second run", at_most=1.5, detail=detail)
