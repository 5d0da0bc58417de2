"""What all calls of one process share, from start-up to shutdown."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

from tokenweir.auth.authenticator import Authenticator
from tokenweir.auth.issued_keys import IssuedKeys
from tokenweir.budgets.lapses import Lapse
from tokenweir.budgets.service import Budgets
from tokenweir.config import Config
from tokenweir.conversations.memory import ConversationMemory
from tokenweir.counting.counters import Counters
from tokenweir.errors import Code, Refusal
from tokenweir.planning.plan import Quirks
from tokenweir.planning.planner import Planner
from tokenweir.planning.targets import Router
from tokenweir.runtime.offload import Offload
from tokenweir.runtime.tasks import Tasks
from tokenweir.server.optional_services import OptionalServices
from tokenweir.server.recent import Recent
from tokenweir.server.reply_memory import ReplyMemory
from tokenweir.server.request_body import RequestBodies
from tokenweir.store.owners import Owners
from tokenweir.telemetry.lapses import record_of_lapse
from tokenweir.telemetry.metrics import Load
from tokenweir.telemetry.record import CallRecord
from tokenweir.telemetry.sinks import RecordBatcher
from tokenweir.upstreams.client import UpstreamClient
from tokenweir.upstreams.connections import Connections
from tokenweir.upstreams.discovery import discover_windows
from tokenweir.upstreams.health import TargetHealth

_REFRESH_SECONDS = 30


@dataclass(frozen=True, slots=True)
class Setup:
    """All that follows from one configuration. A call keeps the one that it began with."""

    config: Config
    planner: Planner
    issued_keys: IssuedKeys
    authenticator: Authenticator
    clients: dict[str, UpstreamClient]

    @property
    def router(self) -> Router:
        return self.planner.router

    def client(self, upstream: str | None) -> UpstreamClient:
        if upstream is None:
            message = "No upstream is configured for this API. The operator can add one under `upstreams`."
            raise Refusal(Code.ROUTE_NOT_ALLOWED, message)
        return self.clients[upstream]


class Gateway:
    """The budgets, connections, memory and background work that one process's calls share."""

    setup: Setup  # from `start` on

    def __init__(self, config: Config, write_records: Callable[[list[CallRecord]], None]) -> None:
        self._first_config = config
        self.clock: Callable[[], float] = time.time
        self.budgets = Budgets(config)
        self.records = RecordBatcher(write_records)
        self.request_bodies = RequestBodies()
        self.reply_memory = ReplyMemory()
        self.owners = Owners(self.budgets.store)
        self.health = TargetHealth()
        self.response_sizes = Recent[int](100_000)  # the tokens behind each `previous_response_id`
        self.conversations = ConversationMemory()
        self.quirks = Recent[Quirks](4096)
        self.offload = Offload()
        self.calls = Tasks()
        self.streams_in_flight = 0
        self.is_draining = False
        self.services = OptionalServices()
        self._background = Tasks()

    async def start(self) -> None:
        """Raises ConfigError for a store or a certificate that can never work."""
        await self.budgets.start()
        self._connections = Connections()
        try:
            self.setup = await self._prepare(self._first_config, None)
        except BaseException:
            await self.close()
            raise
        self.budgets.lapses.listener = self._record_lapses
        self.services.configure(self)
        await self._refresh_upstreams()
        self._background.spawn(self._keep_refreshing())

    async def reconfigure(self, config: Config) -> None:
        """Raises ConfigError, and leaves the old configuration in force, if the new one cannot be used."""
        same_limits = config.limits == self.setup.config.limits
        old = self.setup
        self.setup = await self._prepare(config, old.planner.counters if same_limits else None)
        # Windows are kept in case a server is down just now. A reload forgets what replies have taught.
        for (upstream, name), learned in old.planner.catalog.learned.items():
            if upstream in config.upstreams and learned.context_window:
                self.setup.planner.catalog.learn_window(upstream, name, learned.context_window)
        self.budgets.reconfigure(config)
        self.services.configure(self)
        await self._refresh_upstreams()

    async def close(self) -> None:
        await self.calls.finish(0)
        await self._background.finish(0)
        await self.services.close()
        self.records.flush()
        await self.budgets.close()
        await self.offload.close()
        await self._connections.close()

    def load(self) -> Load:
        store = self.budgets.store
        return Load(
            self.streams_in_flight,
            self.budgets.admission.waiting_calls,
            store.spool.charges,
            store.is_wholly_up,
            failing_targets=frozenset((target.upstream, target.entry) for target in self.health.failing),
            samples=self.services.samples(),
            some_shards_up=store.is_up,
        )

    def release(self, call: object, team: str) -> None:
        """Gives back all that a finished call still has of what is shared."""
        self.release_memory(call, team)
        self.health.end(call)
        self.budgets.request_rate.release(call, team)

    def release_memory(self, call: object, team: str) -> None:
        """Gives back a call's share of the bytes in flight."""
        self.request_bodies.release(call, team)
        self.reply_memory.release(call, team)

    def _record_lapses(self, lapses: list[Lapse]) -> None:
        for lapse in lapses:
            self.records.add(record_of_lapse(lapse, self.setup.config))

    async def _prepare(self, config: Config, counters: Counters | None) -> Setup:
        planner = await asyncio.to_thread(_load_planner, config, counters)
        clients = {
            name: UpstreamClient(name, upstream, planner.catalog.provider(name), self._connections)
            for name, upstream in config.upstreams.items()
        }
        issued_keys = IssuedKeys(self.budgets.keys, config)
        authenticator = Authenticator(config, issued_keys, self.services.renew_sign_in(config))
        return Setup(config, planner, issued_keys, authenticator, clients)

    async def _refresh_upstreams(self) -> None:
        if self.services.sign_in:
            self.services.sign_in.keys.refresh_if_stale()
        for client in self.setup.clients.values():
            client.refresh_credentials()
        await self._discover_windows()

    async def _discover_windows(self) -> None:
        catalog = self.setup.planner.catalog
        self_hosted = [
            client
            for name, client in self.setup.clients.items()
            if client.settings.discover_window
            and client.settings.api == "openai"
            and not catalog.provider(name)
        ]
        answers = await asyncio.gather(*map(discover_windows, self_hosted))
        for client, windows in zip(self_hosted, answers, strict=True):
            for model_name, tokens in windows.items():
                catalog.learn_window(client.name, model_name, tokens)

    async def _keep_refreshing(self) -> None:
        """Tokens expire, and a server may start after the proxy or restart with another window."""
        while True:
            await asyncio.sleep(_REFRESH_SECONDS)
            await self._refresh_upstreams()


def _load_planner(config: Config, counters: Counters | None) -> Planner:
    """Loads the configured tokenizers, and the one that most other models use, before a call needs them."""
    planner = Planner(config, counters)
    for model in (planner.catalog.model("gpt-4o"), *planner.catalog.configured_models()):
        planner.counters.counter(model)
    return planner
