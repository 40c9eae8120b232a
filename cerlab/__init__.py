"""A workbench for complex event recognition."""

from cerlab.errors import CerlabError, CerlabWarning

__all__ = ["CerlabError", "CerlabWarning"]
