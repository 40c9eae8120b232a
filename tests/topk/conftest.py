import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pytest
import sqlalchemy as sa

from tests.needs import need


@pytest.fixture(scope="session")
def postgres_server():
    """The URL of a throwaway PostgreSQL server on loopback, which asks for a password."""
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    need(initdb and find_spec("psycopg"), "PostgreSQL and the psycopg driver")
    # PostgreSQL refuses to run as root, and another user cannot enter pytest's own temporary folder.
    user = "nobody" if os.name == "posix" and os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder, socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port, password = free.getsockname()[1], secrets.token_hex(8)
        Path(folder, "password").write_text(password)
        if user:
            shutil.chown(folder, user)
            shutil.chown(Path(folder, "password"), user)

        def run(program, *arguments):
            command = [Path(initdb).resolve().with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "cerlab", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "-N")
        free.close()
        options = f"-h 127.0.0.1 -p {port} -c unix_socket_directories= -c fsync=off"
        run("pg_ctl", "-l", "log", "-o", options, "-w", "start")
        try:
            yield sa.make_url(f"postgresql+psycopg://cerlab:{password}@127.0.0.1:{port}/postgres")
        finally:
            run("pg_ctl", "-m", "immediate", "-w", "stop")


@pytest.fixture
def postgres(postgres_server):
    """A new, empty database on that server, as users write its URL."""
    name = f"test_{secrets.token_hex(4)}"
    with sa.create_engine(postgres_server, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool).connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
    return postgres_server.set(drivername="postgresql", database=name).render_as_string(hide_password=False)


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path):
    return f"sqlite:///{tmp_path / 'catalog.db'}" if request.param == "sqlite" else request.getfixturevalue("postgres")
