"""What every engine's result offers, and so what every view may ask of one."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from html import escape

import polars as pl

from cerlab.core import intervals
from cerlab.core.errors import DataError
from cerlab.core.explanation import Explanation
from cerlab.core.notes import Note
from cerlab.core.parameters import Parameter, Params
from cerlab.core.time import Span, Time
from cerlab.core.traces import Trace


class BaseResult(ABC):
    """The episodes that an engine found, with the parameters and notes of its run.

    Attributes:
        fluents: The names of what was looked for, also where nothing was found.
        params: The value of each parameter in this run.
        parameters: The default, range, unit and label of each.
        notes: What the user should know about the run.
        start, end: The bounds of the run, or None if there was no data.
    """

    fluents: list[str]
    params: dict[str, float]
    parameters: Mapping[str, Parameter]
    notes: list[Note]
    start: Time | None
    end: Time | None

    @property
    @abstractmethod
    def intervals(self) -> pl.DataFrame:
        """All episodes: `fluent`, `args` as a list of text, `value`, `start`, and `end`, which is null while open."""

    @property
    @abstractmethod
    def events(self) -> pl.DataFrame:
        """All derived events: `event`, `args` as a list of text, and `time`."""

    @abstractmethod
    def __getitem__(self, name: str) -> pl.DataFrame:
        """A fluent's episodes: its arguments, `value`, `start`, `end`, `duration`, and maybe measures after those."""

    @abstractmethod
    def rerun(self, params: Params | None = None) -> "BaseResult":
        """The result with the values in `params`, and the other parameters as they are."""

    @abstractmethod
    def why(self, fluent: str, *args: object, at: Time, value: object = None) -> Explanation:
        """What began and ended the episode of a `fluent` with these `args` and `value` that holds `at` a time."""

    @abstractmethod
    def why_not(self, fluent: str, *args: object, at: Time, value: object = None) -> Explanation:
        """What was missing `at` a time for an episode of a `fluent` with these `args` and `value`."""

    @property
    def idle_parameters(self) -> set[str]:
        """Those of the `parameters` that can change nothing for lack of data, and so get no slider."""
        return set()

    @property
    def text(self) -> str | None:
        """What a user may edit: the rules, a plant's own rules or a task file. None if there is no such text."""
        return None

    def edited(self, text: str) -> "BaseResult":
        """The result of another text on the same data.

        Args:
            text: The whole text, in place of `text`.

        Returns:
            A new result, in which a parameter keeps its value unless the text gives it another default.
        """
        raise DataError("This result has no rules or task file that could be edited.")

    def _lasting_params(self, parameters: Mapping[str, Parameter]) -> dict[str, float]:
        """The values that other `parameters` take after an edit."""
        defaults = {name: parameter.default for name, parameter in self.parameters.items()}
        return {
            name: self.params[name] if defaults.get(name) == parameter.default else parameter.default
            for name, parameter in parameters.items()
        }

    @property
    def traced(self) -> list[str]:
        """The entities that may have `traces`."""
        return []

    def traces(self, entity: str) -> list[Trace]:
        """The signals of one entity, with their limits and baselines.

        Args:
            entity: Its name, as `traced` has it.

        Returns:
            A `Trace` for each signal. An engine that reads no signals gives none.
        """
        return []

    def episodes(self, fluent: str, *, bridge: Span | None = None, at_least: Span | None = None) -> pl.DataFrame:
        """A fluent's episodes, with short gaps closed and then short episodes dropped.

        Args:
            fluent: Its name.
            bridge: Episodes with the same arguments and value that are at most this far apart become one.
            at_least: Episodes that are shorter than this are left out. An open one is always kept.
                Both are durations such as "30s", or plain numbers where the times are numbers.

        Returns:
            The fluent's arguments, `value`, `start`, `end` and `duration`.
        """
        found = self._plain_episodes(fluent)
        if fluent not in self.fluents:
            raise DataError(f"{fluent} is an event, so it has no episodes. Write result[{fluent!r}].")
        if bridge is not None:
            keys = found.columns[: found.columns.index("start")]
            found = intervals.with_duration(intervals.merge(found, keys, bridge=bridge))
        return found if at_least is None else intervals.lasting(found, at_least)

    def _plain_episodes(self, fluent: str) -> pl.DataFrame:
        """The episodes without any measures, which would be wrong once episodes are joined."""
        found = self[fluent]
        return found[:, : found.columns.index("duration") + 1] if fluent in self.fluents else found

    def counts(self) -> dict[str, int]:
        """The number of episodes of each fluent, and of each derived event."""
        found = pl.concat([self.intervals["fluent"], self.events["event"]]).value_counts()
        return dict.fromkeys(self.fluents, 0) | dict(sorted(found.rows()))

    def __contains__(self, name: object) -> bool:
        return name in self.counts()

    def _shown_counts(self) -> dict[str, str]:
        return {name: f"{count:,}" for name, count in self.counts().items()}

    def __repr__(self) -> str:
        counts = ", ".join(f"{name}: {count}" for name, count in self._shown_counts().items())
        return "\n".join([f"{type(self).__name__}({counts})", *self.notes])

    def _repr_html_(self) -> str:
        rows = "".join(
            f"<tr><td style='text-align:left'>{escape(name)}</td><td>{count}</td></tr>"
            for name, count in self._shown_counts().items()
        )
        notes = "".join(f"<li>{escape(note)}</li>" for note in self.notes)
        head = "<thead><tr><th style='text-align:left'>recognized</th><th>count</th></tr></thead>"
        table = f"<table>{head}<tbody>{rows}</tbody></table>"
        return f"<div class='tex2jax_ignore mathjax_ignore'>{table}<ul>{notes}</ul></div>"
