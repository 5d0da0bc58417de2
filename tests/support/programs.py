"""Real programs for tests: finding them, and running one on a loopback port."""

import contextlib
import io
import itertools
import os
import shutil
import socket
import subprocess
import tarfile
import time
import urllib.request
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TOOLS = Path(os.environ.get("TOKENWEIR_TOOLS", ROOT / ".tools"))
# Each of pytest-xdist's workers has ports of its own.
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_OWN_PORTS = range(20_000 + _WORKER, 32_000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")))
_PORTS = itertools.islice(itertools.cycle(_OWN_PORTS), os.getpid() * 97 % len(_OWN_PORTS), None)


def missing(what):
    """Skip with a plain notice, except in CI, where everything must be there."""
    notice = f"{what} is missing; .ci/install-tools installs it"
    if os.environ.get("CI"):
        pytest.fail(notice)
    pytest.skip(notice)


def require_program(name):
    return shutil.which(name) or shutil.which(name, path=TOOLS / "env" / "bin") or missing(name)


def environment_at(commit, folder):
    """The environment in which `python -m tokenweir` runs the code of an earlier commit."""
    archive = subprocess.run(["git", "archive", commit, "proxy"], cwd=ROOT, check=True, capture_output=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder / commit, filter="data")
    return os.environ | {"PYTHONPATH": str(folder / commit / "proxy")}


def free_port():
    """Below the range for outgoing connections, one of which could take it before it is used."""
    while True:
        port = next(_PORTS)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


@contextlib.contextmanager
def running(command, ready_url, log_path, **options):
    """Run a server until the block ends, and wait first for `ready_url` to answer 200."""
    with Path(log_path).open("ab") as log:
        process = subprocess.Popen([str(word) for word in command], stdout=log, stderr=log, **options)
    try:
        deadline = time.monotonic() + 120
        while not _answers(ready_url):
            assert process.poll() is None, Path(log_path).read_text()
            assert time.monotonic() < deadline, Path(log_path).read_text()
            time.sleep(0.05)
        yield process
    finally:
        process.terminate()
        try:
            process.wait(15)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def _answers(url):
    try:
        with urllib.request.urlopen(url, timeout=2):
            return True
    except OSError:
        return False
