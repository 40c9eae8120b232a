"""Recognition in each part, and the parts' answers put together."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import polars as pl

from cerlab.calculus import Result, Rules
from cerlab.calculus.columns.timing import Timing
from cerlab.calculus.explain.questions import outputs
from cerlab.cluster.parts import Parts, entity
from cerlab.cluster.tasks import map_shared
from cerlab.core.errors import DataError, unheard, warn
from cerlab.core.parameters import Params
from cerlab.core.time import Time

if TYPE_CHECKING:
    from distributed import Client

Recognize: TypeAlias = Callable[[Mapping[str, pl.DataFrame]], Result]

_COUNTED = re.compile(r"(|Ice is unknown at |.*: (?=[\d,]+\.$))(\d[\d,]*)([ .].*)")


class Answer(NamedTuple):
    """What one part found about its own entities."""

    intervals: pl.DataFrame
    events: pl.DataFrame
    frames: dict[str, pl.DataFrame]
    rules: Rules
    params: dict[str, float]
    clock: Timing
    span: tuple[int, int] | None  # the bounds, as the engine counts time
    ignored: int
    notes: list[str]  # of the rule engine
    remarks: list[str]  # of whatever called it


def answer_all(client: "Client", parts: Parts, keys: Mapping[str, int], recognize: Recognize) -> list[Answer]:
    return map_shared(client, _answer, (parts, keys, recognize), range(len(parts)), "Recognizing")


def _answer(shared: tuple[Parts, Mapping[str, int], Recognize], part: int) -> Answer:
    parts, keys, recognize = shared
    with unheard():
        result = recognize(parts.read(part))

    # Every part has all the facts, and so may say something of any entity. Only the part that has its rows is right.
    def own(frame: pl.DataFrame, name: str) -> pl.DataFrame:
        position = pl.col(name).replace_strict(keys, default=0, return_dtype=pl.Int64)
        return frame.filter(parts.part_of(entity(pl.col("args").list.get(position, null_on_oob=True))) == part)

    frames = {}
    for name in [*result.fluents, *result.rules.output_events]:
        with suppress(DataError):  # A name of several forms has no one frame.
            frames[name] = result[name].filter(parts.part_of(entity(pl.nth(keys.get(name, 0)))) == part)
    run, notes = result.run, Result(result.run).notes
    return Answer(
        own(result.intervals, "fluent"),
        own(result.events, "event"),
        frames,
        result.rules,
        result.params,
        run.timing,
        (run.start, run.end) if run.bounded else None,
        result.ignored,
        notes,
        result.notes[len(notes) :],
    )


def as_times(clock: Timing, *bounds: int) -> list[Time]:
    """The engine's times as arguments for it. A bound can be a nanosecond early, which only pandas' timestamps keep."""
    import pandas as pd

    return [pd.Timestamp(time, tz=clock.clock.zone and "UTC") if clock.is_continuous else time for time in bounds]


def summed(notes: Iterable[str]) -> list[str]:
    """Each note once. Notes that differ only in a count become one with the total."""
    totals: dict[tuple[str, str | None], int] = {}
    for note in notes:
        match = _COUNTED.fullmatch(note)
        key = (match[1], match[3]) if match else (note, None)
        totals[key] = totals.get(key, 0) + (int(match[2].replace(",", "")) if match else 0)
    return [head if tail is None else f"{head}{total:,}{tail}" for (head, tail), total in totals.items()]


class ClusterResult:
    """The frames of a `Result`, gathered from the parts. The inputs stay where they are stored."""

    def __init__(
        self, answers: list[Answer], parts: Parts, recognize: Recognize, again: Callable[..., "ClusterResult"]
    ) -> None:
        self._answers, self._parts, self._recognize, self._again = answers, parts, recognize, again
        self.rules, self.params, self.fluents = answers[0].rules, answers[0].params, answers[0].rules.fluents
        self.intervals = _stacked([answer.intervals for answer in answers]).sort("fluent", "args", "value", "start")
        self.events = _stacked([answer.events for answer in answers]).sort("event", "args", "time")
        self.ignored = sum(answer.ignored for answer in answers)
        bounds = [time for answer in answers for time in answer.span or ()]
        self.start, self.end = (answers[0].clock.time(edge(bounds)) if bounds else None for edge in (min, max))
        self.notes = summed(note for answer in answers for note in answer.notes)
        for note in self.notes[len(self.rules.notes) :]:
            warn(note)

    def __contains__(self, name: object) -> bool:
        return name in self.fluents or name in self.rules.output_events

    def __getitem__(self, name: str) -> pl.DataFrame:
        arity = outputs(self.rules, name)[0].arity
        if name not in self._answers[0].frames:
            raise DataError(f"{name!r} has several forms, so it has no one frame. Filter .intervals or .events.")
        frame = _stacked([answer.frames[name] for answer in self._answers])
        return frame.sort(*frame.columns[:arity], "start" if name in self.fluents else "time", maintain_order=True)

    def load(self, *entities: object) -> Result:
        """An ordinary result in this process from the rows of a few entities: for `why`, maps and sliders."""
        with unheard():
            return self._recognize(self._parts.read_entities(entities))

    def rerun(self, params: Params | None = None) -> "ClusterResult":
        """The result with some parameters changed, from the same cluster and data."""
        return self._again(params={**self.params, **(params or {})})

    def __repr__(self) -> str:
        counts = ", ".join(f"{name}: {(self.intervals['fluent'] == name).sum():,}" for name in self.fluents)
        return "\n".join([f"ClusterResult({counts}) from {len(self._answers):,} parts", *self.notes])


def _stacked(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """An empty frame had no values to take its types from, so it has no say in them."""
    return pl.concat([frame for frame in frames if len(frame)] or frames[:1], how="vertical_relaxed")
