"""The ways to send lines of JSON: to a topic, a webhook, a file or a function."""

import json
import os
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias

from cerlab.core.errors import DataError, SinkError
from cerlab.core.feeds import FileSink
from cerlab.core.files import FilePath, to_path
from cerlab.live.addresses import Secret, Topic, Webhook
from cerlab.live.connection import AT_LEAST_ONCE, ID_PROPERTY, PATIENCE_S, Connection, properties

_GLANCE_S = 0.2  # How often a sender that waits for the broker looks whether the connection still stands.

Destination: TypeAlias = FilePath | Topic | Webhook | Callable[[dict[str, Any]], object]


class Letter(NamedTuple):
    """A JSON object as `text`, and an `id` by which its receiver can tell that it comes again."""

    id: str
    text: str


class Sender(Protocol):
    """`name` holds no secret. It takes `most` letters at once."""

    name: str
    most: int

    def send(self, letters: Sequence[Letter]) -> None:
        """The letters have arrived when this returns. If it raises, some of them may have."""

    def close(self) -> None:
        """Lets go of any connection."""


def sender_to(destination: object) -> Sender:
    """The sender for a `Destination` that has been `concealed`."""
    if isinstance(destination, Secret):
        is_web = destination.text.lstrip().lower().startswith("http")
        destination = Webhook(destination) if is_web else Topic(destination)
    if isinstance(destination, Topic):
        return TopicSender(destination)
    if isinstance(destination, Webhook):
        return WebhookSender(destination)
    if isinstance(destination, str | os.PathLike):
        return FileSender(to_path(destination).absolute())
    if callable(destination):
        return FunctionSender(destination)
    raise DataError(f"to= takes a topic, a webhook, a file or a function, not {type(destination).__name__}.")


class TopicSender:
    """Publishes a message for each letter, with the id as a property."""

    most = 1_000

    def __init__(self, topic: Topic) -> None:
        if topic.has_wildcards:
            raise DataError(f"Nothing can be sent to {topic}, which has a wildcard.")
        self.name, self._topic = repr(topic), topic
        self._connection: Connection | None = None
        self._answers: list[Any] = []
        self._answered = threading.Condition()

    def send(self, letters: Sequence[Letter]) -> None:
        """Each attempt after a failure has a new connection, so that the client sends nothing again by itself."""
        try:
            self._publish(self._connected(), letters)
        except BaseException:
            self.close()
            raise

    def _connected(self) -> Connection:
        if self._connection is None:
            self._connection = Connection(self._topic)
            self._connection.client.on_publish = self._on_publish
            self._connection.open()
        return self._connection

    def _publish(self, connection: Connection, letters: Sequence[Letter]) -> None:
        self._answers, number = [], connection.number
        for letter in letters:
            named = properties("PUBLISH", UserProperty=(ID_PROPERTY, letter.id))
            connection.client.publish(self._topic.topic, letter.text, AT_LEAST_ONCE, properties=named)
        silence = 0.0
        with self._answered:
            while len(self._answers) < len(letters):
                silence = 0 if self._answered.wait(_GLANCE_S) else silence + _GLANCE_S
                if connection.trouble or connection.number != number or silence > PATIENCE_S:
                    raise SinkError(f"The connection to {self.name} is lost.")
        if refusal := next((answer for answer in self._answers if answer.is_failure), None):
            raise SinkError(f"{self.name} refuses a message: {refusal}.")

    def _on_publish(self, _client: object, _data: object, _packet: int, answer: Any, _properties: object) -> None:
        with self._answered:
            self._answers.append(answer)
            self._answered.notify()

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            connection.close()


class WebhookSender:
    """Posts each letter, with the id as its `Idempotency-Key`."""

    most = 1

    def __init__(self, webhook: Webhook) -> None:
        import requests

        self.name, self._webhook, self._session = repr(webhook), webhook, requests.Session()

    def send(self, letters: Sequence[Letter]) -> None:
        for letter in letters:
            if problem := self._post(letter):
                raise SinkError(f"The webhook at {self.name} {problem}.")

    def _post(self, letter: Letter) -> str:
        """What went wrong, in our own words, since those of `requests` repeat the address."""
        import requests

        webhook = self._webhook
        headers = {"Content-Type": "application/json", "Idempotency-Key": letter.id}
        try:
            with self._session.post(
                webhook.address.text.strip(),
                letter.text.encode(),
                headers=headers | {name: value.text for name, value in webhook.headers.items()},
                verify=webhook.ca_file or True,
                timeout=PATIENCE_S,
                allow_redirects=False,  # A redirect would turn the POST into a GET, or take it to another host.
            ) as answer:
                return "" if 200 <= answer.status_code < 300 else f"answers with status {answer.status_code}"
        except requests.exceptions.SSLError:
            return "has no certificate that is trusted. For an authority of your own, give Webhook(ca_file=...)"
        except (OSError, ValueError) as error:
            return f"cannot be reached ({type(error).__name__})"

    def close(self) -> None:
        self._session.close()


class FileSender:
    """Appends a line for each letter."""

    most = 10_000

    def __init__(self, path: Path) -> None:
        self.name, self._file = str(path), FileSink(path, None)

    def send(self, letters: Sequence[Letter]) -> None:
        self._file.write("".join(f"{letter.text}\n" for letter in letters))

    def close(self) -> None:
        """The file is open only while it is written."""


class FunctionSender:
    """Calls a function with each letter as a dict."""

    most = 1

    def __init__(self, function: Callable[[dict[str, Any]], object]) -> None:
        self.name, self._function = f"the function {getattr(function, '__name__', type(function).__name__)}", function

    def send(self, letters: Sequence[Letter]) -> None:
        for letter in letters:
            try:
                self._function(json.loads(letter.text))
            except Exception as error:
                raise SinkError(f"Sending fails in {self.name}, with {type(error).__name__}: {error}") from error

    def close(self) -> None:
        """There is nothing to close."""
