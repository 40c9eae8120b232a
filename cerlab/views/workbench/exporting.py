"""The workbench's exports: numbered files of what is on screen, and the page with their button."""

import itertools
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import ipywidgets

from cerlab.core.errors import CerlabError, CerlabWarning, DataError, in_words
from cerlab.views.controls import panel
from cerlab.views.display import as_text
from cerlab.views.export import PICTURES, TABLES, contents
from cerlab.views.screen import Screen
from cerlab.views.writing import write

_FORMATS = {
    "Figures as PDF": ".pdf",
    "Figures as PNG": ".png",
    "Figures as SVG": ".svg",
    "Report as HTML": ".html",
    "Episodes as CSV": ".csv",
    "Episodes as Parquet": ".parquet",
    "Episodes as GeoJSON": ".geojson",
}


def export(screen: Screen, folder: Path, suffix: str, width: str | None) -> list[Path]:
    """Writes what is on a `screen` to a `folder`, as `Workbench.export` describes for a `suffix` and a `width`."""
    suffix = f".{str(suffix).lstrip('.').lower()}"
    if suffix in PICTURES:
        parts = dict(screen.figures)
    elif suffix in (".html", *TABLES):
        parts = {"report" if suffix == ".html" else "episodes": screen}
    else:
        raise DataError(f"A workbench exports {in_words(list(_FORMATS.values()))}, not {suffix}.")
    # All are drawn before any is written, so that a failure leaves no half of a set.
    drawn = [contents(part, suffix, width=width) for part in parts.values()]
    paths = _free_paths(folder, list(parts), suffix)
    return [write(path, content) for path, content in zip(paths, drawn, strict=True)]


def _free_paths(folder: Path, names: Sequence[str], suffix: str) -> list[Path]:
    """A path for each name, with the lowest number that is free for all of them."""
    numbered = ([folder / f"{name}-{number}{suffix}" for name in names] for number in itertools.count(1))
    return next(paths for paths in numbered if not any(path.exists() for path in paths))


def export_page(export: Callable[..., list[Path]], has_map: bool) -> Any:
    """A menu of formats with a button that calls `export`, and its outcome. GeoJSON is offered if it `has_map`."""
    formats = {name: suffix for name, suffix in _FORMATS.items() if has_map or suffix != ".geojson"}
    kind = ipywidgets.Dropdown(options=formats, description="What")
    width = ipywidgets.Text("170mm", description="Printed width")
    ipywidgets.dlink((kind, "value"), (width, "disabled"), lambda suffix: suffix not in PICTURES)
    button, outcome = ipywidgets.Button(description="Export"), ipywidgets.HTML()

    def on_click(_: object) -> None:
        outcome.value = as_text("Exporting…", "cerlab-note")
        outcome.value = _outcome(lambda: export(kind.value, width=width.value))

    button.on_click(on_click)
    return ipywidgets.VBox([panel([kind, width, button]), outcome])


def _outcome(export: Callable[[], list[Path]]) -> str:
    """Runs an `export`, and tells how it went. Jupyter shows no error or warning that a button causes."""
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", CerlabWarning)
        try:
            paths = export()
        except Exception as error:
            cause = error if isinstance(error, CerlabError) else f"{type(error).__name__}: {error}"
            return as_text(f"The export failed. {cause}", "cerlab-error")
    lines = [f"Saved {in_words([str(path) for path in paths])}.", *(str(one.message) for one in warned)]
    return as_text("\n".join(lines), "cerlab-note")
