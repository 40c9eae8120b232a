"""An alert, and where it can be sent."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from cerlab.core.errors import DataError

FORMAT = 1


@dataclass(frozen=True)
class Alert:
    """`end` is set when it clears. `answer` holds the query's columns; `axioms` lead from `kind` to the query."""

    id: str
    query: str
    kind: str
    plant: str | None
    barrier: str
    start: datetime
    detected: datetime
    end: datetime | None
    severity: str | None
    recipient: str | None
    evidence: list[str]
    axioms: list[str]
    answer: dict[str, Any]
    withdrawn: bool = False


Sink: TypeAlias = Callable[[Alert], object] | str | PathLike[str] | None


def sender(sink: Sink) -> Callable[[Alert], object]:
    """A path gets one line of JSON appended for each alert."""
    if sink is None or callable(sink):
        return sink or (lambda alert: None)
    if not isinstance(sink, str | PathLike):
        raise DataError(f"on_alert and on_clear take a function or the path of a JSON Lines file, not {sink!r}.")
    path = Path(sink).resolve()

    def append(text: str) -> None:
        try:
            with path.open("a", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            raise DataError(f"Cannot write alerts to {sink}: {error.strerror}.") from None

    append("")  # A path that cannot be written should fail now, not at the first alert.
    return lambda alert: append(json.dumps({"format": FORMAT} | asdict(alert), default=_text) + "\n")


def _text(value: object) -> str:
    return value.isoformat() if isinstance(value, datetime) else str(value)
