"""Messages on their way out. Each destination has a thread, so one that fails delays nothing else."""

import threading
import uuid
from collections.abc import Sequence

from cerlab.core.errors import CerlabError
from cerlab.live.senders import Letter, Sender
from cerlab.live.sources import Place

SENDING = "cerlab outbox"  # The name of its threads.
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.25, 30  # Between attempts. Each pause is twice the one before.


class Outbox:
    """Numbers messages, and keeps each until all the `senders` have delivered it. It goes on from a `place`.

    A message is sent only once it is released, which is when a checkpoint holds it. So what is sent again after a
    kill is the very same message, under the same id.
    """

    def __init__(self, senders: Sequence[Sender], place: Place) -> None:
        self._run: str = place.get("run") or uuid.uuid4().hex[:16]
        self._first: int = place.get("first", 0)  # The number of the first of the texts.
        self._texts: list[str] = list(place.get("texts", []))
        self._released = self._first
        self._senders = dict(zip(_distinct([sender.name for sender in senders]), senders, strict=True))
        # A destination that is new, as when an address has been corrected, gets all that some other still lacks.
        self._next: dict[str, int] = {name: place.get("next", {}).get(name, self._first) for name in self._senders}
        self._troubles: dict[str, str] = {}
        self._changed, self._closed = threading.Condition(), threading.Event()
        self._threads = [threading.Thread(None, self._deliver, SENDING, [name], daemon=True) for name in self._senders]

    @property
    def place(self) -> Place:
        """All that it must remember."""
        with self._changed:
            return {"run": self._run, "first": self._first, "texts": list(self._texts), "next": dict(self._next)}

    @property
    def unsent(self) -> int:
        """How many messages have yet to reach some destination."""
        with self._changed:
            return self._first + len(self._texts) - min(self._next.values(), default=self._first)

    @property
    def troubles(self) -> list[str]:
        """Why the last attempt failed, for each destination at which it did."""
        return list(self._troubles.values())

    def open(self) -> None:
        """Begins to send what is released."""
        for thread in self._threads:
            thread.start()

    def post(self, texts: Sequence[str]) -> None:
        """Adds JSON objects, each of which gets a first field `message_id`."""
        with self._changed:
            for text in texts if self._senders else ():
                name = self._id(self._first + len(self._texts))
                self._texts.append(f'{{"message_id":"{name}",{text[1:]}')

    def release(self) -> None:
        """Lets all that has been posted go."""
        with self._changed:
            self._released = self._first + len(self._texts)
            self._changed.notify_all()

    def flush(self, seconds: float) -> bool:
        """Waits at most so long until all that is released has been delivered, and tells whether it has."""
        with self._changed:
            return self._changed.wait_for(lambda: all(sent >= self._released for sent in self._next.values()), seconds)

    def close(self) -> None:
        """Ends the sending, after any attempt that is under way."""
        self._closed.set()
        with self._changed:
            self._changed.notify_all()
        for thread in self._threads:
            if thread.is_alive():
                thread.join(_LONGEST_PAUSE_S)  # A function of the user's may never return.

    def _id(self, number: int) -> str:
        return f"{self._run}-{number}"

    def _deliver(self, name: str) -> None:
        sender, pause = self._senders[name], _FIRST_PAUSE_S
        while letters := self._due(name):
            try:
                sender.send(letters)
            except CerlabError as error:
                self._troubles[name] = f"{error} Its messages are kept, and sent again."
                self._closed.wait(pause)
                pause = min(2 * pause, _LONGEST_PAUSE_S)
            else:
                self._troubles.pop(name, None)
                self._strike_off(name, len(letters))
                pause = _FIRST_PAUSE_S
        sender.close()

    def _due(self, name: str) -> list[Letter]:
        """Waits for the next letters to a destination. There are none once the outbox is closed."""
        with self._changed:
            self._changed.wait_for(lambda: self._closed.is_set() or self._next[name] < self._released)
            numbers = range(self._next[name], self._released)[: self._senders[name].most]
            letters = [Letter(self._id(number), self._texts[number - self._first]) for number in numbers]
        return [] if self._closed.is_set() else letters

    def _strike_off(self, name: str, count: int) -> None:
        with self._changed:
            self._next[name] += count
            first = min(self._next.values())
            del self._texts[: first - self._first]
            self._first = first
            self._changed.notify_all()


def _distinct(names: list[str]) -> list[str]:
    """Two webhooks may have one host."""
    return [f"{name} {names[:at].count(name)}" for at, name in enumerate(names)]
