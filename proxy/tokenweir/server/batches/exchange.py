"""What all the requests about batches share: the way to the upstream, and the answer to the caller."""

from collections.abc import AsyncIterator

from aiohttp import web
from msgspec import structs

from tokenweir.apis.batch_routes import BatchRoute
from tokenweir.apis.batches import BATCH_APIS
from tokenweir.apis.batches.base import BatchApi
from tokenweir.apis.model_names import renamed_path
from tokenweir.errors import Code, Refusal
from tokenweir.server.announcements import own_headers
from tokenweir.server.batches.records import Scope
from tokenweir.server.batches.replies import ReplyReader, WholeReply
from tokenweir.server.batches.service import Batches
from tokenweir.server.call import Call
from tokenweir.server.responses import answer_whole
from tokenweir.upstreams.client import UpstreamClient
from tokenweir.upstreams.headers import reply_headers
from tokenweir.upstreams.hosts import UpstreamRequest


def batches_of(call: Call) -> Batches:
    assert call.gateway.services.batches is not None
    return call.gateway.services.batches


def api_of(call: Call) -> BatchApi:
    return BATCH_APIS[call.vendor]


def scope_of(call: Call, route: BatchRoute) -> Scope:
    return Scope(call.principal.team, call.vendor, route.kind)


def reader_of(call: Call) -> ReplyReader:
    return ReplyReader(call.gateway, call, call.principal.team)


def client_with_key(call: Call, upstream: str | None) -> UpstreamClient:
    """The upstream's client. Raises Refusal unless the proxy has a key there, to poll and fetch with."""
    client = call.setup.client(upstream if upstream in call.setup.clients else None)
    call.unmetered_upstream = client.name
    if not client.settings.holds_credential:
        call.refuse_unless_observing(
            Refusal(
                Code.ROUTE_NOT_ALLOWED,
                f"Batches need a provider key that the proxy holds, so that it can fetch their results and "
                f"charge them. The operator can give upstream '{client.name}' an api_key, or list this "
                "route in the team's pass_through.",
            )
        )
    return client


def path_at(call: Call, client: UpstreamClient, path: str, model_name: str = "") -> str:
    """One of the caller's paths as this upstream takes it, with the model's name there if it has one."""
    if model_name or call.route.is_azure:
        is_default = client.name == call.setup.router.default_upstream(call.api, call.route.is_azure)
        is_azure = is_default or call.setup.planner.catalog.provider(client.name) == "azure"
        return renamed_path(path, model_name, is_azure)
    return path


def request_to(
    call: Call, client: UpstreamClient, body: bytes | AsyncIterator[bytes] | None = None, model_name: str = ""
) -> UpstreamRequest:
    """The caller's request, for this upstream."""
    return call.upstream_request(path_at(call, client, call.route.path, model_name), body)


def own_get(call: Call, client: UpstreamClient, path: str, query: str = "") -> UpstreamRequest:
    """A further request that serves the caller's. It has the caller's headers, and Azure's `api-version`."""
    path = path_at(call, client, path)
    request = call.upstream_request(path, None)
    query = "&".join(filter(None, (query, api_version_in(request.raw_query))))
    return structs.replace(request, method="GET", raw_query=query)


def api_version_in(raw_query: str) -> str:
    return next((each for each in raw_query.split("&") if each.startswith("api-version=")), "")


def proxy_url(call: Call) -> str:
    """The proxy's address as the caller reaches it, through whatever stands in front."""
    request = call.request
    scheme, host, prefix = (
        request.headers.get(f"X-Forwarded-{name}", "").partition(",")[0].strip()
        for name in ("Proto", "Host", "Prefix")
    )
    resource = request.match_info.route.resource
    mounted_at = resource.canonical.removesuffix("/{path}") if resource else ""
    return f"{scheme or request.scheme}://{host or request.host}{prefix.rstrip('/')}{mounted_at}"


def not_found(route: BatchRoute) -> Refusal:
    """The same for another team's as for one that does not exist."""
    return Refusal(
        Code.NOT_FOUND,
        f"This team has no {route.kind} '{route.object_id}'. "
        "It sees only the batches and files that it has made through this proxy.",
    )


async def answer(call: Call, reply: WholeReply) -> web.StreamResponse:
    return await answer_whole(call, reply.status, reply_headers(reply.headers, own_headers(call)), reply.body)
