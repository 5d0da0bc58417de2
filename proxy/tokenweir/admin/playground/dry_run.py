"""Takes a pasted request through the steps of a real dry run, on the playground's own thread."""

import asyncio
import codecs
from concurrent.futures import Executor
from dataclasses import replace
from typing import NamedTuple

from aiohttp import web
from msgspec import structs

from tokenweir.admin.playground.names import Named
from tokenweir.apis.routes import find_route
from tokenweir.auth.authenticator import Principal
from tokenweir.errors import Refusal
from tokenweir.jsoncodec import encode
from tokenweir.planning.body import UpstreamBody
from tokenweir.planning.plan import NO_HINTS, Hints, Plan
from tokenweir.planning.planner import Planner
from tokenweir.planning.request import ParsedRequest, RawRequest
from tokenweir.planning.targets import Target
from tokenweir.prompt import Json
from tokenweir.runtime.pending_request import PendingRequest
from tokenweir.server.call import Call
from tokenweir.server.dry_run import Preview, preview
from tokenweir.server.gateway import Gateway
from tokenweir.server.routing import plan_request

# Where each API is called. The model's name is given apart, since it may be any text.
PATHS = {
    "openai_chat": "/v1/chat/completions",
    "openai_responses": "/v1/responses",
    "openai_completions": "/v1/completions",
    "openai_embeddings": "/v1/embeddings",
    "anthropic_messages": "/v1/messages",
    "gemini_generate": "/v1beta/models/MODEL:generateContent",
    "gemini_embeddings": "/v1beta/models/MODEL:embedContent",
    "bedrock_converse": "/model/MODEL/converse",
    "bedrock_invoke": "/model/MODEL/invoke",
    "vertex_embeddings": "/v1/projects/-/locations/-/publishers/google/models/MODEL:predict",
}


class DryRun(NamedTuple):
    """What would happen to one request."""

    request: ParsedRequest
    preview: Preview
    body: UpstreamBody

    def forwarded_text(self) -> str | None:
        body = None if self.preview.plan.refusal else self.body.render(self.preview.plan)
        return (body and body.removeprefix(codecs.BOM_UTF8).decode()) or None


class DryRunner:
    """Makes dry runs as one caller. They take nothing from its rate limits, and leave no record."""

    def __init__(self, gateway: Gateway, asking: web.Request, principal: Principal, thread: Executor) -> None:
        self._gateway = gateway
        self._setup = gateway.setup
        self._asking = asking
        self._principal = principal
        self._thread = thread

    async def run(self, named: Named, api_name: str, body: Json) -> DryRun:
        """Raises Refusal for a request that cannot be read or counted."""
        call = self._call(named, api_name)
        request = _PastedRequest(call, named, body, self._thread)
        await request.parse()
        call.user, call.session = request.traits.user, request.traits.session
        try:
            plan = await plan_request(call, request)
        except Refusal as refusal:  # such as a model that is served in another API; it can still be counted
            plan = structs.replace(await request.plan(request.traits.targets[0], NO_HINTS), refusal=refusal)
        previewed = await preview(call, request, plan)
        return DryRun(request.parsed, previewed, request.body_for(previewed.plan))

    def _call(self, named: Named, api_name: str) -> Call:
        route, principal = find_route("POST", PATHS[api_name]), self._principal
        if named.is_tokenizer:
            settings = principal.settings.model_copy(update={"models": ("*",)})
            principal = structs.replace(principal, team="", settings=settings)
        return Call(
            self._gateway,
            replace(self._setup, planner=named.planner),
            self._asking,
            self._gateway.clock(),
            api=route.cloud or route.vendor or "openai",
            route=route,
            principal=principal,
            is_dry_run=True,
        )


class _PastedRequest(PendingRequest):
    """A request that is never planned on the event loop, nor in the threads that real calls need."""

    parsed: ParsedRequest  # from `parse` on

    def __init__(self, call: Call, named: Named, body: Json, thread: Executor) -> None:
        self._call = call
        self._name = named.name
        self._planner: Planner = named.planner
        self._members = body
        self._thread = thread
        self._planned: dict[Target, UpstreamBody] = {}

    async def parse(self) -> None:
        self.parsed = await asyncio.wrap_future(self._thread.submit(self._parse_whole))
        self.raw, self.traits = self.parsed.raw, self.parsed.traits

    async def plan(self, target: Target, hints: Hints) -> Plan:
        planning = self._thread.submit(self._planner.plan, self.parsed, target, hints)
        plan, self._planned[target] = await asyncio.wrap_future(planning)
        return plan

    def body_for(self, plan: Plan) -> UpstreamBody:
        return self._planned[plan.target]

    def forget_prompt(self) -> None:
        """The report needs it."""

    def _parse_whole(self) -> ParsedRequest:
        route, principal, members = self._call.route, self._call.principal, self._members
        assert route.api is not None
        if route.model_name is None:
            members = members | {"model": self._name}
        raw = RawRequest(
            route.api,
            encode(members),
            principal.settings,
            route.path,
            self._name,
            team_name=principal.team,
            cloud=route.cloud,
        )
        return self._planner.parse(raw).in_full()
