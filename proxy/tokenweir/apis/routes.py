"""Which API a path belongs to, and whether it can cost money.

A path is decoded once and must then hold only plain characters. That form is both matched and
forwarded, so the upstream cannot read it as another route. Only the ARNs in Bedrock's paths stay encoded.
"""

import functools
import re
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Literal
from urllib.parse import quote, unquote

from tokenweir.apis import APIS
from tokenweir.apis.batch_routes import BATCH_PATTERNS
from tokenweir.apis.cloud_paths import BEDROCK_MODEL, VERTEX_ROOT, is_bedrock_path, is_vertex_path
from tokenweir.apis.media.base import MediaApi
from tokenweir.apis.media.images import Images
from tokenweir.apis.media.realtime import Realtime
from tokenweir.apis.media.rerank import Rerank
from tokenweir.apis.media.speech import Speech
from tokenweir.apis.media.transcription import Transcription
from tokenweir.apis.openai_responses import OpenAiCompaction
from tokenweir.apis.wire import WireApi
from tokenweir.config import TeamSettings, UpstreamApi, Vendor
from tokenweir.config.teams import RouteGroup
from tokenweir.errors import Code, Refusal

_PLAIN_PATH = re.compile(r"(?:/(?!\.+(?:/|\Z))[\w.:@+=,~-]+)+", re.ASCII)
_OPENAI = r"(?:/v1|/openai(?:/v1)?|/openai/deployments/(?P<model>[^/]+))"
_GEMINI = r"/v1(?:beta|alpha)?/(?:models|tunedModels)/(?P<model>[^/:]+)"
_VERTEX_GEMINI = rf"{VERTEX_ROOT}/(?:publishers/google/models|endpoints)/(?P<model>[^/:]+)"
_VERTEX_CLAUDE = rf"{VERTEX_ROOT}/publishers/anthropic/models"
_MEDIA_MODEL = (
    r"(?!image|veo|lyria|virtual-try-on)"  # these use `predict` too, and are not billed by the token
)
_PLAIN_BEDROCK_PATH = re.compile(r"(?:/(?:[\w.:-]|%3A|%2F)+)+", re.ASCII | re.IGNORECASE)
_BEDROCK_MODEL_PATH = re.compile(f"{BEDROCK_MODEL}/(?P<action>[^/]+)")

