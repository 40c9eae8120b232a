"""A Griffe extension for the ways in which our docstrings list keywords and attributes."""

import inspect
import pkgutil
import re
from typing import Any

import griffe

OPTIONS = re.compile(r"^ {4}\*\*\w+:.*(?:\n {8}.*)*", re.MULTILINE)
INDENT_OF_KEYWORD = re.compile(r"^ {4}(?= {4}[a-z_]+(?:, [a-z_]+)*: )", re.MULTILINE)
HEADING_OF_HINTS = re.compile(r"^(Hints .*):$", re.MULTILINE)
SEVERAL_NAMES = re.compile(r"^ {4}\w+(?:, \w+)+:", re.MULTILINE)
READERS = "cerlab.readers.tables.read"


class Keywords(griffe.Extension):
    def on_function_instance(self, *, func: griffe.Function, **_: Any) -> None:
        """Gives each keyword of `**options` or `**hints` an entry. They would run together as one paragraph."""
        if func.docstring is None:
            return
        text = func.docstring.value
        if func.parent and func.parent.path == READERS:
            # The hints that all readers share are added on import, so they are not in the source that Griffe reads.
            text = inspect.getdoc(pkgutil.resolve_name(f"{READERS}:{func.name}")) or text
            text = HEADING_OF_HINTS.sub(r"\1.\n\nKeyword Args:", text)
        func.docstring.value = OPTIONS.sub(lambda options: INDENT_OF_KEYWORD.sub("", options[0]), text)

    def on_class_instance(self, *, cls: griffe.Class, **_: Any) -> None:
        """In "start, end: ...", Griffe would take what follows the first space for an attribute's type."""
        if cls.docstring:
            cls.docstring.value = SEVERAL_NAMES.sub(lambda names: names[0].replace(", ", ",\xa0"), cls.docstring.value)
