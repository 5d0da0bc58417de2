"""Bedrock's `invoke`, whose body is in the format of the model's maker."""

import base64
import re
from collections.abc import Iterator
from typing import Any, ClassVar

from tokenweir.apis.anthropic import AnthropicMessages
from tokenweir.apis.bedrock_reply import ClaudeInvokeReply, InvokeReply
from tokenweir.apis.cloud_paths import bedrock_count_path
from tokenweir.apis.fields import as_object, count_in, lowered_caps, media_at, read_cap
from tokenweir.apis.media.images import BedrockImages
from tokenweir.apis.media.rerank import BedrockRerank
from tokenweir.apis.wire import WireApi
from tokenweir.catalog.model import Model
from tokenweir.jsoncodec import encode
from tokenweir.prompt import Edits, Json, Media, MediaKind, Message, Part, Prompt, Text

_CAP_NAMES = (
    "max_tokens",
    "max_completion_tokens",
    "max_tokens_to_sample",
    "max_gen_len",
    "max_new_tokens",
    "maxTokens",
    "maxTokenCount",
)
_CAP_HOLDERS = ("inferenceConfig", "textGenerationConfig", "parameters")
_WRITES_NO_TEXT = re.compile(r"embed|rerank")
_DRAWS = re.compile(r"nova-canvas|titan-image|stability\.")
_EMBEDDING_FIELDS = ("input_type", "dimensions", "normalize", "embeddingConfig", "singleEmbeddingParams")
_MEDIA_NAMES: dict[str, MediaKind] = {
    "image": "image",
    "images": "image",
    "inputImage": "image",
    "video": "video",
    "audio": "audio",
    "document": "document",
}
_SETTING_NAMES = frozenset({"role", "type", "format", "schemaVersion", "truncate", "input_type", "taskType"})


class BedrockInvoke(WireApi):
    """A body in a format that the proxy does not know. Its strings give an estimate, and it is never cut."""

    name = "bedrock_invoke"
    vendor = "bedrock"
    reply = InvokeReply
    conversation_field = "messages"
    cap_fields: ClassVar[tuple[str, ...]] = ()

    def for_request(self, body: Json, model_name: str) -> WireApi:
        if "anthropic_version" in body and "messages" in body:
            return ClaudeInvoke()
        if "query" in body and "documents" in body:
            return BedrockRerank()
        if "imageGenerationConfig" in body or _DRAWS.search(model_name):
            return BedrockImages()
        if _WRITES_NO_TEXT.search(model_name) or any(name in body for name in _EMBEDDING_FIELDS):
            return _EmbeddingInvoke()
        has_cap = any(holder.get(name) is not None for holder in _cap_holders(body) for name in _CAP_NAMES)
        return _CappedInvoke() if has_cap else self

    def read(self, body: Json) -> Prompt:
        return Prompt(
            self.name,
            body,
            [Message("user", list(_parts_in(body, None)), body)],
            choices=max(1, *(count_in(body, name) for name in ("n", "num_generations", "numResults"))),
            provider_truncates=True,  # or refuses: the estimate is too rough to judge its window by
        )

    def apply(self, prompt: Prompt, edits: Edits) -> Json:
        return prompt.body


class _CappedInvoke(BedrockInvoke):
    """Such a body with a cap, which can be lowered. No cap can be added, since its name is not known."""

    cap_fields = (*_CAP_NAMES, *_CAP_HOLDERS)

    def read(self, body: Json) -> Prompt:
        prompt = super().read(body)
        holders = [each for each in _cap_holders(body) if not each.keys().isdisjoint(_CAP_NAMES)]
        caps = [read_cap(holder, _CAP_NAMES) for holder in holders]
        prompt.output_cap = None if None in caps else max(filter(None, caps), default=None)
        return prompt

    def cap_members(self, body: Json, cap: int, model: Model, honoured_field: str | None) -> Json:
        members = lowered_caps(body, _CAP_NAMES, cap)
        for name in _CAP_HOLDERS:
            if lowered := lowered_caps(as_object(body.get(name)), _CAP_NAMES, cap):
                members[name] = body[name] | lowered
        return members


class _EmbeddingInvoke(BedrockInvoke):
    """Such a body for a model that writes no text. A `max_tokens` in it is about the input."""

    def read(self, body: Json) -> Prompt:
        prompt = super().read(body)
        prompt.output_cap = 0
        return prompt


class ClaudeInvoke(AnthropicMessages):
    """A Messages request, without `model` and `stream`."""

    reply = ClaudeInvokeReply

    def count_call(self, body: Json, path: str, model: Model) -> tuple[str, Json] | None:
        wrapped = {"invokeModel": {"body": base64.b64encode(encode(body)).decode()}}
        return bedrock_count_path(path), {"input": wrapped}


def _cap_holders(body: Json) -> list[Json]:
    return [body, *(as_object(body.get(name)) for name in _CAP_HOLDERS)]


def _parts_in(value: Any, media_kind: MediaKind | None) -> Iterator[Part]:
    if type(value) is dict:
        for name, member in value.items():
            if name not in _SETTING_NAMES:
                yield from _parts_in(member, _MEDIA_NAMES.get(name, media_kind))
    elif type(value) is list:
        for element in value:
            yield from _parts_in(element, media_kind)
    elif type(value) is str and value.startswith("data:"):
        yield media_at(value, media_kind or "image")
    elif type(value) is str:
        is_encoded = media_kind and len(value) > 64 and " " not in value
        yield Media(media_kind, value) if media_kind and is_encoded else Text(value)
