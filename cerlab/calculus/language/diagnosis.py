"""Where a syntax error lies, and what to write there."""

import re

from lark import Token, UnexpectedInput, UnexpectedToken

_NOT = "Write \\+ for 'not'."
_NECK = "Write :- between a rule's head and its body."
_SHORT_FORM = "The short form is: name when Condition. Its name is one word, with no arguments."

# What people type from other languages, as patterns for the text at the fault, and what to write here.
_SLIPS = {
    r"<=|[≤⩽]": "Write =< for 'at most'.",
    r"=>|[≥⩾]": "Write >= for 'at least'.",
    r"!=|<>|[~/]=|≠": "Write \\= for 'differs from', or =\\= between numbers.",
    r"&&?|(?i:and)\b|[∧，]": "Write a comma for 'and'.",
    r"\|\||(?i:or)\b|∨": "Write ; for 'or'.",
    r"[¬~]": _NOT,
    r"[−–×·÷]": "Write arithmetic with the plain signs - * and /.",
    r"in\b": "Write member(X, [a, b]) for 'is one of'.",
    r"(\w+[ \t]+){0,5}when\b|(if|WHEN|When)\b": _SHORT_FORM,
    r"#|//": "Comments begin with %.",
    r"/\*": "This comment is never closed with */.",
    r"['\"]": "This quote is not closed on its line.",
    r"[‘’“”]": "Use straight quotes, not curly ones.",
    r"\(\)": "Write a name that has no arguments without brackets.",
    r"\.\d": "Write a digit before the decimal point, as in 0.5.",
    r"\.\w": "A space or a new line follows a full stop, and a name with a dot in it needs quotes.",
}


def diagnosis(
    fault: UnexpectedInput, text: str, read: list[Token], brackets: list[Token], expected: set[str]
) -> tuple[int, str]:
    """Where a syntax error lies and what to do.

    `read` are the clause's good tokens, less those inside brackets that were closed. `brackets` are those still open.
    """
    token = fault.token if isinstance(fault, UnexpectedToken) else None
    ended = token is not None and token.type == "$END"
    position = len(text) if ended else fault.pos_in_stream or 0
    previous_end = read[-1].end_pos or 0 if read else 0
    before, after = text[max(0, position - 80) : position], text[position : position + 80]
    problem = "The text ends in the middle of a clause." if ended else f"Unexpected {str(token or after[0])[:40]!r}."
    if mistake := _misread_clause(text, position, read, brackets):
        return mistake
    for slip, advice in _SLIPS.items():
        if re.match(slip, after) or re.fullmatch(slip, before[-1:] + after[:1]):
            return position, f"{problem} {advice}"
    if after.startswith("(") and re.search(r"\w[ \t]+$", before):
        advice = "Remove the space between the name and its bracket."
    elif after.startswith("(") and re.search(r"\b[A-Z_]\w*$", before):
        advice = "A name before a bracket begins with a small letter; capitals are variables."
    elif "COMMA" not in expected and "END" not in expected:
        advice = "A name, a number or a variable belongs here."
    elif token is not None and token.type == "COMPARE":
        advice = "Write two comparisons, with a comma between them."
    elif brackets:
        innermost = brackets[-1]
        advice = f"A comma or a closing {']' if innermost == '[' else ')'} is missing before it."
        if innermost.line != fault.line:
            advice += f" The {innermost} on line {innermost.line} is still open."
    elif after[:1] in (")", "]"):
        advice = "This bracket was never opened."
    elif ended or "\n" in text[previous_end:position]:
        sequel = "" if ended else f", before {str(token or after[0])[:40]!r} on line {fault.line}"
        return previous_end, f"A comma or a full stop is missing here{sequel}."
    else:
        advice = "A comma or a full stop is missing before it."
    return previous_end if ended else position, f"{problem} {advice}"


def _misread_clause(text: str, position: int, read: list[Token], brackets: list[Token]) -> tuple[int, str] | None:
    """A mistake that the parser passes over, or that concerns the whole clause: where it lies, and what to do."""
    if not read:
        return None
    last, after, types = read[-1], text[position : position + 80], [token.type for token in read]
    if last in ("!", "NOT", "Not") and re.match(r"[\w(]", after):
        return last.start_pos or 0, f"Unexpected {str(last)!r}. {_NOT}"
    if brackets:
        return None
    if "NECK" not in types:
        return _misread_head(text, position, read)
    separators = [token for token in read if token.type in ("COMMA", "OR")]
    if not separators:
        return None
    separator = separators[-1]
    if (last is separator and not after) or re.match(r":-|when\b|\w+\s+when\b", after):
        return separator.start_pos or 0, f"This rule ends with {str(separator)!r}. Write a full stop in its place."
    if last is separator and re.match(r"\.(?!\d)", after):
        return separator.start_pos or 0, f"No condition follows this {str(separator)!r}. Remove it."
    return None


def _misread_head(text: str, position: int, read: list[Token]) -> tuple[int, str] | None:
    """The same, before any :- has been read."""
    if read[-1].type != "RPAR" and read[-1] != "<":
        return None
    sign = next((token.start_pos or 0 for token in read if token.type == "COMPARE"), position)
    if arrow := re.match(r"<-+|<=+|[←⇐→]|->|:=?(?!-)|if\b", text[sign : sign + 80]):
        return sign, f"Unexpected {arrow[0]!r}. {_NECK}"
    if text.startswith(",", position):
        return position, "Unexpected ','. A fact ends with a full stop, and a rule has :- after its one head."
    return None
