"""How cerlab's warnings and messages look in a notebook."""

import html
import logging
import sys
import warnings
from typing import Any

from cerlab.core.errors import CerlabNote, CerlabWarning

# The colors come from the text around the note, so that it suits light and dark themes.
_QUIET = "border-left: 3px solid #8888; padding: 2px 8px; opacity: 0.8; font-size: 0.9em; white-space: pre-wrap"
_LOUD = "border-left: 4px solid #e69500; background: #e6950030; padding: 6px 8px; white-space: pre-wrap"


def show_warnings_as_notes() -> None:
    """In a Jupyter kernel, show a `CerlabNote` quietly and any other `CerlabWarning` in amber, with no source line.

    They remain warnings, so filters still silence them or turn them into errors. Other warnings look as before.
    """
    if not _is_in_a_kernel():
        return
    show_other = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *place: Any, **options: Any) -> None:
        if issubclass(category, CerlabNote):
            _display("Note", _QUIET, str(message))
        elif issubclass(category, CerlabWarning):
            _display("Warning", _LOUD, str(message))
        else:
            show_other(message, category, *place, **options)

    warnings.showwarning = show


def tell(message: str) -> None:
    """Says what cerlab is busy with. That is no warning, so no filter makes an error of it."""
    if _is_in_a_kernel():
        _display("Note", _QUIET, message)
    else:
        logging.getLogger("cerlab").warning(message)


def _is_in_a_kernel() -> bool:
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


def _display(label: str, style: str, message: str) -> None:
    from IPython.display import display

    note = f'<div class="tex2jax_ignore" style="{style}"><b>{label}:</b> {html.escape(message)}</div>'
    display({"text/html": note, "text/plain": f"{label}: {message}"}, raw=True)
