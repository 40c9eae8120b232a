"""Reports and charts as HTML pages that need nothing else."""

import base64
import html
import json
from collections.abc import Iterable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import polars as pl

from cerlab.core.errors import DataError
from cerlab.core.files import FilePath, to_path
from cerlab.core.results import BaseResult
from cerlab.core.spreadsheet import plain, to_csv
from cerlab.core.time import DECIMAL_PLACES
from cerlab.fleet import FleetResult
from cerlab.views.arguments import require_result, rules_of
from cerlab.views.display import asset, to_spec, to_svg, vega_script
from cerlab.views.lanes import timeline
from cerlab.views.maps import Hotspots, RouteMap, route_map
from cerlab.views.safety import LEAST_KM, offenses, ranked, whose
from cerlab.views.tables import episode_table
from cerlab.views.writing import write

_REPORT_ROWS = 500


def report(
    result: BaseResult,
    path: FilePath,
    *,
    title: str = "Recognized episodes",
    figures: Sequence[Any] | None = None,
    rank: Sequence[str] | None = None,
    by: str | None = None,
    min_km: float = LEAST_KM,
) -> Path:
    """Writes one HTML file that needs nothing else: a result's figures, parameters, episodes and any rules.

    A fleet's report also ranks the drivers by their episodes per 100 km.

    Args:
        result: Any result.
        path: The file. It is replaced if it exists.
        title: The page's heading.
        figures: A list of charts and maps to show in place of the whole timeline and map.
        rank: The fluents of a fleet to rank by. By default all that have episodes, except `inZone`, `near` and
            `reFuelOpportunity`. An empty list leaves the rankings out.
        by, min_km: As for `views.ranking`.

    Returns:
        The path that was written.
    """
    result = require_result(result, "report", "shows a run's parameters and notes")
    path = to_path(path)
    if not isinstance(figures, list | tuple | None):
        raise DataError(f"figures= needs a list of charts and maps, not {type(figures).__name__}.")
    table = episode_table(result)
    summary = None
    if isinstance(result, FleetResult) and not result.has_sink:
        summary = result.summary(by or whose(result))
    elif rank or by:
        raise DataError("rank= and by= need the result of fleet.recognize, which has all episodes and distances.")
    counts = ", ".join(_count_text(name, table, summary) for name in result.fluents)
    body = [f"<h1>{html.escape(title)}</h1><p>Episodes: {html.escape(counts or 'none')}.</p>"]
    body += [f'<p class="cerlab-note">{html.escape(note)}</p>' for note in result.notes]
    if summary is not None:
        body += _rankings_html(summary, rank, min_km)
    for figure in figures or _whole_figures(result):
        body.append(_map_html(figure) if isinstance(figure, RouteMap) else _chart_html(figure))
        if isinstance(figure, Hotspots) and figure.table.height:
            body.append(_hotspots_html(figure.table))
    body.append(_parameters_html(result))
    if isinstance(result, FleetResult) and result.zones is not None:
        body.append(_zones_html(result.zones))
    body.append(_episodes_html(table))
    rules = rules_of(result)
    if rules is not None:
        body.append(f"<h2>Rules</h2><pre>{html.escape(rules.text)}</pre>")
    return write(path, _page(title, "\n".join(body)))


def chart_page(chart: Any) -> str:
    """A page with one `chart`."""
    return _page("Chart", _chart_html(chart))


def _whole_figures(result: BaseResult) -> list[Any]:
    figures: list[Any] = [timeline(result, width=780)]
    if isinstance(result, FleetResult):
        figures.append(route_map(result))
    return figures


def _count_text(fluent: str, episodes: pl.DataFrame, summary: pl.DataFrame | None) -> str:
    count, column = (episodes["fluent"] == fluent).sum(), f"{fluent}_count"
    is_unknown = summary is not None and column in summary.columns and not summary[column].count()
    return f"{fluent} could not be judged" if is_unknown and not count else f"{count:,} of {fluent}"


def _rankings_html(summary: pl.DataFrame, fluents: Sequence[str] | None, min_km: float) -> list[str]:
    if fluents is None:
        fluents = offenses(summary)
    parts = []
    for fluent in [fluents] if isinstance(fluents, str) else fluents:
        table = ranked(summary, fluent, min_km)
        parts += [f"<h2>{html.escape(fluent)} per 100 km</h2>", _ranking_html(table)]
    legend = (
        f'<p class="cerlab-note">A rank takes {min_km:g} km in which the fixes could show an episode, and a rate rests '
        "on those kilometers alone. The range is what chance leaves open, 19 times in 20: where two ranges overlap "
        "widely, the order of the two means little. Time in which a tracker was silent is not counted.</p>"
    )
    return [*parts, legend] if parts else []


