"""The routes of batches and their files, and what each one does."""

import re
from typing import Literal, NamedTuple

from tokenweir.config import UpstreamApi

Kind = Literal["batch", "file"]
Action = Literal["create", "list", "retrieve", "cancel", "delete", "download"]

# Google's SDKs send an upload's chunks with no key, to the address that the upload's start gave them.
UPLOAD_CHUNK_PATH = "/upload/tokenweir"

_OPENAI = r"(?P<root>/v1|/openai(?:/v1)?)"
_ANTHROPIC = r"(?P<root>/v1/messages)"
_GEMINI = r"(?P<root>/v1(?:beta|alpha)?)"
_ID = r"(?P<id>[\w.-]{1,200})"
_GEMINI_BATCH = r"(?P<id>batches/[\w.-]{1,200})"
_GEMINI_FILE = r"(?P<id>files/[\w.-]{1,200})"
_GEMINI_CREATE = r"models/(?P<model>[^/:]+):(?:batchGenerateContent|asyncBatchEmbedContent)"

_ROUTES: dict[UpstreamApi, tuple[tuple[str, str, Kind, Action], ...]] = {
    "openai": (
        ("POST", f"{_OPENAI}/batches", "batch", "create"),
        ("GET", f"{_OPENAI}/batches", "batch", "list"),
        ("GET", f"{_OPENAI}/batches/{_ID}", "batch", "retrieve"),
        ("POST", f"{_OPENAI}/batches/{_ID}/cancel", "batch", "cancel"),
        ("POST", f"{_OPENAI}/files", "file", "create"),
        ("GET", f"{_OPENAI}/files", "file", "list"),
        ("GET", f"{_OPENAI}/files/{_ID}", "file", "retrieve"),
        ("DELETE", f"{_OPENAI}/files/{_ID}", "file", "delete"),
        ("GET", f"{_OPENAI}/files/{_ID}/content", "file", "download"),
    ),
    "anthropic": (
        ("POST", f"{_ANTHROPIC}/batches", "batch", "create"),
        ("GET", f"{_ANTHROPIC}/batches", "batch", "list"),
        ("GET", f"{_ANTHROPIC}/batches/{_ID}", "batch", "retrieve"),
        ("POST", f"{_ANTHROPIC}/batches/{_ID}/cancel", "batch", "cancel"),
        ("DELETE", f"{_ANTHROPIC}/batches/{_ID}", "batch", "delete"),
        ("GET", f"{_ANTHROPIC}/batches/{_ID}/results", "batch", "download"),
    ),
    "gemini": (
        ("POST", f"{_GEMINI}/{_GEMINI_CREATE}", "batch", "create"),
        ("GET", f"{_GEMINI}/batches", "batch", "list"),
        ("GET", f"{_GEMINI}/{_GEMINI_BATCH}", "batch", "retrieve"),
        ("POST", f"{_GEMINI}/{_GEMINI_BATCH}:cancel", "batch", "cancel"),
        ("DELETE", f"{_GEMINI}/{_GEMINI_BATCH}", "batch", "delete"),
        ("POST", f"/upload{_GEMINI}/files", "file", "create"),
        ("GET", f"{_GEMINI}/files", "file", "list"),
        ("GET", f"{_GEMINI}/{_GEMINI_FILE}", "file", "retrieve"),
        ("DELETE", f"{_GEMINI}/{_GEMINI_FILE}", "file", "delete"),
        ("GET", f"(?:/download)?{_GEMINI}/{_GEMINI_FILE}:download", "file", "download"),
    ),
}

# The method and the path pattern of every route.
BATCH_PATTERNS = (
    *((method, pattern) for routes in _ROUTES.values() for method, pattern, *_ in routes),
    ("POST", UPLOAD_CHUNK_PATH),
)


class BatchRoute(NamedTuple):
    """What a request asks to have done, and to which batch or file."""

    kind: Kind
    action: Action
    root: str  # the path under which the API keeps its batches and files
    object_id: str = ""
    model_name: str = ""  # where the path names the model


def find_batch_route(api: UpstreamApi, method: str, path: str) -> BatchRoute | None:
    """The API decides, since the vendors share paths such as `/v1/files`."""
    for its_method, pattern, kind, action in _ROUTES.get(api, ()):
        if method == its_method and (found := re.fullmatch(pattern, path)):
            named = found.groupdict()
            return BatchRoute(kind, action, named["root"], named.get("id", ""), named.get("model", ""))
    return None
