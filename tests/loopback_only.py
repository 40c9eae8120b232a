"""Keeps the Python that runs this off the network. The kernels of the browser tests run it as they start."""

import os
import sys
from pathlib import Path


def is_loopback(host):
    return host in (None, "", "localhost", "127.0.0.1", "::1", b"localhost", b"127.0.0.1")


def refuse_other_hosts(event, arguments):
    """An audit hook, which Python calls before it looks a name up or sends anything."""
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto", "socket.sendmsg") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if not is_loopback(host):
        with Path(os.environ["CERLAB_REFUSED"]).open("a") as log:  # The caller may well swallow the error.
            print(host, file=log)
        raise OSError(f"Tests talk to loopback only, and not to {host}.")


if __name__ == "__main__":
    sys.addaudithook(refuse_other_hosts)
