"""A request seen neutrally, whichever API it came in. Each piece points back into the body.

Only the reader of a body changes a `Message` or a `Prompt`, while it builds them.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from msgspec import Struct, field

Json = dict[str, Any]
JsonPath = tuple[str | int, ...]
Role = Literal["system", "user", "assistant", "tool"]  # a developer message has the role "system"
MediaKind = Literal["image", "audio", "video", "document"]


class Text(Struct, frozen=True):
    """Words that the model reads."""

    text: str
    path: JsonPath | None = None  # from the message's `raw` to this text; None if it must never be cut


class TokenIds(Struct, frozen=True):
    """An input that the caller has tokenized already."""

    ids: list[int]


class Media(Struct, frozen=True):
    """An image, a sound, a video or a file."""

    kind: MediaKind
    base64: str | None = None  # None for a URL or a stored file, which is never fetched
    mime_type: str = ""
    detail: str | None = None  # OpenAI's `detail`, or Gemini's media resolution
    path: JsonPath | None = None  # from the message's `raw` to this block; None if it must stay


class ToolCall(Struct, frozen=True):
    """The assistant's call of a tool."""

    id: str | None
    name: str
    arguments: Any  # as sent: a string for OpenAI, an object for Anthropic and Gemini


class ToolResult(Struct, frozen=True):
    """What a tool returned for one call."""

    call_id: str | None
    name: str | None
    parts: "list[Part]"
    raw: Json


class Thinking(Struct, frozen=True):
    """The model's reasoning, sent back to it."""

    text: str  # the readable part, which may be a summary or empty
    signature: str = ""  # the signature or encrypted content, which is not text


class Unknown(Struct, frozen=True):
    """A block that is forwarded but not understood."""

    raw: Any
    texts: Sequence[Text] = ()  # strings in it that are safe to cut


Part = Text | TokenIds | Media | ToolCall | ToolResult | Thinking | Unknown


class Message(Struct):
    """One element of the body's conversation or input list, in the same position."""

    role: Role
    parts: list[Part]
    raw: Any
    name: str | None = None
    pinned: bool = False  # the provider needs it, and so the messages that belong with it
    stands_alone: bool = False  # it always stays, like a system message, and needs no other
    leads_next: bool = False  # valid only with the message after it

    @property
    def opens_turn(self) -> bool:
        """Whether the user is speaking, and not just handing back what a tool said."""
        return self.role == "user" and ToolResult not in map(type, self.parts)

    def leaves(self) -> Iterator[Part]:
        """The parts, with each tool result followed by its contents."""
        for part in self.parts:
            yield part
            if isinstance(part, ToolResult):
                yield from part.parts


class Tool(Struct, frozen=True):
    """The definition of a tool that the model may call."""

    name: str
    description: str
    parameters: Any  # a JSON schema, or None
    raw: Json
    builtin_type: str | None = None  # the provider's own tool, whose definition the request does not show
    runs_on_server: bool = False


class ToolChoice(Struct, frozen=True):
    """Whether the model must call a tool, and which."""

    mode: Literal["auto", "none", "required", "named"] = "auto"
    name: str | None = None
    parallel: bool | None = None


class OutputSchema(Struct, frozen=True):
    """The JSON format that the answer must have."""

    name: str
    schema: Any  # None asks for any JSON object
    raw: Json


class ImageTool(NamedTuple):
    """A hosted tool that draws, and is billed as another model."""

    model: str
    tokens: int  # of one image


class Progress(NamedTuple):
    """What a counter has gathered, beside each message's tokens, by the time that it comes to a message."""

    margin_tokens: float = 0
    media_tokens: int = 0
    system_tokens: int = 0


class Span(Struct, frozen=True):
    """Where a prompt leaves out messages that were counted before, and where a later one may go on."""

    checkpoint_at: int = -1  # the message before which a counter is to note its progress
    gap_at: int = -1  # the message before which others are left out
    gap_tokens: Sequence[int] = ()  # of each of those
    progress: Progress = Progress()  # at the gap's end
    media_kinds: frozenset[MediaKind] = frozenset()  # up to there


class Prompt(Struct):
    """All that counting, trimming and pricing need to know of a request's body."""

    api: str  # the name of the wire API that read it, such as "openai_chat"
    body: Json
    messages: list[Message]
    # In a list of completion prompts or embedding inputs, each message stands alone and has its own limit.
    shape: Literal["conversation", "completions", "embeddings"] = "conversation"
    system: Sequence[Part] = ()  # given beside the conversation; system messages are in `messages`
    tools: Sequence[Tool] = ()
    tool_choice: ToolChoice = ToolChoice()
    output_schema: OutputSchema | None = None

    output_cap: int | None = None
    choices: int = 1  # how many outputs, each up to the cap, can be billed
    thinking: bool = False  # asked for explicitly
    thinking_budget_tokens: int = 0
    drops_stale_thinking: bool = False  # the provider is told to ignore thinking that an edit invalidates
    media_output: bool = False  # asks for audio or images
    stream: bool = False
    background: bool = False  # the usage comes later, on another route
    user: str | None = None
    price_context: tuple[tuple[str, str], ...] = ()  # asked for, such as ("service_tier", "priority")
    cache_write: Literal["5m", "1h", "12h"] | None = None  # the longest cache lifetime asked for

    compacted_messages: int = 0  # how many come before a summary that the provider reads in their place
    other_models: Sequence[str] = ()  # fallbacks and advisors that the provider may also run
    provider_truncates: bool = False  # it is told to shorten stored history that does not fit
    has_stored_reasoning: bool = False  # given by its id alone, so nothing tells its size
    previous_response_id: str | None = None
    hidden_input: Sequence[str] = ()  # names of the fields that add input the request does not show
    image_tool: ImageTool | None = None
    span: Span = Span()  # with a gap, a prompt can be counted but not edited

    @property
    def hidden_features(self) -> list[str]:
        """Everything but `previous_response_id` that makes the bill larger than what the request shows."""
        return [*self.hidden_input, *(tool.builtin_type or "" for tool in self.tools if tool.runs_on_server)]


class Placeholder(Struct, frozen=True):
    """A text block that takes the place of a media block."""

    text: str


Replacement = str | list[int] | Placeholder | None  # a list is of token ids; None takes an element out


class Edits(Struct, frozen=True):
    """Changes to a prompt, by position in `Prompt.messages`."""

    dropped: frozenset[int] = frozenset()
    replaced: Mapping[tuple[int, JsonPath], Replacement] = field(default_factory=dict)
    thinking_removed: frozenset[int] = frozenset()
    notes: Mapping[int, str] = field(default_factory=dict)  # text to add at the end of a user's message
