"""The Batch API of OpenAI and Azure. Items and results are files of JSON lines."""

from collections.abc import Mapping

from tokenweir.apis.batch_routes import Kind
from tokenweir.apis.batches.base import (
    LARGEST_PAGE,
    BatchApi,
    Item,
    Paging,
    Result,
    Status,
    Submission,
    as_instant,
    plain_id,
    result_of,
)
from tokenweir.apis.fields import as_count, as_list, as_object, as_text
from tokenweir.apis.media.images import ImagesReply
from tokenweir.apis.openai_reply import ChatReply, ResponsesReply
from tokenweir.apis.openai_usage import read_usage
from tokenweir.prompt import Json

_ENDED = ("completed", "failed", "expired", "cancelled")


class OpenAiBatches(BatchApi):
    """Reads `/batches` and `/files`."""

    vendor = "openai"
    cap_name = "max_completion_tokens (max_output_tokens on /v1/responses)"

    def read_submission(self, body: Json) -> Submission:
        return Submission(plain_id(body.get("input_file_id")))

    def read_item(self, item: Json) -> Item:
        path = as_text(item.get("url")).removeprefix("/v1")  # Azure takes it with and without the version
        return Item(f"/v1{path}", as_object(item.get("body")))

    def read_status(self, document: Json) -> Status:
        output_id = plain_id(document.get("output_file_id"))
        return Status(
            self.object_id(document),
            has_ended=document.get("status") in _ENDED,
            expires_at=as_instant(document.get("expires_at")),
            succeeded_items=as_count(as_object(document.get("request_counts")).get("completed")),
            results_id=output_id,
            file_ids=tuple(filter(None, (output_id, plain_id(document.get("error_file_id"))))),
            totals=read_usage(document.get("usage"), {}),
            model_name=as_text(document.get("model")),
        )

    def read_result(self, entry: Json) -> Result | None:
        response = as_object(entry.get("response"))
        body = as_object(response.get("body"))
        has_failed = (as_count(response.get("status_code")) or 200) >= 300 or bool(body.get("error"))
        is_moderation = "results" in body  # which is free
        if not body or ((has_failed or is_moderation) and not body.get("usage")):
            return None
        if images := sum("embedding" not in as_object(each) for each in as_list(body.get("data"))):
            result = result_of(ImagesReply(), body)
            if result.reply.usage:
                result.reply.usage.images = images
            return result
        return result_of(ResponsesReply() if "output" in body else ChatReply(), body)

    def read_paging(self, query: Mapping[str, str], kind: Kind) -> Paging:
        size = self._page_size(query, LARGEST_PAGE if kind == "file" else 20)
        return Paging(size, query.get("after", ""), is_oldest_first=query.get("order") == "asc")

    def download_path(self, root: str, object_id: str) -> str:
        return f"{root}/files/{object_id}/content"

    def word_page(self, entries: list[Json], kind: Kind, has_more: bool) -> Json:
        return {"object": "list"} | super().word_page(entries, kind, has_more)
