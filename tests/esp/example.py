"""Three small tracks, in seconds, that can be checked by eye."""

from datetime import UTC, datetime, timedelta

import polars as pl

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)


def at(seconds):
    return NOON + timedelta(seconds=seconds)


def track(**records):
    """Records by id: an instant, or (start, end) with None for an open end."""
    spans = [span if isinstance(span, tuple) else (span, span) for span in records.values()]
    times = {"start": [at(start) for start, _ in spans], "end": [end if end is None else at(end) for _, end in spans]}
    when = pl.Datetime("us", "UTC")
    return pl.DataFrame({"id": list(records), **times}, {"id": pl.String, "start": when, "end": when})


A = track(a1=(0, 4), a2=3, a3=6, a4=(20, 21)).with_columns(text=pl.Series(["x", "x", "x", "y"]))
B = track(b1=2, b2=(5, 9), b3=18)
C = track(c1=2, c2=4)


def ids(output):
    """Each output record as text: "a1" alone, "a1+b1" for a group, "a1[b1,b2]" when combined."""

    def name(record):
        if record.get("combined") is not None:
            return f"{name(record['record0'])}[{','.join(map(name, record['combined']))}]"
        members = [name(member) for key, member in record.items() if key.startswith("record") and member]
        return "+".join(members) or record["id"]

    return " ".join(map(name, output.iter_rows(named=True)))
