"""The console's static files. They hold no data, so they need no token."""

import hashlib
from collections.abc import Iterator
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import PurePath
from urllib.parse import quote

from aiohttp import web
from aiohttp.typedefs import Handler

_STATIC = files("tokenweir.admin") / "static"
_PAGES = {"console.html": "/", "playground.html": "/playground"}
# The system's own table can be wrong, and browsers refuse a module of the wrong type.
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".woff2": "font/woff2",
}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; font-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def page_routes() -> list[web.RouteDef]:
    """The pages of the admin port."""
    routes = [web.get(path, _sender(_STATIC / name)) for name, path in _PAGES.items()]
    return [*routes, *_asset_routes(_STATIC, "/static"), web.get("", _add_slash)]


def team_page_routes(path: str) -> list[web.RouteDef]:
    """A team's own console, under `path` on the proxy port."""
    page = web.get(f"{path}/", _sender(_STATIC / "team-console.html"))
    return [page, *_asset_routes(_STATIC, f"{path}/static"), web.get(path, _add_slash)]


def _asset_routes(folder: Traversable, path: str) -> Iterator[web.RouteDef]:
    for file in folder.iterdir():
        if file.is_dir():
            yield from _asset_routes(file, f"{path}/{file.name}")
        elif file.name.endswith((".css", ".js", ".svg", ".woff2")):
            yield web.get(f"{path}/{file.name}", _sender(file))


def _sender(file: Traversable) -> Handler:
    body, content_type = file.read_bytes(), _TYPES[PurePath(file.name).suffix]
    charset = None if content_type.startswith("font/") else "utf-8"
    headers = _HEADERS | {"ETag": f'"{hashlib.sha256(body).hexdigest()[:32]}"'}

    async def send(request: web.Request) -> web.Response:
        if request.headers.get("If-None-Match") == headers["ETag"]:
            return web.Response(status=304, headers=headers)
        return web.Response(body=body, content_type=content_type, charset=charset, headers=headers)

    return send


async def _add_slash(request: web.Request) -> web.Response:
    """Under a mount prefix, the pages' relative addresses work only from `prefix/`."""
    raise web.HTTPFound(f"./{quote(request.url.name)}/")
