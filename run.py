"""Set cerlab up in .venv, then run it.

python run.py lab      open JupyterLab on the fleet notebook
python run.py test     run all the tests, or with --fast the quick ones; further words go to pytest
python run.py bench    run the benchmarks; further words choose among them
python run.py docs     build the manual as a site, in site/
"""

import os
import signal
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
COMMANDS = {
    "lab": ["-m", "jupyterlab", "notebooks/01-fleet.ipynb", "--notebook-dir=.", "--allow-root"],
    "test": ["-m", "pytest"],
    "bench": ["-m", "benchmarks"],
    "docs": ["-m", "mkdocs", "build"],
}


def install() -> None:
    """Install and compile the project, unless .venv was built from today's pyproject.toml."""
    wanted, built_from = (ROOT / "pyproject.toml").read_bytes(), VENV / "pyproject.toml"
    if built_from.exists() and built_from.read_bytes() == wanted:
        return
    print("Setting up .venv. That takes a few minutes, and is done only once.", flush=True)
    venv.create(VENV, with_pip=True)
    subprocess.run([PYTHON, "-m", "pip", "install", "--quiet", "--editable", ".[all,dev]"], cwd=ROOT, check=True)
    subprocess.run([PYTHON.with_name("cerlab"), "compile"], check=True)
    built_from.write_bytes(wanted)


def run(arguments: list[str]) -> int:
    """Run .venv's Python to its end, and give its exit status."""
    # The command hears Ctrl-C too, and must be left to answer it: JupyterLab asks first, then shuts its kernels down.
    signal.signal(signal.SIGINT, lambda *_: None)
    return subprocess.call([PYTHON, *arguments], cwd=ROOT)


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in COMMANDS:
        sys.exit(__doc__)
    try:
        install()
    except subprocess.CalledProcessError:
        sys.exit("The set-up failed, for the reason above. README.md lists the supported platforms and Pythons.")
    sys.exit(run([*COMMANDS[sys.argv[1]], *sys.argv[2:]]))
