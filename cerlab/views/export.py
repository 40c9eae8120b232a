"""Figures, reports and episodes as files."""

import base64
import html
import io
import json
import re
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import vl_convert

from cerlab.core.columns import to_frame
from cerlab.core.errors import DataError
from cerlab.core.spreadsheet import plain, to_csv
from cerlab.views import style
from cerlab.views.display import asset, svg_size, to_spec, to_svg, vega_script
from cerlab.views.episodes import is_result
from cerlab.views.lanes import timeline
from cerlab.views.maps import RouteMap, route_map
from cerlab.views.scene import Routes, has_positions

FIGURES, TABLES = (".png", ".svg", ".pdf", ".html"), (".csv", ".parquet", ".geojson")
_PER_INCH = {"in": 1, "cm": 2.54, "mm": 25.4, "pt": 72, "px": 96}
_REPORT_ROWS = 500


def save(what: Any, path: str | PathLike[str], *, width: str | None = None, dpi: int = 300) -> Path:
    """Write a file of the kind that the path's suffix names. No browser is needed.

    A chart or a map becomes .png, .svg, .pdf or .html. `width` is its printed width, such as "85mm" or "7in": the
    figure is laid out anew for it, and its type stays at 8 points. A result becomes a table of all its episodes (.csv,
    .parquet, .geojson) or a report (.html).
    """
    path = Path(path).expanduser()
    suffix = path.suffix.lower()
    if is_result(what) and suffix == ".html":
        return report(what, path)
    tabular = is_result(what) or "Frame" in type(what).__name__
    if suffix not in (TABLES if tabular else FIGURES):
        raise DataError(
            f"{path.name}: a chart or map is saved as {', '.join(FIGURES)}; "
            f"a result as {', '.join(TABLES)} or, for a report, .html."
        )
    return _write(path, _table(what, suffix) if tabular else _figure(what, suffix, width, dpi))


def _write(path: Path, content: str | bytes) -> Path:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    except OSError as error:
        raise DataError(f"{path} cannot be written: {error.strerror}.") from error
    return path


def _figure(figure: Any, suffix: str, width: str | None, dpi: int) -> str | bytes:
    if suffix == ".html":
        return figure.get_root().render() if hasattr(type(figure), "get_root") else _page("Chart", _chart_html(figure))
    if not 30 <= dpi <= 1200:
        raise DataError(f"dpi= must be between 30 and 1200; got {dpi!r}.")
    pixels = None if width is None else _pixels(width)
    svg = figure.to_svg(pixels or style.WIDTH) if isinstance(figure, RouteMap) else _chart_svg(figure, pixels)
    wide, high = svg_size(svg)
    points = (pixels or wide) * 72 / 96
    # The converter takes a bare number for points.
    unit = "pt" if suffix == ".svg" else ""
    size = f'width="{points:.2f}{unit}" height="{points * high / wide:.2f}{unit}"'
    svg = re.sub(r'width="[\d.]+" height="[\d.]+"', size, svg, count=1)
    return (
        svg
        if suffix == ".svg"
        else vl_convert.svg_to_pdf(svg)
        if suffix == ".pdf"
        else vl_convert.svg_to_png(svg, ppi=dpi)
    )


def _pixels(width: object) -> float:
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(in|cm|mm|pt|px)\s*", str(width).lower())
    if not match or not 1.5 <= (inches := float(match[1]) / _PER_INCH[match[2]]) <= 50:
        raise DataError(
            f"width= needs a length from 4 cm to 120 cm with its unit, as in '85mm' or '7in'; got {width!r}."
        )
    return inches * 96


def _chart_svg(chart: Any, pixels: float | None) -> str:
    """The chart, with its plots widened or narrowed until the whole is about so wide."""
    spec = to_spec(chart)
    svg = to_svg(spec)
    plots = spec.get("vconcat") or spec.get("hconcat") or [spec.get("spec", spec)]
    for _ in range(3):  # legends wrap anew at each width
        if pixels is None or abs(extra := pixels - svg_size(svg)[0]) < 2 or "facet" in spec:
            break
        for plot in plots:
            current = plot["width"] if isinstance(plot.get("width"), int | float) else 300
            plot["width"] = max(60, current + extra / len(spec.get("hconcat", [spec])))
        svg = to_svg(spec)
    return svg


