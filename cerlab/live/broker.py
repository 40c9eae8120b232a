"""A broker on this machine, for trying things out."""

import shutil
import socket
import subprocess
import tempfile
import time
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Self

from cerlab.core.errors import DataError

_LOOPBACK = "127.0.0.1"
_PATIENCE_S = 10
_GLANCE_S = 0.02


def find_mosquitto() -> str | None:
    """The path of the program `mosquitto`.

    Returns:
        The path, or None if it is not installed.
    """
    return shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin:/usr/local/sbin:/opt/homebrew/sbin")


class LocalBroker:
    """Runs Mosquitto on a free port that only this machine can reach, until `stop` or the end of the process.

    Args:
        settings: Further lines for its configuration file.

    Attributes:
        address: "mqtt://127.0.0.1:" and its port. Add a topic to it, as in `f"{broker.address}/fleet"`.
        process: The running program.
    """

    def __init__(self, settings: str = "") -> None:
        with socket.create_server((_LOOPBACK, 0)) as probe:
            self.port: int = probe.getsockname()[1]
        self.address = f"mqtt://{_LOOPBACK}:{self.port}"
        self._settings = f"listener {self.port} {_LOOPBACK}\nallow_anonymous true\nlog_type error\n{settings}\n"
        self.start()

    def start(self) -> None:
        """Starts it again after `stop`, on the same port."""
        program = find_mosquitto()
        if program is None:
            raise DataError("The program mosquitto is not installed. Get it from your system's package manager.")
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as log:
            settings = Path(folder, "mosquitto.conf")
            settings.write_text(self._settings, encoding="utf-8")
            # In a session of its own, it is spared by a notebook's Stop button.
            self.process = subprocess.Popen([program, "-c", settings], stdout=log, stderr=log, start_new_session=True)
            self._end = weakref.finalize(self, _end, self.process)
            if not self._comes_up():
                self.stop()
                log.seek(0)
                raise DataError(f"mosquitto does not start: {log.read().decode(errors='replace').strip()}")

    def _comes_up(self) -> bool:
        began = time.monotonic()
        while self.process.poll() is None and time.monotonic() - began < _PATIENCE_S:
            with suppress(OSError), socket.create_connection((_LOOPBACK, self.port)):
                return True
            time.sleep(_GLANCE_S)
        return False

    def stop(self) -> None:
        """Ends the program."""
        self._end()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        return f"LocalBroker({self.address})"


def _end(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    process.wait()
