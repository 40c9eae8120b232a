"""Lua scripts as predicates."""

import contextlib
import importlib.util
import json
import logging
import math
import pickle
import re
import subprocess
import sys
import weakref
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np

from cerlab.core.errors import CerlabError, DataError, SourceError
from cerlab.esp.clock import Ints, Mask
from cerlab.esp.track import Track, time_columns

_LOG = logging.getLogger("cerlab.esp")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_BATCH = 20_000


@dataclass(frozen=True)
class Lua:
    """A script that defines `pred`. The caps on steps and seconds are for each call; that on memory is in bytes."""

    text: str
    _: KW_ONLY
    name: str = "Lua script"
    max_steps: int = 10_000_000
    max_memory: int = 64 * 2**20
    max_seconds: float = 10

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise DataError(f"Lua takes the text of a script, not {type(self.text).__name__}.")

    def start(self) -> "Script":
        return Script(self)


class Script:
    """A running script; its globals last as long as this object does."""

    allowance = 0.2

    def __init__(self, lua: Lua) -> None:
        if importlib.util.find_spec("lupa") is None:
            raise CerlabError("Lua scripts need the package lupa: pip install 'cerlab[lua]'")
        self.lua = lua
        command = [sys.executable, "-P", str(Path(__file__).with_name("sandbox.py"))]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        self._stop = weakref.finalize(self, _stop, self._process)
        self._ask((lua.text.removeprefix("\ufeff"), lua.max_steps, lua.max_memory, lua.max_seconds))

    def __call__(self, tracks: Sequence[Track], rows: Sequence[Ints], *, dropping: bool = False) -> Mask:
        passed = np.zeros(len(rows[0]), np.bool_)
        for begin in range(0, len(passed), _BATCH):
            batch = [column[begin : begin + _BATCH] for column in rows]
            records = [_records(track, np.unique(column)) for track, column in zip(tracks, batch, strict=True)]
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
        if place := re.fullmatch(r"script:(\d+): (.*)", problem, re.DOTALL):
            number = int(place[1])
            raise SourceError(place[2], lua.name, number, excerpt="".join(lua.text.split("\n")[number - 1 : number]))
        raise SourceError(problem, lua.name)


def _stop(process: "subprocess.Popen[bytes]") -> None:
    with contextlib.suppress(OSError), process:
        process.kill()


def _records(track: Track, rows: Ints) -> dict[int, Any]:
    records = zip(rows.tolist(), track.frame[rows].iter_rows(named=True), strict=True)
    return {row: _record(values, track.clock.unit or 1, track.name) for row, values in records}


def _record(values: dict[str, Any], unit: int, name: str | None = None) -> dict[str, Any]:
    """A record as scripts expect it: a `timestamp` in microseconds, a `trackname`, and the data."""
    # Records of several tracks in one table have each other's columns, as nulls.
    stated = [key for key, value in values.items() if value is not None or key == "end"]
    times = {moment: values[column] for moment, column in time_columns(stated).items()}
    micros = {moment: at * unit if isinstance(at, int | float) else _plain(at) for moment, at in times.items()}
    start = micros["start"]
    peak, end = micros.get("peak"), micros.get("end", start)
    peak, end = start if peak is None else peak, math.inf if end is None else end
    members = {
        key: _record(values.pop(key), unit)
        for key in list(values)
        if key.removeprefix("record").isdigit() and _is_record(values[key])
    }
    if members and isinstance(values.get("combined"), list) and all(map(_is_record, values["combined"])):
        combined = [_record(partner, unit, partner.get("track")) for partner in values.pop("combined")]
        members = {"CombineOperationData": members | {"combinedRecords": combined}}
    elif members:
        members = {"AndOperationData": members}
    timestamp = {"startTime": start, "peakTime": peak, "endTime": end, "duration": end - start}
    return (
        {"trackname": name} | {key: _plain(value) for key, value in values.items()} | members | {"timestamp": timestamp}
    )


def _is_record(value: object) -> bool:
    return isinstance(value, dict) and (value.get("start"), value.get("time")) != (None, None)


def _plain(value: Any) -> Any:
    """The value in types that Lua has, so that no Python object reaches a script."""
    match value:
        case None | bool() | float() | str() | bytes():
            return value
        case int():
            return value if abs(value) < 2**63 else float(value)
        case dict():
            return {key: _plain(inner) for key, inner in value.items()}
        case list():
            return [_plain(inner) for inner in value]
        case timedelta():
            return value // timedelta(microseconds=1)
        case datetime():
            return _plain(value.replace(tzinfo=value.tzinfo or UTC) - _EPOCH)
        case date():
            return _plain(value - _EPOCH.date())
    return float(value) if isinstance(value, Decimal) else str(value)
