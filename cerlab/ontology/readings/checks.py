"""Kernels that find spikes and stuck stretches in one sensor's readings. Times are microseconds."""

import numpy as np
from numpy.typing import NDArray

from cerlab.core.compiled import kernel
from cerlab.core.intervals import Ints
from cerlab.ontology.readings.micros import DAY, HOUR, Floats

# A later reading says nothing of one so long before it. This bounds how much of the past a watch must keep open.
LONGEST_DOUBT = 7 * DAY

NOISE_READINGS = 30  # How many readings before a jump show the sensor's noise.
_FEWEST_NOISE_READINGS = 4
_LEAST_SHARE = 0.25  # Of the reading before: the least jump of a property that has no ww:leastSpike.
_STEP_QUANTILE = 0.6  # Of all steps. Spikes reach it only if they are more than one reading in five.
_LASTING_QUANTILE = 0.8  # Of the steps that outlast one reading.
_JITTER = 0.1  # By this share a regular logger's steps may differ.

LIVELY_TURNS = 20  # Until a sensor has turned up or down so often, a constant reading may be its nature.
FLICKER = 0.0005  # The last digit of a stuck sensor may still move, by this share of its reading.
LEAST_REPEATS = 12
_TIMES_THE_LONGEST = 3  # A coarse sensor rests for long when it is well, so it is measured against its own record.
_LONGEST_PIN = 72 * HOUR  # Hardly a storm keeps a meter at its top for longer, but a broken one may stay there.
_FAR_ABOVE = 1.3  # A record that is not so many times the mean reading is no storm's doing.

# The stretch of equal readings that a sensor is in, and what its earlier ones have shown.
PLATEAU = np.dtype(
    [
        ("value", np.float64),
        ("since", np.int64),
        ("lasted", np.int64),
        ("readings", np.int64),
        ("is_stuck", np.bool_),
        ("direction", np.int64),
        ("turns", np.int64),
        ("longest", np.int64),
        ("is_pinned", np.bool_),
        ("last_time", np.int64),
        ("last_value", np.float64),
        ("highest", np.float64),  # That two readings in a row reached, as no spike does.
        ("total", np.float64),
        ("count", np.int64),
    ]
)


@kernel
def _noise(values: Floats) -> float:
    """How far the readings commonly move. Earlier spikes are no noise, but the cycling of a pump is."""
    low, high = np.minimum(values[:-2], values[2:]), np.maximum(values[:-2], values[2:])
    medians_of_three = np.minimum(np.maximum(values[1:-1], low), high)
    lasting = np.quantile(np.abs(np.diff(medians_of_three)), _LASTING_QUANTILE)
    return float(max(lasting, np.quantile(np.abs(np.diff(values)), _STEP_QUANTILE)))


@kernel
def jumps(values: Floats, first: int, least: float, factor: float) -> Ints:
    """The rows from `first` on that leave the reading before by far more than the noise, and do not stay there.

    The last row has no next one to tell, so it is among them if it jumps at all. `least` may be NaN.
    """
    found = []
    for row in range(max(first, 1), len(values)):
        jump = abs(values[row] - values[row - 1])
        if jump <= (_LEAST_SHARE * abs(values[row - 1]) if np.isnan(least) else least):
            continue
        if row + 1 < len(values) and abs(values[row + 1] - values[row - 1]) > jump / 2:
            continue
        before = values[max(0, row - NOISE_READINGS) : row]
        if len(before) < _FEWEST_NOISE_READINGS or abs(values[row] - before[-2]) < jump / 2:  # Or back from a spike.
            continue
        if jump > factor * _noise(before):
            found.append(row)
    return np.array(found, np.int64)


def on_the_beat(times: Ints, rows: Ints) -> Ints:
    """Those of the rows that lie midway between their neighbours, as a regular logger's do."""
    rows = rows[rows + 1 < len(times)]
    before, after = times[rows] - times[rows - 1], times[rows + 1] - times[rows]
    return rows[np.abs(after - before) <= _JITTER * before]


@kernel
def stuck_changes(
    times: Ints, values: Floats, state: NDArray[np.void], least: int, rest: float, top: float, may_top_out: bool
) -> list[tuple[int, int]]:
    """The rows at which a sensor is found to be stuck or moves again, each with the start of that plateau.

    `state` holds one `PLATEAU`, which is brought up to date. At the value `rest`, a sensor is never stuck. At the
    `top` of its range or, if it `may_top_out`, at a record far above its mean, it is pinned, and may be so for days.
    """
    changes = []
    plateau = state[0]
    for row in range(len(times)):
        time, value = times[row], values[row]
        goes_on = plateau["readings"] > 0 and (plateau["is_stuck"] or time - plateau["last_time"] <= LONGEST_DOUBT)
        plateau["highest"] = max(plateau["highest"], min(value, plateau["last_value"]))
        plateau["last_time"], plateau["last_value"] = time, value
        plateau["total"] += value
        plateau["count"] += 1
        if goes_on and abs(value - plateau["value"]) <= FLICKER * abs(plateau["value"]):
            plateau["readings"] += 1
            plateau["lasted"] = time - plateau["since"]
            limit = least if value == 0 else max(least, _TIMES_THE_LONGEST * plateau["longest"])
            if plateau["is_pinned"]:
                limit = max(limit, _LONGEST_PIN)
            is_suspect = value != rest and (value == 0 or plateau["turns"] >= LIVELY_TURNS)
            is_long = plateau["readings"] >= LEAST_REPEATS and plateau["lasted"] >= limit
            if is_suspect and is_long and not plateau["is_stuck"]:
                plateau["is_stuck"] = True
                if plateau["is_pinned"]:  # What it has shown so far stands.
                    plateau["since"] = time
                changes.append((row, plateau["since"]))
            continue
        is_first = plateau["readings"] == plateau["count"] - 1  # It may have been stuck, and so sets no record.
        if plateau["is_stuck"]:
            changes.append((row, plateau["since"]))
        elif plateau["readings"] > 1 and plateau["value"] != rest and not plateau["is_pinned"] and not is_first:
            plateau["longest"] = max(plateau["longest"], plateau["lasted"])
        direction = 1 if value > plateau["value"] else -1
        plateau["turns"] += direction != plateau["direction"]
        plateau["direction"] = direction
        plateau["value"], plateau["since"], plateau["readings"] = value, time, 1
        plateau["is_stuck"] = False
        reach = value + FLICKER * abs(value)
        is_record = reach >= plateau["highest"] and value > _FAR_ABOVE * abs(plateau["total"]) / plateau["count"]
        plateau["is_pinned"] = reach >= top or (may_top_out and is_record)
    return changes
