"""The `%%rules` cell magic, which `%load_ext cerlab` registers."""

import re
import sys
from typing import Any

from cerlab.calculus import Rules
from cerlab.core.errors import CerlabError, DataError


def register(shell: Any) -> None:
    """Adds `%%rules` to an IPython `shell`."""

    def rules(line: str, cell: str) -> Rules:
        """Read the cell as rules: %%rules [NAME] [predicates=DICT]

        The rules are bound to the variable NAME, or to `rules`. DICT is a variable that holds Python predicates.
        """
        try:
            name, predicates = _options(line, shell.user_ns)
            # The blank line stands for the magic's own, so that line numbers are the editor's.
            read = Rules.of([("", f"\n{cell}")], predicates)
        except CerlabError as error:
            message = f"{type(error).__name__}: {error}"
            vars(error)["_render_traceback_"] = message.splitlines  # IPython shows this in place of a traceback.
            raise
        for note in read.notes:
            print(f"Warning: {note}", file=sys.stderr)
        shell.user_ns[name] = read
        return read

    shell.register_magic_function(rules, "cell")


def _options(line: str, variables: dict[str, Any]) -> tuple[str, Any]:
    options = re.fullmatch(r"([^\W\d]\w*\b(?!=))?\s*(?:predicates=(\w+))?", line.strip())
    if not options:
        raise DataError("Write %%rules, %%rules NAME or %%rules NAME predicates=DICT, and the rules on the next lines.")
    predicates = variables.get(options[2]) if options[2] else {}
    if not isinstance(predicates, dict):
        raise DataError(f"{options[2]} must be a variable that holds a dict from names to Python predicates.")
    return options[1] or "rules", predicates
