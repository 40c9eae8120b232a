"""A Griffe extension that gives an entry to each keyword which a function takes through `**options` or `**hints`."""

import inspect
import pkgutil
import re
from typing import Any

import griffe

OPTIONS = re.compile(r"^ {4}\*\*\w+:.*(?:\n {8}.*)*", re.MULTILINE)
INDENT_OF_KEYWORD = re.compile(r"^ {4}(?= {4}[a-z_]+(?:, [a-z_]+)*: )", re.MULTILINE)
HEADING_OF_HINTS = re.compile(r"^(Hints .*):$", re.MULTILINE)
READERS = "cerlab.readers.tables.read"


class Keywords(griffe.Extension):
    """Docstrings list such keywords in ways that would otherwise run together as one paragraph."""

    def on_function_instance(self, *, func: griffe.Function, **_: Any) -> None:
        if func.docstring is None:
            return
        text = func.docstring.value
        if func.parent and func.parent.path == READERS:
            # The hints that all readers share are added on import, so they are not in the source that Griffe reads.
            text = inspect.getdoc(pkgutil.resolve_name(f"{READERS}:{func.name}")) or text
            text = HEADING_OF_HINTS.sub(r"\1.\n\nKeyword Args:", text)
        func.docstring.value = OPTIONS.sub(lambda options: INDENT_OF_KEYWORD.sub("", options[0]), text)
