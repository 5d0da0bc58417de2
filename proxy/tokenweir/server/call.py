"""The state of one call on its way through the proxy."""

import random
import time
from collections.abc import AsyncIterator
from datetime import UTC, datetime

from aiohttp import web
from msgspec import Struct, field

from tokenweir.apis.routes import Route
from tokenweir.auth.authenticator import NOBODY, Principal
from tokenweir.budgets.demand import Caller, Remaining
from tokenweir.budgets.hold import Hold
from tokenweir.config import Limits, UpstreamApi, Vendor
from tokenweir.conversations.diagnosis import CacheMiss
from tokenweir.errors import Refusal
from tokenweir.planning.plan import Plan
from tokenweir.planning.targets import Target
from tokenweir.server import phases
from tokenweir.server.attempt import Attempt
from tokenweir.server.gateway import Gateway, Setup
from tokenweir.server.phases import Phase
from tokenweir.store.entries import Settlement
from tokenweir.telemetry.record import ToolSpend
from tokenweir.upstreams.headers import without_parameter
from tokenweir.upstreams.hosts import UpstreamRequest

_NOTHING_KNOWN = Remaining()
_NO_ROUTE = Route("other", "", "", None)


def _new_request_id() -> str:
    """It begins with the time, as a UUIDv7 does, so the history's index of ids grows at one end."""
    return f"{time.time_ns() // 1_000_000:012x}{random.getrandbits(80):020x}"


class Call(Struct, eq=False):
    """What the steps of a call have found so far. The reply's headers and the record derive from this."""

    gateway: Gateway
    setup: Setup  # a reload does not change it
    request: web.Request
    started_at: float  # seconds since the epoch
    request_id: str = field(default_factory=_new_request_id)
    started: float = field(default_factory=time.monotonic)
    phase: Phase = phases.PREPARING
    caller_left: bool = False

    vendor: Vendor = "openai"  # whose error shape a refusal takes
    api: UpstreamApi = "openai"  # whose path it is
    route: Route = _NO_ROUTE
    principal: Principal = NOBODY
    is_dry_run: bool = False
    user: str | None = None  # by the credential, else the headers, else the body
    session: str | None = None

    read_at: float = 0  # when the whole body was here
    targets: tuple[Target, ...] = ()  # that may serve it, the preferred one first
    plan: Plan | None = None  # for the first attempt
    would: str | None = None  # in observe mode, the first thing that enforcing would have done
    holds: list[Hold] = field(default_factory=list)  # one for each target that was tried
    settlements: list[Settlement] = field(default_factory=list)  # of what passed with no hold
    waited_seconds: float = 0  # for other calls' holds
    remaining: Remaining = _NOTHING_KNOWN
    attempts: list[Attempt] = field(default_factory=list)
    unmetered_upstream: str | None = None
    overhead_seconds: float | None = None
    cache_miss: CacheMiss | None = None
    tools: ToolSpend | None = None

    status: int | None = None
    response: web.StreamResponse | None = None  # once the caller has had its first byte
    failure: str | None = None  # a refusal's code, or "client_closed"
    refusal: Refusal | None = None

    @property
    def limits(self) -> Limits:
        return self.setup.config.limits

    @property
    def caller(self) -> Caller:
        return Caller(self.principal.team, self.principal.key_name, self.user or "", self.session or "")

    @property
    def hold(self) -> Hold | None:
        """The hold for the target that is being tried."""
        return self.holds[-1] if self.holds else None

    @property
    def latest_plan(self) -> Plan | None:
        return self.attempts[-1].plan if self.attempts else self.plan

    @property
    def observes(self) -> bool:
        """Whether the call goes on unchanged. A dry run shows what enforcing would do, so it never does."""
        return self.principal.settings.mode == "observe" and not self.is_dry_run

    @property
    def priced_at(self) -> datetime:
        return datetime.fromtimestamp(self.started_at, UTC)

    @property
    def upstream_seconds(self) -> float:
        """From the start of the first attempt to the end of the last."""
        first, last = self.attempts[0], self.attempts[-1]
        return last.started + last.seconds - first.started

    def enter(self, phase: Phase) -> None:
        """Moves on to `phase`, or raises ConnectionResetError if the caller has left and that ends it."""
        self.phase = phase
        if self.caller_left and phase.hang_up_ends_it:
            raise ConnectionResetError

    def note_would(self, action: str | None) -> None:
        self.would = self.would or action

    def refuse_unless_observing(self, refusal: Refusal) -> None:
        if not self.observes:
            raise refusal
        self.note_would(refusal.code)

    def upstream_request(self, path: str, body: bytes | AsyncIterator[bytes] | None) -> UpstreamRequest:
        """The caller's request, with this path and body."""
        request, query = self.request, self.request.rel_url.raw_query_string
        if self.route.is_azure and not path.startswith("/openai/"):
            query = without_parameter(query, "api-version")
        return UpstreamRequest(
            request.method, path, body, request.headers, query, self.principal.has_provider_key
        )
