"""Characters that a name may hold and a figure cannot."""

import re

# Control characters but for the tab and line breaks, halves of surrogate pairs, and what else XML forbids.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """The `text` with the code of each unprintable character in its place, as in "lot«1D»7". Names stay distinct."""
    return _UNPRINTABLE.sub(lambda match: f"«{ord(match[0]):02X}»", text)
