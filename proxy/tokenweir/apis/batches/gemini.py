"""Gemini's Batch API. Items and results are either inline or files of JSON lines."""

from collections.abc import Mapping

from tokenweir.apis.batch_routes import Kind
from tokenweir.apis.batches.base import (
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
from tokenweir.apis.gemini import camel_case
from tokenweir.apis.gemini_reply import GeminiReply
from tokenweir.prompt import Json

_ENDED = ("_SUCCEEDED", "_FAILED", "_CANCELLED", "_EXPIRED")
_LIST_MEMBERS = {"batch": "operations", "file": "files"}


class GeminiBatches(BatchApi):
    """Reads `:batchGenerateContent`, `:asyncBatchEmbedContent`, their operations, and `/files`.

    An id is the resource's whole name, such as `batches/abc`.
    """

    vendor = "gemini"
    cap_name = "generationConfig.maxOutputTokens"
    window_seconds = 2 * 86_400
    page_size_parameter = "pageSize"

    def read_submission(self, body: Json) -> Submission:
        source = camel_case(camel_case(body.get("batch")).get("inputConfig"))
        items = as_list(as_object(source.get("requests")).get("requests"))
        return Submission(plain_id(source.get("fileName")), items)

    def read_item(self, item: Json) -> Item:
        """The batch's own path names the model, so this one names none in particular."""
        body = as_object(item.get("request", item))
        action = "embedContent" if "content" in body and "contents" not in body else "generateContent"
        return Item(f"/v1beta/models/gemini:{action}", body)

    def read_status(self, document: Json) -> Status:
        batch = as_object(document.get("metadata"))
        output = as_object(batch.get("output")) or as_object(document.get("response"))
        inlined = as_object(output.get("inlinedResponses") or output.get("inlinedEmbedContentResponses"))
        results = (self.read_result(as_object(entry)) for entry in as_list(inlined.get("inlinedResponses")))
        file_id = plain_id(output.get("responsesFile"))
        return Status(
            self.object_id(document),
            has_ended=document.get("done") is True or as_text(batch.get("state")).endswith(_ENDED),
            succeeded_items=as_count(as_object(batch.get("batchStats")).get("successfulRequestCount")),
            results_id=file_id,
            file_ids=(file_id,) if file_id else (),
            inline_results=list(filter(None, results)),
        )

    def read_result(self, entry: Json) -> Result | None:
        response = as_object(entry.get("response", entry))
        if "tokenCount" in response:  # an embedding's
            response = {"usageMetadata": {"promptTokenCount": response["tokenCount"]}} | response
        if response.keys().isdisjoint(("usageMetadata", "candidates", "embedding")):
            return None
        return result_of(GeminiReply(), response)

    def read_paging(self, query: Mapping[str, str], kind: Kind) -> Paging:
        return Paging(self._page_size(query, 50), query.get("pageToken", ""))

    def download_path(self, root: str, object_id: str) -> str:
        return f"{root}/{object_id}:download?alt=media"

    def object_path(self, root: str, kind: Kind, object_id: str) -> str:
        return f"{root}/{object_id}"

    def cancel_path(self, root: str, batch_id: str) -> str:
        return f"{root}/{batch_id}:cancel"

    def object_id(self, document: Json) -> str:
        return plain_id(_unwrapped(document).get("name"))

    def file_expires_at(self, document: Json) -> float | None:
        return as_instant(_unwrapped(document).get("expirationTime"))

    def as_listed(self, document: Json) -> Json:
        batch = as_object(document.get("metadata"))
        if "inlinedResponses" not in as_object(batch.get("output") or document.get("response")):
            return document
        return _without(document, "response") | {"metadata": _without(batch, "output")}

    def read_page(self, page: Json, kind: Kind) -> list[Json]:
        return list(map(as_object, as_list(page.get(_LIST_MEMBERS[kind]))))

    def word_page(self, entries: list[Json], kind: Kind, has_more: bool) -> Json:
        token = {"nextPageToken": self.object_id(entries[-1])} if has_more else {}
        return {_LIST_MEMBERS[kind]: entries, **token}


def _unwrapped(document: Json) -> Json:
    """An upload's reply has the file inside it."""
    return as_object(document.get("file", document))


def _without(document: Json, name: str) -> Json:
    return {each: value for each, value in document.items() if each != name}
