"""What a follower asks of a source."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeAlias

Report: TypeAlias = Callable[[str], None]  # Tells the user of something that is lost or in doubt.
Place: TypeAlias = dict[str, Any]  # How far a source has been read, in values that JSON can hold.


class Line(NamedTuple):
    """A line of a file, or a message. Its `text` is JSON if it has no `header`, and otherwise a row under that.

    `topic` has the levels of a message's topic that the subscription's wildcards stand for.
    """

    text: bytes
    header: bytes | None = None
    topic: str = ""


@dataclass
class Poll:
    """The new lines of a source.

    A source that `has_more` is read again at once. One that `is_current` has given all that was sent up
    to now, which cannot be said of a broker that is away, or that is still sending what it kept.
    """

    lines: list[Line] = field(default_factory=list)
    has_more: bool = False
    is_current: bool = False


class Source(Protocol):
    """A file or a topic. `name` holds no secret."""

    name: str

    @property
    def trouble(self) -> str:
        """Why it cannot be read just now, or empty."""

    @property
    def place(self) -> Place:
        """From where a source that is made anew gives what this one has not given yet."""

    def open(self) -> None:
        """Raises if the source is not what it was said to be."""

    def wait(self, seconds: float) -> None:
        """Pauses between readings, but no longer than the source can bear."""

    def wake(self) -> None:
        """Ends a `wait` on another thread."""

    def read(self, is_last: bool = False) -> Poll:
        """The lines since the last reading. The one that `is_last` also takes a line that lacks its end."""

    def acknowledge(self) -> None:
        """Says that what has been read is safe, and need not be kept for us."""

    def close(self, for_good: bool) -> None:
        """Lets go of the source. Unless that is `for_good`, it may be read again from its `place`."""
