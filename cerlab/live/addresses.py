"""Topics and webhooks as users name them. An address may hold a secret, so no message repeats it."""

import re
import ssl
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from cerlab.core.errors import DataError
from cerlab.core.files import FilePath, to_path

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_HIGHEST_PORT = 65_535
_LOOKS_LIKE_ADDRESS = re.compile(r"(?is).*://|\s*(?:mqtts?|https?):|[^/\\]+:[^/\\]+@")
_ADDRESS = re.compile(
    r"(?P<scheme>[a-zA-Z]+)://"
    r"(?:(?P<user>[^:/]*)(?::(?P<password>[^/]*))?@)?"
    r"(?P<host>[\w.-]+|\[[0-9a-fA-F:]+\])(?::(?P<port>[0-9]{1,5}))?"
    r"(?P<path>[/?].*)?"
)
_TOPIC_FILTER = re.compile(r"(?:(?:[^/+#\0]*|\+)/)*(?:[^/+#\0]*|[+#])")
_ESCAPES = "In a password write / as %2F, and in a topic write @ as %40."


class Secret:
    """Text that does not show when it is printed, as a traceback does with the values of variables."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __repr__(self) -> str:
        return "'***'"


class Topic:
    """A topic of an MQTT 5 broker. Where no option is needed, its address alone will do.

    Args:
        address: "mqtt://host/topic", or "mqtts://host/topic" for TLS. It may have a port and a login, as in
            "mqtts://user:password@host:8883/fleet/+/gps". Only a topic that is followed may have wildcards.
        user, password: The login, if the address has none.
        ca_file: The PEM file of the authority that signed the broker's certificate. The default is the system's.
        cert_file, key_file: Your own certificate and its key, if the broker asks for one.
    """

    _shown = "a topic"  # Until its address has been read.

    def __init__(
        self,
        address: "str | Secret",
        *,
        user: str | None = None,
        password: "str | Secret | None" = None,
        ca_file: FilePath | None = None,
        cert_file: FilePath | None = None,
        key_file: FilePath | None = None,
    ) -> None:
        address, password = _hidden(address), None if password is None else _hidden(password)
        parts = _parts(address)
        # An @ further on may end a password with a slash in it, whose beginning would pass for the host.
        if not parts or parts["scheme"].text.lower() not in _PORTS or "@" in parts["path"].text:
            raise DataError(f"A topic's address is mqtt://host/topic, or mqtts://user:***@host:8883/topic. {_ESCAPES}")
        scheme = parts["scheme"].text.lower()
        self.host = parts["host"].text.strip("[]")
        self.port = int(parts["port"].text or _PORTS[scheme])
        self.topic = unquote(parts["path"].text[1:])
        self.user = user or unquote(parts["user"].text) or None
        self.password = password or Secret(unquote(parts["password"].text))
        self._shown = f"{scheme}://{parts['host'].text}:{self.port}/{self.topic}"
        if not self.topic or not _TOPIC_FILTER.fullmatch(self.topic):
            raise DataError(
                f"{self} names no topic. Write one after the host, as in mqtt://host/fleet/gps. A wildcard takes a "
                "whole level, and # only the last."
            )
        if scheme == "mqtt" and (ca_file or cert_file or key_file):
            raise DataError(f"{self} has no TLS, so it needs no certificates. Write mqtts:// for TLS.")
        self.tls = _verifying(ca_file, cert_file, key_file) if scheme == "mqtts" else None

    @property
    def has_wildcards(self) -> bool:
        """Whether it stands for several topics."""
        return "+" in self.topic or "#" in self.topic

    def __repr__(self) -> str:
        return self._shown


class Webhook:
    """An address that takes each message as a POST of JSON. Where no option is needed, the address alone will do.

    Only its host is ever shown, as many services put their token in the path.

    Args:
        address: "https://host/path", or "http://host/path". It may have a login, as in "https://user:password@host/".
        headers: Further headers of each request, such as {"Authorization": "Bearer ..."}.
        ca_file: The PEM file of the authority that signed the server's certificate. By default the usual ones are
            trusted.
    """

    _shown = "a webhook"  # Until its address has been read.

    def __init__(
        self, address: "str | Secret", *, headers: Mapping[str, str] | None = None, ca_file: FilePath | None = None
    ) -> None:
        self.address = address = _hidden(address)
        self.headers = {name: _hidden(value) for name, value in (headers or {}).items()}
        del headers
        parts = _parts(address)
        # As for a topic, "user:123/abc@host" is a login whose password has a slash.
        is_unclear = parts and parts["port"].text and not parts["user"].text and "@" in parts["path"].text
        if not parts or parts["scheme"].text.lower() not in ("http", "https") or is_unclear:
            raise DataError(
                "A webhook's address is https://host/path. In a password write / as %2F, in a path @ as %40."
            )
        if re.search(r"[#?\\]", parts["user"].text + parts["password"].text):
            raise DataError("In the login of a webhook's address, write # as %23, ? as %3F and \\ as %5C.")
        port = parts["port"].text and f":{parts['port'].text}"
        self._shown = f"{parts['scheme'].text.lower()}://{parts['host'].text}{port}"
        self.ca_file = None if ca_file is None else str(to_path(ca_file, "ca_file").absolute())
        if ca_file is not None:
            _verifying(ca_file, None, None)

    def __repr__(self) -> str:
        return self._shown


def concealed(given: object) -> Any:
    """What was `given`, with each address in it as a `Secret`. Call this first, so that no variable holds one bare."""
    if isinstance(given, list | tuple):
        return [concealed(entry) for entry in given]
    if isinstance(given, str | bytes) or hasattr(given, "__fspath__"):
        return Secret(str(given)) if _LOOKS_LIKE_ADDRESS.match(str(given)) else given
    return given


def _hidden(text: object) -> Secret:
    return text if isinstance(text, Secret) else Secret(str(text))


def _parts(address: Secret) -> dict[str, Secret]:
    """The parts of an address, or none if it is not well formed."""
    found = _ADDRESS.fullmatch(address.text.strip())
    if not found or not 0 < int(found["port"] or 1) <= _HIGHEST_PORT:
        return {}
    return {name: Secret(text) for name, text in found.groupdict("").items()}


def _verifying(ca_file: FilePath | None, cert_file: FilePath | None, key_file: FilePath | None) -> ssl.SSLContext:
    """Settings for TLS that check the other side's certificate and its name."""
    authority, own, key = (None if file is None else to_path(file) for file in (ca_file, cert_file, key_file))
    try:
        context = ssl.create_default_context(cafile=authority)
        if own is not None:
            context.load_cert_chain(own, key, password="")  # Without a password, OpenSSL would ask at the terminal.
    except OSError as error:
        files = ", ".join(str(file) for file in (authority, own, key) if file)
        raise DataError(f"Cannot use the certificates in {files}: {error.strerror}.") from None
    return context
