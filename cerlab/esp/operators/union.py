"""Or: the records of several tracks in one."""

from collections.abc import Sequence
from typing import Never

import numpy as np
import polars as pl

from cerlab.core.columns import Frame
from cerlab.core.errors import DataError
from cerlab.esp.buffers import Buffer, Records, Release
from cerlab.esp.operators.base import Operator, Output
from cerlab.esp.operators.registry import register
from cerlab.esp.track import Track, stack


class Or(Operator):
    """Merges its inputs. A stream waits for the slowest, so that the output is in order."""

    name = "or_"
    task_type = "Or"
    merges = True

    def apply(self, tracks: Sequence[Track]) -> Output:
        order = np.argsort(np.concatenate([track.times["start"] for track in tracks]), kind="stable")
        frames, names = [track.frame for track in tracks], [track.name for track in tracks]
        return Output(stack(frames, tracks[0].timebase, names)[order], order)

    def release(self, buffers: Sequence[Buffer], remembered: Records) -> Release:
        watermark = min(buffer.watermark for buffer in buffers)
        ready, held = [], []
        for buffer in buffers:
            due = buffer.track.times["start"] < watermark
            ready.append(buffer.track.only(due))
            held.append(buffer.records.only(~due))
        return Release(self.apply(ready).frame, None, watermark, held)

    def pending(self, held: Sequence[Records]) -> Sequence[Records]:
        return held


@register(Or)
def or_(*tracks: Frame, names: Sequence[str] | None = None, **unknown: Never) -> pl.DataFrame:
    """All records of all tracks.

    Args:
        *tracks: Frames with `start` (or `time`), and maybe `peak` and `end`.
        names: A name for each track. By default they are "input0", "input1"...
        **unknown: Any other keyword is refused.

    Returns:
        The records in order of start, with the columns of all tracks and `track`, the name of each one's source.

    Examples:
        >>> import polars as pl
        >>> from cerlab import esp
        >>> calls, answers = pl.DataFrame({"time": [0, 20]}), pl.DataFrame({"time": [3]})
        >>> esp.or_(calls, answers, names=["call", "answer"])["track"].to_list()
        ['call', 'answer', 'call']
    """
    if names is not None and (isinstance(names, str) or len(names) != len(tracks)):
        raise DataError(f"names= needs a list of {len(tracks)} names, one for each track.")
    return Or.run(tracks, unknown, [str(name) for name in names or ()])
