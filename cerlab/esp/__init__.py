"""Event stream processing: operators that turn tracks of timed records into new tracks."""

from cerlab.esp.lua import Lua
from cerlab.esp.operators import (
    and_,
    and_any,
    and_not,
    and_not_then,
    and_then,
    and_then_any,
    combine,
    combine_with_last,
    deduplicate,
    filter,
    or_,
)
from cerlab.esp.pipeline import Pipeline
from cerlab.esp.stream import Stream
from cerlab.esp.task import Task
from cerlab.esp.track import field

__all__ = [
    "Lua",
    "Pipeline",
    "Stream",
    "Task",
    "and_",
    "and_any",
    "and_not",
    "and_not_then",
    "and_then",
    "and_then_any",
    "combine",
    "combine_with_last",
    "deduplicate",
    "field",
    "filter",
    "or_",
]
