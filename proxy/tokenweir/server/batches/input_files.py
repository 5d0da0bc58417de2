"""Finds the manifest of the file that a submission names."""

import contextlib

from tokenweir.apis.batch_routes import BatchRoute
from tokenweir.apis.routes import Route
from tokenweir.errors import Code
from tokenweir.planning.batch_items import ItemSource
from tokenweir.planning.manifest import Manifest
from tokenweir.server.batches.exchange import (
    api_of,
    batches_of,
    client_with_key,
    not_found,
    own_get,
    scope_of,
)
from tokenweir.server.batches.items import FileReader
from tokenweir.server.batches.replies import chunks_of
from tokenweir.server.call import Call


async def manifest_of_file(call: Call, route: BatchRoute, source: ItemSource, file_id: str) -> Manifest:
    """The one that was made at its upload. A file that came another way is fetched and read now."""
    file_route = route._replace(kind="file", object_id=file_id)
    owned = await batches_of(call).records.owned(scope_of(call, file_route), file_id)
    if owned and owned.manifest:
        return owned.manifest
    api = api_of(call)
    its_own = Route("other", "GET", api.object_path(route.root, "file", file_id), call.vendor)
    if owned is None and not its_own.is_listed_in(call.principal.settings.pass_through):
        call.refuse_unless_observing(not_found(file_route))
    upstream = owned.upstream if owned else call.setup.router.default_upstream(call.api, call.route.is_azure)
    if call.vendor == "gemini":  # which lets nobody download what was uploaded
        return _unread(call, upstream)
    client = client_with_key(call, upstream)
    reader = FileReader(call, source._replace(may_rename=False), Manifest(client.name))
    with contextlib.closing(
        await client.send(own_get(call, client, api.download_path(route.root, file_id)))
    ) as reply:
        if reply.status != 200:
            return _unread(call, upstream)
        async for chunk in chunks_of(reply):
            await reader.feed(chunk)
    await reader.end()
    return reader.manifest


def _unread(call: Call, upstream: str | None) -> Manifest:
    """The manifest of a file that cannot be read. Its batch can be charged, but neither held nor checked."""
    team = call.principal.settings
    has_rules = (
        team.max_output_tokens
        or team.hidden_input == "refuse"
        or (call.vendor != "gemini" and team.models != ("*",))
    )
    if not has_rules and not call.gateway.budgets.long_holds.needs_cap(call.principal.team):
        return Manifest(upstream)
    message = (
        "The proxy has not read this file, so it cannot hold the batch to this team's limits. Upload the "
        "file again through the proxy, with a key whose pass_through does not list files."
    )
    return Manifest(upstream, fault=(Code.INVALID_REQUEST, message))
