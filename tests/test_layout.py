"""Imports point one way, and heavy libraries load only when they are used."""

import ast
import subprocess
import sys

import pytest

from tests.needs import ROOT

DRAWING = {"altair", "folium", "branca", "ipywidgets", "anywidget", "vl_convert"}
MAY_IMPORT = {
    "calculus": set(),
    "esp": set(),
    "readers": set(),
    "topk": {"esp"},
    "fleet": {"calculus", "readers"},
    "ontology": {"calculus", "readers"},
}


def imported(package):
    """The libraries, and the parts of cerlab, that a package names in any import."""
    names = set()
    for path in (ROOT / "cerlab" / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                names |= {(prefix + alias.name).removeprefix("cerlab.").split(".")[0] for alias in node.names}
    return names


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_an_engine_imports_no_view_and_only_the_engines_below_it(package):
    forbidden = DRAWING | {"views", *MAY_IMPORT} - {package, *MAY_IMPORT[package]}
    assert "polars" in imported(package)
    assert imported(package) & forbidden == set()


def test_import_loads_no_plotting_weather_or_rdf_library():
    script = "import sys, cerlab; cerlab.Rules, cerlab.read_table, cerlab.fleet, cerlab.esp; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "cerlab.calculus.compile.rules" in loaded
    assert loaded & {*DRAWING, "xarray", "cfgrib", "eccodes", "rdflib"} == set()
