"""Explanations as trees of sentences."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from html import escape

import polars as pl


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
        text = escape(self.text) if depth else f"<b>{escape(self.text)}</b>"
        if not self.reasons:
            return f"<div style='padding-left:{1.05 if depth else 0}em'>{text}</div>"
        rule = f"<pre style='margin:2px 0 2px 1.2em;opacity:.7;font-size:90%'>{escape(self.rule)}</pre>"
        inside = (rule if self.rule else "") + "".join(reason._html(depth + 1) for reason in self.reasons)
        return (
            f"<details{' open' if depth < 2 else ''}><summary style='display:list-item'>{text}</summary>"
            f"<div style='margin-left:.3em;padding-left:.7em;border-left:1px solid #8884'>{inside}</div></details>"
        )
