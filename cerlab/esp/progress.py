"""All that a stream knows, and its form in a checkpoint."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from cerlab.core.feeds import Front, SetAside
from cerlab.core.feeds.checkpoints import Checkpoint, clock_as_json, clock_from_json
from cerlab.core.intervals import Ints
from cerlab.esp.buffers import Records
from cerlab.esp.task import Plan
from cerlab.esp.timebase import Timebase

# In seconds, or in the user's own numbers, since a later chunk may bring finer ticks. Only infinity is a float.
Watermark: TypeAlias = Fraction | float
Outputs: TypeAlias = dict[str, pl.DataFrame]

_PLAIN = str | int | float | timedelta


class Kept(NamedTuple):
    """What a task keeps from one step to the next; `Release` describes both."""

    held: Sequence[Records]
    remembered: Records


@dataclass(frozen=True)
class Progress:
    """Each step gives a new one, so that a stream whose call fails still has the old one.

    Attributes:
        watermarks, fronts, late, late_counts: For each source.
        kept: For each task.
        unsent: For each task, the output that neither the sink nor the caller has had yet.
        next_rank: That of the next record.
        key_kinds: For each column that a task's `by` names, whether it has held text, integers or decimals.
    """

    timebase: Timebase
    watermarks: Mapping[str, Watermark]
    fronts: Mapping[str, Front]
    late: Mapping[str, pl.DataFrame]
    late_counts: Mapping[str, int]
    kept: Mapping[str, Kept]
    unsent: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    next_rank: int = 0
    key_kinds: Mapping[str, str] = field(default_factory=dict)
    aside: SetAside = field(default_factory=SetAside)
    closed: bool = False

    @staticmethod
    def fresh(plan: Plan, timebase: Timebase) -> "Progress":
        """That of a stream which has had no record."""
        return Progress(
            timebase,
            watermarks=dict.fromkeys(plan.sources, float("-inf")),
            fronts=dict.fromkeys(plan.sources, Front()),
            late={name: pl.DataFrame() for name in plan.sources},
            late_counts=dict.fromkeys(plan.sources, 0),
            kept={name: Kept([Records() for _ in plan.inputs[name]], Records()) for name in plan.tasks},
        )

    def waiting(self) -> dict[int, dict[str, Any]]:
        """The records that tasks hold, by rank."""
        return {
            rank: record
            for kept in self.kept.values()
            for records in kept.held
            for rank, record in zip(records.ranks.tolist(), records.frame.iter_rows(named=True), strict=True)
        }

    def without(self, ranks: Ints) -> "Progress":
        """With no task holding the records of these ranks."""
        kept = {
            task: Kept([records.only(~np.isin(records.ranks, ranks)) for records in held], remembered)
            for task, (held, remembered) in self.kept.items()
        }
        return replace(self, kept=kept)

    def stored(self) -> tuple[dict[str, Any], dict[str, pl.DataFrame]]:
        """The JSON and the frames of a checkpoint."""
        about = {
            "clock": clock_as_json(self.timebase.clock),
            "unit": self.timebase.unit,
            "watermarks": {name: str(watermark) for name, watermark in self.watermarks.items()},
            "fronts": {name: front.to_json() for name, front in self.fronts.items()},
            "late_counts": self.late_counts,
            "unsent": list(self.unsent),
            "next_rank": self.next_rank,
            "key_kinds": self.key_kinds,
            "aside": self.aside.to_json(),
            "closed": self.closed,
        }
        frames = {f"late {name}": frame for name, frame in self.late.items()}
        frames |= {f"unsent {name}": frame for name, frame in self.unsent.items()}
        for task, kept in self.kept.items():
            for number, records in enumerate([*kept.held, kept.remembered]):
                frames[f"kept {number} {task}"] = records.frame
                frames[f"ranks {number} {task}"] = pl.DataFrame({"rank": records.ranks})
        return about, frames

    @staticmethod
    def restored(saved: Checkpoint, plan: Plan) -> "Progress":
        """What `stored` gave."""
        about, frames = saved.about, saved.frames
        kept = {}
        for task, inputs in plan.inputs.items():
            labels = [f"{number} {task}" for number in range(len(inputs) + 1)]
            *held, remembered = (
                Records(frames[f"kept {label}"], frames[f"ranks {label}"]["rank"].to_numpy(writable=True))
                for label in labels
            )
            kept[task] = Kept(held, remembered)
        return Progress(
            Timebase(about["clock"] and clock_from_json(about["clock"]), about["unit"]),
            watermarks={
                name: float(text) if "inf" in text else Fraction(text) for name, text in about["watermarks"].items()
            },
            fronts={name: Front.from_json(front) for name, front in about["fronts"].items()},
            late={name: frames[f"late {name}"] for name in plan.sources},
            late_counts=about["late_counts"],
            kept=kept,
            unsent={name: frames[f"unsent {name}"] for name in about["unsent"]},
            next_rank=about["next_rank"],
            key_kinds=about["key_kinds"],
            aside=SetAside.from_json(about["aside"]),
            closed=about["closed"],
        )


def outline(plan: Plan) -> dict[str, dict[str, list[str]]]:
    """That by which a checkpoint knows its pipeline. Code is left out.

    Under "tasks" are each one's operator, inputs and plain options, and under "lists" its options with several values.
    """
    tasks, lists = {}, {}
    for name, task in plan.tasks.items():
        options = sorted(task.options.items())
        plain = [f"{option}={value}" for option, value in options if isinstance(value, _PLAIN)]
        tasks[name] = [task.operator.name, *plan.inputs[name], *plain]
        listed = [(option, values) for option, values in options if isinstance(values, list | tuple)]
        lists[name] = [f"{option}={each}" for option, values in listed for each in values if isinstance(each, _PLAIN)]
    return {"tasks": tasks, "lists": lists}


def changed_tasks(saved: Checkpoint, plan: Plan) -> list[str]:
    """The tasks in which the pipeline of a checkpoint differs from a plan. Early checkpoints have no "lists"."""
    now = outline(plan)
    was = {"tasks": saved.about["tasks"], "lists": saved.about.get("lists", now["lists"])}
    names = sorted(was["tasks"] | now["tasks"])
    return [name for name in names if any(was[part].get(name) != now[part].get(name) for part in now)]
