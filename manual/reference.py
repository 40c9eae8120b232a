"""The pages of the reference, which list the public names for mkdocstrings to describe."""

import importlib
import inspect
import pkgutil
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# A page for each, in this order. A name that several of them export is described on the first one's page.
# Beside each stands the page of the manual with which a newcomer should begin.
MODULES = {
    "cerlab": "docs/short-form.md",
    "cerlab.fleet": "docs/fleet.md",
    "cerlab.fleet.experiments": "docs/benchmarks.md",
    "cerlab.ontology": "docs/plants.md",
    "cerlab.topk": "docs/ranking.md",
    "cerlab.topk.study": "docs/ranking.md",
    "cerlab.esp": "docs/tracks.md",
    "cerlab.views": "docs/views.md",
    "cerlab.views.ranks": "docs/ranking.md",
    "cerlab.views.scaling": "docs/benchmarks.md",
    "cerlab.views.signals": "docs/plants.md",
    "cerlab.views.style": "docs/views.md",
    "cerlab.views.tracks": "docs/tracks.md",
    "cerlab.live": "docs/following.md",
    "cerlab.cluster": "docs/scale.md",
    "cerlab.calculus": "docs/rules.md",
    "cerlab.readers": "docs/reading.md",
    "cerlab.datasets": "datasets/README.md",
    "cerlab.simulate.fleet": "datasets/fleet/README.md",
    "cerlab.simulate.home": "datasets/home/README.md",
    "cerlab.simulate.plant": "datasets/plant/README.md",
}
# Users are given these, and never import them. tests/test_docstrings.py fails if one is missing.
RETURNED = [
    "cerlab.core.results.BaseResult",
    "cerlab.topk.result.Activities",
    "cerlab.esp.result.Matches",
    "cerlab.ontology.alerts.raised.Raised",
    "cerlab.core.explanation.Explanation",
    "cerlab.core.parameters.Parameter",
    "cerlab.core.notes.Note",
    "cerlab.core.traces.Trace",
    "cerlab.core.feeds.protocol.Traits",
    "cerlab.calculus.compile.diagram.Diagram",
    "cerlab.views.workbench.bench.Workbench",
    "cerlab.views.replaying.Player",
    "cerlab.views.controls.LiveChart",
    "cerlab.views.screen.Screen",
    "cerlab.views.display.Figure",
    "cerlab.views.lanes.Timeline",
    "cerlab.views.stacks.Panels",
    "cerlab.views.maps.figure.RouteMap",
    "cerlab.views.maps.hotspots.Hotspots",
    "cerlab.views.fitting.Fit",
]
RETURNED_TITLE = "Returned objects"


def pages() -> dict[str, str]:
    """The Markdown of each page, by its title."""
    described: set[str] = set()
    texts = {module: module_page(module, described) for module in MODULES}
    entries = [entry(path.rpartition(".")[2], path) for path in RETURNED]
    introduction = "The functions of cerlab return objects of these classes. You never need to import or make one."
    texts[RETURNED_TITLE] = "\n\n".join([f"# {RETURNED_TITLE}", introduction, *entries])
    return texts


def module_page(module: str, described: set[str]) -> str:
    """A module's summary and its names. Those in `described` get only a link, and the others are added to it."""
    docstring = inspect.getdoc(importlib.import_module(module)) or ""
    summary = docstring.partition("\n\n")[0]  # The rest is for those who change the module.
    parts = [f"# {module}", summary, f"If this is new to you, begin with {link(MODULES[module])}."]
    for name, path in public_names(module).items():
        if path in described:
            parts.append(f"## {name}\n\nThis is another way to import [`{name}`][{path}].")
        else:
            parts.append(entry(name, path))
            described.add(path)
    return "\n\n".join(parts)


def link(page: str) -> str:
    """A link from the reference to a page of the manual, under that page's title."""
    heading = (ROOT / page).read_text(encoding="utf-8").partition("\n")[0]
    return f"[{heading.removeprefix('# ')}](../{page})"


def public_names(module: str) -> dict[str, str]:
    """Where each public name is defined: those in the module's `__all__`, or else its own functions and classes."""
    imported = importlib.import_module(module)
    exported = getattr(imported, "__all__", None)
    paths = {}
    for name in exported or [name for name in vars(imported) if not name.startswith("_")]:
        thing = pkgutil.resolve_name(f"{module}:{name}")
        if inspect.isfunction(thing) or inspect.isclass(thing):
            if exported or thing.__module__ == module:
                paths[name] = f"{thing.__module__}.{thing.__name__}"
        elif exported and not inspect.ismodule(thing):
            paths[name] = f"{module}.{name}"
    return dict(sorted(paths.items(), key=lambda item: item[0].lower()))


def entry(name: str, path: str) -> str:
    """The instruction to describe what is defined at `path`, under the name by which users know it."""
    return f"::: {path}\n    options: {{heading: {name}, toc_label: {name}}}"