_METERED: tuple[tuple[str, WireApi], ...] = (
    (f"{_OPENAI}/chat/completions", APIS["openai_chat"]),
    (f"{_OPENAI}/responses", APIS["openai_responses"]),
    (f"{_OPENAI}/responses/compact", OpenAiCompaction()),
    (f"{_OPENAI}/completions", APIS["openai_completions"]),
    (f"{_OPENAI}/embeddings", APIS["openai_embeddings"]),
    ("/v1/messages", APIS["anthropic_messages"]),
    (f"{_GEMINI}:(?:generateContent|streamGenerateContent)", APIS["gemini_generate"]),
    (f"{_GEMINI}:(?:embedContent|batchEmbedContents)", APIS["gemini_embeddings"]),
    (f"{BEDROCK_MODEL}/converse(?:-stream)?", APIS["bedrock_converse"]),
    (f"{BEDROCK_MODEL}/invoke(?:-with-response-stream)?", APIS["bedrock_invoke"]),
    (f"{_VERTEX_GEMINI}:(?:generateContent|streamGenerateContent)", APIS["gemini_generate"]),
    (f"{_VERTEX_GEMINI}:embedContent", APIS["gemini_embeddings"]),
    (
        f"{VERTEX_ROOT}/publishers/google/models/(?P<model>{_MEDIA_MODEL}[^/:]+):predict",
        APIS["vertex_embeddings"],
    ),
    (
        f"{_VERTEX_CLAUDE}/(?!count-tokens:)(?P<model>[^/:]+):(?:raw|streamRaw)Predict",
        APIS["anthropic_messages"],
    ),
)
_FREE: tuple[tuple[str, str, Vendor | None], ...] = (  # None: the vendors share the path
    ("POST", f"{_OPENAI}/(?:moderations|responses/input_tokens)", "openai"),
    ("POST", "/v1/messages/count_tokens", "anthropic"),
    ("POST", f"{_GEMINI}:countTokens", "gemini"),
    ("POST", f"{BEDROCK_MODEL}/count-tokens", "bedrock"),
    ("POST", f"{_VERTEX_GEMINI}:(?:countTokens|computeTokens)", "gemini"),
    ("POST", f"{_VERTEX_CLAUDE}/count-tokens:rawPredict", "anthropic"),
    ("GET", r"/v1/models(?:/(?:ft:.+|[^:]+|[^:]+:(?-i:[a-z0-9._-]+)))?", None),
    ("GET", r"/v1(?:beta|alpha)/models(?:/[^/:]+)?", "gemini"),
    ("GET", r"/openai(?:/v1)?/models(?:/[^/]+)?", "openai"),
)
# These are metered for a team whose `allow_routes` has their group. The method is a pattern too.
_GROUPED: tuple[tuple[str, str, RouteGroup, MediaApi | None], ...] = (
    ("POST", f"{_OPENAI}/images/(?:generations|variations)", "images", Images(default_model="dall-e-2")),
    ("POST", f"{_OPENAI}/images(?:/edits)?", "images", Images()),  # OpenRouter has the shorter path
    ("POST", f"{_OPENAI}/audio/speech", "audio", Speech()),
    ("POST", f"{_OPENAI}/audio/(?:transcriptions|translations)", "audio", Transcription()),
    # xAI's take no model, and Deepgram's need none. A default gives `models` a name to price and route.
    ("POST", "/v1/tts", "audio", Speech(default_model="tts")),
    ("POST", "/v1/stt", "audio", Transcription(default_model="stt")),
    ("POST", "/v1/speak", "audio", Speech(default_model="speak", names_model_in_query=True)),
    ("POST", "/v1/listen", "audio", Transcription(default_model="listen", names_model_in_query=True)),
    ("POST", "/v[12]/rerank", "rerank", Rerank()),
    ("GET", "(?:/v1|/openai(?:/v1)?|/voice-live)/realtime", "realtime", Realtime(names_model_in_query=True)),
    *((method, pattern, "batches", None) for method, pattern in BATCH_PATTERNS),
)
_PRESETS = {
    "conversations": ("* /v1/conversations", "* /v1/conversations/*"),
    "stored_responses": ("GET /v1/responses/*", "DELETE /v1/responses/*", "POST /v1/responses/*/cancel"),
    "files": tuple(
        f"* {folder}{rest}"
        for folder in (
            "/v1/files",
            "/v1/uploads",
            "/v1beta/files",
            "/upload/v1beta/files",
            "/upload/v1/files",
        )
        for rest in ("", "/*")
    ),
}
_ADMIN_PATHS = ("/", "/metrics", "/healthz", "/readyz")
_REASONS = (
    ("batch", "Batches are billed after their request has ended, so they cannot be metered."),
    ("background", "A background response is billed after its request has ended, so it cannot be metered."),
    ("realtime", "This route lets a session's media go straight to the provider, so it cannot be metered."),
    ("", "tokenweir does not meter this route, and it could cost money."),
)


