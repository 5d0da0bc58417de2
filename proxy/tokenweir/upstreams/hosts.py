"""Where an upstream's requests go, and with which credentials. Both come from the configuration alone."""

from collections.abc import AsyncIterator

from msgspec import Struct
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from tokenweir.apis.cloud_paths import in_vertex_scope, vertex_scope
from tokenweir.auth.authenticator import KEY_HEADERS
from tokenweir.config import Upstream
from tokenweir.upstreams.clouds import grant_source
from tokenweir.upstreams.credentials import CloudCredentials, Credentials, KeyFile
from tokenweir.upstreams.headers import drop_betas, upstream_headers, without_parameter


class UpstreamRequest(Struct, frozen=True):
    """A request in its final form, but for the upstream's address and credentials."""

    method: str
    path: str  # as the proxy's own routes spell it
    body: bytes | AsyncIterator[bytes] | None = None
    headers: CIMultiDictProxy[str] = CIMultiDictProxy(CIMultiDict())  # as the caller sent them
    raw_query: str = ""
    has_provider_key: bool = False  # the caller's own, which goes on unless the upstream has one


class Host:
    """The address and credentials of one upstream."""

    def __init__(self, name: str, settings: Upstream, provider: str | None) -> None:
        self.base_url = URL(settings.base_url)
        self._base = str(self.base_url).rstrip("/")
        self._settings = settings
        self._is_azure = provider == "azure"
        self._is_azure_resource = self._is_azure and self.base_url.path == "/"
        self._headers = {header: value.get_secret_value() for header, value in settings.headers.items()}
        self.credentials: Credentials | None = None  # those that change
        if settings.api_key:
            self._headers |= self._key_headers(settings.api_key.get_secret_value())
        elif settings.api_key_file:
            self.credentials = KeyFile(name, settings.api_key_file, self._key_headers)
        elif settings.auth:
            self.credentials = CloudCredentials(
                name, grant_source(settings), settings.connect_timeout_seconds
            )
        self._has_own_key = bool(self.credentials) or any(
            each.lower() in KEY_HEADERS for each in self._headers
        )

    def keeps_callers_key(self, request: UpstreamRequest) -> bool:
        return request.has_provider_key and not self._has_own_key

    async def address(self, request: UpstreamRequest) -> tuple[URL, CIMultiDict[str]]:
        """The URL and the headers, credentials included. Raises NoCredentials.

        This is the last step before a request is sent, since a signature covers its path and body.
        """
        keeps_callers_key = self.keeps_callers_key(request)
        headers = upstream_headers(request.headers, keeps_callers_key)
        if self._settings.drop_betas:
            drop_betas(headers, self._settings.drop_betas)
        headers.update(self._headers)
        address, query = self._url(request.path), request.raw_query
        if query and not keeps_callers_key:
            query = without_parameter(without_parameter(query, "key"), "api-key")
        url = URL(f"{address}?{query}" if query else address, encoded=True)
        if self.credentials:
            body = request.body or b""
            await self.credentials.authorize(
                request.method, url, headers, body if isinstance(body, bytes) else None
            )
        return url, headers

    def _key_headers(self, key: str) -> dict[str, str]:
        api = self._settings.api
        if api == "anthropic":
            return {"x-api-key": key} | ({"api-key": key} if self._is_azure else {})
        if api in ("gemini", "vertex"):
            return {"x-goog-api-key": key}
        return {"api-key": key} if self._is_azure else {"Authorization": f"Bearer {key}"}

    def _url(self, path: str) -> str:
        api = self._settings.api
        if api == "vertex":
            return self._base + self._in_project(path)
        if api == "bedrock":
            return self._base + self._bedrock_prefix(path) + path
        if path in ("/props", "/v2/rerank"):  # llama.cpp and Cohere have these beside their first version
            return self._base.removesuffix("/v1") + path
        if path.startswith("/openai/"):  # an Azure resource's base URL may end in that prefix already
            return self._base.removesuffix("/openai/v1").removesuffix("/openai") + path
        if self._is_azure_resource and path.startswith("/v1/"):
            return f"{self._base}/{api}{path}"
        if api == "openai" and path.startswith("/v1/"):
            return self._base + path.removeprefix("/v1")  # OpenAI's base URL includes the version
        return self._base + path

    def _in_project(self, path: str) -> str:
        """A caller may choose the project only if the credentials are its own too."""
        settings = self._settings
        if settings.project or self._has_own_key:
            return in_vertex_scope(path, settings.project, settings.vertex_location)
        project, location = vertex_scope(path)
        return in_vertex_scope(path, project, settings.location or location or settings.vertex_location)

    def _bedrock_prefix(self, path: str) -> str:
        if path.startswith("/v1/messages"):
            return "/anthropic"
        return "/openai" if path.startswith("/v1/") and not self._settings.is_mantle else ""
