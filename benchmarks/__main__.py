"""Run every benchmark, or those named: python -m benchmarks [fleet_rules esp ...]"""

import importlib
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import UnavailableError

NAMES = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))


def main(names):
    if unknown := set(names) - set(NAMES):
        sys.exit(f"No benchmark {', '.join(sorted(unknown))}. Choose from: {', '.join(NAMES)}")
    if len(names) == 1:
        print(names[0], flush=True)
        try:
            importlib.import_module(f"benchmarks.bench_{names[0]}").main()
        except UnavailableError as reason:
            print(f"  not run: {reason}")
        return
    # A process each, so that no benchmark inherits another's heap.
    failed = [name for name in names or NAMES if subprocess.call([sys.executable, "-m", "benchmarks", name])]
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main(sys.argv[1:])
