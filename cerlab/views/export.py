"""Figures and episodes as files."""

import json
import re
from os import PathLike
from pathlib import Path
from typing import Any

import vl_convert

from cerlab.errors import DataError
from cerlab.views.display import asset, to_spec, to_svg, vega_script
from cerlab.views.style import Spec

_PIXELS = {"px": 1, "in": 96, "cm": 96 / 2.54, "mm": 96 / 25.4, "pt": 96 / 72}


def save(figure: Any, path: str | PathLike[str], *, width: str | None = None, dpi: int = 300) -> Path:
    """Write a chart as PNG, SVG, PDF or HTML, with no browser. `width` is its printed width, such as "85mm"."""
    path = Path(path)
    kind = path.suffix.lower()
    if kind not in (".png", ".svg", ".pdf", ".html"):
        raise DataError(f"{path.name}: a figure is saved as .png, .svg, .pdf or .html.")
    spec = to_spec(figure)
    if kind == ".html":
        chart = f"new Chart(document.body).draw({script_json(spec)});"
        path.write_text(
            f"<!doctype html><meta charset=utf-8><style>{asset('views.css')}</style><body><script type=module>{vega_script()}{chart}</script>",
            encoding="utf-8",
        )
        return path
    svg = to_svg(spec)
    path.write_bytes(
        svg.encode()
        if kind == ".svg"
        else vl_convert.svg_to_pdf(svg)
        if kind == ".pdf"
        else vl_convert.svg_to_png(svg, ppi=dpi)
    )
    return path


def script_json(value: object) -> str:
    return json.dumps(value).replace("<", "\\u003c")
