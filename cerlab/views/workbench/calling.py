"""What the user's code calls the things that it gave to `explore`, so that the Code tab can say the same."""

import ast
from collections.abc import Mapping
from types import FrameType
from typing import Any, NamedTuple

from executing import Source


class _Argument(NamedTuple):
    value: object
    code: str | None
    variables: dict[str, object]  # What each variable in the code held at the time of the call.


class Call:
    """The call that a `frame` is making, with the value of each of its arguments, by name and in order."""

    def __init__(self, frame: FrameType, **values: object) -> None:
        self._globals = frame.f_globals
        written = _written(frame, list(values))
        in_scope = frame.f_globals | frame.f_locals
        self._arguments = {}
        for name, value in values.items():
            code = ast.unparse(written[name]) if name in written else None
            if not isinstance(written.get(name), ast.Name):  # A variable is plainer, and computes nothing again.
                code = _variable_for(value, frame.f_locals) or code
            variables = {word: in_scope[word] for word in _words(code or "None") if word in in_scope}
            self._arguments[name] = _Argument(value, code, variables)

    @property
    def variables(self) -> set[str]:
        """The variables that `code_for` may name."""
        given = [(name, argument.value) for name, argument in self._arguments.items() if argument.value is not None]
        return {word for name, value in given for word in _words(self.code_for(name, value) or "None")}

    def code_for(self, name: str, value: object) -> str | None:
        """Python that gives the `value` now, if that is what was passed as the argument `name`.

        A variable that has come to hold something else is never named. If no other will do, the Python is a name
        that asks to be filled in.
        """
        argument = self._arguments.get(name)
        if argument is None or argument.value is not value:
            return None
        is_intact = all(self._globals.get(word, held) is held for word, held in argument.variables.items())
        code = argument.code if is_intact else None
        if code and argument.variables.keys() <= self._globals.keys():
            return code
        return _variable_for(value, self._globals) or code or f"your_{name}"


def _words(code: str) -> set[str]:
    """The variables in some `code`."""
    return {node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)}


def _written(frame: FrameType, names: list[str]) -> dict[str, ast.expr]:
    """Each argument as it was typed, where the source is to be had."""
    call = Source.executing(frame).node
    if not isinstance(call, ast.Call) or ast.unparse(call.func).rpartition(".")[-1] != "explore":
        return {}  # It may be a call of `map` or `partial`, whose arguments are others.
    by_place = dict(zip(names, call.args, strict=False))
    by_name = {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
    return {name: given for name, given in (by_place | by_name).items() if not isinstance(given, ast.Starred)}


def _variable_for(value: object, variables: Mapping[str, Any]) -> str | None:
    """IPython's own variables begin with an underscore, and change with every cell."""
    holding = (name for name, held in list(variables.items()) if held is value)
    return next((name for name in holding if name.isidentifier() and not name.startswith("_")), None)
