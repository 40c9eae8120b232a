"""Recorded time played back by the clock."""

import math
import time
from numbers import Real

from cerlab.core.errors import DataError


class Pace:
    """Runs `speed` times as fast as the clock, from the first moment that it is asked about."""

    def __init__(self, speed: float) -> None:
        if isinstance(speed, bool) or not isinstance(speed, Real) or not speed > 0:
            raise DataError(f"speed must be a number above 0, such as 60 for a minute in each second; got {speed!r}.")
        self._speed: float = float(speed)
        self._origin: tuple[float, float] | None = None  # The first recorded time, and the clock's time then.

    def until(self, recorded: float) -> float:
        """The seconds until a `recorded` time, in seconds or the data's own numbers, is due. Delays do not add up."""
        now = time.monotonic()
        first, began = self._origin = self._origin or (recorded, now)
        return 0 if math.isinf(self._speed) else max(began + (recorded - first) / self._speed - now, 0)
