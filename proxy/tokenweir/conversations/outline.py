"""A prompt as a list of hashed pieces, in the order in which providers cache them: tools, system, messages.

The hashes are Python's own, whose key is random. An outline holds no text but the names of tools.
"""

from array import array
from bisect import bisect_right
from collections.abc import Sequence

from msgspec import Struct

from tokenweir.apis.cache_marks import Block
from tokenweir.conversations.system_text import SystemText
from tokenweir.counting.count import Estimate
from tokenweir.prompt import MediaKind

LOOP_CALLS = 4  # the same call, this many times in a row

_OUTLINE_BYTES = 1400
_PIECE_BYTES = 32
_REASONING_BYTES = 240
_TOOL_BYTES = 80
_BLOCK_BYTES = 10


class Reasoning(Struct, frozen=True):
    """The count of the reasoning that one message sends back."""

    piece: int
    estimate: Estimate
    replies_before: int  # pieces since the last one that the model did not write


class ToolUse(Struct, frozen=True):
    """What a conversation has done with its tools so far."""

    called: frozenset[str] = frozenset()
    last_tool: str = ""
    last_call: int = 0  # a hash of its name and arguments
    repeats: int = 0  # of that call, in a row and since the user last spoke

    @property
    def looping_tool(self) -> str | None:
        return self.last_tool if self.repeats >= LOOP_CALLS else None


class Checkpoint(Struct, frozen=True):
    """The state of an outline just before one of its messages, from which a longer one can go on."""

    pieces: int
    tool_use: ToolUse
    has_thinking: bool
    media_kinds: frozenset[MediaKind]


class Outline(Struct, eq=False):
    """The pieces of one prompt. A piece is a tool, or one block of the system text or of a message."""

    pieces: "array[int]"
    chain: "array[int]"  # a hash of all pieces up to each
    ends: "array[int]"  # the counted tokens up to the end of each piece
    tool_names: tuple[str, ...]
    opening: int  # how many pieces are tools and system text
    first_message: int  # the piece at which `messages` begins
    later_parts: Sequence[int]  # the pieces that are not the first of their message
    last_reply: int | None  # the last piece that the model wrote
    system: SystemText | None
    options: int  # a hash of the tool choice and the output schema, which providers cache too
    reasoning: Sequence[Reasoning]
    tool_use: ToolUse
    is_marked: bool
    cache_lifetime: str | None  # as the request asks for it
    has_server_tools: bool
    checkpoint: Checkpoint | None

    @property
    def size_bytes(self) -> int:
        """About how much memory it takes."""
        size = _OUTLINE_BYTES + _PIECE_BYTES * len(self.pieces) + _REASONING_BYTES * len(self.reasoning)
        return (
            size
            + _TOOL_BYTES * len(self.tool_names)
            + (_BLOCK_BYTES * len(self.system.blocks) if self.system else 0)
        )

    def tokens_before(self, piece: int) -> int:
        return self.ends[piece - 1] if piece else 0

    def block_of(self, piece: int) -> Block:
        """Where a piece stands in the request."""
        if piece < len(self.tool_names):
            return Block("tools", piece)
        if piece < self.first_message:
            return Block("system", piece - len(self.tool_names))
        later = bisect_right(self.later_parts, piece)
        part = 0
        while part < later and self.later_parts[later - part - 1] == piece - part:
            part += 1
        return Block("messages", piece - self.first_message - later, part)
