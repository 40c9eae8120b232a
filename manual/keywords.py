"""A Griffe extension for docstrings that list the keywords of `**options` beneath it, one level further in."""

import re
from typing import Any

import griffe

GROUP = re.compile(r"^ {4}\*\*\w+:.*(?:\n {8}.*)*", re.MULTILINE)
KEYWORD = re.compile(r"^ {4}(?= {4}[a-z_]+(?:, [a-z_]+)*: )", re.MULTILINE)


class Keywords(griffe.Extension):
    """Gives each such keyword an entry of its own. Otherwise they would run together as one paragraph."""

    def on_function_instance(self, *, func: griffe.Function, **_: Any) -> None:
        if func.docstring:
            func.docstring.value = GROUP.sub(lambda group: KEYWORD.sub("", group[0]), func.docstring.value)
