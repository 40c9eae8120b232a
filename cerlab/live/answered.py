"""What a stream, a ranker or a feed of uses has answered, as a result that views can draw. They keep no history."""

from collections import deque
from collections.abc import Mapping, Sequence

import polars as pl

from cerlab.core.errors import DataError
from cerlab.core.explanation import Explanation
from cerlab.core.feeds.records import KEPT_RECORDS, as_text
from cerlab.core.found import Found
from cerlab.core.intervals import with_duration
from cerlab.core.parameters import Params
from cerlab.core.time import Clock, Time

_COLUMNS = ("fluent", "args", "value", "start", "end")
_NO_ARGUMENTS = pl.lit([], pl.List(pl.String))


class Answers:
    """The last answers of a stream, which has a frame for each task, or the last rankings or uses."""

    def __init__(self) -> None:
        self._parts: deque[tuple[str | None, pl.DataFrame]] = deque()  # Each with its task, if it is a stream's.
        self._rows = 0

    def add(self, answer: pl.DataFrame | Mapping[str, pl.DataFrame]) -> None:
        """Keeps an `answer`, and lets the oldest go."""
        parts = [(None, answer)] if isinstance(answer, pl.DataFrame) else list(answer.items())
        for task, frame in parts:
            if len(frame):
                self._parts.append((task, frame))
                self._rows += len(frame)
        while self._parts and self._rows - len(self._parts[0][1]) >= KEPT_RECORDS:
            self._rows -= len(self._parts.popleft()[1])

    def result(self) -> "Answered":
        """The episodes in them."""
        found = [_of_task(task, frame) for task, frame in self._parts if task is not None]
        if frames := [frame for task, frame in self._parts if task is None]:
            rows = pl.concat(frames, how="diagonal_relaxed")
            found.append(_of_rankings(rows) if "rank" in rows.columns else _of_uses(rows))
        if not found:
            blank = pl.DataFrame(schema={"fluent": pl.String, "start": pl.Int64, "end": pl.Int64, "about": pl.String})
            found = [blank.with_columns(args=_NO_ARGUMENTS)]
        return Answered(pl.concat(found, how="vertical_relaxed").with_columns(value=pl.lit("true")))


class Answered(Found):
    """The `episodes` of some answers, each with a sentence `about` it. Tasks, activities or objects are its fluents."""

    def __init__(self, episodes: pl.DataFrame) -> None:
        self._episodes = episodes.sort("fluent", "start", maintain_order=True)
        self.fluents = self._episodes["fluent"].unique(maintain_order=True).to_list()
        self.params, self.parameters, self.notes = {}, {}, []
        self.start, self.end = episodes.select(pl.min("start"), pl.max_horizontal("end", "start").max()).row(0)

    @property
    def intervals(self) -> pl.DataFrame:
        """All episodes: `fluent`, `args` as a list of text, `value`, `start` and `end`."""
        return self._episodes.select(_COLUMNS)

    def __getitem__(self, name: str) -> pl.DataFrame:
        own = self._episodes.filter(fluent=pl.lit(self._known(name)))
        entity = [pl.col("args").list.first().alias("entity")] if own["args"].list.len().sum() else []
        return with_duration(own.select(*entity, "value", "start", "end"))

    def rerun(self, params: Params | None = None) -> "Answered":
        """This result. A feed lets go of its records, so it cannot be run with other parameters.

        Args:
            params: There are none.
        """
        if params:
            raise DataError("A feed keeps no records to run again. Try parameters with recognize on a file.")
        return self

    def _explain(self, fluent: str, args: Sequence[object], at: Time) -> Explanation:
        own = self._episodes.filter(pl.col("args") == [str(arg) for arg in args], fluent=pl.lit(fluent))
        clock = Clock.of(own["start"], "start")
        time, starts, ends = (
            clock.instant(at, "at"),
            clock.encode(own["start"], "start"),
            clock.encode(own["end"], "end"),
        )
        # A view asks a tick after the start, also of an episode that has no length.
        holding = own.filter((starts <= time) & (time <= ends + 1).fill_null(True))
        if holding.is_empty():
            return Explanation(f"the feed has given nothing for {fluent} at {at}")
        return Explanation(f"the feed has given {fluent} at {at}", [*map(Explanation, holding["about"])])


def _of_task(task: str, records: pl.DataFrame) -> pl.DataFrame:
    start = "start" if "start" in records.columns else "time"
    about = pl.Series([f"its record is {as_text(row)}" for row in records.iter_rows(named=True)])
    end = "end" if "end" in records.columns else start
    return records.select(fluent=pl.lit(task), start=start, end=end, about=about, args=_NO_ARGUMENTS)


def _of_uses(uses: pl.DataFrame) -> pl.DataFrame:
    """A burst of reads is dated by its last one, whereas a read that lasts has its own `end`."""
    time = pl.col("time")
    end = pl.col("end") if "end" in uses.columns else time
    return uses.select(
        fluent="primitive",
        start=pl.when(end == time).then(time - pl.col("duration")).otherwise(time),
        end=end,
        about=pl.format("the number of its reads is {}", "reads"),
        args=pl.concat_list(pl.col("entity").cast(pl.String)),
    )


def _of_rankings(rankings: pl.DataFrame) -> pl.DataFrame:
    """An activity holds from each ranking that has it until the next, which is the least time between any two."""
    time, times = pl.col("time"), rankings["time"].unique().sort()
    step = times.diff().min() if len(times) > 1 else times[0] - times[0]
    begins = (time.diff() > pl.lit(step) * 1.5).fill_null(True)
    runs = rankings.sort("time").with_columns(run=begins.cum_sum().over("event", "entity"))
    spans = runs.group_by("event", "entity", "run", maintain_order=True).agg(
        pl.min("rank"), pl.max("score"), start=time.min(), end=time.max() + pl.lit(step)
    )
    return spans.select(
        fluent=pl.col("event").cast(pl.String),
        start="start",
        end="end",
        about=pl.format("its best rank is {}, and its best score {}", "rank", pl.col("score").round(3)),
        args=pl.concat_list(pl.col("entity").cast(pl.String)),
    )
