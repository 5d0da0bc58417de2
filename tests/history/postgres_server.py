"""A real PostgreSQL server on loopback."""

import contextlib
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
import psycopg

from tests.support.programs import free_port, require_program

# PostgreSQL refuses to run as root.
_USER = {"user": "nobody"} if os.geteuid() == 0 else {}


def _program(name):
    """Debian keeps the server's programs off the PATH."""
    return max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=None) or require_program(name)


class Postgres:
    """One server. `new_database` gives the URL of an empty database on it."""

    def __init__(self, folder, settings):
        self.port = free_port()
        self.process = None
        self._folder = folder
        self._numbers = itertools.count()
        settings = {"listen_addresses": "127.0.0.1", "unix_socket_directories": "", **settings}
        self._options = [f"--port={self.port}", *(f"--{name}={value}" for name, value in settings.items())]

    def url(self):
        return f"postgresql://tokenweir@127.0.0.1:{self.port}/postgres"

    def new_database(self):
        """A schema stands in for it, since a database is hundreds of files to copy and delete."""
        name = f"history_{next(self._numbers)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE SCHEMA {name}")
        return f"{self.url()}?options=-csearch_path%3D{name}"

    def start(self):
        log_path = self._folder / "postgres.log"
        with log_path.open("ab") as log:
            command = [_program("postgres"), "-D", self._folder / "data", *self._options]
            self.process = subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log, **_USER)
        deadline = time.monotonic() + 60
        while True:
            with contextlib.suppress(psycopg.OperationalError), psycopg.connect(self.url()):
                return
            assert self.process.poll() is None, log_path.read_text()
            assert time.monotonic() < deadline, log_path.read_text()
            time.sleep(0.05)

    def crash(self):
        """Ends every connection at once, with no checkpoint. The next start recovers from the log."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def processes(self):
        server = psutil.Process(self.process.pid)
        return [server, *server.children()]


@contextlib.contextmanager
def postgres_server(**settings):
    """Its folder is not under pytest's, which only its owner may enter."""
    with tempfile.TemporaryDirectory(prefix="tokenweir-postgres-") as name:
        folder = Path(name)
        if _USER:
            shutil.chown(folder, **_USER)
        options = ["--username=tokenweir", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]
        command = [_program("initdb"), "-D", folder / "data", *options]
        subprocess.run(command, cwd=folder, check=True, capture_output=True, **_USER)
        server = Postgres(folder, settings)
        try:
            server.start()
            yield server
        finally:
            if server.process:
                server.crash()
