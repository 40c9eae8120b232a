"""Lua scripts as predicates."""

import contextlib
import importlib.util
import json
import logging
import pickle
import re
import subprocess
import sys
import weakref
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path

import numpy as np

from cerlab.core.errors import CerlabError, DataError, SourceError
from cerlab.core.intervals import Ints
from cerlab.esp.kernels import Mask
from cerlab.esp.lua_records import lua_records
from cerlab.esp.track import Track

_LOG = logging.getLogger("cerlab.esp")
_BATCH = 20_000


@dataclass(frozen=True)
class Lua:
    """A Lua script to give as `where=`. It runs in a process of its own, and needs the extra `lua`.

    Args:
        text: A script that defines `pred`, which takes a table for each record and returns true or false.
        name: What errors and log lines call the script.
        max_steps: The most Lua instructions that one call may take.
        max_memory: The most memory that the script may use, in bytes.
        max_seconds: The most seconds that one call may take.
    """

    text: str
    _: KW_ONLY
    name: str = "Lua script"
    max_steps: int = 10_000_000
    max_memory: int = 64 * 2**20
    max_seconds: float = 10

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise DataError(f"Lua takes the text of a script, not {type(self.text).__name__}.")


class Script:
    """A running script; its globals last as long as this object does."""

    allowance = 0.2  # Candidates that it may test for each row of the output limit.

    def __init__(self, lua: Lua) -> None:
        if importlib.util.find_spec("lupa") is None:
            raise CerlabError("Lua scripts need the package lupa: pip install lupa")
        self.lua = lua
        command = [sys.executable, "-P", str(Path(__file__).with_name("sandbox.py"))]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        self._stop = weakref.finalize(self, _stop, self._process)
        self._ask((lua.text.removeprefix("\ufeff"), lua.max_steps, lua.max_memory, lua.max_seconds))

    def __call__(self, tracks: Sequence[Track], rows: Sequence[Ints], *, dropping: bool = False) -> Mask:
        """Whether each group passes. With `dropping`, pairs that hold an earlier pass's second row are skipped."""
        passed = np.zeros(len(rows[0]), np.bool_)
        for begin in range(0, len(passed), _BATCH):
            batch = [column[begin : begin + _BATCH] for column in rows]
            records = [lua_records(track, np.unique(column)) for track, column in zip(tracks, batch, strict=True)]
            groups = list(zip(*(column.tolist() for column in batch), strict=True))
            passed[begin:][self._ask((records, groups, dropping))] = True
        return passed

    def _ask(self, request: object) -> list[int]:
        process, lua = self._process, self.lua
        assert process.stdin and process.stdout
        passed: list[int]
        try:
            pickle.dump(request, process.stdin)
            process.stdin.flush()
            passed, problem, log = json.loads(process.stdout.readline())
        except (OSError, ValueError):
            passed, problem, log = [], f"the script was stopped; a call may take {lua.max_seconds:g} s at most", []
        except BaseException:
            self._stop()  # After an interrupt, the next answer would be the one to this request.
            raise
        for line in log:
            _LOG.info("%s: %s", lua.name, line)
        if problem is None:
            return passed
        if problem == "not enough memory":
            problem = f"the script needs more than {lua.max_memory:,} bytes of memory"
        place = re.fullmatch(r"script:(?P<line>\d+): (?P<problem>.*)", problem, re.DOTALL)
        if place:
            number = int(place["line"])
            lines = dict(enumerate(lua.text.split("\n"), 1))
            raise SourceError(place["problem"], lua.name, number, excerpt=lines.get(number, ""))
        raise SourceError(problem, lua.name)


def _stop(process: "subprocess.Popen[bytes]") -> None:
    with contextlib.suppress(OSError), process:
        process.kill()
