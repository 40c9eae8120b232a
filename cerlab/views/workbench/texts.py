"""A workbench's state in words, and as the Python that reproduces it."""

import html
from collections.abc import Sequence
from dataclasses import asdict
from datetime import date, timedelta
from pathlib import PurePath
from typing import Any

import polars as pl

from cerlab.core.errors import counted
from cerlab.core.results import BaseResult
from cerlab.views.arguments import is_frame
from cerlab.views.display import as_text
from cerlab.views.episodes import Episodes
from cerlab.views.scoring import score
from cerlab.views.workbench.state import State


def summary(state: State, episodes: Episodes) -> str:
    """HTML that counts the `episodes` on screen by fluent, with the changes, scores and notes of the `state`."""
    counts = episodes.table.group_by("fluent", "change").agg(count=pl.len())
    f1 = {} if state.labels is None else dict(score(state.result, state.labels).select("fluent", "f1").rows())
    by_fluent: dict[str, dict[str | None, int]] = {}
    for fluent, change, count in counts.iter_rows():
        by_fluent.setdefault(fluent, {})[change] = count
    parts = []
    for fluent in state.filters.fluents or state.result.fluents:
        by_change = by_fluent.get(fluent, {})
        present = sum(by_change.values()) - by_change.get("lost", 0)
        remarks = [f"{by_change[change]:,} {change}" for change in episodes.changes if change in by_change]
        if fluent in f1:
            remarks.append(f"F1 {f1[fluent]:.2f}")
        parts.append(f"{present:,} {fluent} ({', '.join(remarks)})" if remarks else f"{present:,} {fluent}")
    return as_text("  ·  ".join(parts)) + _folded(state.result.notes)


def _folded(notes: Sequence[str]) -> str:
    """HTML with one line of the `notes`, and all a click away, as they would push the views off the screen."""
    if not notes:
        return ""
    head = html.escape(f"{counted(len(notes), 'note')}: {notes[0]}")
    whole = as_text("\n".join(notes))
    return f'<details class="cerlab-note mathjax_ignore"><summary>{head}</summary>{whole}</details>'


def as_python(state: State, zoom: tuple[Any, Any] | None, map_options: dict[str, Any] | None) -> str:
    """Python that makes the figures of a `state`: the timeline at a `zoom`, and a map if there are `map_options`."""
    lines = ["from cerlab import views", ""]
    if isinstance(state.baseline, BaseResult):
        lines.append(f"baseline = {_rerun(state.original, state.baseline)}")
    lines.append(f"tuned = {_rerun(state.original, state.result)}")
    filters = asdict(state.filters)
    calls = {"timeline": filters | {"between": zoom or state.filters.between}}
    if map_options is not None:
        calls["route_map"] = calls["timeline"] | map_options
    for view, options in calls.items():
        arguments = ["tuned", *(_argument(name, value) for name, value in options.items() if value is not None)]
        if state.baseline is not None:
            arguments.append("baseline=baseline")
        lines.append(f"{view} = views.{view}({', '.join(arguments)})")
    return "\n".join(lines)


def _argument(name: str, value: Any) -> str:
    """A frame or a tile provider cannot be written out, so a variable of the option's name stands for it."""
    return f"{name}={_literal(value) if _is_writable(value) else name}"


def _is_writable(value: Any) -> bool:
    if type(value) in (dict, list, tuple):
        return all(map(_is_writable, value.values() if isinstance(value, dict) else value))
    return not (is_frame(value) or isinstance(value, dict))


def _rerun(original: BaseResult, result: BaseResult) -> str:
    """The call that makes a result from the original one."""
    if result.text != original.text:
        return f"result.edited({_literal(result.text)}).rerun(params={dict(result.params)!r})"
    params = {name: value for name, value in result.params.items() if value != original.params.get(name)}
    return f"result.rerun(params={params!r})"


def _literal(value: Any) -> str:
    """Python for a setting: times as text, and the rule text on its own lines."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key!r}: {_literal(one)}' for key, one in value.items())}}}"
    if isinstance(value, PurePath):
        return repr(str(value))
    if isinstance(value, str) and "\n" in value:
        return '"""' + value.replace("\\", "\\\\").replace('"', '\\"').replace("\r", "\\r") + '"""'
    if isinstance(value, timedelta):
        seconds = f"{value.total_seconds():f}".rstrip("0").rstrip(".")
        return repr(f"{seconds}s")
    return repr(value.isoformat() if isinstance(value, date) else value)
