"""How cerlab's warnings look in a notebook."""

import html
import sys
import warnings
from typing import Any

from cerlab.core.errors import CerlabWarning

# The colors come from the text around the note, so that it suits light and dark themes.
_STYLE = "border-left: 3px solid #8888; padding: 2px 8px; opacity: 0.8; font-size: 0.9em; white-space: pre-wrap"


def show_warnings_as_notes() -> None:
    """In a Jupyter kernel, show each `CerlabWarning` as a quiet note, not as a red box with a line of source.

    They remain warnings, so filters still silence them or turn them into errors. Other warnings look as before.
    """
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if not hasattr(shell, "kernel"):
        return
    show_other = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *place: Any, **options: Any) -> None:
        if issubclass(category, CerlabWarning):
            from IPython.display import display

            note = f'<div class="tex2jax_ignore" style="{_STYLE}">{html.escape(str(message))}</div>'
            display({"text/html": note, "text/plain": f"Note: {message}"}, raw=True)
        else:
            show_other(message, category, *place, **options)

    warnings.showwarning = show
