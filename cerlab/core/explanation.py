"""Explanations as trees of sentences."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from html import escape

import polars as pl

from cerlab.core.time import Clock

_OPEN_LEVELS = 4


@dataclass(frozen=True)
class Signal:
    """An entity's series of an input number (`time`, `value`), and what a rule compared it with."""

    label: str
    frame: pl.DataFrame
    threshold: float


@dataclass
class Explanation:
    """A statement and the statements that it rests on. `rule` is the text of the rule that it names, if any."""

    text: str
    reasons: list["Explanation"] = field(default_factory=list)
    rule: str = ""
    began_by: list[str] = field(default_factory=list)
    signals: list[Signal] = field(default_factory=list)

    def _lines(self, depth: int = 0) -> Iterator[str]:
        yield "  " * depth + self.text
        for reason in self.reasons:
            yield from reason._lines(depth + 1)

    def __repr__(self) -> str:
        return "\n".join(self._lines())

    def _repr_html_(self) -> str:
        return f"<div class='tex2jax_ignore mathjax_ignore' style='line-height:1.5'>{self._html(0)}</div>"

    def _html(self, depth: int) -> str:
        text = f"<b>{escape(self.text)}</b>" if not depth or self.text.startswith("but ") else escape(self.text)
        if not self.reasons:
            return f"<div style='padding-left:{1.05 if depth else 0}em'>{text}</div>"
        inside = "".join(reason._html(depth + 1) for reason in self.reasons)
        if self.rule:
            code = f"<pre style='margin:2px 0 2px 1.05em;white-space:pre-wrap'>{escape(self.rule)}</pre>"
            inside += f"<div style='opacity:.65'>{_fold('the rule as written', code, False)}</div>"
        indented = f"<div style='margin-left:.3em;padding-left:.8em;border-left:1px solid #8884'>{inside}</div>"
        return _fold(text, indented, depth < _OPEN_LEVELS)


def _fold(summary: str, inside: str, is_open: bool) -> str:
    tag = "details open=''" if is_open else "details"
    return f"<{tag}><summary style='display:list-item;cursor:pointer'>{summary}</summary>{inside}</details>"


def shown(clock: Clock, ticks: int) -> str:
    """A time in ticks, as an explanation words it."""
    return str(clock.decode(pl.Series([ticks])).item())


def shown_length(clock: Clock, ticks: float) -> str:
    """A length of time in ticks, as an explanation words it."""
    number = f"{ticks / clock.per_unit:,.6f}".rstrip("0").rstrip(".")
    return number if clock.is_numeric else f"{number} s"
