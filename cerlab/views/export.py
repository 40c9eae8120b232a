"""Whatever a cell can display, as a file."""

import html
import io
import re
from datetime import datetime
from pathlib import Path
from typing import Any

import altair as alt
import folium
import polars as pl
import vl_convert

from cerlab.core.columns import to_frame
from cerlab.core.errors import DataError, in_words
from cerlab.core.files import FilePath, to_path
from cerlab.core.results import BaseResult
from cerlab.core.spreadsheet import plain, to_csv
from cerlab.views import sheets, style
from cerlab.views.arguments import is_frame
from cerlab.views.controls import LiveChart
from cerlab.views.display import as_text, to_spec, to_svg
from cerlab.views.maps import Hotspots, RouteMap
from cerlab.views.maps.geojson import to_geojson
from cerlab.views.markup import chart_html, page, table_html
from cerlab.views.rendering import svg_size, to_pdf
from cerlab.views.reporting import report_page
from cerlab.views.screen import HasScreen, Screen
from cerlab.views.subtitles import to_webvtt
from cerlab.views.tables import episode_table
from cerlab.views.writing import write

PICTURES, TABLES = (".png", ".svg", ".pdf"), (".csv", ".parquet", ".geojson", ".vtt")
_FIGURES = (*PICTURES, ".html")
_PER_INCH = {"in": 1, "cm": 2.54, "mm": 25.4, "pt": 72, "px": 96}
_VEGA_WIDTH = 300  # Of a plot that states none.
_MOST_PIXELS = 400_000_000  # Of a PNG, which takes four bytes for each while it is drawn.


def save(
    what: Any, path: FilePath, *, width: str | None = None, dpi: int = 300, origin: str | datetime | None = None
) -> Path:
    """Writes what a cell displays to a file of the kind that the path's suffix names. No browser is needed.

    Args:
        what: A chart, map, live view, diagram, explanation or anything else of cerlab's that displays, for .png, .svg,
            .pdf or .html, and as .txt if it is text. A workbench, a player or a result gives its figures as a picture,
            a report as .html, and its episodes as .csv, .parquet, .geojson or subtitles (.vtt). Frames, sweeps and
            hotspots can be saved as such tables too.
        path: The file. It is replaced if it exists, and its folder is made if it does not.
        width: A figure's printed width, such as "85mm" or "7in". It is laid out anew for it, and its type stays at 8
            points.
        dpi: The dots per inch of a .png, from 30 to 1200.
        origin: For subtitles from timestamps, the moment at which the video begins. Plain numbers are seconds.

    Returns:
        The path that was written.

    Examples:
        >>> import polars as pl
        >>> from cerlab import views
        >>> shifts = pl.DataFrame({"driver": ["Ann"], "start": [6], "end": [14]})
        >>> views.save(shifts, "shifts.csv").read_text().splitlines()
        ['driver,start,end', 'Ann,6,14']
    """
    path = to_path(path)
    return write(path, contents(what, path.suffix.lower(), width=width, dpi=dpi, origin=origin))


def contents(
    what: Any, suffix: str, *, width: str | None = None, dpi: int = 300, origin: str | datetime | None = None
) -> str | bytes:
    """What `save` writes of `what` to a file with this `suffix`. `width`, `dpi` and `origin` are as there."""
    suffixes = _suffixes(what)
    if suffix not in suffixes:
        given = f"not as {suffix}" if suffix else "and the file's name must end in one of those"
        raise DataError(f"A {type(what).__name__} is saved as {in_words(suffixes, 'or')}, {given}.")
    what = _standing_for(what, suffix)
    if suffix in TABLES:
        return _table(what, suffix, origin)
    if suffix in PICTURES:
        return _picture(what, suffix, width, dpi)
    return _page(what) if suffix == ".html" else f"{what!r}\n"


def _suffixes(what: Any) -> tuple[str, ...]:
    """The kinds of file that can hold `what`."""
    if isinstance(what, Screen | HasScreen | BaseResult | Hotspots | pl.Series) or is_frame(what) or _is_sweep(what):
        return (*_FIGURES, *TABLES)
    if isinstance(what, alt.TopLevelMixin | dict | LiveChart | RouteMap) or _is_diagram(what):
        return _FIGURES
    if _is_text(what):
        return (*_FIGURES, ".txt")
    if isinstance(what, folium.Element):
        return (".html",)
    raise DataError(f"save takes a view, a result, a frame or an explanation, not {type(what).__name__}.")


def _is_sweep(what: Any) -> bool:
    """Whether it is a Dataset or a DataArray. To import xarray for that would slow every start."""
    return type(what).__module__.startswith("xarray.") and hasattr(what, "to_dataframe")


def _is_diagram(what: Any) -> bool:
    return _is_ours(what) and hasattr(what, "_repr_svg_")


def _is_text(what: Any) -> bool:
    """Whether it is one of our objects that a cell shows in words, or a list of them, as of alerts."""
    if isinstance(what, list):
        return bool(what) and all(map(_is_text, what))
    return _is_ours(what) and repr(what) != object.__repr__(what)


def _is_ours(what: Any) -> bool:
    return type(what).__module__.startswith("cerlab.")


