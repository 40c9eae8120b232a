"""What the results of the engines without rules share: their fluents are only ever true, and they derive no events."""

from abc import abstractmethod
from collections.abc import Sequence

import polars as pl

from cerlab.core.errors import DataError, did_you_mean
from cerlab.core.explanation import Explanation
from cerlab.core.results import BaseResult
from cerlab.core.time import Time


class Found(BaseResult):
    """A result whose `why` and `why_not` are one question: what was the case at a time, and for what reasons."""

    @property
    def events(self) -> pl.DataFrame:
        """An empty frame of derived events: `event`, `args` and `time`."""
        return self.intervals.clear().select(event="fluent", args="args", time="start")

    def __contains__(self, name: object) -> bool:
        return str(name) in self.fluents

    def why(self, fluent: str, *args: object, at: Time, value: object = None) -> Explanation:
        """The evidence for an episode.

        Args:
            fluent: The name of the activity or task.
            args: Its arguments: an activity's entity, or a task's key.
            at: A time within the episode, of the same kind as the data's.
            value: These fluents are only ever true, so it can be left out.

        Returns:
            A tree of sentences, which prints as text. If nothing holds then, it is that of `why_not`.
        """
        if value is not None and str(value).lower() != "true":
            raise DataError(f"{fluent} is only ever true, so it has no value {value!r}.")
        return self._explain(self._known(fluent), args, at)

    def why_not(self, fluent: str, *args: object, at: Time, value: object = None) -> Explanation:
        """What was missing for an episode.

        Args:
            fluent: The name of the activity or task.
            args: Its arguments: an activity's entity, or a task's key.
            at: The time in question, of the same kind as the data's.
            value: These fluents are only ever true, so it can be left out.

        Returns:
            A tree of sentences, which prints as text. If it does hold then, it is that of `why`.
        """
        return self.why(fluent, *args, at=at, value=value)

    @abstractmethod
    def _explain(self, fluent: str, args: Sequence[object], at: Time) -> Explanation:
        """Why a known `fluent` with these `args` holds `at` a time, or why it does not."""

    def _known(self, fluent: object) -> str:
        name = str(fluent)
        if name not in self.fluents:
            raise DataError(f"The result has no fluent {name!r}.{did_you_mean(name, self.fluents)}")
        return name
