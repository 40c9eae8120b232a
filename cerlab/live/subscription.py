"""An MQTT topic as a source."""

import threading
import uuid
from collections import deque
from typing import Any

from cerlab.core.errors import DataError, counted
from cerlab.live.addresses import Topic
from cerlab.live.connection import AT_LEAST_ONCE, ID_PROPERTY, PATIENCE_S, Connection, UnreachableError
from cerlab.live.redelivery import MOST_IN_FLIGHT, Ledger, Message
from cerlab.live.sources import Line, Place, Poll, Report

_LASTING_SESSION_S = 30 * 86_400  # How long the broker keeps messages for a follower that has a checkpoint.
_BRIEF_SESSION_S = 3_600  # Without one, nobody comes back for them once the process has ended.
_LONGEST_CLIENT_NAME = 23  # That all brokers allow.
_MOST_WAITING = 1_000_000  # Only messages that need no acknowledgment can pile up like this.


class Subscription:
    """The messages of a `topic`, from a `place` on. The broker keeps them for long if the session `is_lasting`.

    A message that a device may have sent again counts once, unless it `keeps_repeats`.
    """

    def __init__(
        self, topic: Topic, place: Place, report: Report, *, is_lasting: bool, keeps_repeats: bool = False
    ) -> None:
        self.name = repr(topic)
        self._topic, self._report = topic, report
        new_name = f"cerlab{uuid.uuid4().hex}"[:_LONGEST_CLIENT_NAME]
        self._client_name: str = place.get("client") or new_name
        self._has_session: bool = place.get("has_session", False)
        self._ledger = Ledger(place, keeps_repeats=keeps_repeats)
        self._connection = Connection(
            topic,
            self._client_name,
            SessionExpiryInterval=_LASTING_SESSION_S if is_lasting else _BRIEF_SESSION_S,
            ReceiveMaximum=MOST_IN_FLIGHT,  # Mosquitto would otherwise send 20, queue 1,000 and drop the rest.
        )
        self._connection.on_connected = self._subscribe
        self._connection.client.on_subscribe = self._on_subscribe
        self._connection.client.on_message = self._on_message
        self._inbox: deque[Message | None] = deque()  # None stands where a new session begins.
        self._owed: list[Message] = []  # Read, and not acknowledged yet.
        self._most_in_flight = 1  # As many as the broker has been seen to send without an acknowledgment.
        self._overflow = 0
        self._due, self._subscribed = threading.Event(), threading.Event()
        self._refusal = ""

    @property
    def trouble(self) -> str:
        return self._connection.trouble or self._refusal

    @property
    def place(self) -> Place:
        return {"client": self._client_name, "has_session": self._has_session, **self._ledger.place}

    def open(self) -> None:
        """A broker that has been followed before is waited for."""
        try:
            self._connection.open()
        except UnreachableError:
            if not self._has_session:
                raise
            self._connection.keep_trying()
            return
        if not self._subscribed.wait(PATIENCE_S) or self._refusal:
            raise DataError(self._refusal or f"{self.name} does not answer the subscription.")

    def wait(self, seconds: float) -> None:
        """Ends early once the broker may be waiting for our acknowledgments."""
        self._due.wait(seconds)

    def wake(self) -> None:
        self._due.set()

    def read(self, is_last: bool = False) -> Poll:
        poll = Poll(is_current=not self.trouble and len(self._inbox) < self._most_in_flight)
        self._due.clear()
        for _ in range(len(self._inbox)):
            message = self._inbox.popleft()
            if message is None:
                self._begin_session()
                continue
            self._has_session = True
            if message.packet:
                self._owed.append(message)
            else:
                self._report(f"Messages on {self.name} have QoS 0, so the broker keeps none while we are away.")
            if self._ledger.is_new(message):
                poll.lines.append(Line(message.payload, topic=_matched(self._topic.topic, message.topic)))
        self._report_losses()
        return poll

    def acknowledge(self) -> None:
        owed, self._owed = self._owed, []
        connection = self._connection
        with connection.lock:
            # The broker sends those of an earlier connection again, and they are acknowledged then.
            packets = [message.packet for message in owed if message.connection == connection.number]
            self._most_in_flight = max(self._most_in_flight, len(packets))
            for packet in packets:
                connection.client.ack(packet, AT_LEAST_ONCE)

    def close(self, for_good: bool) -> None:
        self._connection.close(**({"SessionExpiryInterval": 0} if for_good else {}))

    def _begin_session(self) -> None:
        if self._has_session:
            self._report(
                f"The broker of {self.name} has lost our session, and with it any messages that it kept for us."
            )
        self._has_session = True
        self._ledger.begin_session()

    def _report_losses(self) -> None:
        if missing := self._ledger.missing:
            self._report(
                f"The broker of {self.name} has failed to deliver {counted(missing, 'message')}. It drops messages "
                "when its queue for us is full; Mosquitto's limit is max_queued_messages."
            )
        if repeats := self._ledger.repeats:
            self._report(
                f"Passed over {counted(repeats, 'message')} on {self.name} that a device sent again, with the same "
                "time and content. If such messages are separate events, give keep_repeats=True."
            )
        if overflow := self._overflow:
            self._report(f"Dropped {counted(overflow, 'message')} of QoS 0, which came faster than the feed took them.")

    # The rest runs on the client's own thread.

    def _subscribe(self, is_resumed: bool) -> None:
        from paho.mqtt.subscribeoptions import SubscribeOptions

        if not is_resumed:
            self._inbox.append(None)
        # A retained message would come anew with each subscription.
        options = SubscribeOptions(AT_LEAST_ONCE, retainHandling=SubscribeOptions.RETAIN_DO_NOT_SEND)
        self._connection.client.subscribe(self._topic.topic, options=options)

    def _on_subscribe(self, _client: object, _data: object, _packet: int, reasons: Any, _properties: object) -> None:
        self._refusal = f"{self.name} refuses the subscription: {reasons[0]}." if reasons[0].is_failure else ""
        self._subscribed.set()

    def _on_message(self, _client: object, _data: object, message: Any) -> None:
        if not message.qos and len(self._inbox) >= _MOST_WAITING:
            self._overflow += 1
            return
        name = dict(getattr(message.properties, "UserProperty", [])).get(ID_PROPERTY, "")
        packet = message.mid if message.qos else 0
        self._inbox.append(Message(self._connection.number, packet, message.dup, name, message.topic, message.payload))
        if packet and len(self._inbox) >= self._most_in_flight:
            self._due.set()


def _matched(pattern: str, topic: str) -> str:
    """The levels of a `topic` that the wildcards of a `pattern` stand for."""
    asked, levels = pattern.split("/"), topic.split("/")
    matched = [level for wanted, level in zip(asked, levels, strict=False) if wanted == "+"]
    return "/".join(matched + levels[len(asked) - 1 :] if asked[-1] == "#" else matched)
