"""A report of a result or of what is on screen, as one HTML page."""

import html
from collections.abc import Sequence
from dataclasses import replace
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
from cerlab.views import style
from cerlab.views.arguments import require_result
from cerlab.views.controls import LiveChart
from cerlab.views.judging import driving, unjudged
from cerlab.views.maps import Hotspots, RouteMap
from cerlab.views.markup import chart_html, data_url, page, table_html
from cerlab.views.safety import LEAST_KM, offenses, ranked
from cerlab.views.scoring import SCORES, Scored
from cerlab.views.screen import HasScreen, Screen
from cerlab.views.writing import write

_TITLE = "Recognized episodes"
_REPORT_ROWS = 500


def report(
    result: BaseResult | HasScreen,
    path: FilePath,
    *,
    title: str = _TITLE,
    figures: Sequence[Any] | None = None,
    rank: Sequence[str] | None = None,
    by: str | None = None,
    min_km: float = LEAST_KM,
) -> Path:
    """Writes one HTML file that needs nothing else: a result's figures, parameters, episodes and any rules.

    A fleet's report also ranks the drivers by their episodes per 100 km.

    Args:
        result: Any result. Of a workbench or a player, the report has what is on screen and names its filters.
            If the workbench has labels, the report has its scores.
        path: The file. It is replaced if it exists.
        title: The page's heading.
        figures: A list of charts and maps to show in place of the timeline and the figure beside it.
        rank: The fluents of a fleet to rank by. By default all that have episodes, except `inZone`, `near` and
            `reFuelOpportunity`. An empty list leaves the rankings out.
        by, min_km: As for `views.ranking`.

    Returns:
        The path that was written.
    """
    path = to_path(path)
    if not isinstance(figures, list | tuple | None):
        raise DataError(f"figures= needs a list of charts and maps, not {type(figures).__name__}.")
    if isinstance(result, HasScreen):
        screen = result.screen()
    else:
        screen = Screen.of(require_result(result, "report", "shows a run's parameters and notes"), not figures)
    if figures:
        screen = replace(screen, figures={str(number): figure for number, figure in enumerate(figures)}, pane_html="")
    return write(path, report_page(screen, title, rank, by, min_km))


def report_page(
    screen: Screen,
    title: str = _TITLE,
    rank: Sequence[str] | None = None,
    by: str | None = None,
    min_km: float = LEAST_KM,
) -> str:
    """The report of what is on a `screen`. `title`, `rank`, `by` and `min_km` are as for `report`."""
    result, summary = screen.result, driving(screen, by)
    if summary is None and (rank or by):
        raise DataError("rank= and by= need the result of fleet.recognize, which has all episodes and distances.")
    body = [f"<h1>{html.escape(title)}</h1><p>Episodes: {html.escape(_counts_text(screen, summary) or 'none')}.</p>"]
    body += [f"<div><b>{label}:</b> {html.escape(text)}</div>" for label, text in screen.description().items()]
    body.append(_notes_html(screen))
    if screen.scored:
        body.append(_scores_html(screen.scored))
    if summary is not None:
        body += _rankings_html(summary, _ranked_fluents(screen, summary) if rank is None else rank, min_km)
    body += [_figure_html(figure) for name, figure in screen.figures.items() if name != "selection"]
    body.append(screen.pane_html)
    if screen.why_html:
        body.append(f"<h2>The selected episode</h2>{screen.why_html}")
    if "selection" in screen.figures:
        body.append(chart_html(screen.figures["selection"]))
    body.append(_parameters_html(screen))
    if isinstance(result, FleetResult) and result.zones is not None:
        body.append(_zones_html(result.zones))
    body += [_episodes_html(screen.table), _rules_html(screen)]
    return page(title, "\n".join(body), has_charts=True)


def _ranked_fluents(screen: Screen, summary: pl.DataFrame) -> list[str]:
    return [name for name in offenses(summary) if name in screen.filters.get("fluents", [name])]


def _counts_text(screen: Screen, summary: pl.DataFrame | None) -> str:
    table, unknown, parts = screen.shown.episodes.table, unjudged(screen, summary), []
    for name in screen.filters.get("fluents") or screen.result.counts():
        changes = table.filter(fluent=name)["change"]
        count = len(changes) - changes.is_in(style.GONE).sum()
        text = f"{name} could not be judged" if name in unknown and not count else f"{count:,} of {name}"
        kinds = [f"{number:,} {kind}" for kind, number in sorted(changes.drop_nulls().value_counts().rows())]
        parts.append(f"{text} ({', '.join(kinds)})" if kinds else text)
    return ", ".join(parts)


def _figure_html(figure: Any) -> str:
    if not isinstance(figure, RouteMap):
        return chart_html(figure.chart if isinstance(figure, LiveChart) else figure)
    if isinstance(figure, Hotspots) and figure.table.height:
        return _map_html(figure) + _hotspots_html(figure.table)
    return _map_html(figure)


