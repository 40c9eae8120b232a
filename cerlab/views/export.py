"""Figures and episodes as files."""

import io
import re
from datetime import datetime
from pathlib import Path
from typing import Any

import folium
import vl_convert

from cerlab.core.columns import to_frame
from cerlab.core.errors import DataError
from cerlab.core.files import FilePath, to_path
from cerlab.core.results import BaseResult
from cerlab.core.spreadsheet import to_csv
from cerlab.views import style
from cerlab.views.arguments import is_frame
from cerlab.views.display import to_spec, to_svg
from cerlab.views.maps import Hotspots, RouteMap
from cerlab.views.maps.geojson import to_geojson
from cerlab.views.rendering import svg_size, to_pdf
from cerlab.views.reporting import chart_page, report
from cerlab.views.subtitles import to_webvtt
from cerlab.views.tables import episode_table
from cerlab.views.writing import write

FIGURES, TABLES = (".png", ".svg", ".pdf", ".html"), (".csv", ".parquet", ".geojson", ".vtt")
_PER_INCH = {"in": 1, "cm": 2.54, "mm": 25.4, "pt": 72, "px": 96}
_VEGA_WIDTH = 300  # Of a plot that states none.


def save(
    what: Any, path: FilePath, *, width: str | None = None, dpi: int = 300, origin: str | datetime | None = None
) -> Path:
    """Writes a file of the kind that the path's suffix names. No browser is needed.

    Args:
        what: A chart or a map, for .png, .svg, .pdf or .html. A result, for a table of all its episodes (.csv,
            .parquet, and with positions .geojson) or for a report (.html). A frame, for .csv, .parquet, and
            with positions .geojson. A result or a track, for subtitles (.vtt). What `hotspots` gives is saved as a map
            or as a table.
        path: The file. It is replaced if it exists, and its folder is made if it does not.
        width: A figure's printed width, such as "85mm" or "7in". It is laid out anew for it, and its type stays at 8
            points.
        dpi: The dots per inch of a .png, from 30 to 1200.
        origin: For subtitles from timestamps, the moment at which the video begins. Plain numbers are seconds.

    Returns:
        The path that was written.
    """
    path = to_path(path)
    suffix = path.suffix.lower()
    if isinstance(what, BaseResult) and suffix == ".html":
        return report(what, path)
    if isinstance(what, Hotspots) and suffix in TABLES:
        what = what.table
    is_table = isinstance(what, BaseResult) or is_frame(what)
    if suffix not in (TABLES if is_table else FIGURES):
        raise DataError(
            f"{path.name}: a chart or map is saved as {', '.join(FIGURES)}; "
            f"a result as {', '.join(TABLES)} or, for a report, .html; a frame as {', '.join(TABLES)}."
        )
    return write(path, _table(what, suffix, origin) if is_table else _figure(what, suffix, width, dpi))


def _table(source: object, suffix: str, origin: str | datetime | None) -> str | bytes:
    if suffix == ".geojson":
        return to_geojson(source)
    table = episode_table(source) if isinstance(source, BaseResult) else to_frame(source, "The table to save")
    if suffix == ".csv":
        return to_csv(table)
    if suffix == ".vtt":
        return to_webvtt(table, origin)
    buffer = io.BytesIO()
    table.write_parquet(buffer)
    return buffer.getvalue()


def _figure(figure: Any, suffix: str, width: str | None, dpi: int) -> str | bytes:
    if suffix == ".html":
        return figure.get_root().render() if isinstance(figure, folium.Element) else chart_page(figure)
    if not isinstance(dpi, int | float) or not 30 <= dpi <= 1200:
        raise DataError(f"dpi= must be between 30 and 1200; got {dpi!r}.")
    pixels = None if width is None else _pixels(width)
    svg = figure.to_svg(pixels or style.WIDTH) if isinstance(figure, RouteMap) else _chart_svg(figure, pixels)
    if suffix == ".svg":
        return _printed(svg, pixels, "pt")
    svg = _printed(svg, pixels, "")  # The converter takes a bare number for points.
    return to_pdf(svg) if suffix == ".pdf" else vl_convert.svg_to_png(svg, ppi=dpi)


def _printed(svg: str, pixels: float | None, unit: str) -> str:
    """The SVG with its size in points."""
    wide, high = svg_size(svg)
    points = (pixels or wide) * _PER_INCH["pt"] / _PER_INCH["px"]
    size = f'width="{points:.2f}{unit}" height="{points * high / wide:.2f}{unit}"'
    return re.sub(r'width="[\d.]+" height="[\d.]+"', size, svg, count=1)


def _pixels(width: object) -> float:
    match = re.fullmatch(r"\s*(?P<number>\d+(\.\d+)?)\s*(?P<unit>in|cm|mm|pt|px)\s*", str(width).lower())
    inches = float(match["number"]) / _PER_INCH[match["unit"]] if match else 0
    if not 1.5 <= inches <= 50:
        raise DataError(
            f"width= needs a length from 4 cm to 120 cm with its unit, as in '85mm' or '7in'; got {width!r}."
        )
    return inches * _PER_INCH["px"]


def _chart_svg(chart: Any, pixels: float | None) -> str:
    """The chart, with its plots widened or narrowed until the whole is about so wide."""
    spec = to_spec(chart)
    svg = to_svg(spec)
    if pixels is None or "facet" in spec:
        return svg
    plots = spec.get("vconcat") or spec.get("hconcat") or [spec.get("spec", spec)]
    side_by_side = len(spec.get("hconcat", [spec]))
    for _attempt in range(3):  # legends wrap anew at each width
        drawn_width, _ = svg_size(svg)
        extra = pixels - drawn_width
        if abs(extra) < 2:
            break
        for plot in plots:
            current = plot["width"] if isinstance(plot.get("width"), int | float) else _VEGA_WIDTH
            plot["width"] = max(60, current + extra / side_by_side)
        svg = to_svg(spec)
    return svg
