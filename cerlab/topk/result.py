"""Activity episodes: the stretches of time for which an event ranks."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from numbers import Real
from typing import Any

import polars as pl

from cerlab.core.columns import Frame, to_frame
from cerlab.core.errors import DataError, counted, did_you_mean, unheard, warn
from cerlab.core.explanation import Explanation, Signal, shown
from cerlab.core.found import Found
from cerlab.core.intervals import covering, with_duration
from cerlab.core.notes import Count, Note
from cerlab.core.parameters import Parameter, Params, as_number, settled, slider_step
from cerlab.core.time import DECIMAL_PLACES, Clock, Span, Time
from cerlab.topk.catalog import Catalog
from cerlab.topk.changes import longest_quiet, silences
from cerlab.topk.columns import SCALE, whole
from cerlab.topk.confusion import confusion
from cerlab.topk.evidence import Moment
from cerlab.topk.index import Stats
from cerlab.topk.ranker import rank
from cerlab.topk.reads import Entity, Grid, checked, clock_for, in_ticks, without_ended
from cerlab.topk.scoring import Score, Scoring
from cerlab.topk.tables import Tables

_MOST_LISTED = 50  # Of a larger catalog, a result's summary lists only the activities that were found.
_MOST_NAMED = 5
_HIGHEST_POWER = 10
_SILENT = "no sensor changed for longer than max_silence, so the logger may have been off"


def recognize(
    catalog: Catalog,
    reads: Frame,
    *,
    window: Span,
    step: Span,
    k: int = 1,
    min_score: float = 0,
    score: Score = "sum",
    ordered: bool = False,
    durations: bool = False,
    end: Time | None = None,
    importance: float | None = None,
    max_silence: Span | None = None,
) -> "Activities":
    """The episodes of each entity's activities. An activity holds while it is among the entity's k best.

    A ranking holds from its time until the next step, so an episode outlasts its last read by up to a `window`.

    Args:
        catalog: The activities, from `Catalog.build` or `Catalog.open`. Keep it open for `rerun` and `why`.
        reads: A frame with `time` (or `start`), `entity` and `primitive`, and maybe `end`, `confidence` and `duration`.
        window: How long a read counts after it has ended. It is a whole number of steps.
        step: The time between rankings. Both are durations such as "5s", or numbers where the times are numbers.
        k: How many activities an entity can have at once.
        min_score: The least score, from 0 to 1, with which an activity holds. A score of 0 never does.
        score: How the stages' shares make the score: their "sum", their "max", or their "min", which needs them all.
        ordered: Whether only the stages that were read in stage order count.
        durations: Whether an object that was used for less than its stage's expected `duration` counts only in part.
        end: The time up to which to rank, by default the end of the last read. What ranks then is still open.
        importance: A power to which each activity's importance is raised: 0 ignores it, and 1 takes it as it is. If it
            is given, it is one more parameter. Any power but 1 makes a copy of the catalog in memory.
        max_silence: If none of an entity's sensors has a read for longer, its logger may be off, so that stretch is
            unknown. The default is 24 hours. Where times are numbers it is 86,400, or 1,440 windows if that is more.

    Returns:
        The common result. Its fluents are the catalog's events, their argument is `entity`, and its parameters are
        `window`, `step`, `k` and `min_score`.

    Examples:
        >>> import polars as pl
        >>> from cerlab import topk
        >>> stages = pl.DataFrame({"position": [1, 2], "primitive": ["kettle", "cup"], "weight": [0.75, 0.25]})
        >>> stages = stages.with_columns(event=pl.lit("tea"), importance=1.0)
        >>> reads = pl.DataFrame({"time": [3, 12], "entity": "Ada", "primitive": ["kettle", "cup"]})
        >>> with topk.Catalog.build(stages) as catalog:
        ...     result = topk.recognize(catalog, reads, window=20, step=10, min_score=0.5, end=50)
        >>> result["tea"].select("entity", "start", "end").rows()
        [('Ada', 10, 30)]
    """
    given = checked(to_frame(reads, "reads"), durations=False)
    assert given is not None
    clock = _clock(given, step)
    request = _Request(catalog, given, Scoring.of(ordered, durations, score), end, max_silence)
    run = request.run(Grid.of(clock, window, step), whole(k, "k"), importance)
    result = Activities(run, _checked_score(min_score))
    for note in result.notes:
        warn(note)
    return result


def _clock(reads: pl.DataFrame, step: Span) -> Clock:
    """The reads' clock. If they are none and their times have no type, it is one that suits the `step`."""
    if reads["time"].dtype == pl.Null and isinstance(step, str | timedelta):
        return Clock(pl.Datetime("us"))
    return clock_for(reads["time"], "reads: time")


