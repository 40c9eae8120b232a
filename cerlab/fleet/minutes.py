"""Fixes whose times have lost their seconds, so that several positions share a minute."""

import numpy as np

from cerlab.core.time import MICROS
from cerlab.geo.sphere import Array, wrapped

MINUTE = 60 * MICROS
_LONGEST_STEP = 10 * MINUTE  # An older position does not show where the vehicle came from.
_MOST_SHARERS = 255


def earliest_first(code: Array, time: Array, lat: Array, lon: Array, repeats: Array) -> tuple[Array, Array]:
    """The order that puts the earliest fix of each whole minute first, and how many positions each time has.

    Keeping now the first fix of a minute and now the last would make a step seem faster than it was. The earliest is
    the nearest to the minute before.

    Args:
        code, time, lat, lon: The vehicle, microseconds and position of each fix, sorted by vehicle and time.
        repeats: Whether a fix has the vehicle and time of the one before.
    """
    group, firsts = np.cumsum(~repeats) - 1, np.flatnonzero(~repeats)
    before = firsts[np.maximum(group - 1, 0)]
    step = time - time[before]
    is_cut = (time % MINUTE == 0) & (step % MINUTE == 0) & (code == code[before]) & (step > 0) & (step <= _LONGEST_STEP)
    east = wrapped(lon - lon[before]) * np.cos(np.radians(lat))
    away = np.where(is_cut, np.hypot(east, lat - lat[before]), 0)
    order = np.lexsort((away, group))
    is_elsewhere = repeats & (np.diff(away[order], prepend=0) > 0)
    sharers = 1 + np.bincount(group[is_elsewhere], minlength=len(firsts))
    return order, np.minimum(sharers, _MOST_SHARERS).astype(np.uint8)
