"""What is imported is declared, and heavy libraries load only when they are used. `lint-imports` holds the layers."""

import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

import grimp

from tests.needs import ROOT

DRAWING = {"altair", "folium", "branca", "ipywidgets", "anywidget", "vl_convert"}


def plain_name(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def test_every_library_that_the_package_imports_is_declared_for_users():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    declared = {plain_name(requirement) for requirement in project["dependencies"]}
    for extra, requirements in project["optional-dependencies"].items():
        if extra != "dev":
            declared |= set(map(plain_name, requirements))
    declared.add("distributed")  # It comes as dask[distributed].
    graph = grimp.build_graph(
        "cerlab", include_external_packages=True, exclude_type_checking_imports=True, cache_dir=None
    )
    libraries = {module for module in graph.modules if not module.startswith("cerlab")} - sys.stdlib_module_names
    providers = packages_distributions()
    assert "polars" in libraries
    assert [name for name in libraries if declared.isdisjoint(map(plain_name, providers.get(name, [name])))] == []


def test_import_loads_no_plotting_weather_or_rdf_library():
    script = "import sys, cerlab; cerlab.Rules, cerlab.read_table, cerlab.fleet, cerlab.esp; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "cerlab.calculus.compile.rules" in loaded
    assert loaded & {*DRAWING, "xarray", "pandas", "cfgrib", "eccodes", "rdflib"} == set()
