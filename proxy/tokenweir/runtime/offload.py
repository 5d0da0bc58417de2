"""Threads and side processes for work that would stall the event loop. No team can take them all."""

import asyncio
import secrets
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from tokenweir.catalog import Model
from tokenweir.counting.counters import Counters
from tokenweir.errors import Refusal
from tokenweir.runtime.side_process import SideProcess
from tokenweir.runtime.tasks import Tasks

_T = TypeVar("_T")

_THREADS = 4
_PROCESSES = 3
_SLOTS_PER_TEAM = 2  # of each kind


class Offload:
    """Runs a team's slow work off the event loop. Work that has begun ends, even if its caller leaves."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(_THREADS, "tokenweir-count")
        hash_seed = 1 + secrets.randbelow(2**32 - 1)
        self._processes = [SideProcess(hash_seed) for _ in range(_PROCESSES)]
        # Last in, first out: the process that was used last has the warmest count cache.
        self._idle = asyncio.LifoQueue[SideProcess]()
        for process in self._processes:
            self._idle.put_nowait(process)
        self._slots = WeakValueDictionary[tuple[str, str], asyncio.Semaphore]()
        self._tasks = Tasks()
        self._loading: dict[str | None, asyncio.Task[object]] = {}

    async def in_thread(self, team: str, work: Callable[[], _T]) -> _T:
        """Runs work that releases the interpreter lock, as counting does."""

        async def run() -> _T:
            return await asyncio.get_running_loop().run_in_executor(self._threads, work)

        return await self._in_slot(team, "thread", run)

    async def in_process(self, team: str, work: Callable[[], _T]) -> _T:
        """Runs work that holds the lock, as parsing does. Raises Refusal if the process dies."""
        return await self.with_process(team, lambda process: process.run(work))

    async def with_process(
        self, team: str, use: Callable[[SideProcess], Coroutine[Any, Any, _T | Refusal]]
    ) -> _T:
        """Lends an idle side process to `use`, and raises the refusal that it returns, if any."""

        async def borrow() -> _T | Refusal:
            process = await self._idle.get()
            try:
                return await use(process)
            finally:
                self._idle.put_nowait(process)

        answer = await self._in_slot(team, "process", borrow)
        if isinstance(answer, Refusal):
            raise answer
        return answer

    async def load_tokenizer(self, counters: Counters, model: Model) -> None:
        """Loads a model's tokenizer. All who wait for it share one thread, apart from those that count."""
        task = self._loading.get(model.tokenizer)
        if task is None or task.done():
            task = self._tasks.spawn(asyncio.to_thread(counters.counter, model))
            self._loading[model.tokenizer] = task
        await asyncio.shield(task)

    async def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        await self._tasks.finish(0)
        for process in self._processes:
            await process.stop()

    async def _in_slot(self, team: str, kind: str, work: Callable[[], Coroutine[Any, Any, _T]]) -> _T:
        slots = self._slots.setdefault((team, kind), asyncio.Semaphore(_SLOTS_PER_TEAM))
        await slots.acquire()
        task = self._tasks.spawn(work())
        task.add_done_callback(lambda _: slots.release())
        return await asyncio.shield(task)