def episode_table(result: Any) -> pl.DataFrame:
    """All of a result's episodes: `fluent`, then the columns of `result[fluent]`."""
    try:
        parts = [result[name].select(pl.lit(name).alias("fluent"), pl.exclude("fluent")) for name in result.fluents]
    except DataError:  # a name with several arities has no typed frame
        parts = []
    if not parts:
        return pl.DataFrame(result.intervals)
    table: pl.DataFrame = pl.concat([part.cast({"value": pl.String}) for part in parts], how="diagonal_relaxed")
    arguments = dict.fromkeys(name for part in parts for name in part.columns[: part.columns.index("value")])
    return table.select(*arguments, pl.exclude(*arguments))


def _table(source: Any, suffix: str) -> str | bytes:
    table = episode_table(source) if is_result(source) else to_frame(source, "The table to save")
    if suffix == ".parquet":
        table.write_parquet(buffer := io.BytesIO())
        return buffer.getvalue()
    return to_csv(table) if suffix == ".csv" else _geojson(source, table)


def _geojson(result: Any, table: pl.DataFrame) -> str:
    routes = Routes(result)
    arguments = pl.concat_list(pl.nth(range(1, table.columns.index("value"))).cast(pl.String), pl.lit(""))
    arguments = pl.col("args") if table.schema.get("args") == pl.List else arguments
    placed = routes.with_vehicle(table.select("start", "end", args=arguments).with_row_index())
    stretches = dict(zip(placed["index"], zip(*routes.stretches(placed), strict=True), strict=True))
    features = []
    for index, properties in enumerate(plain(table).iter_rows(named=True)):
        geometry = None
        if index in stretches:
            rows = slice(stretches[index][0], stretches[index][1] + 1)
            points = np.column_stack([routes.lon[rows], routes.lat[rows]]).tolist()
            kind, coordinates = ("LineString", points) if len(points) > 1 else ("Point", points[0])
            geometry = {"type": kind, "coordinates": coordinates}
        features.append({"type": "Feature", "geometry": geometry, "properties": properties})
    return json.dumps({"type": "FeatureCollection", "features": features})


def report(
    result: Any, path: str | PathLike[str], *, title: str = "Recognized episodes", figures: list[Any] | None = None
) -> Path:
    """Write one HTML file that needs nothing else: the figures, parameters, episodes and rules of a result.

    `figures` are charts and maps to show in place of the whole timeline and map.
    """
    if not is_result(result):
        raise DataError(f"A report is made from the result of recognize, not from {type(result).__name__}.")
    figures = figures or [timeline(result, width=780), *([route_map(result)] if has_positions(result) else [])]
    table, known = episode_table(result), result.rules.parameters
    counts = ", ".join(f"{(table['fluent'] == name).sum():,} of {name}" for name in result.fluents)
    parameters = [
        (name, known[name].label, f"{value:g}", known[name].unit or "") for name, value in result.params.items()
    ]
    shown = plain(table.head(_REPORT_ROWS).with_columns(pl.selectors.float().round(4)))
    download = _data_url("text/csv", to_csv(table))
    body = [
        f"<h1>{html.escape(title)}</h1><p>Episodes: {html.escape(counts or 'none')}.</p>",
        *(f'<p class="cerlab-note">{html.escape(note)}</p>' for note in result.notes),
        *(_map_html(figure) if isinstance(figure, RouteMap) else _chart_html(figure) for figure in figures),
        "<h2>Parameters</h2>" + _table_html(["name", "meaning", "value", "unit"], parameters),
        f"<h2>Episodes</h2><p>Showing {shown.height:,} of {table.height:,}.",
        f'<a download="episodes.csv" href="{download}">Download all as CSV</a></p>',
        _table_html(shown.columns, shown.rows()),
        f"<h2>Rules</h2><pre>{html.escape(result.rules.text)}</pre>",
    ]
    return _write(Path(path).expanduser(), _page(title, "\n".join(body)))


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
    live = RouteMap(figure.ground, figure.overlay, hide=figure.hidden, credit=figure.credit).get_root().render()
    return (
        f'<figure><img alt="Map" src="{_data_url("image/svg+xml", figure.to_svg(850))}"></figure>'
        "<details><summary>Pan and zoom this map</summary>"
        f'<iframe class="cerlab-figure" title="Map" sandbox="allow-scripts" srcdoc="{html.escape(live)}">'
        "</iframe></details>"
    )


def _table_html(header: list[str], rows: list[Any]) -> str:
    def line(tag: str, cells: Any) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape('' if cell is None else str(cell))}</{tag}>" for cell in cells)

    return (
        f'<div class="cerlab-table"><table>{line("th", header)}{"".join(line("td", row) for row in rows)}</table></div>'
    )