def _checked_score(min_score: object) -> float:
    if not isinstance(min_score, Real) or not 0 <= float(min_score) <= 1:
        raise DataError(f"min_score must be a number from 0 to 1, as scores are; got {min_score!r}.")
    return float(min_score)


@dataclass(frozen=True)
class _Request:
    """What no parameter changes."""

    catalog: Catalog
    reads: pl.DataFrame
    scoring: Scoring
    end: Time | None
    max_silence: Span | None

    def run(self, grid: Grid, k: int, importance: float | None, earlier: "_Run | None" = None) -> "_Run":
        catalog = earlier.catalog if earlier and earlier.importance == importance else self._weighed(importance)
        window, step = (_span(grid.clock, ticks) for ticks in (grid.width * grid.step, grid.step))
        reads = self.reads.cast({"time": grid.clock.dtype}) if self.reads.is_empty() else self.reads
        options: dict[str, Any] = {"per_entity": True, "end": self.end, **vars(self.scoring)}
        with unheard():
            rankings = rank(catalog, reads, k=k, window=window, step=step, max_silence=self.max_silence, **options)
        notes = _about_unknown(catalog.stats)
        if self.scoring.durations and not self.catalog.expects_durations():
            notes.append(Note("durations", "durations=True changes nothing: no stage of the catalog has a duration."))
        return _Run(self, grid, k, importance, catalog, rankings, notes, catalog.events(), self.catalog.index.build)

    def _weighed(self, power: object) -> Catalog:
        """The catalog with each importance raised to a power."""
        if power is None or power == 1:
            return self.catalog
        if not isinstance(power, Real) or not 0 <= float(power) <= _HIGHEST_POWER:
            raise DataError(f"importance is a power, from 0 to {_HIGHEST_POWER}; got {power!r}.")
        raised = (pl.col("importance") ** float(power)).clip(1 / SCALE)  # The least that a catalog can hold.
        return Catalog.build(self.catalog.stages().with_columns(raised))


@dataclass(frozen=True)
class _Run:
    """The k best of each entity on one grid, and the `events` and the `build` of the catalog that they come from.

    `catalog` is that of the request, or a copy in which each importance is raised to the power `importance`.
    """

    request: _Request
    grid: Grid
    k: int
    importance: float | None
    catalog: Catalog
    rankings: pl.DataFrame
    notes: list[Note]
    events: list[str]
    build: str