def _standing_for(what: Any, suffix: str) -> Any:
    """The screen or frame that is written for `what`, or else itself."""
    if isinstance(what, HasScreen):
        return what.screen()
    if isinstance(what, BaseResult) and suffix in _FIGURES:
        return Screen.of(what)
    if isinstance(what, Hotspots) and suffix in TABLES:
        return what.table
    if _is_sweep(what):
        swept = what if hasattr(what, "data_vars") else what.to_dataset(name=what.name or "value")
        what = swept.expand_dims("_one").to_dataframe().reset_index().drop(columns="_one")  # It may have no dimension.
    if isinstance(what, pl.Series):
        return what.to_frame()
    return to_frame(what, "The table to save") if is_frame(what) else what


def _table(what: Screen | BaseResult | pl.DataFrame, suffix: str, origin: str | datetime | None) -> str | bytes:
    if isinstance(what, Screen):
        table, result = what.table, what.result
    elif isinstance(what, BaseResult):
        table, result = episode_table(what), what
    else:
        table, result = what, None
    if suffix == ".geojson":
        return to_geojson(table, result, what.routes if isinstance(what, Screen) else None)
    if suffix == ".csv":
        return to_csv(table)
    if suffix == ".vtt":
        return to_webvtt(table, origin)
    buffer = io.BytesIO()
    table.write_parquet(buffer)
    return buffer.getvalue()


def _page(what: Any) -> str:
    if isinstance(what, Screen):
        return report_page(what)
    if isinstance(what, folium.Element):
        return str(what.get_root().render())
    if isinstance(what, pl.DataFrame):
        return page("Table", table_html(plain(what).columns, plain(what).rows()))
    if isinstance(what, LiveChart):
        return page("Chart", chart_html(what.chart) + as_text(what.caption()), has_charts=True)
    if isinstance(what, alt.TopLevelMixin | dict):
        return page("Chart", chart_html(what), has_charts=True)
    if _is_diagram(what):
        return page("Diagram", what._repr_svg_())
    body = what._repr_html_() if hasattr(what, "_repr_html_") else f"<pre>{html.escape(repr(what))}</pre>"
    return page(type(what).__name__, body)


def _picture(what: Any, suffix: str, width: str | None, dpi: int) -> str | bytes:
    if not isinstance(dpi, int | float) or not 30 <= dpi <= 1200:
        raise DataError(f"dpi= must be between 30 and 1200; got {dpi!r}.")
    pixels = None if width is None else _pixels(width)
    svg = _svg(what, pixels)
    if suffix == ".svg":
        return _printed(svg, pixels, "pt")
    wide, high = svg_size(svg)
    if suffix == ".png" and ((pixels or wide) * dpi / _PER_INCH["px"]) ** 2 * high / wide > _MOST_PIXELS:
        raise DataError(f"This PNG would have over {_MOST_PIXELS:,} pixels. Lower dpi= or width=, or save a PDF.")
    svg = _printed(svg, pixels, "")  # The converter takes a bare number for points.
    return to_pdf(svg) if suffix == ".pdf" else vl_convert.svg_to_png(svg, ppi=dpi)


def _svg(what: Any, pixels: float | None) -> str:
    """`what` as SVG, so many `pixels` wide or else at its own width."""
    width = pixels or style.WIDTH
    if isinstance(what, Screen):
        figures = [_svg(figure, width) for figure in what.figures.values()]
        return sheets.stacked([*figures, sheets.text_svg(what.caption(), width)])
    if isinstance(what, LiveChart):
        chart = _chart_svg(what.chart, pixels)
        return sheets.stacked([chart, sheets.text_svg([what.caption()], svg_size(chart)[0])])
    if isinstance(what, RouteMap):
        return what.to_svg(width)
    if isinstance(what, alt.TopLevelMixin | dict):
        return _chart_svg(what, pixels)
    if isinstance(what, pl.DataFrame):
        return sheets.text_svg(_table_lines(what), None)
    return str(what._repr_svg_()) if _is_diagram(what) else sheets.text_svg(repr(what).split("\n"), width)


def _table_lines(table: pl.DataFrame) -> list[str]:
    """Every row and column of a `table`, or enough of them to be refused as too long."""
    whole: dict[str, Any] = {"tbl_rows": -1, "tbl_cols": -1, "tbl_width_chars": -1, "fmt_str_lengths": 200}
    bare: dict[str, Any] = {"tbl_hide_dataframe_shape": True, "tbl_hide_column_data_types": True}
    with pl.Config(tbl_formatting="NOTHING", **whole, **bare):
        return str(plain(table.head(sheets.MOST_LINES + 1))).split("\n")


def _printed(svg: str, pixels: float | None, unit: str) -> str:
    """The SVG with its size in points."""
    wide, high = svg_size(svg)
    points = (pixels or wide) * _PER_INCH["pt"] / _PER_INCH["px"]
    size = f'width="{points:.2f}{unit}" height="{points * high / wide:.2f}{unit}"'
    return re.sub(r'width="[\d.]+"( height="[\d.]+")?', size, svg, count=1)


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
