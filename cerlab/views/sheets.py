"""Text as SVG, and several figures as one."""

import html
import re
import textwrap
from collections.abc import Iterable, Sequence

from cerlab.core.characters import printable
from cerlab.core.errors import LimitError
from cerlab.views import style
from cerlab.views.rendering import svg_size

MOST_LINES = 1000  # So many are over four meters long.
_GUTTER = 16  # The pixels between two figures.
_SIZE, _LINE, _MARGIN = 10.5, 14, 5
_LETTER = 0.61 * _SIZE  # The width of every letter of the font.
_FEWEST_LETTERS = 10  # in a line, however narrow the figure above it
_FONT = "Menlo, Consolas, DejaVu Sans Mono, Liberation Mono, monospace"
_TAG = re.compile("<[^<>]*>")


def text_svg(lines: Iterable[str], width: float | None) -> str:
    """Some `lines` of text, wrapped to a `width` in pixels, or with None as wide as the longest."""
    rows = [printable(line).expandtabs(4) for line in lines]
    if width is None:
        width = max(map(len, rows), default=0) * _LETTER + 2 * _MARGIN
    else:
        letters = max(_FEWEST_LETTERS, int((width - 2 * _MARGIN) / _LETTER))
        rows = [part for row in rows for part in _wrapped(row, letters)]
    if len(rows) > MOST_LINES:
        raise LimitError(f"A picture holds at most {MOST_LINES:,} lines of text. Save this as .html.")
    texts = "".join(
        f'<text x="{_MARGIN}" y="{_LINE * number}" xml:space="preserve">{html.escape(row)}</text>'
        for number, row in enumerate(rows, 1)
    )
    body = f'<g font-family="{_FONT}" font-size="{_SIZE}" fill="{style.INK}">{texts}</g>'
    return _sheet(body, width, _LINE * len(rows) + 2 * _MARGIN)


def _wrapped(line: str, letters: int) -> list[str]:
    """What runs over is indented further than the line began, so that a tree keeps its shape."""
    indent = min(len(line) - len(line.lstrip()) + 4, letters // 2)
    return textwrap.wrap(line, letters, subsequent_indent=" " * indent, break_on_hyphens=False) or [""]


def stacked(svgs: Sequence[str]) -> str:
    """The `svgs`, one below another."""
    body, y = "", 0.0
    for number, svg in enumerate(svgs):
        body += _placed(svg, number, 0, y)
        y += svg_size(svg)[1] + _GUTTER
    return _sheet(body, max(svg_size(svg)[0] for svg in svgs), y - _GUTTER)


def side_by_side(svgs: Sequence[str]) -> str:
    """The `svgs`, one beside another."""
    body, x = "", 0.0
    for number, svg in enumerate(svgs):
        body += _placed(svg, number, x, 0)
        x += svg_size(svg)[0] + _GUTTER
    return _sheet(body, x - _GUTTER, max(svg_size(svg)[1] for svg in svgs))


def _placed(svg: str, number: int, x: float, y: float) -> str:
    """Each figure numbers its clip paths from one, so their ids are set apart."""
    prefix = f"part{number}-"
    apart = _TAG.sub(lambda tag: tag[0].replace(' id="', f' id="{prefix}').replace('="url(#', f'="url(#{prefix}'), svg)
    return f'<g transform="translate({x:g} {y:g})">{apart}</g>'


def _sheet(body: str, width: float, height: float) -> str:
    size = f'width="{width:g}" height="{height:g}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {width:g} {height:g}">'
    return f'{start}<rect {size} fill="white"/>{body}</svg>'