class Activities(Found):
    """What `topk.recognize` gives. `result[name]` has a row for each episode of an activity.

    Attributes:
        reads: The reads that it was given.
        rankings: The rows of `topk.rank` that make the episodes.
        silences: The `entity`, `start` and `end` of each stretch of which nothing is known. An open one has no end.
        params: `window` and `step` (in seconds, or in the unit of numeric times), `k` and `min_score`.
        start, end: The time of the first read, and that of the last ranking.
    """

    def __init__(self, run: _Run, min_score: float, earlier: "Activities | None" = None) -> None:
        self._run, self._clock = run, run.grid.clock
        self.reads, self.fluents = run.request.reads, run.events
        window, step = (ticks / self._clock.per_unit for ticks in (run.grid.width * run.grid.step, run.grid.step))
        self.params = {"window": as_number(window), "step": as_number(step), "k": run.k, "min_score": min_score}
        if run.importance is not None:
            self.params["importance"] = float(run.importance)
        self.parameters = earlier.parameters if earlier else self._parameters()
        self.notes = list(run.notes)
        self._ticked = without_ended(in_ticks(self.reads, self._clock))
        self._last = self._last_ranked()
        first = self._ticked["time"].min()
        bounds = pl.Series([first, self._last] if len(self.reads) else [None, None], dtype=pl.Int64)
        self.start, self.end = self._clock.decode(bounds)
        self._silences = self._unknown_stretches()
        self.silences = self._silences.with_columns(self._clock.decode(pl.col("start", "end")))
        self.rankings = self._outside_silences(run.rankings.filter(pl.col("score") >= min_score))
        if len(self._silences):
            self.notes.append(_about_silences(self.silences))

    def _unknown_stretches(self) -> pl.DataFrame:
        """The silences in ticks. Each is from the first ranking whose window has no change to the next with one."""
        grid, start, end = self._run.grid, pl.col("start"), pl.col("end")
        quiet = silences(self._ticked, longest_quiet(grid, self._run.request.max_silence), self._last)
        first, after = (-(-edge // grid.step) * grid.step for edge in (start + grid.width * grid.step, end))
        unknown = quiet.with_columns(start=first, end=pl.when(after <= self._last).then(after))
        return unknown.filter(start <= self._last, (start < end).fill_null(True))

    def _outside_silences(self, rankings: pl.DataFrame) -> pl.DataFrame:
        """A logger that is off leaves each sensor as it was, so no ranking of that time is to be trusted."""
        if self._silences.is_empty():
            return rankings
        points = rankings.select(self._clock.encode(rankings["time"], "time"), "entity")
        return rankings.filter(covering(points, self._silences, ["entity"]).is_null())

    def _is_silent(self, entity: Entity, time: int) -> bool:
        begun = self._silences.filter(pl.col("start") <= time, entity=entity)
        return bool((begun["end"] > time).fill_null(True).any())

    def _last_ranked(self) -> int:
        """The time of the last ranking, in ticks."""
        grid, end = self._run.grid, self._run.request.end
        if end is not None:
            return self._clock.instant(end, "end") // grid.step * grid.step
        latest = self._ticked.select(pl.max_horizontal("time", "end").max()).item()
        return grid.slot(latest or 0) * grid.step

    def _parameters(self) -> dict[str, Parameter]:
        window, step, k, min_score, *powers = self.params.values()
        unit = "" if self._clock.is_numeric else "s"
        finest = 1 if self._clock.kind == "integer" else min(step, slider_step(10 * window))
        # Learned weights can be small, so the slider covers the scores that occur.
        best = max(self._run.rankings.select(pl.col("score").max()).item() or 1, min_score)
        notch = slider_step(best)
        highest = min(1, round(best + notch, DECIMAL_PLACES))
        parameters = [
            Parameter("window", window, step, 10 * window, step, unit, "Window"),
            Parameter("step", step, finest, max(window, 2 * step), finest, unit, "Time between rankings"),
            Parameter("k", k, 1, max(2, k, min(10, len(self.fluents))), 1, "", "Activities at once"),
            Parameter("min_score", min_score, 0.0, highest, notch, "", "Least score"),
            *(Parameter("importance", power, 0, 3, 0.25, "", "Power of importance") for power in powers),
        ]
        return {parameter.name: parameter for parameter in parameters}

    @cached_property
    def _episodes(self) -> pl.DataFrame:
        """All episodes in ticks: `fluent`, `entity`, `start`, `end` and `peak_score`."""
        step, time = self._run.grid.step, pl.col("time")
        ranked = self.rankings.select(
            self._clock.encode(self.rankings["time"], "time"), "entity", "score", fluent=pl.col("event").cast(pl.String)
        )
        # Along an unbroken run of rankings, the time grows by as much as the number of steps.
        ranked = ranked.with_columns(run=time - step * pl.int_range(pl.len()).over("fluent", "entity"))
        episodes = ranked.group_by("fluent", "entity", "run").agg(
            start=time.min(),
            end=pl.when(time.max() < self._last).then(time.max() + step),
            peak_score=pl.col("score").max(),
        )
        return episodes.drop("run").sort("fluent", "entity", "start")

    @cached_property
    def intervals(self) -> pl.DataFrame:
        """All episodes: `fluent`, `args` as a list of text, `value`, `start`, and `end`, which is null while open."""
        return self._episodes.select(
            "fluent",
            args=pl.concat_list(pl.col("entity").cast(pl.String)),
            value=pl.lit("true"),
            start=self._clock.decode(pl.col("start")),
            end=self._clock.decode(pl.col("end")),
        )

    def __getitem__(self, name: object) -> pl.DataFrame:
        """An activity's episodes: `entity`, `value`, `start`, `end`, `duration` and `peak_score`."""
        found = self._episodes.filter(fluent=self._known(name))
        found = found.with_columns(self._clock.decode(pl.col("start", "end")), value=pl.lit("true"))
        return with_duration(found).select("entity", "value", "start", "end", "duration", "peak_score")

    def counts(self) -> dict[str, int]:
        """The number of episodes of each activity. Of a catalog of over 50, those that have none are left out."""
        counts = super().counts()
        return counts if len(counts) <= _MOST_LISTED else {name: count for name, count in counts.items() if count}

    def with_reads(self, reads: Frame) -> "Activities":
        """The result for other reads, with this catalog, way of scoring and parameters.

        Args:
            reads: As for `topk.recognize`.

        Returns:
            A new result over all their time.
        """
        request, grid = self._run.request, self._run.grid
        window, step = (_span(grid.clock, ticks) for ticks in (grid.width * grid.step, grid.step))
        options: dict[str, Any] = {"k": self._run.k, "min_score": self.params["min_score"], **vars(request.scoring)}
        options["max_silence"] = request.max_silence
        return recognize(request.catalog, reads, window=window, step=step, importance=self._run.importance, **options)

    def ranking(self, entity: object, *, at: Time, k: int | None = None) -> pl.DataFrame:
        """One entity's ranking at a time, with the evidence for it. Scores below `min_score` are in it too.

        Args:
            entity: Whose ranking it is.
            at: The time. The ranking is the last one up to then.
            k: How many activities to give, by default as many as can hold at once.

        Returns:
            The columns of `topk.rank` with `explain=True`, which `views.ranks.evidence` draws.
        """
        self._refuse_other_catalog()
        run, step = self._run, self._run.grid.step
        time = min(self._clock.instant(at, "at") // step * step, self._last)
        who, count = self._entity("A ranking", [entity]), run.k if k is None else whole(k, "k")
        rows = [] if self._is_silent(who, time) else self._moment(who, time).ranking(count)
        types = run.rankings.schema
        tables = Tables(run.request.scoring, explain=True)
        return tables.rankings([(time, *row) for row in rows], self._clock, types["entity"], types["event"])

    def confusion(self, labels: Frame) -> pl.DataFrame:
        """Scores the activities by time: for how long each one was labeled while each ranked first.

        Only the run's time from an entity's first label to its last counts, less its `silences`. Of several labels,
        the latest wins.

        Args:
            labels: A frame with `event`, `start`, `end` and maybe `entity`, as for `stages_from_logs`.

        Returns:
            `labeled`, `found` and `duration`, with a row for each pair that occurs. A null stands for no activity.
        """
        entity, firsts = pl.col("entity").cast(pl.String), self.rankings.filter(rank=1)
        times = self._clock.encode(firsts["time"], "time")
        found = firsts.select(entity, pl.col("event").cast(pl.String), start=times, end=times + self._run.grid.step)
        bounds = {"start": pl.col("time").min(), "end": pl.lit(self._last, pl.Int64)}
        unknown = self._silences.select(entity, "start", pl.col("end").fill_null(self._last))
        return confusion(found, self._ticked.select(entity, **bounds).unique(), unknown, labels, self._clock)

    def rerun(self, params: Params | None = None) -> "Activities":
        """The result with some parameters changed. A change of `min_score` alone needs no new ranking.

        Args:
            params: Values for any of `window`, `step`, `k` and `min_score`. So that each can be moved alone, a window
                that is no whole number of steps is lengthened to one, and a note says so.

        Returns:
            A new result. This one is unchanged.
        """
        values = self.params | settled(self.parameters, params)
        window, step = (self._ticks(values[name], name) for name in ("window", "step"))
        grid, k = Grid(self._clock, step, -(-window // step)), whole(as_number(values["k"]), "k")
        run = self._run
        if (grid, k, values.get("importance")) != (run.grid, run.k, run.importance):
            self._refuse_other_catalog()
            run = run.request.run(grid, k, values.get("importance"), run)
        result = Activities(run, _checked_score(values["min_score"]), self)
        if window % step:
            result.notes.append(Note("window", f"The window is {result.params['window']:g}, a whole number of steps."))
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        """A connection cannot travel, as to the workers of a sweep, so the catalog's stages do."""
        self._refuse_other_catalog()
        run, request = self._run, self._run.request
        settings = (request.reads, request.scoring, request.end, request.max_silence, run.grid, self.params)
        return _rebuilt, (request.catalog.stages(), *settings), {"parameters": self.parameters, "notes": self.notes}

    def _ticks(self, length: float, name: str) -> int:
        return self._clock.positive_length(length if self._clock.is_numeric else f"{length:.6f}s", name)

    def _refuse_other_catalog(self) -> None:
        index = self._run.request.catalog.index
        with index.aside():
            if index.build != self._run.build:
                raise DataError("The catalog was built anew since this result was made. Call topk.recognize again.")

    def _explain(self, fluent: str, args: Sequence[object], at: Time) -> Explanation:
        entity, asked = self._entity(fluent, args), self._clock.instant(at, "at")
        self._refuse_other_catalog()
        term, step = f"{fluent}({entity})", self._run.grid.step
        time = asked // step * step
        if time > self._last:
            return Explanation(f"Nothing is known of {term} at {self._shown(asked)}: the run ends at {self.end}.")
        if self._is_silent(entity, time):
            return Explanation(f"Nothing is known of {term} at {self._shown(asked)}: {_SILENT}.")
        own = self._episodes.filter(fluent=fluent, entity=entity)
        holding = own.filter(pl.col("start") <= time, (pl.col("end") > time).fill_null(True))
        if holding.is_empty():
            reasons = [self._standing(fluent, entity, time, "At")]
            return Explanation(f"{term} does not hold at {self._shown(asked)}.", reasons)
        start, end = holding.select("start", "end").row(0)
        reasons = [self._standing(fluent, entity, start, "It began at")]
        if time > start:
            reasons.append(self._standing(fluent, entity, time, "At"))
        if end is not None:
            reasons.append(self._standing(fluent, entity, end, "It ended at"))
        until = "and is still open" if end is None else f"to {self._shown(end)}"
        scores = self._run.rankings.filter(pl.col("event").cast(pl.String) == fluent, entity=entity)
        signal = Signal(f"Score of {term}", scores.select("time", value="score"), self.params["min_score"])
        return Explanation(f"{term} holds from {self._shown(start)} {until}.", reasons, signals=[signal])

    def _entity(self, fluent: str, args: Sequence[object]) -> Entity:
        entities = {str(entity): entity for entity in self.reads["entity"].unique()}
        if not args and len(entities) == 1:
            return self.reads["entity"][0]
        if len(args) != 1:
            raise DataError(f"{fluent} has one argument, the entity; got {counted(len(args), 'argument')}.")
        if str(args[0]) not in entities:
            raise DataError(f"No read has the entity {args[0]!r}.{did_you_mean(str(args[0]), entities)}")
        return entities[str(args[0])]

    def _moment(self, entity: Entity, time: int) -> Moment:
        run = self._run
        return Moment(run.catalog.index, run.request.scoring, run.grid, self._ticked, entity, time)

    def _standing(self, fluent: str, entity: Entity, time: int, opening: str) -> Explanation:
        """Where an activity stood in the ranking at a time in ticks, over the evidence for it."""
        if self._is_silent(entity, time):
            return Explanation(f"{opening} {self._shown(time)}: {_SILENT}.")
        run, min_score = self._run, self.params["min_score"]
        score, evidence = self._moment(entity, time).account(self.fluents.index(fluent))
        ranking = run.rankings.filter(pl.col("time") == self._clock.decode(pl.Series([time])), entity=entity)
        leaders = {str(event): points for event, points in ranking.select("event", "score").rows()}
        if not score:
            verdict = "it scored nothing"
        elif fluent not in leaders:
            ahead = ", ".join(f"{event} ({points:.4g})" for event, points in list(leaders.items())[:_MOST_NAMED])
            ties = "; a tie goes to the first name" if score == min(leaders.values()) else ""
            verdict = f"its score of {score:.4g} was not among the best {run.k}, behind {ahead}{ties}"
        elif score < min_score:
            verdict = f"its score of {score:.4g} was below min_score, {min_score:g}"
        else:
            verdict = f"it had rank {list(leaders).index(fluent) + 1}, with a score of {score:.4g}"
        return Explanation(f"{opening} {self._shown(time)}: {verdict}.", evidence)

    def _shown(self, ticks: int) -> str:
        return shown(self._clock, ticks)


def _rebuilt(
    stages: pl.DataFrame,
    reads: pl.DataFrame,
    scoring: Scoring,
    end: Time | None,
    max_silence: Span | None,
    grid: Grid,
    params: dict[str, float],
) -> Activities:
    request = _Request(Catalog.build(stages), reads, scoring, end, max_silence)
    return Activities(request.run(grid, int(params["k"]), params.get("importance")), params["min_score"])


def _span(clock: Clock, ticks: int) -> Span:
    """A length in ticks, as a user would give it."""
    length: Span = clock.decode_lengths(pl.Series([ticks])).item()
    return length


def _about_silences(found: pl.DataFrame) -> Note:
    entity, start, _ = found.sort("start").row(0)
    where = f": {_SILENT}. The first is that of {entity} from {start}, and result.silences lists them."
    return Note("silences", "Nothing is known of ", Count(len(found), "silence"), where)


def _about_unknown(stats: Stats) -> list[Note]:
    if not stats.unknown:
        return []
    names = [repr(name) for name, _ in stats.unknown.most_common(_MOST_NAMED)]
    more = "..." if len(stats.unknown) > _MOST_NAMED else "."
    count = Count(stats.unknown.total(), "read")
    return [Note("unknown", "Ignored ", count, f" of primitives not in the catalog: {', '.join(names)}{more}")]
