"""HTML pages that need no network, and the charts, tables and downloads in them."""

import base64
import html
import json
from collections.abc import Iterable, Sequence
from typing import Any

from cerlab.core.characters import printable
from cerlab.views.display import asset, to_spec, to_svg, vega_script


def page(title: str, body: str, has_charts: bool = False) -> str:
    """A whole page with a `title` around the HTML of a `body`. If it `has_charts`, a script makes those live."""
    draw = "for (const el of document.querySelectorAll('[data-spec]')) new Chart(el).draw(JSON.parse(el.dataset.spec));"
    script = f'<script type="module">{vega_script()}\n{draw}</script>' if has_charts else ""
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{html.escape(printable(title))}</title>'
        f'<style>{asset("views.css")}</style><body class="cerlab-report">{printable(body)}{script}</body></html>'
    )


def data_url(kind: str, text: str) -> str:
    """An address that holds a `text` of this MIME `kind` in itself."""
    return f"data:{kind};base64,{base64.b64encode(text.encode()).decode()}"


def chart_html(chart: Any) -> str:
    """A picture of a `chart`, which the live one replaces wherever scripts run."""
    spec = to_spec(chart)
    picture = data_url("image/svg+xml", to_svg(spec))
    text = html.escape(json.dumps(spec))
    return f'<figure class="cerlab-chart" data-spec="{text}"><img alt="Chart" src="{picture}"></figure>'


def table_html(header: list[str], rows: Iterable[Sequence[object]]) -> str:
    """A table with a `header` and these `rows`."""
    lines = [_row_html("th", header), *(_row_html("td", row) for row in rows)]
    return f'<div class="cerlab-table"><table>{"".join(lines)}</table></div>'


def _row_html(tag: str, cells: Sequence[object]) -> str:
    texts = ["" if cell is None else html.escape(str(cell)) for cell in cells]
    return "<tr>" + "".join(f"<{tag}>{text}</{tag}>" for text in texts) + "</tr>"
