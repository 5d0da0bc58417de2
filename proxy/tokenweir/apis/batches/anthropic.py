"""Anthropic's Message Batches. The items are in the request, and the results are JSON lines."""

from collections.abc import Mapping

from tokenweir.apis.anthropic_reply import MessagesReply
from tokenweir.apis.batch_routes import Kind
from tokenweir.apis.batches.base import (
    BatchApi,
    Item,
    Paging,
    Result,
    Status,
    Submission,
    as_instant,
    result_of,
)
from tokenweir.apis.fields import as_count, as_list, as_object
from tokenweir.prompt import Json

_ROOT = "/v1/messages"


class AnthropicBatches(BatchApi):
    """Reads `/v1/messages/batches`."""

    vendor = "anthropic"
    cap_name = "max_tokens"

    def read_submission(self, body: Json) -> Submission:
        return Submission(items=as_list(body.get("requests")))

    def read_item(self, item: Json) -> Item:
        return Item(_ROOT, as_object(item.get("params")))

    def read_status(self, document: Json) -> Status:
        batch_id = self.object_id(document)
        return Status(
            batch_id,
            has_ended=document.get("processing_status") == "ended",
            expires_at=as_instant(document.get("expires_at")),
            succeeded_items=as_count(as_object(document.get("request_counts")).get("succeeded")),
            results_id=batch_id if document.get("results_url") else "",
        )

    def read_result(self, entry: Json) -> Result | None:
        result = as_object(entry.get("result"))
        if result.get("type") != "succeeded":
            return None
        return result_of(MessagesReply(), as_object(result.get("message")))

    def read_paging(self, query: Mapping[str, str], kind: Kind) -> Paging:
        return Paging(self._page_size(query, 20), query.get("after_id", ""), query.get("before_id", ""))

    def download_path(self, root: str, object_id: str) -> str:
        return f"{root}/batches/{object_id}/results"

    def for_caller(self, status: Json, proxy_url: str) -> Json:
        """The SDKs fetch `results_url` as it stands, with the team's key."""
        if not status.get("results_url"):
            return status
        return status | {"results_url": proxy_url + self.download_path(_ROOT, self.object_id(status))}
