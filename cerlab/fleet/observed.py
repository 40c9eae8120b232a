"""A user's fixes as tracks with their motion and silences, for the questions that need no rules."""

from numbers import Real

from cerlab.core.columns import Frame
from cerlab.core.errors import DataError
from cerlab.core.files import Files
from cerlab.core.time import Span, to_timedelta
from cerlab.fleet.events import LONGEST_SILENCE
from cerlab.fleet.fixes import Tracks, check_fixes
from cerlab.fleet.motion import add_motion
from cerlab.fleet.silence import AUTOMATIC, silences
from cerlab.geo.sphere import Array


def observed_tracks(fixes: Frame | Files, max_silence: Span | None) -> tuple[Tracks, Array]:
    """The tracks in the `fixes` with their motion, and the rows that a silence by `max_silence` follows."""
    longest = AUTOMATIC if max_silence is None else seconds(max_silence, "max_silence")
    tracks = add_motion(Tracks.of(check_fixes(fixes)))
    return tracks, silences(tracks, longest).rows


def seconds(span: Span, name: str) -> float:
    """The seconds in a `span`, which is a number of them or a duration. Errors call it `name`."""
    length = float(span) if isinstance(span, Real) else to_timedelta(span, name).total_seconds()
    if not 0 <= length <= LONGEST_SILENCE:
        raise DataError(f"{name} must be from 0 to ten years; got {span!r}.")
    return length
