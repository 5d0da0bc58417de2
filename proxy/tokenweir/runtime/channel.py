"""A child process of our own, and the pickled messages that pass between it and its parent.

`multiprocessing` would re-import the program that mounts the proxy, and its pipes block the loop.
"""

import asyncio
import contextlib
import os
import pickle
import signal
import socket
import subprocess
import sys
from types import SimpleNamespace
from typing import Any

_LENGTH_BYTES = 8


class Channel:
    """One end of the socket between a parent and its child."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    @classmethod
    async def over(cls, end: socket.socket) -> "Channel":
        return cls(*await asyncio.open_connection(sock=end, limit=1024 * 1024))

    @classmethod
    async def to_parent(cls) -> "Channel":
        # systemd signals every process of a service. A child ends on its parent's word, or with its parent.
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)
        return await cls.over(socket.socket(fileno=int(sys.argv[1])))

    @property
    def unsent_bytes(self) -> int:
        return self._writer.transport.get_write_buffer_size()

    def send(self, message: object) -> None:
        if not self._writer.is_closing():
            pieces: list[bytes] = []  # unlike `dumps`, this does not copy a large body
            pickle.dump(message, SimpleNamespace(write=pieces.append))
            self._writer.writelines((sum(map(len, pieces)).to_bytes(_LENGTH_BYTES), *pieces))

    async def receive(self) -> Any:
        """Raises EOFError once the other side is gone."""
        try:
            length = int.from_bytes(await self._reader.readexactly(_LENGTH_BYTES))
            return pickle.loads(await self._reader.readexactly(length))
        except ConnectionError:
            raise EOFError from None

    async def close(self) -> None:
        """Send what is buffered, then hang up."""
        self._writer.close()
        with contextlib.suppress(ConnectionError):
            await self._writer.wait_closed()


async def start_child(module: str, hash_seed: int | None = None) -> tuple[subprocess.Popen[bytes], Channel]:
    """Run the module's `main`. uvloop would fork for this, and stop the loop for 100 ms."""
    ours, theirs = socket.socketpair()
    with theirs:
        process = await asyncio.to_thread(
            lambda: subprocess.Popen(
                # -P keeps the working directory off the import path.
                (sys.executable, "-P", "-c", f"from {module} import main; main()", str(theirs.fileno())),
                stdin=subprocess.DEVNULL,
                env=None if hash_seed is None else os.environ | {"PYTHONHASHSEED": str(hash_seed)},
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C goes to the parent, which ends its children in good order
            )
        )
    return process, await Channel.over(ours)
