"""Lists a team's own batches or files, from all the upstreams that have any.

The page is chosen from the team's records, so that no cursor or count tells of another team. Its entries are
the provider's own.
"""

import asyncio
import functools
import itertools
from collections.abc import Iterator, Sequence

from aiohttp import web
from multidict import CIMultiDict

from tokenweir.apis.batch_routes import BatchRoute
from tokenweir.apis.batches.base import LARGEST_PAGE, Paging
from tokenweir.errors import Code, Refusal
from tokenweir.jsoncodec import encode
from tokenweir.prompt import Json
from tokenweir.server.announcements import own_headers
from tokenweir.server.batches.exchange import api_of, batches_of, own_get, proxy_url, reader_of, scope_of
from tokenweir.server.call import Call
from tokenweir.server.responses import answer_whole
from tokenweir.upstreams.client import UpstreamClient

_FETCHES_AT_ONCE = 8


async def answer_list(call: Call, route: BatchRoute) -> web.StreamResponse:
    api, lister = api_of(call), _Lister(call, route)
    paging = api.read_paging(call.request.query, route.kind)
    ids = _from_cursor(await batches_of(call).records.owned_ids(scope_of(call, route)), paging)
    purpose = call.request.query.get("purpose")
    entries: list[Json] = []
    while len(entries) < paging.size:
        some = list(itertools.islice(ids, min(paging.size - len(entries), _FETCHES_AT_ONCE)))
        if not some:
            break
        found = await lister.entries(some)
        entries += (entry for entry in found if not purpose or entry.get("purpose") == purpose)
    page = api.word_page(entries[::-1] if paging.before else entries, route.kind, next(ids, None) is not None)
    headers = CIMultiDict(own_headers(call) | {"Content-Type": "application/json"})
    return await answer_whole(call, 200, headers, encode(page))


def _from_cursor(newest_first: list[str], paging: Paging) -> Iterator[str]:
    """The ids in the order in which they fill the page."""
    ids = newest_first[::-1] if paging.is_oldest_first or paging.before else newest_first
    cursor = paging.before or paging.after
    # A caller that deletes what it lists leaves a cursor that is gone, and nothing before it.
    return iter(ids[ids.index(cursor) + 1 :] if cursor in ids else ids)


class _Lister:
    """Finds entries in each upstream's newest page, and asks for those that are older one by one."""

    def __init__(self, call: Call, route: BatchRoute) -> None:
        self._call, self._route = call, route
        self._api, self._batches, self._scope = api_of(call), batches_of(call), scope_of(call, route)
        self._newest: dict[str, dict[str, Json]] = {}  # by upstream and id

    async def entries(self, ids: Sequence[str]) -> list[Json]:
        """Without those that their upstream no longer has."""
        clients = {}
        for object_id in ids:
            owned = await self._batches.records.owned(self._scope, object_id)
            if owned and (client := self._call.setup.clients.get(owned.upstream)):
                clients[object_id] = client
                await self._read_newest(client)
        found = await asyncio.gather(*itertools.starmap(self._entry, clients.items()), return_exceptions=True)
        for failure in found:
            if isinstance(failure, BaseException):
                raise failure
        return [entry for entry in found if isinstance(entry, dict)]

    async def _read_newest(self, client: UpstreamClient) -> None:
        if client.name not in self._newest:
            api, route = self._api, self._route
            query = f"{api.page_size_parameter}={LARGEST_PAGE}"
            page = await self._fetch(client, api.list_path(route.root, route.kind), query)
            self._newest[client.name] = {api.object_id(entry): entry for entry in page}

    async def _entry(self, object_id: str, client: UpstreamClient) -> Json | None:
        api, route = self._api, self._route
        entry = self._newest[client.name].get(object_id)
        if entry is None:
            entry = next(
                iter(await self._fetch(client, api.object_path(route.root, route.kind, object_id))), None
            )
        if entry is None or route.kind == "file":
            return entry
        await self._batches.note_files(self._scope, client.name, api.read_status(entry))
        return api.for_caller(entry, proxy_url(self._call))

    async def _fetch(self, client: UpstreamClient, path: str, page_query: str = "") -> list[Json]:
        call = self._call
        reader = reader_of(call)._replace(holder=object())
        try:
            reply = await reader.fetch(client, own_get(call, client, path, page_query))
            if reply.is_ok:
                read = functools.partial(
                    self._api.read_listed, kind=self._route.kind, is_page=bool(page_query)
                )
                return await reader.parse(read, reply.body)
        finally:
            call.gateway.reply_memory.release(reader.holder, reader.team)
        if reply.status in (403, 404, 410):  # Gemini answers 403 for a file that has expired
            return []
        message = f"Upstream '{client.name}' answered {reply.status} while the list was made. Retry."
        raise Refusal(Code.UPSTREAM_UNREACHABLE, message)
