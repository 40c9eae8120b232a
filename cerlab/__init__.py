"""A workbench for complex event recognition."""

import importlib
from typing import TYPE_CHECKING, Any

from cerlab.core.errors import CerlabError, CerlabWarning
from cerlab.core.notices import show_warnings_as_notes as _show_warnings_as_notes

if TYPE_CHECKING:
    from cerlab.calculus import Events, Monitor, Result, RuleError, Rules, read_rtec, recognize, replay, signals
    from cerlab.live import follow
    from cerlab.readers import load_report, read_rfid, read_table

__all__ = [
    "CerlabError",
    "CerlabWarning",
    "Events",
    "Monitor",
    "Result",
    "RuleError",
    "Rules",
    "follow",
    "load_report",
    "read_rfid",
    "read_rtec",
    "read_table",
    "recognize",
    "replay",
    "signals",
]
_HOMES = {"follow": "live", "load_report": "readers", "read_rfid": "readers", "read_table": "readers"}
_PACKAGES = (
    "calculus",
    "cluster",
    "datasets",
    "esp",
    "fleet",
    "live",
    "ontology",
    "readers",
    "simulate",
    "topk",
    "views",
)

_show_warnings_as_notes()


def __getattr__(name: str) -> Any:
    """Each part is imported when it is first used, which keeps `import cerlab` quick."""
    if name in _PACKAGES:
        return importlib.import_module(f"cerlab.{name}")
    if name in __all__:
        return getattr(importlib.import_module(f"cerlab.{_HOMES.get(name, 'calculus')}"), name)
    raise AttributeError(f"module 'cerlab' has no attribute {name!r}")


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext cerlab` adds the `%%rules` cell magic."""
    importlib.import_module("cerlab.magic").register(shell)


def __dir__() -> list[str]:
    return [*__all__, *_PACKAGES]
