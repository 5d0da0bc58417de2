"""The base class that reads a batch's requests and replies, in any API."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, ClassVar, NamedTuple

from tokenweir.apis.batch_routes import Kind
from tokenweir.apis.fields import as_count, as_list, as_object, as_text
from tokenweir.apis.reply import Reply
from tokenweir.config import Vendor
from tokenweir.jsoncodec import encode, parse_reply
from tokenweir.prompt import Json
from tokenweir.usage import Usage

LARGEST_PAGE = 100  # of a list

_PLAIN_ID = re.compile(r"(?:batches/|files/)?\w[\w.-]{0,199}", re.ASCII)
_CHARS_PER_TOKEN = 4
_COLLECTIONS = {"batch": "batches", "file": "files"}


class Submission(NamedTuple):
    """A request for a batch. It names a file of items, or has the items in it."""

    file_id: str = ""
    items: Sequence[Any] = ()


class Item(NamedTuple):
    """One request of a batch, as the ordinary call that it stands for."""

    path: str
    body: Json  # the very object in the item, so that a change to it changes the item


class Result(NamedTuple):
    """An item that the provider has answered, and so bills."""

    reply: Reply
    visible_output_tokens: int  # a rough count, for a reply that reports no usage


class Status(NamedTuple):
    """How far a batch has got."""

    batch_id: str
    has_ended: bool
    expires_at: float | None = None
    succeeded_items: int | None = None  # None if the provider does not say
    results_id: str = ""  # the file that has its results, or the batch itself where it serves them
    file_ids: tuple[str, ...] = ()  # all the files that it has made
    inline_results: Sequence[Result] = ()
    totals: Usage | None = None  # over all items, which cannot show who passed a long-context threshold
    model_name: str = ""


class Paging(NamedTuple):
    """The page of a list that a request asks for."""

    size: int
    after: str = ""
    before: str = ""
    is_oldest_first: bool = False


class BatchApi(ABC):
    """One vendor's batches. The defaults are what OpenAI and Anthropic share."""

    vendor: ClassVar[Vendor]
    cap_name: ClassVar[str]  # of an item's output cap, for messages
    window_seconds: ClassVar[int] = 86_400  # until a batch expires, if its status does not say
    page_size_parameter: ClassVar[str] = "limit"

    @abstractmethod
    def read_submission(self, body: Json) -> Submission: ...

    @abstractmethod
    def read_item(self, item: Json) -> Item: ...

    @abstractmethod
    def read_status(self, document: Json) -> Status: ...

    @abstractmethod
    def read_result(self, entry: Json) -> Result | None:
        """One line of the results. None for an item that failed, expired or was cancelled."""

    @abstractmethod
    def read_paging(self, query: Mapping[str, str], kind: Kind) -> Paging: ...

    @abstractmethod
    def download_path(self, root: str, object_id: str) -> str:
        """Where the content of a file, or a status's `results_id`, is. It may end in a query."""

    def read_result_line(self, line: bytes) -> Result | None:
        return self.read_result(parse_reply(line) or {})

    def read_status_body(self, body: bytes, proxy_url: str = "") -> tuple[Status, bytes | None]:
        """A reply that describes a batch; and that reply for a caller of the proxy, if it differs."""
        document = parse_reply(body) or {}
        for_caller = self.for_caller(document, proxy_url)
        return self.read_status(document), None if for_caller is document else encode(for_caller)

    def read_listed(self, body: bytes, kind: Kind, is_page: bool) -> list[Json]:
        """The batches or files in a page of a list, or else the one that a reply describes."""
        document = parse_reply(body) or {}
        return list(map(self.as_listed, self.read_page(document, kind) if is_page else [document]))

    def list_path(self, root: str, kind: Kind) -> str:
        return f"{root}/{_COLLECTIONS[kind]}"

    def object_path(self, root: str, kind: Kind, object_id: str) -> str:
        return f"{self.list_path(root, kind)}/{object_id}"

    def cancel_path(self, root: str, batch_id: str) -> str:
        return f"{self.object_path(root, 'batch', batch_id)}/cancel"

    def object_id(self, document: Json) -> str:
        """The id of the batch or file that a reply describes; empty if it has none that fits in a path."""
        return plain_id(document.get("id"))

    def file_expires_at(self, document: Json) -> float | None:
        return as_instant(document.get("expires_at"))

    def for_caller(self, status: Json, proxy_url: str) -> Json:
        """A batch's status with its addresses at the proxy; the same object if it has none."""
        return status

    def as_listed(self, document: Json) -> Json:
        """A batch or file without what a list leaves out."""
        return document

    def read_page(self, page: Json, kind: Kind) -> list[Json]:
        return list(map(as_object, as_list(page.get("data"))))

    def word_page(self, entries: list[Json], kind: Kind, has_more: bool) -> Json:
        first_id, last_id = (self.object_id(entries[end]) if entries else None for end in (0, -1))
        return {"data": entries, "first_id": first_id, "last_id": last_id, "has_more": has_more}

    def _page_size(self, query: Mapping[str, str], usual: int) -> int:
        return min(as_count(query.get(self.page_size_parameter)) or usual, LARGEST_PAGE)


def result_of(reply: Reply, document: Json) -> Result:
    """Reads a whole reply, as the meter would for an ordinary call."""
    reply.read(document)
    reply.end()
    return Result(reply, len(reply.output_text(document)) // _CHARS_PER_TOKEN)


def plain_id(value: Any) -> str:
    """An id that can stand in a path as it is; empty for anything else."""
    return value if _PLAIN_ID.fullmatch(as_text(value)) else ""


def as_instant(value: Any) -> float | None:
    """Seconds since the epoch, from that number or from RFC 3339."""
    if type(value) in (int, float):
        return float(value)
    try:
        return datetime.fromisoformat(as_text(value)).timestamp()
    except ValueError:
        return None
