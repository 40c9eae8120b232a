"""Charts as SVG, and SVG as PDF, whatever characters their names hold.

The converter ends the whole process on a control character, fails when it shortens a label in the middle of an emoji,
and cannot put a font of colored emoji into a PDF. Every chart is drawn through here, so that none of that happens.
"""

import base64
import json
import re
from collections.abc import Callable
from typing import Any

import polars as pl
import vl_convert

from cerlab.core.characters import printable
from cerlab.views.style import Spec

_EXPRESSIONS = {"calculate", "expr", "filter", "labelExpr", "test"}  # The keys of a spec whose text is code.
_ESCAPE = re.compile(r"\\(?:x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|.)")
_WIDE = re.compile("[\U00010000-\U0010ffff]")  # In JavaScript each of these is two characters.
_PRIVATE = range(0xE000, 0xF900)
_ROOM = "\u2014"  # A dash, which is about as wide as an emoji.
_EMOJI = r"[\p{Emoji}\p{Emoji_Component}--\x00-\xff]"
_TEXT = re.compile(r"(<text\b.*?</text>)", re.DOTALL)
_EMOJI_SCALE, _MOST_PIXELS = 5, 6000  # The first gives 480 dots per inch.


def chart_svg(spec: Spec) -> str:
    """A Vega-Lite `spec` as the text of an SVG file."""
    text = json.dumps(spec, ensure_ascii=False, default=str)
    free = (chr(code) for code in _PRIVATE if chr(code) not in text)
    stand_ins = {wide: next(free, "\ufffd") for wide in sorted(set(_WIDE.findall(text)))}

    def harmless(text: str) -> str:
        return _WIDE.sub(lambda wide: stand_ins[wide[0]] + _ROOM, printable(text))

    svg = vl_convert.vegalite_to_svg(_with_texts(spec, harmless))
    for wide, stand_in in stand_ins.items():
        svg = svg.replace(stand_in + _ROOM, wide).replace(stand_in, wide)
    return svg


def _with_texts(value: Any, change: Callable[[str], str], is_code: bool = False) -> Any:
    """A part of a spec, with a `change` made to each text in it."""
    if isinstance(value, str):
        return change(_ESCAPE.sub(_spelled_out, value) if is_code else value)
    if isinstance(value, dict):
        return {_with_texts(key, change): _with_texts(one, change, key in _EXPRESSIONS) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return [_with_texts(one, change) for one in value]
    return value


def _spelled_out(escape: re.Match[str]) -> str:
    """Code names a control character by an escape, which must go on matching the same character in the data."""
    digits = escape[0][2:]
    if not digits:
        return escape[0]
    character = chr(int(digits, 16))
    return character if printable(character) != character else escape[0]


def svg_size(svg: str) -> tuple[float, float]:
    """The width and height of an `svg`, in pixels."""
    wide, high = re.findall(r'viewBox="0 0 ([\d.]+) ([\d.]+)"', svg[:1000])[0]
    return float(wide), float(high)


def to_pdf(svg: str) -> bytes:
    """An `svg` as a PDF. Labels that hold an emoji are laid over it as a picture."""
    parts = _TEXT.split(svg)
    has_emoji = pl.Series(parts).str.contains(_EMOJI)
    pictured = [part.startswith("<text") and found for part, found in zip(parts, has_emoji, strict=True)]
    if not any(pictured):
        return vl_convert.svg_to_pdf(svg)
    drawn, labels = "", ""
    for part, is_pictured in zip(parts, pictured, strict=True):
        drawn += "" if is_pictured else part
        labels += part.replace("<text", '<text visibility="visible"', 1) if is_pictured else part
    body, end, _ = drawn.rpartition("</svg>")
    return vl_convert.svg_to_pdf(body + _as_image(labels) + end)


def _as_image(svg: str) -> str:
    """An element with a transparent picture of just those parts of the `svg` that say that they are visible."""
    wide, high = svg_size(svg)
    hidden = svg.replace("<svg", '<svg visibility="hidden"', 1)
    in_pixels = re.sub(r'width="[\d.]+" height="[\d.]+"', f'width="{wide}" height="{high}"', hidden, count=1)
    png = vl_convert.svg_to_png(in_pixels, scale=min(_EMOJI_SCALE, _MOST_PIXELS / max(wide, high)))
    return f'<image width="{wide}" height="{high}" href="data:image/png;base64,{base64.b64encode(png).decode()}"/>'
