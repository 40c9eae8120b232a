"""Event stream processing: operators that turn tracks of timed records into new tracks.

Importing an operator's function here also registers it for tasks and task files.
"""

from cerlab.esp.fields import field
from cerlab.esp.lua import Lua
from cerlab.esp.operators.combine import combine, combine_with_last
from cerlab.esp.operators.deduplicate import deduplicate
from cerlab.esp.operators.filter import filter
from cerlab.esp.operators.groups import and_, and_then
from cerlab.esp.operators.semijoins import and_any, and_not, and_not_then, and_then_any
from cerlab.esp.operators.union import or_
from cerlab.esp.pipeline import Pipeline
from cerlab.esp.stream import Stream
from cerlab.esp.task import Task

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
