"""The base class that reads and edits a request, in any API."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from tokenweir.apis.fields import as_list, lowered_caps, without_thinking
from tokenweir.apis.reply import Reply
from tokenweir.catalog.model import Model
from tokenweir.config import Vendor
from tokenweir.prompt import Edits, Json, JsonPath, Placeholder, Prompt, Replacement


class WireApi(ABC):
    """One API's request format: how to read a body, edit it and cap its output."""

    name: ClassVar[str]
    vendor: ClassVar[Vendor]
    reply: ClassVar[type[Reply]]
    conversation_field: ClassVar[str]
    cap_fields: ClassVar[tuple[str, ...]]  # top-level names under which a cap can come; the usual one first
    is_media: ClassVar[bool] = False  # it is a `MediaApi`
    is_session: ClassVar[bool] = False  # its request opens a WebSocket
    streams_audio: ClassVar[bool] = False  # a reply of unknown length is passed on as it comes, unasked
    has_early_output: ClassVar[bool] = True  # a stream that is silent for long has stalled

    @abstractmethod
    def read(self, body: Json) -> Prompt:
        """The body as a prompt, whatever its shape."""

    def for_request(self, body: Json, model_name: str) -> "WireApi":
        """The format of this body, on a route that takes several."""
        return self

    def is_json(self, body: bytes, content_type: str) -> bool:
        """Whether a request's body is to be read as JSON. Otherwise it is a form or a file."""
        return True

    def items(self, body: Json) -> list[Any]:
        """The messages or inputs, unread."""
        return as_list(body.get(self.conversation_field))

    def apply(self, prompt: Prompt, edits: Edits) -> Json:
        """A new body with the edits made. It shares all that is unchanged with the old one."""
        kept = list(self.edited_messages(prompt, edits).values())
        is_list = type(prompt.body[self.conversation_field]) is list
        return {**prompt.body, self.conversation_field: kept if is_list else kept[0]}

    def edited_messages(self, prompt: Prompt, edits: Edits) -> dict[int, Any]:
        """The messages that stay, by position, with their edits made."""
        kept = {at: message.raw for at, message in enumerate(prompt.messages) if at not in edits.dropped}
        replaced: dict[int, dict[JsonPath, Replacement]] = {}
        for (at, path), value in edits.replaced.items():
            replaced.setdefault(at, {})[path] = value
        kept |= {at: self.edited(kept[at], changes) for at, changes in replaced.items()}
        kept |= {at: without_thinking(kept[at]) for at in edits.thinking_removed}
        return kept | {at: self.with_note(kept[at], note) for at, note in edits.notes.items()}

    def text_block(self, text: str) -> Json:
        """A block of text, as a user's message or a tool's result holds it."""
        return {"type": "text", "text": text}

    def with_note(self, message: Any, note: str) -> Any:
        """A copy of a user's message that ends with `note`. A string stays one, as some servers require."""
        if type(message) is str:
            return f"{message}\n\n{note}"
        content = message.get("content")
        if type(content) is str:
            return {**message, "content": self.with_note(content, note)}
        return {**message, "content": [*as_list(content), self.text_block(note)]}

    def edited(self, container: Any, changes: dict[JsonPath, Replacement]) -> Any:
        """A copy of `container`, with the value at each path replaced."""
        if () in changes:
            value = changes[()]
            if not isinstance(value, Placeholder):
                return value
            mark = {name: container[name] for name in container.keys() & {"cache_control"}}
            return self.text_block(value.text) | mark
        by_step: dict[str | int, dict[JsonPath, Replacement]] = {}
        for path, value in changes.items():
            by_step.setdefault(path[0], {})[path[1:]] = value
        copy = container.copy()
        for step, inner in by_step.items():
            copy[step] = self.edited(container[step], inner)
        removed = {step for step in by_step if copy[step] is None}
        return [element for at, element in enumerate(copy) if at not in removed] if removed else copy

    def cap_members(self, body: Json, cap: int, model: Model, honoured_field: str | None) -> Json:
        """The top-level members to write so that the output is at most `cap` tokens."""
        return lowered_caps(body, self.cap_fields, cap) or dict.fromkeys(self.cap_fields[:1], cap)

    def implicit_cap(self, model: Model) -> int | None:
        """The cap that the provider applies to a request that sets none."""
        return None

    def ignores_cap(self, body: Json, honoured_field: str | None) -> bool:
        """Whether the request's cap stands only under a name that this upstream does not honour."""
        return False

    def usage_members(self, body: Json, model: Model) -> Json:
        """The top-level members to write so that a stream reports its usage."""
        return {}

    def count_call(self, body: Json, path: str, model: Model) -> tuple[str, Json] | None:
        """The path and body that ask the provider to count this request, if it can."""
        return None
