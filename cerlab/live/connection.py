"""A connection to an MQTT broker, which is made again whenever it breaks."""

import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from cerlab.core.errors import DataError
from cerlab.live.addresses import Topic

if TYPE_CHECKING:
    from paho.mqtt.client import Client
    from paho.mqtt.properties import Properties

PATIENCE_S = 10  # How long a broker may take to answer.
AT_LEAST_ONCE = 1  # MQTT's quality of service in which the receiver acknowledges each message.
ID_PROPERTY = "cerlab-id"  # The user property in which we number what we publish, as "<run>-<number>".
_KEEPALIVE_S = 30
_LONGEST_PAUSE_S = 8  # Between attempts to connect. It is short, as the broker's queue fills meanwhile.


class UnreachableError(DataError):
    """The other side does not answer, which may pass."""


def properties(packet: str, **values: Any) -> "Properties":
    """The MQTT 5 properties of a kind of `packet`, such as "CONNECT"."""
    from paho.mqtt.packettypes import PacketTypes
    from paho.mqtt.properties import Properties

    made = Properties(getattr(PacketTypes, packet))
    for name, value in values.items():
        setattr(made, name, value)
    return made


def _new_client(topic: Topic, name: str = "") -> "Client":
    """A client for the `topic`'s broker that acknowledges nothing by itself."""
    try:
        from paho.mqtt.client import Client
        from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
    except ImportError:
        raise DataError("MQTT needs the package paho-mqtt. Install it with: pip install paho-mqtt") from None
    client = Client(CallbackAPIVersion.VERSION2, name, protocol=MQTTProtocolVersion.MQTTv5, manual_ack=True)
    if topic.user is not None or topic.password.text:
        client.username_pw_set(topic.user or "", topic.password.text or None)
    if topic.tls is not None:
        client.tls_set_context(topic.tls)
    client.reconnect_delay_set(1, _LONGEST_PAUSE_S)
    return client


class Connection:
    """Keeps a `client` connected to the broker of a `topic`. `trouble` says why it is not, or is empty.

    With a `name`, the broker keeps a session, which has the given properties. `on_connected` is told each time whether
    the broker still had it. `number` tells one connection from the next, and changes only under the `lock`.
    """

    def __init__(self, topic: Topic, name: str = "", **session: int) -> None:
        self.topic, self.client = topic, _new_client(topic, name)
        self.trouble = f"There is no connection to {topic} yet."
        self.number, self.lock = 0, threading.Lock()
        self.on_connected: Callable[[bool], None] = lambda is_resumed: None
        self._settings: dict[str, Any] = {"host": topic.host, "port": topic.port, "keepalive": _KEEPALIVE_S}
        self._settings |= {"clean_start": not name, "properties": properties("CONNECT", **session)}
        self._answered = threading.Event()
        self._refusal = ""
        self.client.on_connect = self._on_connect
        self.client.on_disconnect = self._on_disconnect

    def open(self) -> None:
        """Connects, or raises."""
        topic = self.topic
        try:
            self.client.connect(**self._settings)
        except ssl.SSLCertVerificationError as error:
            raise DataError(
                f"The certificate of {topic} is not trusted: {error.verify_message.rstrip('.')}. If an authority of "
                "your own signed it, give cerlab.live.Topic(address, ca_file=...)."
            ) from None
        except (OSError, UnicodeError) as error:
            self.trouble = f"Cannot reach {topic}: {getattr(error, 'strerror', None) or error}."
            raise UnreachableError(self.trouble) from None
        self.client.loop_start()
        self._answered.wait(PATIENCE_S)
        if self.trouble:
            self.close()
            raise DataError(self._refusal) if self._refusal else UnreachableError(_about_silence(topic))

    def keep_trying(self) -> None:
        """Goes on connecting in the background, after `open` has failed."""
        self.client.connect_async(**self._settings)
        self.client.loop_start()

    def close(self, **session: int) -> None:
        """Says goodbye, with last properties of the `session`."""
        self.client.disconnect(properties=properties("DISCONNECT", **session))
        with suppress(AttributeError):  # paho raises that if its thread ends just as it is about to be joined.
            self.client.loop_stop()

    def _on_connect(self, _client: object, _data: object, flags: Any, reason: Any, _properties: object) -> None:
        self._refusal = f"{self.topic} refuses the connection: {reason}." if reason.is_failure else ""
        self.trouble = self._refusal
        if not reason.is_failure:
            self.on_connected(flags.session_present)
        self._answered.set()

    def _on_disconnect(self, *_: object) -> None:
        with self.lock:
            self.number += 1
        self.trouble = self._refusal or f"The connection to {self.topic} is lost. It is being made again."
        self._answered.set()


def _about_silence(topic: Topic) -> str:
    return (
        f"{topic} does not answer as an MQTT 5 broker. Check the port, whether it needs mqtts://, and your certificate."
    )
