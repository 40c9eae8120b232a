"""A workbench's state in words, and as the Python that reproduces it."""

import html
from collections.abc import Collection, Sequence
from dataclasses import asdict
from datetime import date, timedelta
from pathlib import PurePath
from typing import Any

import numpy as np
import polars as pl

from cerlab.core.errors import counted, in_words
from cerlab.core.results import BaseResult
from cerlab.views.arguments import is_frame
from cerlab.views.display import as_text
from cerlab.views.episodes import Episodes
from cerlab.views.scoring import SCORES
from cerlab.views.workbench.calling import Call
from cerlab.views.workbench.state import State

_MOST_UNJUDGED = 3  # More names would crowd out the counts. The report has them all.
_MOST_EMPTY = 2  # More fluents with no episode, such as a plant's sensor faults, would crowd out those that have some.


def summary(state: State, episodes: Episodes, unjudged: Collection[str]) -> str:
    """HTML that counts the `episodes` on screen by fluent, with the changes, scores and notes of the `state`.

    The fluents that are `unjudged` have no count.
    """
    counts = episodes.table.group_by("fluent", "change").agg(count=pl.len())
    scores = {} if state.labels is None else state.scores().rows_by_key("fluent", named=True)
    by_fluent: dict[str, dict[str | None, int]] = {}
    for fluent, change, count in counts.iter_rows():
        by_fluent.setdefault(fluent, {})[change] = count
    fluents = [fluent for fluent in state.filters.fluents or state.result.fluents if fluent not in unjudged]
    empty = set(fluents) - by_fluent.keys() - scores.keys()
    folded = empty if len(empty) > _MOST_EMPTY else set()
    parts = []
    for fluent in (fluent for fluent in fluents if fluent not in folded):
        by_change = by_fluent.get(fluent, {})
        present = sum(by_change.values()) - by_change.get("lost", 0)
        remarks = [f"{by_change[change]:,} {change}" for change in episodes.changes if change in by_change]
        for row in scores.get(fluent, []):
            remarks += [f"{SCORES[name]} {row[name]:.2f}" for name in ("f1", "time_f1") if row[name] is not None]
        parts.append(f"{present:,} {fluent} ({', '.join(remarks)})" if remarks else f"{present:,} {fluent}")
    if folded:
        parts.append(f"{len(folded):,} fluents with no episode")
    if unjudged:
        names = in_words(sorted(unjudged)) if len(unjudged) <= _MOST_UNJUDGED else counted(len(unjudged), "fluent")
        parts.append(f"{names} could not be judged")
    return as_text("  ·  ".join(parts)) + _folded(state.result.notes)


def _folded(notes: Sequence[str]) -> str:
    """HTML with one line of the `notes`, and all a click away, as they would push the views off the screen."""
    if not notes:
        return ""
    head = html.escape(f"{counted(len(notes), 'note')}: {notes[0]}")
    whole = as_text("\n".join(notes))
    return f'<details class="cerlab-note mathjax_ignore"><summary>{head}</summary>{whole}</details>'


def as_python(state: State, zoom: tuple[Any, Any] | None, beside: dict[str, dict[str, Any]]) -> str:
    """Python that makes the figures of a `state`: the timeline at a `zoom`, and the view `beside` it, if any.

    That is given by its name, with its own options.
    """
    script = _Script(state.call)
    if state.opened:
        like, path, answers = state.opened
        arguments = [script.given("result", like) or "result", repr(path), *script.keywords(answers)]
        explored = script.assign("opened", f"views.recognize_file({', '.join(arguments)})")
    else:
        explored = script.given("result", state.original) or "your_result"
        explored = explored if explored.isidentifier() else script.assign("explored", explored)
    baseline = script.given("baseline", state.baseline) if state.baseline is not None else None
    if baseline is None and isinstance(state.baseline, BaseResult):
        baseline = script.assign("baseline", explored + _rerun(state.original, state.baseline))
    tuned = script.assign("tuned", explored + _rerun(state.original, state.result))
    calls = {"timeline": asdict(state.filters) | {"between": zoom or state.filters.between}}
    calls |= {view: calls["timeline"] | options for view, options in beside.items()}
    for view, options in calls.items():
        arguments = [tuned, *script.keywords(options), *([f"baseline={baseline}"] if baseline else [])]
        script.assign(view, f"views.{view}({', '.join(arguments)})")
    return "\n".join(script.lines)


class _Script:
    """Lines of Python that go on from the user's `call` of `explore`, and leave the variables in that alone."""

    def __init__(self, call: Call | None) -> None:
        self.lines = ["from cerlab import views", ""]
        self._call = call

    def given(self, name: str, value: object) -> str | None:
        """The user's own Python for a `value`, if that was the argument `name`."""
        return self._call.code_for(name, value) if self._call else None

    def assign(self, name: str, code: str) -> str:
        """Adds a line that gives a variable the value of some `code`, and tells which."""
        while self._call and name in self._call.variables:
            name += "_"
        self.lines.append(f"{name} = {code}")
        return name

    def keywords(self, options: dict[str, Any]) -> list[str]:
        """Each of the `options` that has a value. A frame or a tile provider cannot be written out, so it is named."""
        return [
            f"{name}={_literal(value) if _is_writable(value) else self.given(name, value) or name}"
            for name, value in options.items()
            if value is not None
        ]


def _is_writable(value: Any) -> bool:
    if type(value) in (dict, list, tuple):
        return all(map(_is_writable, value.values() if isinstance(value, dict) else value))
    return not (is_frame(value) or isinstance(value, dict))


def _rerun(original: BaseResult, result: BaseResult) -> str:
    """The calls of methods that make a result from the original one."""
    if result.text != original.text:
        return f".edited({_literal(result.text)}).rerun(params={dict(result.params)!r})"
    params = {name: value for name, value in result.params.items() if value != original.params.get(name)}
    return f".rerun(params={params!r})"


def _literal(value: Any) -> str:
    """Python for a setting, with the rule text on its own lines."""
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key!r}: {_literal(one)}' for key, one in value.items())}}}"
    if isinstance(value, str) and "\n" in value:
        return '"""' + value.replace("\\", "\\\\").replace('"', '\\"').replace("\r", "\\r") + '"""'
    return repr(plain(value))


def plain(value: Any) -> Any:
    """A setting as numbers, text and lists, in a form that the views take."""
    if isinstance(value, list | tuple):
        return [plain(one) for one in value]
    if isinstance(value, PurePath):
        return str(value)
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}".rstrip("0").rstrip(".") + "s"
    if isinstance(value, np.generic | np.ndarray):
        return plain(value.tolist())
    return value.isoformat() if isinstance(value, date) else value