def _notes_html(screen: Screen) -> str:
    notes = "".join(f'<p class="cerlab-note">{html.escape(note)}</p>' for note in screen.result.notes)
    if notes and screen.filters:
        return f"<p><b>Notes on the whole run, before the filters</b></p>{notes}"
    return notes


def _scores_html(scored: Scored) -> str:
    table = scored.table.with_columns(pl.col(*SCORES).round(2))
    header = [SCORES.get(name, name.capitalize()) for name in table.columns]
    legend = (
        f"The scores are of all the data, whatever the filters. A match takes an overlap of {scored.overlap:g}, with a "
        f"tolerance of {scored.tolerance}. The delay is in seconds, or in the unit of times that are plain numbers."
    )
    note = f'<p class="cerlab-note">{html.escape(legend)}</p>'
    return f"<h2>Scores against the labels</h2>{table_html(header, table.rows())}{note}"


def _rules_html(screen: Screen) -> str:
    texts = {"Rules": screen.result.text}
    if isinstance(screen.baseline, BaseResult) and screen.baseline.text != texts["Rules"]:
        texts["The baseline's rules"] = screen.baseline.text
    return "".join(f"<h2>{heading}</h2><pre>{html.escape(text)}</pre>" for heading, text in texts.items() if text)


def _rankings_html(summary: pl.DataFrame, fluents: Sequence[str], min_km: float) -> list[str]:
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
    for rank, who, count, rate, low, high, judged, driven, time, remark in table.head(_REPORT_ROWS).rows():
        span = None if rate is None else f"{tenths(low)} to {tenths(high)}"
        minutes = round((time.total_seconds() if isinstance(time, timedelta) else time) / 60)
        hours = f"{minutes // 60}:{minutes % 60:02}"
        rows.append((rank, who, count, tenths(rate), span, tenths(judged), tenths(driven), hours, remark))
    header = ["rank", table.columns[1], "episodes", "per 100 km", "range", "km judged", "km driven", "hours", "remark"]
    return _download_html(table, "ranking.csv") + table_html(header, rows)


def _parameters_html(screen: Screen) -> str:
    known, header = screen.result.parameters, ["name", "meaning", "value", "unit"]
    values = {name: f"{value:.15g}" for name, value in screen.result.params.items()}
    rows = [[name, known[name].label, value, known[name].unit] for name, value in values.items()]
    if isinstance(screen.baseline, BaseResult):
        before = {name: f"{value:.15g}" for name, value in screen.baseline.params.items()}
        header, rows = [*header, "in the baseline"], [[*row, before.get(row[0], "")] for row in rows]
    return "<h2>Parameters</h2>" + table_html(header, rows) if rows else ""


def _hotspots_html(table: pl.DataFrame) -> str:
    """What the numbers on a map of hotspots stand for."""
    measures = pl.selectors.float() - pl.selectors.by_name("lat", "lon", "p_value")
    chances = pl.Series([f"{chance:.2g}" for chance in table["p_value"]])
    shown = table.with_columns(pl.col("lat", "lon").round(5), measures.round_sig_figs(3), p_value=chances)
    return table_html(shown.columns, shown.rows())


def _zones_html(zones: pl.DataFrame) -> str:
    """The limits of the `zones` decide the episodes as much as the parameters do."""
    limits = zones.select("zone", pl.col("speedLimit").round(1)).unique(maintain_order=True)
    shown = limits.head(_REPORT_ROWS)
    table = table_html(["zone", "limit in km/h"], shown.rows())
    return f"<h2>Zones</h2><p>Showing {shown.height:,} of {limits.height:,}.</p>{table}"


def _episodes_html(table: pl.DataFrame) -> str:
    decimals, times = pl.selectors.float(), pl.selectors.by_name("start", "end", "duration", require_all=False)
    rounded = [(decimals - times).round(4), (decimals & times).round(DECIMAL_PLACES)]
    shown = plain(table.head(_REPORT_ROWS).with_columns(rounded))
    return "<h2>Episodes</h2>" + _download_html(table, "episodes.csv") + table_html(shown.columns, shown.rows())


def _download_html(table: pl.DataFrame, name: str) -> str:
    """Says how much of a `table` is shown, and offers all of it as a file with this `name`."""
    link = f'<a download="{name}" href="{data_url("text/csv", to_csv(table))}">Download all as CSV</a>'
    return f"<p>Showing {min(table.height, _REPORT_ROWS):,} of {table.height:,}.\n{link}</p>\n"


def _map_html(figure: RouteMap) -> str:
    """The printed map, and the live one without tiles, which would have to be fetched."""
    live = RouteMap(figure.ground, figure.overlay, hide=figure.hidden, credit=figure.credit)
    live.view = figure.view
    live_page = live.get_root().render()
    return (
        f'<figure><img alt="Map" src="{data_url("image/svg+xml", figure.to_svg(850))}"></figure>'
        "<details><summary>Pan and zoom this map</summary>"
        f'<iframe class="cerlab-figure" title="Map" sandbox="allow-scripts" srcdoc="{html.escape(live_page)}">'
        "</iframe></details>"
    )
