"""When two vehicles were near each other, going by the positions between their fixes."""

import math
from numbers import Real

import numpy as np
import polars as pl

from cerlab.core.columns import Frame
from cerlab.core.errors import DataError
from cerlab.core.files import Files
from cerlab.core.intervals import with_duration
from cerlab.core.time import LATEST, MICROS, Clock, Span
from cerlab.fleet.fixes import Tracks, clock_of, micros_per_tick
from cerlab.fleet.observed import observed_tracks
from cerlab.geo.encounters import joined, make_legs, near_each_other
from cerlab.geo.sphere import Array, points

# A track goes straight past so many positions that were set aside, or past any number of them in so many seconds.
# Where more are missing, nothing is known of the way.
MOST_SKIPPED, LONGEST_SKIP = 2, 60
FASTEST = 400  # m/s, beyond an airliner. A faster step is a tracker's leap, and nothing was on the line in between.
_FALSE_POSITIONS = ["position jumps", "held position", "frozen tracker"]


def encounters(fixes: Frame | Files, *, within_m: float, max_silence: Span | None = None) -> pl.DataFrame:
    """Each time that two vehicles or ships were near each other, whether or not they report at the same instants.

    A vehicle is taken to move evenly from each fix to the next. It is nowhere during a silence, and it does not pass
    through positions that jump or that its tracker only repeated.

    Args:
        fixes: As for `fleet.recognize`.
        within_m: How far apart the two may be, in meters.
        max_silence: The longest gap between fixes that is no silence, in seconds or as a duration such as "10m".
            By default each tracker's own rhythm decides.

    Returns:
        A row for each encounter, by `start`: `vehicle` and `other` (each pair in one order only), `start`, `end`,
        `duration`, the least distance `closest_m`, and the `lat` and `lon` where they were that close.

    Examples:
        >>> from cerlab import fleet
        >>> fixes = fleet.read_gps("datasets/fleet/gps.csv")  # simulated
        >>> first = fleet.encounters(fixes, within_m=50).row(0, named=True)
        >>> print(first["vehicle"], first["other"], first["start"].strftime("%H:%M"))
        truck-04 van-01 07:10
    """
    tracks, silent = observed_tracks(fixes, max_silence)
    spans = with_duration(on_the_clock(near_spans(tracks, silent, within_m), clock_of(tracks.fixes)))
    columns = ("vehicle", "other", "start", "end", "duration", "closest_m", "lat", "lon")
    return spans.select(columns).sort("start", "vehicle", "other")


def on_the_clock(spans: pl.DataFrame, clock: Clock) -> pl.DataFrame:
    """The `spans` of `near_spans` with times on the `clock` of their fixes."""
    tick = micros_per_tick(clock)
    # Whole seconds are rounded outward, which can make two encounters touch.
    spans = joined(spans.with_columns(pl.col("start") // tick, end=-(-pl.col("end") // tick)))
    return spans.with_columns(clock.decode(pl.col("start", "end")))


def near_spans(
    tracks: Tracks, silent: Array, within_m: float, *, since: int | None = None, until: int | None = None
) -> pl.DataFrame:
    """The encounters `within_m` meters among `tracks` with their motion, whose `silent` rows a silence follows.

    `start` and `end` are microseconds, both belong to the encounter, and they are cut to lie from `since` to `until`.
    Pieces that touch are one encounter, which `geo.encounters.joined` makes of them.
    """
    if not isinstance(within_m, Real) or not 0 < float(within_m) < math.inf:
        raise DataError(f"The distance of an encounter must be a number of meters above 0; got {within_m!r}.")
    since, until = -LATEST if since is None else since, LATEST if until is None else until
    spans = near_each_other(_legs(tracks, silent), float(within_m), since, until)
    vehicle, other = tracks.names.gather(spans["track"]), tracks.names.gather(spans["other"])
    return spans.with_columns(track=vehicle, other=other).rename({"track": "vehicle"})


def _legs(tracks: Tracks, silent: Array) -> Array:
    """A leg from each believed position to the next, or to itself where the way on is not known."""
    fixes = tracks.fixes
    rows = np.flatnonzero(~fixes["set_aside"].is_in(_FALSE_POSITIONS).fill_null(False).to_numpy())
    time = tracks.micros[rows]
    spots = points(fixes["lat"].to_numpy()[rows], fixes["lon"].to_numpy()[rows])
    track = np.searchsorted(tracks.firsts, rows, side="right") - 1
    step, skipped = np.diff(time) / MICROS, np.diff(rows) - 1
    is_heard = (np.diff(track) == 0) & (np.diff(np.searchsorted(silent, rows)) == 0)
    is_bridged = (skipped <= MOST_SKIPPED) | (step <= LONGEST_SKIP)
    is_possible = np.linalg.norm(np.diff(spots, axis=0), axis=1) <= FASTEST * step
    onward = np.arange(len(rows))
    onward[:-1] += is_heard & is_bridged & is_possible
    return make_legs(track, time, time[onward], spots, spots[onward])
