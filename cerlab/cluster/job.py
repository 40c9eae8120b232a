"""Recognition in each part of some data, and what each part says about its own entities."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import polars as pl

from cerlab.calculus import Result, Rules
from cerlab.cluster.parts import Parts, Table, entity, split
from cerlab.cluster.tasks import map_shared
from cerlab.core.errors import DataError, unheard
from cerlab.core.files import FilePath
from cerlab.core.notes import Note
from cerlab.core.time import Time
from cerlab.fleet.notes import Survey
from cerlab.fleet.result import FleetResult

if TYPE_CHECKING:
    from distributed import Client

Recognize: TypeAlias = Callable[[Mapping[str, pl.DataFrame]], Result]
Keys: TypeAlias = Mapping[str, int]  # For each name, the position of the entity among its arguments.


class Answer(NamedTuple):
    """What one part found about its own entities."""

    intervals: pl.DataFrame
    events: pl.DataFrame
    frames: dict[str, pl.DataFrame]
    rules: Rules
    params: dict[str, float]
    start: Time | None
    end: Time | None
    extents: list[tuple[int, int]]  # the first and last time of each input, as the engine counts time
    ignored: int
    notes: list[Note]
    warnings: list[Note]  # those of the notes that the rule engine warns of
    survey: Survey | None  # This and the next are a fleet's.
    coverage: pl.DataFrame | None


@dataclass(frozen=True)
class Job:
    """Stored tables, and the cluster that works on them."""

    client: "Client"
    tables: Mapping[str, Table]
    keys: Keys
    rows_per_part: int
    scratch: FilePath | None

    def split(self) -> AbstractContextManager[Parts]:
        """The parts, which can be read until the `with` block ends."""
        return split(self.client, self.tables, self.rows_per_part, self.scratch)

    def answers(self, parts: Parts, recognize: Recognize) -> list[Answer]:
        """What `recognize` finds in each of the `parts`."""
        return map_shared(self.client, _answer, (parts, self.keys, recognize), range(len(parts)), "Recognizing")

    def episodes(self, recognize: Recognize, fluent: str, options: Mapping[str, Any]) -> list[pl.DataFrame]:
        """Each part's `episodes(fluent, **options)`, from another reading of the data by `recognize`."""
        with self.split() as parts:
            shared = parts, self.keys, recognize, _Question(fluent, options)
            return map_shared(self.client, _episodes, shared, range(len(parts)), "Measuring")


class _Question(NamedTuple):
    fluent: str
    options: Mapping[str, Any]


@dataclass(frozen=True)
class _Owner:
    """Every part has all the facts, and so may say something of any entity. Only the part with its rows is right."""

    parts: Parts
    part: int
    keys: Keys

    def of_listing(self, listing: pl.DataFrame, heading: str) -> pl.DataFrame:
        """The part's own rows of `intervals` or `events`, whose names are in the column `heading`."""
        position = pl.col(heading).replace_strict(self.keys, default=0, return_dtype=pl.Int64)
        return listing.filter(self._owns(pl.col("args").list.get(position, null_on_oob=True)))

    def of_frame(self, frame: pl.DataFrame, name: str) -> pl.DataFrame:
        """The part's own rows of `result[name]`."""
        return frame.filter(self._owns(pl.nth(self.keys.get(name, 0))))

    def _owns(self, key: pl.Expr) -> pl.Expr:
        return self.parts.part_of(entity(key)) == self.part


def _answer(shared: tuple[Parts, Keys, Recognize], part: int) -> Answer:
    parts, keys, recognize = shared
    with unheard():
        result = recognize(parts.read(part))
    owner = _Owner(parts, part, keys)
    frames = {}
    for name in [*result.fluents, *result.rules.output_events]:
        with suppress(DataError):  # A name of several forms has no one frame.
            frames[name] = owner.of_frame(result[name], name)
    return Answer(
        intervals=owner.of_listing(result.intervals, "fluent"),
        events=owner.of_listing(result.events, "event"),
        frames=frames,
        rules=result.rules,
        params=result.params,
        start=result.start,
        end=result.end,
        extents=[given.extent for given in result.inputs.inputs.values() if given.table.size],
        ignored=result.ignored,
        notes=result.notes,
        warnings=[note for note in Result(result.run).notes if note not in result.rules.notes],
        survey=result.survey if isinstance(result, FleetResult) else None,
        coverage=result.coverage if isinstance(result, FleetResult) else None,
    )


def _episodes(shared: tuple[Parts, Keys, Recognize, _Question], part: int) -> pl.DataFrame:
    parts, keys, recognize, question = shared
    with unheard():
        result = recognize(parts.read(part))
    episodes = result.episodes(question.fluent, **question.options)
    return _Owner(parts, part, keys).of_frame(episodes, question.fluent)
