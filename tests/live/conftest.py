import json
import ssl
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from shutil import which

import pytest

import cerlab
from cerlab import live
from tests.needs import need


@pytest.fixture(autouse=True)
def no_follower_stays():
    yield
    for follower in live.followers():
        with suppress(cerlab.CerlabError, cerlab.CerlabWarning):
            follower.stop()


@pytest.fixture
def mosquitto():
    """Starts a broker on loopback with further settings."""
    need(live.find_mosquitto(), "the program mosquitto")
    brokers = []

    def start(settings=""):
        # Run by root, Mosquitto would become a user who cannot read the test's files. Others ignore this line.
        brokers.append(live.LocalBroker(f"user root\n{settings}"))
        return brokers[-1]

    yield start
    for broker in brokers:
        broker.stop()


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """The files of a self-signed certificate for 127.0.0.1, and of its key."""
    need(which("openssl"), "the program openssl")
    folder = tmp_path_factory.mktemp("tls")
    files = folder / "certificate.pem", folder / "key.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", files[0], "-keyout", files[1]]
    subprocess.run([*command.split(), *names], check=True, capture_output=True)
    return files


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        body, server = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server
        status = server.status
        server.requests.append((self.path, dict(self.headers)))
        if status == 200:
            server.received.append(body)
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def webhook():
    """Starts a server on loopback. It answers with its `status`, and keeps what it has `received`."""
    servers = []

    def start(status=200, certificate=None):
        server = HTTPServer(("127.0.0.1", 0), Hook)
        server.status, server.received, server.requests = status, [], []
        server.address = f"{'https' if certificate else 'http'}://127.0.0.1:{server.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
