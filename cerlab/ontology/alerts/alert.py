"""An alert, and its line in a JSON Lines file."""

import json
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from typing import Any, TypeAlias

FORMAT = 1

Moment: TypeAlias = datetime | timedelta | float


@dataclass(frozen=True)
class Alert:
    """One episode that answers a standing query. Its times are of the same kind as those of the readings.

    Attributes:
        id: The same for this episode and query in every run.
        query: The name of the standing query.
        kind: The most specific class of the episode.
        plant, barrier: Where it happened.
        start: When the readings that show it began.
        detected: When it could be known.
        end: When it ended. It is None until the alert clears.
        severity, recipient: The annotations of its class, or of the nearest superclass that has them.
        evidence: A line for each run of readings behind it.
        axioms: Those that lead from `kind` to the class that the query asks for.
        answer: The query's columns for this episode.
        withdrawn: Whether later readings showed that the alert was wrong.
    """

    id: str
    query: str
    kind: str
    plant: str | None
    barrier: str
    start: Moment
    detected: Moment
    end: Moment | None
    severity: str | None
    recipient: str | None
    evidence: list[str]
    axioms: list[str]
    answer: dict[str, Any]
    withdrawn: bool = False


def as_line(alert: Alert) -> str:
    return json.dumps({"format": FORMAT} | asdict(alert), default=_as_text) + "\n"


def _as_text(value: object) -> str:
    return value.isoformat() if isinstance(value, datetime) else str(value)