def _ranking_html(table: pl.DataFrame) -> str:
    def tenths(number: float | None) -> str | None:
        return None if number is None else f"{number:,.1f}"

    rows = []
    for rank, who, count, rate, low, high, judged, driven, driving, remark in table.head(_REPORT_ROWS).rows():
        span = None if rate is None else f"{tenths(low)} to {tenths(high)}"
        minutes = round((driving.total_seconds() if isinstance(driving, timedelta) else driving) / 60)
        hours = f"{minutes // 60}:{minutes % 60:02}"
        rows.append((rank, who, count, tenths(rate), span, tenths(judged), tenths(driven), hours, remark))
    header = ["rank", table.columns[1], "episodes", "per 100 km", "range", "km judged", "km driven", "hours", "remark"]
    link = f'<a download="ranking.csv" href="{_data_url("text/csv", to_csv(table))}">Download all as CSV</a>'
    return f"<p>Showing {len(rows):,} of {len(table):,}.\n{link}</p>\n{_table_html(header, rows)}"


def _parameters_html(result: BaseResult) -> str:
    known = result.parameters
    rows = [(name, known[name].label, f"{value:g}", known[name].unit) for name, value in result.params.items()]
    return "<h2>Parameters</h2>" + _table_html(["name", "meaning", "value", "unit"], rows)


def _hotspots_html(table: pl.DataFrame) -> str:
    """What the numbers on a map of hotspots stand for."""
    measures = pl.selectors.float() - pl.selectors.by_name("lat", "lon", "p_value")
    chances = pl.Series([f"{chance:.2g}" for chance in table["p_value"]])
    shown = table.with_columns(pl.col("lat", "lon").round(5), measures.round_sig_figs(3), p_value=chances)
    return _table_html(shown.columns, shown.rows())


def _zones_html(zones: pl.DataFrame) -> str:
    """The limits of the `zones` decide the episodes as much as the parameters do."""
    limits = zones.select("zone", pl.col("speedLimit").round(1)).unique(maintain_order=True)
    shown = limits.head(_REPORT_ROWS)
    table = _table_html(["zone", "limit in km/h"], shown.rows())
    return f"<h2>Zones</h2><p>Showing {shown.height:,} of {limits.height:,}.</p>{table}"


def _episodes_html(table: pl.DataFrame) -> str:
    decimals, times = pl.selectors.float(), pl.selectors.by_name("start", "end", "duration", require_all=False)
    rounded = [(decimals - times).round(4), (decimals & times).round(DECIMAL_PLACES)]
    shown = plain(table.head(_REPORT_ROWS).with_columns(rounded))
    return (
        f"<h2>Episodes</h2><p>Showing {shown.height:,} of {table.height:,}.\n"
        f'<a download="episodes.csv" href="{_data_url("text/csv", to_csv(table))}">Download all as CSV</a></p>\n'
        + _table_html(shown.columns, shown.rows())
    )


def _page(title: str, body: str) -> str:
    draw = "for (const el of document.querySelectorAll('[data-spec]')) new Chart(el).draw(JSON.parse(el.dataset.spec));"
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{html.escape(title)}</title>'
        f'<style>{asset("views.css")}</style><body class="cerlab-report">{body}'
        f'<script type="module">{vega_script()}\n{draw}</script></body></html>'
    )


def _data_url(kind: str, text: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(text.encode()).decode()}"


def _chart_html(chart: Any) -> str:
    """A picture, which the live chart replaces wherever scripts run."""
    spec = to_spec(chart)
    picture = _data_url("image/svg+xml", to_svg(spec))
    text = html.escape(json.dumps(spec))
    return f'<figure class="cerlab-chart" data-spec="{text}"><img alt="Chart" src="{picture}"></figure>'


def _map_html(figure: RouteMap) -> str:
    """The printed map, and the live one without tiles, which would have to be fetched."""
    live = RouteMap(figure.ground, figure.overlay, hide=figure.hidden, credit=figure.credit)
    live.view = figure.view
    page = live.get_root().render()
    return (
        f'<figure><img alt="Map" src="{_data_url("image/svg+xml", figure.to_svg(850))}"></figure>'
        "<details><summary>Pan and zoom this map</summary>"
        f'<iframe class="cerlab-figure" title="Map" sandbox="allow-scripts" srcdoc="{html.escape(page)}">'
        "</iframe></details>"
    )


def _table_html(header: list[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [_row_html("th", header), *(_row_html("td", row) for row in rows)]
    return f'<div class="cerlab-table"><table>{"".join(lines)}</table></div>'


def _row_html(tag: str, cells: Sequence[object]) -> str:
    texts = ["" if cell is None else html.escape(str(cell)) for cell in cells]
    return "<tr>" + "".join(f"<{tag}>{text}</{tag}>" for text in texts) + "</tr>"
