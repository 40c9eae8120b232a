"""The thresholds that agree best with labels, and how they do on data that they were not fitted on."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import polars as pl
from tqdm.auto import tqdm

from cerlab.core.errors import CerlabError, DataError, LimitError, counted, did_you_mean, unheard
from cerlab.core.parameters import Parameter
from cerlab.core.results import BaseResult
from cerlab.core.time import LATEST, Span, Time
from cerlab.views.arguments import as_names, require_result
from cerlab.views.labels import Labels
from cerlab.views.optimising import Search, Setting
from cerlab.views.pairing import arguments_in_key
from cerlab.views.scoring import OVERLAP, Evidence, checked_labels, evidence, scores_of
from cerlab.views.sweeping import MAX_SETTINGS, parameter_of

Ranges: TypeAlias = Mapping[str, Sequence[float | Span] | None]

_FITTED_SHARE = 2 / 3  # Of the labels, unless the user says what to fit on.
_MEASURES = ("f1", "time_f1")
_MAX_VALUES = 100_000  # For one parameter.
_LEAST_STEPS = 20  # Across a range that the user gave.
_DIGITS_PAST_STEP = 6
_REFUSED = -1.0  # The merit of a setting that the engine will not run, which is below every score.


@dataclass(frozen=True, repr=False)
class Fit:
    """What `fit` found.

    Attributes:
        params: The best value of each parameter that was varied, for `result.rerun` or a workbench's `set`.
        result: The result with those values.
        scores: The columns of `score` after `part`, which is "fitted" or "held out", and `params`, which is "before"
            or "after" the fit.
        fitted_on: In words, which part of the data the search saw.
        tried: How many settings were run.
    """

    params: dict[str, float]
    result: BaseResult
    scores: pl.DataFrame
    fitted_on: str
    tried: int

    def __repr__(self) -> str:
        values = ", ".join(f"{name}={value:.15g}" for name, value in self.params.items())
        lines = [f"Fit({values})", f"The best of {counted(self.tried, 'setting')}, fitted on {self.fitted_on}."]
        scores = self.scores.select("fluent", "part", "params", "labeled", *_MEASURES)
        if scores["fluent"].n_unique() > 1:
            scores = pl.concat([_means(scores), scores])
        for (fluent, part), rows in scores.group_by("fluent", "part", maintain_order=True):
            labeled = counted(rows["labeled"][0], "label")
            by_episode, by_time = (_before_and_after(rows[measure]) for measure in _MEASURES)
            figures = f"F1 by episode {by_episode}, by time {by_time}" if rows["labeled"][0] else "no score"
            lines.append(f"{fluent}, {part} ({labeled}): {figures}")
        return "\n".join(lines)


def _means(scores: pl.DataFrame) -> pl.DataFrame:
    """The rows for all fluents that have labels together, which is what the search makes highest."""
    parts = scores.filter(pl.col("labeled") > 0).group_by("part", "params", maintain_order=True)
    means = parts.agg(pl.sum("labeled"), pl.mean(*_MEASURES))
    return means.select(pl.lit("Mean of the fluents").alias("fluent"), pl.all())


def _before_and_after(scores: pl.Series) -> str:
    return " → ".join("none" if score is None else f"{score:.2f}" for score in scores)


@dataclass(frozen=True)
class _Split:
    """The part to fit on: the `entities` (None is all) from `start` until `end`. All the rest is held out."""

    entities: list[str] | None
    start: Time | None
    end: Time | None

    def fitted(self, each: Evidence) -> Evidence:
        return each.within(*self._ticks(each), self._is_chosen)

    def held_out(self, each: Evidence) -> Evidence:
        start, end = self._ticks(each)
        pieces = [
            each.within(-LATEST, start, self._is_chosen),
            each.within(end, LATEST, self._is_chosen),
            each.within(-LATEST, LATEST, ~self._is_chosen),
        ]
        labels = pl.concat(piece.labels for piece in pieces)
        return replace(each, labels=labels, episodes=pl.concat(piece.episodes for piece in pieces))

    @property
    def _is_chosen(self) -> pl.Expr:
        if self.entities is None:
            return pl.lit(True)
        return arguments_in_key().list.eval(pl.element().is_in(self.entities)).list.any()

    def _ticks(self, each: Evidence) -> tuple[int, int]:
        start = -LATEST if self.start is None else each.clock.instant(self.start, "between=")
        return start, LATEST if self.end is None else each.clock.instant(self.end, "between=")

    def __str__(self) -> str:
        whom = ", ".join(self.entities) if self.entities else "the data"
        bounds = {"from": self.start, "until": self.end}
        return " ".join([whom, *(f"{word} {time}" for word, time in bounds.items() if time is not None)])


def fit(
    result: BaseResult,
    labels: Labels,
    *,
    vary: str | Iterable[str] | Ranges | None = None,
    entities: Iterable[object] | None = None,
    between: Sequence[Time] | None = None,
    fluent: str | None = None,
    measure: str | None = None,
    tolerance: Span = 0,
    overlap: float = OVERLAP,
    by: str | Sequence[str] | None = None,
    tries: int = 400,
    seed: int = 0,
) -> Fit:
    """Finds the values of the parameters whose episodes agree best with labels, and scores them on held-out data.

    Args:
        result: Any result. Parameters that are not varied, or that make no difference, keep their values in it.
        labels: The true episodes, as for `score`. An episode with no label counts as false.
        vary: The parameters to fit, each over its slider's range and steps; by default all that have a slider. A
            dict gives each name its own `(low, high)` or `(low, high, step)`, or None for the slider's.
        entities, between: Fit on only these entities, or on only the stretch between two times. All the rest is held
            out. With neither, the fit is on the time that holds the first two thirds of the labels.
        fluent, tolerance, overlap, by: As for `score`.
        measure: What to make highest: "f1", which is by episode, "time_f1", or by default their mean. The fluents that
            have labels count alike.
        tries: About how many settings to run, up to 10,000. If there are no more than that, all are run.
        seed: The same seed gives the same search.

    Returns:
        An object with the best `params`, their `result`, and the `scores` on both parts before and after.

    Examples:
        >>> import polars as pl
        >>> import cerlab
        >>> from cerlab import views
        >>> table = pl.DataFrame({"time": range(30), "oven": "o1", "celsius": [20, 60, 20, 40, 20] * 6})
        >>> labels = pl.DataFrame({"oven": "o1", "start": range(2, 30, 5), "end": range(3, 30, 5)})  # Where it read 60.
        >>> rules = cerlab.Rules("threshold(limit, 30). faulty when celsius > limit.")
        >>> result = cerlab.recognize(rules, cerlab.signals(table, by="oven"))
        >>> views.fit(result, labels, vary={"limit": (30, 70, 20)}).params
        {'limit': 50}
    """
    result = require_result(result, "fit", "recognizes again with other parameters")
    if measure is not None and measure not in _MEASURES:
        raise DataError(f"measure must be 'f1' or 'time_f1', or left out for their mean; got {measure!r}.")
    if not isinstance(tries, int) or not 1 <= tries <= MAX_SETTINGS:
        raise LimitError(f"tries must be a whole number from 1 to {MAX_SETTINGS:,}; got {tries!r}.")
    values = _candidates(result, vary)
    labels = checked_labels(result, labels)
    before = evidence(result, labels, fluent, by)
    split = _split(before, entities, between)

    def scores(gathered: Iterable[Evidence], part: Callable[[Evidence], Evidence]) -> pl.DataFrame:
        return scores_of([part(each) for each in gathered], tolerance, overlap)

    def params(setting: Setting) -> dict[str, float]:
        return {name: values[name][place] for name, place in zip(values, setting, strict=True)}

    def merit(setting: Setting) -> float:
        progress.update()
        try:
            tried = result.rerun(params(setting))
        except CerlabError:  # Such as a step that is longer than its window.
            return _REFUSED
        return _merit(scores(evidence(tried, labels, fluent, by), split.fitted), measure)

    given = tuple(_nearest(values[name], result.params[name]) for name in values)
    counts = [len(each) for each in values.values()]
    bar = tqdm(total=min(tries, math.prod(counts)), desc="Fitting", unit="run", delay=2, leave=False)
    with bar as progress, unheard():
        search = Search(merit, counts, given, tries)
        best = params(search.run(seed))
    fitted = result.rerun(best)
    after = evidence(fitted, labels, fluent, by)
    table = pl.concat(
        scores(gathered, part).select(pl.lit(name).alias("part"), pl.lit(when).alias("params"), pl.all())
        for name, part in {"fitted": split.fitted, "held out": split.held_out}.items()
        for when, gathered in {"before": before, "after": after}.items()
    )
    return Fit(best, fitted, table, str(split), len(search.merits))


def _merit(scores: pl.DataFrame, measure: str | None) -> float:
    """Labels that are instants have no score by time, so their mean is the score by episode."""
    figure = pl.mean_horizontal(measure or _MEASURES)
    return scores.filter(pl.col("labeled") > 0).select(figure.mean()).item() or 0.0


def _split(gathered: list[Evidence], entities: Iterable[object] | None, between: Sequence[Time] | None) -> _Split:
    if not any(len(each.labels) for each in gathered):
        raise DataError("There are no labels to fit to.")
    if entities is None and between is None:
        return _Split(None, None, _after_most_labels(gathered))
    if between is not None and (isinstance(between, str) or not isinstance(between, Sequence) or len(between) != 2):
        raise DataError(f"between= needs two times, the earlier first; got {between!r}.")
    start, end = between or (None, None)
    split = _Split(None if entities is None else as_names(entities), start, end)
    known = pl.concat(spans for each in gathered for spans in (each.labels, each.episodes))
    names = known.select(arguments_in_key().explode().drop_nulls().unique()).to_series().to_list()
    for name in split.entities or []:
        if name not in names:
            raise DataError(f"{name!r} has no label and no episode.{did_you_mean(name, names)}")
    if not any(len(split.fitted(each).labels) for each in gathered):
        raise DataError(f"There are no labels to fit to in {split}.")
    return split


def _after_most_labels(gathered: list[Evidence]) -> Time | None:
    """The time halfway between the last label to fit on and the first to hold out, or None if none can be held out."""
    labels = pl.concat(
        (each.labels.select(each.clock.decode(pl.col("start", "end"))) for each in gathered), how="vertical_relaxed"
    ).sort("start")
    first_held = labels["start"][min(round(len(labels) * _FITTED_SHARE), len(labels) - 1)]
    earlier = labels.filter(pl.col("start") < first_held)
    if earlier.is_empty():
        return None
    gap = first_held - min(earlier.select(pl.max("end")).item(), first_held)
    cut: Time = first_held - (gap // 2 if isinstance(gap, int) else gap / 2)
    return cut


def _candidates(result: BaseResult, vary: str | Iterable[str] | Ranges | None) -> dict[str, list[float]]:
    """For each parameter to fit, the values that it may take, in order."""
    if vary is None:
        vary = [name for name in result.parameters if name not in result.idle_parameters]
    ranges = vary if isinstance(vary, Mapping) else dict.fromkeys(as_names(vary))
    if not ranges:
        raise DataError("There is no parameter to fit. In rules, write a number as threshold(name, 10) to make it one.")
    values = {}
    for name, bounds in ranges.items():
        parameter = parameter_of(result, name)
        if bounds is not None:
            parameter = _with_range(parameter, bounds)
        present = [result.params[name]] if parameter.low <= result.params[name] <= parameter.high else []
        values[name] = sorted({*present, *_steps(parameter)})
    return values


def _with_range(parameter: Parameter, bounds: object) -> Parameter:
    """A narrow range gets finer steps than its slider's, unless the parameter is a whole number."""
    problem = f"The range of {parameter.name} must be (low, high) or (low, high, step), rising; got {bounds!r}."
    if not isinstance(bounds, tuple | list) or len(bounds) not in (2, 3):
        raise DataError(problem)
    low, high, *steps = map(parameter.settle, bounds)
    if not -math.inf < low < high < math.inf or min(steps, default=1) <= 0:
        raise DataError(problem)
    if steps and low + steps[0] > high and not math.isclose(low + steps[0], high):  # As in [80, 90, 100].
        raise DataError(
            f"{parameter.name} takes (low, high, step), and the step in {bounds!r} is longer than the range. "
            "views.sweep tries a list of values."
        )
    finer = 10 ** math.floor(math.log10((high - low) / _LEAST_STEPS))
    are_whole = all(isinstance(number, int) for number in (parameter.default, low, high))
    step = steps[0] if steps else min(parameter.step, max(finer, 1) if are_whole else finer)
    return replace(parameter, low=low, high=high, step=step)


def _steps(parameter: Parameter) -> list[float]:
    """The values from low to high, rounded so that three steps of 0.1 are 0.3."""
    steps = (parameter.high - parameter.low) / parameter.step
    if steps > _MAX_VALUES:
        raise LimitError(f"{parameter.name} has over {_MAX_VALUES:,} steps. Give it (low, high, step) in vary=.")
    digits = _DIGITS_PAST_STEP - math.floor(math.log10(parameter.step))
    values = [parameter.low + place * parameter.step for place in range(math.ceil(steps))]
    return [parameter.settle(round(value, digits)) for value in [*values, parameter.high]]


def _nearest(values: list[float], value: float) -> int:
    return min(range(len(values)), key=lambda place: abs(values[place] - value))