@dataclass(frozen=True, slots=True)
class Route:
    """A request's method and plain path, and what they mean to the proxy."""

    kind: Literal["metered", "free", "other"]
    method: str
    path: str
    vendor: Vendor | None
    api: WireApi | None = None  # for a metered route
    model_name: str | None = None  # where the path names the model
    cloud: UpstreamApi | None = None  # if the path is Bedrock's or Vertex's own
    group: RouteGroup | None = None  # the word in `allow_routes` that has it metered
    media_api: MediaApi | None = None  # which then becomes its `api`

    def without_cloud(self) -> "Route":
        """This route on a proxy that has no upstream in its cloud: one like any other that is not known."""
        return Route("other", self.method, unquote(self.path), _vendor_of(self.path))

    @property
    def is_known(self) -> bool:
        return self.kind != "other" or self.group is not None

    @property
    def is_azure(self) -> bool:
        return self.path.startswith("/openai/")

    @property
    def is_file_upload(self) -> bool:
        return self.is_listed_in(("files",))

    def is_listed_in(self, pass_through: tuple[str, ...]) -> bool:
        patterns = [pattern for entry in pass_through for pattern in _PRESETS.get(entry, (entry,))]
        spellings = (self.path, re.sub(r"^/openai(/v1)?/", "/v1/", self.path))
        return any(
            fnmatchcase(f"{self.method} {path}", pattern) for pattern in patterns for path in spellings
        )

    def is_allowed_for(self, team: TeamSettings) -> bool:
        """Whether `allow_routes` has it metered. What `pass_through` lists is relayed as it is instead."""
        return self.group in team.allow_routes and not self.is_listed_in(team.pass_through)

    def refusal(self) -> Refusal:
        """For a route that is not metered, or a background request to one that is."""
        return Refusal(Code.ROUTE_NOT_ALLOWED, self._mistake() or self._reason_and_remedy())

    def _mistake(self) -> str | None:
        """Advice for a client that means another route. Listing its path would be the wrong remedy."""
        if self.kind != "other":
            return None
        if (known := find_route(self.method, self.path)).kind != "other":
            return f"No upstream serves this path. The operator can add one with api: {known.cloud}."
        if self.path in _ADMIN_PATHS or self.path.startswith("/admin/"):
            return (
                "This is the proxy port. Use admin.port for the console, /admin, metrics and health checks."
            )
        if find_route(self.method, f"/v1{self.path}").is_known:
            return "This path lacks its version. End the client's base URL with /v1."
        if find_route(self.method, re.sub(r"^/v1(beta)?(?=/v1)", "", self.path)).is_known and not self.group:
            return "This path has its version twice. Remove it from the client's base URL."
        if self.method == "GET" and find_route("POST", self.path).kind == "metered":
            return "This route is metered as a POST, and not over a WebSocket. Use plain HTTP."
        return None

    def _reason_and_remedy(self) -> str:
        if self.group:
            entry = "files" if self.is_file_upload else f'"{self.method} {self.path}"'
            return (
                f"This team may not use this route. To have it metered, add {self.group} to the team's "
                f"allow_routes. To relay it unchecked, add {entry} to its pass_through."
            )
        words = "background" if self.kind == "metered" else self.path.lower()
        reason = next(text for word, text in _REASONS if word in words)
        return f'{reason} To allow it unmetered, add "{self.method} {self.path}" to the team\'s pass_through.'


@functools.lru_cache(maxsize=1024)
def find_route(method: str, raw_path: str) -> Route:
    path = "/" + unquote(raw_path).strip("/")  # Azure's SDK doubles the slash after an endpoint that has one
    if path != "/" and not _PLAIN_PATH.fullmatch(path):
        raise Refusal(
            Code.ROUTE_NOT_ALLOWED,
            "The path has an empty or dotted segment, or a character that no provider's route uses. "
            "Send the plain path.",
        )
    route = _route_of(method, path)
    if is_bedrock_path(path):
        return replace(route, path=_encoded_bedrock_path(raw_path, path), vendor="bedrock", cloud="bedrock")
    return replace(route, vendor=route.vendor or "gemini", cloud="vertex") if is_vertex_path(path) else route


def _route_of(method: str, path: str) -> Route:
    for pattern, api in _METERED:
        if method == "POST" and (found := re.fullmatch(pattern, path, re.IGNORECASE)):
            return Route("metered", method, path, api.vendor, api, found.groupdict().get("model"))
    for free_method, pattern, vendor in _FREE:
        if method == free_method and (found := re.fullmatch(pattern, path)):
            return Route("free", method, path, vendor, None, found.groupdict().get("model"))
    for methods, pattern, group, media_api in _GROUPED:
        if re.fullmatch(methods, method) and (found := re.fullmatch(pattern, path)):
            model_name = found.groupdict().get("model")
            return Route("other", method, path, _vendor_of(path), None, model_name, None, group, media_api)
    return Route("other", method, path, _vendor_of(path))


def _encoded_bedrock_path(raw_path: str, path: str) -> str:
    """The path as it was sent, if the model is one segment of it and only an ARN's marks are encoded."""
    found = _BEDROCK_MODEL_PATH.fullmatch(path)
    if _PLAIN_BEDROCK_PATH.fullmatch(raw_path) and (found is None or raw_path.count("/") == 3):
        return raw_path
    return f"/model/{quote(found['model'], safe='')}/{found['action']}" if found else path


def _vendor_of(path: str) -> Vendor | None:
    if path.startswith(("/v1beta/", "/v1alpha/", "/upload/")):
        return "gemini"
    if path.startswith("/v1/messages/"):
        return "anthropic"
    return "openai" if path.startswith("/openai/") else None
