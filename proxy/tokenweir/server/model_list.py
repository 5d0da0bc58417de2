"""Answers /v1/models with what the caller's key can call, aliases included."""

import asyncio
import re

from aiohttp import web
from msgspec import structs
from multidict import CIMultiDict

from tokenweir.apis.model_lists import ONE_PAGE_QUERY, model_entry, model_list, read_model_list
from tokenweir.catalog import is_glob
from tokenweir.jsoncodec import encode
from tokenweir.planning.rules import model_refusal
from tokenweir.planning.targets import Target
from tokenweir.prompt import Json
from tokenweir.server.announcements import own_headers
from tokenweir.server.call import Call
from tokenweir.server.responses import answer_whole

_MODELS_PATH = re.compile(r"/(?:v1|v1beta|v1alpha|openai/v1)/models(?:/(?P<name>.+))?")
_WAIT_SECONDS = 2.5  # Claude Code gives up after three


async def answer_model_list(call: Call) -> web.StreamResponse | None:
    """None if the route is another, or if the upstream's own answer is the right one."""
    found = _MODELS_PATH.fullmatch(call.route.path)
    if found is None or call.route.kind != "free" or call.route.method != "GET":
        return None
    router, document = call.setup.router, None
    if name := found["name"]:
        if router.targets(name, call.api).listed[0].entry and _is_callable(call, name):
            document = model_entry(call.vendor, name)
    elif _aliased_or_routed(call) or (call.principal.settings.models != ("*",) and not call.observes):
        document = model_list(call.vendor, await _callable_entries(call))
    if document is None:
        return None
    headers = CIMultiDict(own_headers(call) | {"Content-Type": "application/json"})
    return await answer_whole(call, 200, headers, encode(document))


def _aliased_or_routed(call: Call) -> list[str]:
    """An entry that only sets a price or a limit does not say in which API its model is."""
    entries = call.setup.config.models.items()
    return [key for key, entry in entries if entry.upstream or entry.targets or entry.base_model]


async def _callable_entries(call: Call) -> list[Json]:
    """The names in the configuration, then those that an upstream lists and that calls would reach it by."""
    config = call.setup.config
    upstreams = [name for name in config.upstreams if name in _upstreams_by_glob_or_default(call)]
    listings = await asyncio.gather(*(_listed_at(call, upstream) for upstream in upstreams))
    listed = {name: entry for listing in listings for name, entry in listing.items()}
    named = _aliased_or_routed(call) + [name for name in call.principal.settings.models if not listed]
    names = dict.fromkeys([*(name for name in named if not is_glob(name)), *listed])
    return [listed.get(name) or model_entry(call.vendor, name) for name in names if _is_callable(call, name)]


def _upstreams_by_glob_or_default(call: Call) -> set[str | None]:
    """The upstreams that a name can reach without standing in the configuration itself."""
    reached = {call.setup.router.default_upstream(call.api, call.route.is_azure)}
    for key, entry in call.setup.config.models.items():
        if is_glob(key):
            reached |= {entry.upstream, *(target.upstream for target in entry.targets)}
    return reached


async def _listed_at(call: Call, upstream: str) -> dict[str, Json]:
    router, client = call.setup.router, call.setup.client(upstream)
    if client.settings.api != call.api:
        return {}
    request = call.upstream_request(call.route.path, None)
    is_default = upstream == router.default_upstream(call.api, call.route.is_azure)
    request = structs.replace(
        request,
        path="/v1/models" if call.route.is_azure and not is_default else request.path,
        raw_query="&".join(filter(None, [ONE_PAGE_QUERY[call.vendor], _key_parameter(request.raw_query)])),
        has_provider_key=request.has_provider_key and is_default,
    )
    entries = read_model_list(call.vendor, await client.fetch_optional(request, _WAIT_SECONDS) or {})
    return {
        name: entry
        for name, entry in entries.items()
        if any((each.upstream, each.name) == (upstream, name) for each in _targets(call, name))
    }


def _is_callable(call: Call, name: str) -> bool:
    speaks_api = call.setup.router.serves(_targets(call, name)[0], call.api)
    return speaks_api and (call.observes or model_refusal(name, call.principal.settings) is None)


def _targets(call: Call, name: str) -> tuple[Target, ...]:
    return call.setup.router.targets(name, call.api, call.route.is_azure).listed


def _key_parameter(raw_query: str) -> str:
    return next((each for each in raw_query.split("&") if each.startswith("key=")), "")
