"""The parts' answers, put together as one result."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import polars as pl

from cerlab.calculus import Result
from cerlab.calculus.explain.questions import outputs
from cerlab.cluster.job import Answer, Job, Recognize
from cerlab.cluster.parts import Parts
from cerlab.core.errors import DataError, unheard
from cerlab.core.explanation import Explanation
from cerlab.core.intervals import lasting
from cerlab.core.notes import Note
from cerlab.core.parameters import Params
from cerlab.core.results import BaseResult
from cerlab.core.time import Span, Time
from cerlab.fleet.episodes import Summaries


class ClusterResult(BaseResult):
    """What `cluster.recognize` and `cluster.recognize_fleet` give: the frames of a `Result`, gathered from the parts.

    The inputs stay where they are stored. `result[name]` is a frame of a fluent's episodes, or of a derived event.

    Attributes:
        rules, params: What the run was given.
        notes: The notes of all parts, with their counts added up.
        start, end: Records count after `start` and up to `end`.
        ignored: How many records lay outside `start` and `end`.
    """

    def __init__(
        self,
        job: Job,
        parts: Parts,
        recognize: Recognize,
        answers: list[Answer],
        notes: list[Note],
        again: Callable[..., "ClusterResult"],
    ) -> None:
        """The `answers` are those of `recognize` in the `job`'s `parts`, with `notes` on all. `again` reruns it."""
        self._job, self._parts, self._recognize = job, parts, recognize
        self._answers, self._again = answers, again
        self._last_asked: tuple[str, Result] | None = None
        self.rules, self.params = answers[0].rules, answers[0].params
        self.fluents, self.parameters = self.rules.fluents, self.rules.parameters
        self.notes = notes
        self.ignored = sum(answer.ignored for answer in answers)
        bounds: list[Any] = [time for answer in answers for time in (answer.start, answer.end) if time is not None]
        self.start = min(bounds, key=_in_order, default=None)
        self.end = max(bounds, key=_in_order, default=None)

    @cached_property
    def intervals(self) -> pl.DataFrame:
        """All episodes: `fluent`, `args` as a list of text, `value`, `start`, and `end`, which is null while open."""
        return _stacked([answer.intervals for answer in self._answers]).sort("fluent", "args", "value", "start")

    @cached_property
    def events(self) -> pl.DataFrame:
        """All derived events: `event`, `args` as a list of text, and `time`."""
        return _stacked([answer.events for answer in self._answers]).sort("event", "args", "time")

    @cached_property
    def coverage(self) -> pl.DataFrame:
        """For a fleet, what `FleetResult.coverage` gives: each vehicle's time observed, and what was judged."""
        parts = [answer.coverage for answer in self._answers if answer.coverage is not None]
        if not parts:
            raise AttributeError("Only the result of cluster.recognize_fleet has a coverage.")
        return _stacked(parts).sort("vehicle")

    def __contains__(self, name: object) -> bool:
        return name in self.fluents or name in self.rules.output_events

    def __getitem__(self, name: str) -> pl.DataFrame:
        arity = outputs(self.rules, name)[0].arity
        if name not in self._answers[0].frames:
            raise DataError(f"{name!r} has several forms, so it has no one frame. Filter .intervals or .events.")
        frame = _stacked([answer.frames[name] for answer in self._answers])
        return frame.sort(*frame.columns[:arity], "start" if name in self.fluents else "time", maintain_order=True)

    def counts(self) -> dict[str, int]:
        """The number of episodes of each fluent, and of each derived event."""
        return dict.fromkeys([*self.fluents, *self.rules.output_events], 0) | super().counts()

    def episodes(
        self,
        fluent: str,
        *,
        bridge: Span | None = None,
        at_least: Span | None = None,
        summaries: Summaries | None = None,
    ) -> pl.DataFrame:
        """A fluent's episodes, with short gaps closed and then short episodes dropped.

        Args:
            fluent: Its name.
            bridge: Episodes with the same arguments and value that are at most this far apart become one. A fleet's
                joined episodes are measured along the fixes again, for which the cluster must still be running.
            at_least: Episodes that are shorter than this are left out. An open one is always kept.
                Both are durations such as "30s", or plain numbers where the times are numbers.
            summaries: For a fleet, as for `FleetResult.episodes`. They too need the cluster to be running.

        Returns:
            The columns of `result[fluent]`, with the measures if this is a fleet's result.
        """
        plain = super().episodes(fluent, bridge=bridge, at_least=at_least)
        found = self[fluent]
        if found.width == plain.width:
            if summaries is not None:
                raise DataError(f"{fluent} is about no vehicle of a fleet, so its episodes have no fixes to sum up.")
            return plain
        are_joined = bridge is not None and len(super().episodes(fluent, bridge=bridge)) < len(found)
        if are_joined or summaries is not None:
            options = {"bridge": bridge, "at_least": at_least, "summaries": summaries}
            measured = _stacked(self._job.episodes(self._recognize, fluent, options))
        else:
            measured = found if at_least is None else lasting(found, at_least)
        keys = measured.columns[: measured.columns.index("start") + 1]
        return measured.sort(key for key in keys if key != "value" or bridge is not None)

    def load(self, *entities: object) -> Result:
        """An ordinary result in this process, from the rows of a few entities: for maps, signals and sliders.

        Args:
            entities: Their ids, as in `load("van-1", "van-2")`. Each must have rows in the data.

        Returns:
            A `Result` or, for a fleet, a `FleetResult`. It needs no cluster.
        """
        for name in entities:
            if not self._parts.has_rows_of(name):
                raise DataError(f"The data has no rows of {name!r}.")
        return self._loaded(entities)

    def _loaded(self, entities: Sequence[object]) -> Result:
        with unheard():
            return self._recognize(self._parts.read_entities(entities))

    def why(self, fluent: str, *args: object, at: Time, value: object = None) -> Explanation:
        """What began and ended an episode, or caused a derived event. The rows of its entity are read again here.

        Args:
            fluent: The name of the fluent or derived event.
            args: Its arguments, as in `why("fast", "van", at=15)`.
            at: A time within the episode, of the same kind as the data's.
            value: The fluent's value; by default the one that holds then.

        Returns:
            A tree of sentences, which prints as text. If nothing holds then, it is that of `why_not`.
        """
        return self._about(fluent, args).why(fluent, *args, at=at, value=value)

    def why_not(self, fluent: str, *args: object, at: Time, value: object = None) -> Explanation:
        """The nearest miss of each rule that could have made a fluent hold. The rows of its entity are read again here.

        Args:
            fluent: The name of the fluent or derived event.
            args: Its arguments, as in `why_not("fast", "van", at=5)`.
            at: The time in question, of the same kind as the data's.
            value: The fluent's value; by default `true`, or any value if it is never `true`.

        Returns:
            A tree of sentences, which prints as text. If it does hold then, it is that of `why`.
        """
        return self._about(fluent, args).why_not(fluent, *args, at=at, value=value)

    def _about(self, fluent: str, args: Sequence[object]) -> Result:
        """The result for the entity among the arguments. It is kept, as the next question is often about the same."""
        position = self._job.keys.get(fluent, 0)
        entities = args[position : position + 1]
        if self._last_asked is None or self._last_asked[0] != repr(entities):
            self._last_asked = repr(entities), self._loaded(entities)
        return self._last_asked[1]

    def rerun(self, params: Params | None = None) -> "ClusterResult":
        """The result with some parameters changed, from the same cluster and data.

        Args:
            params: Values for some parameters. The others stay as they are.

        Returns:
            A new result. This one is unchanged.
        """
        return self._again(params={**self.params, **(params or {})})

    def __repr__(self) -> str:
        counts = self.counts()
        listed = ", ".join(f"{name}: {counts[name]:,}" for name in self.fluents)
        return "\n".join([f"ClusterResult({listed}) from {len(self._answers):,} parts", *self.notes])


def _in_order(time: Any) -> Any:
    """Python compares timestamps of one zone by the wall clock, which is wrong in the hour that comes twice."""
    return time.timestamp() if getattr(time, "tzinfo", None) else time


def _stacked(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """An empty frame had no values to take its types from, so it has no say in them."""
    return pl.concat([frame for frame in frames if len(frame)] or frames[:1], how="vertical_relaxed")
