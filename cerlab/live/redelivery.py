"""Tells a message that comes again from one that is only equal to another, and notices those that never came."""

import re
from collections import OrderedDict, deque
from hashlib import blake2b
from typing import Any, NamedTuple

from cerlab.live.sources import Place

MOST_IN_FLIGHT = 20_000  # So many may come again. It is well below _PACKETS, so no two of them share a number.
_PACKETS = 65_535  # A broker numbers the messages to a client from 1 to this, and then begins again.
_MOST_PUBLISHERS = 1_000
_ID = re.compile(r"(\w{1,64})-([0-9]{1,18})")


class Message(NamedTuple):
    """A message as it came over the `connection` of that number.

    `packet` is the broker's number for it, or 0 if it is sent at most once. `is_repeat` is the broker's hint that it
    may have come before. `id` is its publisher's name for it, if it has one.
    """

    connection: int
    packet: int
    is_repeat: bool
    id: str
    topic: str
    payload: bytes


class Ledger:
    """The last messages of a session, taken up from its `place`.

    A broker sends again what it has no acknowledgment of, first thing after connecting and under the same number.
    A publisher also sends again, and to the broker that is a new message, so only the publisher's `id` shows it.
    A message with no id goes by its content, unless the ledger `keeps_repeats`. `repeats` counts those that came again,
    and `missing` the messages whose numbers were skipped.
    """

    def __init__(self, place: Place, *, keeps_repeats: bool = False) -> None:
        self._keeps_repeats = keeps_repeats
        self.repeats: int = place.get("repeats", 0)
        self.missing: int = place.get("missing", 0)
        self._marks: deque[int] = deque(place.get("marks", []), MOST_IN_FLIGHT)
        self._named: OrderedDict[int, None] = OrderedDict.fromkeys(place.get("named", []))  # Marks by id and content.
        self._publishers: OrderedDict[str, int] = OrderedDict(place.get("publishers", {}))  # Each one's last number.
        self._packet: int = place.get("packet", 0)
        self._counts_up: bool = place.get("counts_up", False)
        self._connection: int | None = None
        self._earlier: set[int] = set()  # The marks from earlier connections.
        self._is_catching_up = False

    @property
    def place(self) -> Place:
        """All that it must remember."""
        numbers = {
            "packet": self._packet,
            "counts_up": self._counts_up,
            "missing": self.missing,
            "repeats": self.repeats,
        }
        return {"marks": list(self._marks), "named": list(self._named), "publishers": dict(self._publishers), **numbers}

    def begin_session(self) -> None:
        """The broker's numbers begin anew."""
        self._marks.clear()
        self._packet, self._counts_up, self._connection = 0, False, None

    def is_new(self, message: Message) -> bool:
        """Whether the `message` comes for the first time. It is then remembered."""
        if message.packet and self._is_redelivered(message):
            return False
        skipped = self._skipped_packets(message.packet) if message.packet else 0
        if message.id or (message.packet and not self._keeps_repeats):  # Nothing is sent again at QoS 0.
            mark = _mark(message.id, message)
            if mark in self._named:
                self.missing += skipped
                self.repeats += not message.id
                return False
            _keep(self._named, mark, None, MOST_IN_FLIGHT)
            skipped = max(skipped, self._skipped_by_publisher(message))
        self.missing += skipped
        return True

    def _is_redelivered(self, message: Message) -> bool:
        if message.connection != self._connection:
            self._connection, self._earlier, self._is_catching_up = message.connection, set(self._marks), True
        mark = _mark(message.packet, message)
        # A broker that was killed may have forgotten that it sent a message, so its hint alone will not do.
        if mark in self._earlier and (self._is_catching_up or message.is_repeat):
            return True
        self._is_catching_up = False
        self._marks.append(mark)
        return False

    def _skipped_packets(self, packet: int) -> int:
        """Mosquitto also numbers the messages that it drops. Gaps mean nothing with a broker that does not count up."""
        step = (packet - self._packet) % _PACKETS
        is_gap = self._counts_up and packet > 1 and 1 < step < _PACKETS - MOST_IN_FLIGHT
        self._packet, self._counts_up = packet, step == 1
        return step - 1 if is_gap else 0

    def _skipped_by_publisher(self, message: Message) -> int:
        """A broker that crashes loses what it had not saved, which only the publisher's numbers show."""
        numbered = _ID.fullmatch(message.id)
        if not numbered:
            return 0
        publisher, number = numbered[1], int(numbered[2])
        before = self._publishers.pop(publisher, number)
        _keep(self._publishers, publisher, number, _MOST_PUBLISHERS)
        return max(number - before - 1, 0)


def _mark(name: object, message: Message) -> int:
    """A digest of a `message` under a `name`."""
    content = f"{name} {message.topic}\0".encode() + message.payload
    return int.from_bytes(blake2b(content, digest_size=6).digest())


def _keep(latest: OrderedDict[Any, Any], key: object, value: object, most: int) -> None:
    latest[key] = value
    if len(latest) > most:
        latest.popitem(last=False)
