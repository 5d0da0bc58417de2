"""Keeps one process's price lists up to date, under `prices.refresh`."""

import asyncio
import functools
import hashlib
import logging
import pickle
import time

import aiohttp
from genai_prices.types import Provider

from tokenweir.catalog import Catalog
from tokenweir.catalog.fetched_lists import read_price_lists
from tokenweir.config.addresses import is_loopback_url
from tokenweir.config.prices import PriceSettings
from tokenweir.errors import Refusal
from tokenweir.runtime.side_process import SideProcess
from tokenweir.runtime.tasks import Tasks
from tokenweir.samples import Sample

logger = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 60
_RETRY_SECONDS = 300
_MAX_BYTES = 32 * 1024 * 1024


class _Unusable(Exception):
    """Says why the list that was fetched cannot be used."""


class PriceRefresh:
    """Fetches the lists in the background, and hands each good edition to the catalogue."""

    def __init__(self) -> None:
        self._providers: list[Provider] = []
        self._digest = b""  # of the last body that was read
        self._fault: str | None = None  # why that one could not be used
        self._failures = 0
        self._loaded_at = 0.0
        self._tasks = Tasks()
        self._fetching: asyncio.Task[None] | None = None

    def configure(self, settings: PriceSettings, catalog: Catalog) -> None:
        """The catalogue gets the last good lists at once, in case their server is down just now."""
        if self._fetching:
            self._fetching.cancel()
            self._fetching = None
        if settings.refresh:
            if self._providers:
                catalog.use_price_lists(self._providers)
            self._fetching = self._tasks.spawn(self._keep_fetching(settings.url, settings.refresh, catalog))

    async def close(self) -> None:
        await self._tasks.finish(0)

    def samples(self) -> tuple[Sample, ...]:
        if not self._fetching:
            return ()
        return (
            Sample("price_refresh_failures", "Price lists that failed to load or validate", self._failures),
            Sample(
                "price_refresh_timestamp_seconds",
                "When the price list last loaded; 0 until it has",
                self._loaded_at,
                "min",
            ),
        )

    async def _keep_fetching(self, url: str, interval_seconds: float, catalog: Catalog) -> None:
        while True:
            try:
                await self._refresh(url, catalog)
            except _Unusable as cause:
                self._failures += 1
                logger.warning("The price list at prices.url was not loaded, so the old one stays: %s", cause)
                await asyncio.sleep(min(interval_seconds, _RETRY_SECONDS))
            else:
                self._loaded_at = time.time()
                await asyncio.sleep(interval_seconds)

    async def _refresh(self, url: str, catalog: Catalog) -> None:
        body = await _download(url)
        if (digest := hashlib.sha256(body).digest()) != self._digest:
            answer = await _read_in_process(body)
            if not isinstance(answer, str):
                self._providers = await _unpickled(answer)
                catalog.use_price_lists(self._providers)
            self._digest, self._fault = digest, answer if isinstance(answer, str) else None
        if self._fault:
            raise _Unusable(self._fault[:300])


async def _download(url: str) -> bytes:
    """No message quotes the URL, which may hold a token."""
    timeout, body = aiohttp.ClientTimeout(total=_TIMEOUT_SECONDS), bytearray()
    try:
        async with (
            aiohttp.ClientSession(timeout=timeout, trust_env=not is_loopback_url(url)) as session,
            session.get(url) as reply,
        ):
            if reply.status != 200:
                raise _Unusable(f"its server answered {reply.status}")
            async for chunk in reply.content.iter_any():
                body += chunk
                if len(body) > _MAX_BYTES:
                    raise _Unusable(f"it is larger than {_MAX_BYTES // 1024**2} MB")
    except (aiohttp.ClientError, TimeoutError) as error:
        raise _Unusable(f"it could not be fetched ({type(error).__name__})") from None
    return bytes(body)


async def _read_in_process(body: bytes) -> list[bytes] | str:
    """Parsing holds the interpreter lock, so a process is started for it alone."""
    process = SideProcess(hash_seed=0)
    try:
        answer = await process.run(functools.partial(read_price_lists, body))
    except OSError as error:
        raise _Unusable(f"no process could be started to read it ({error.strerror})") from None
    finally:
        await process.stop()
    if isinstance(answer, Refusal):
        raise _Unusable("the process that read it ended")
    return answer


async def _unpickled(lists: list[bytes]) -> list[Provider]:
    """Lets calls go on between one list and the next."""
    providers = []
    for pickled in lists:
        providers.append(pickle.loads(pickled))
        await asyncio.sleep(0)
    return providers
