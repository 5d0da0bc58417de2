"""The plan for sending one request to one target."""

from collections.abc import Sequence

from msgspec import Struct, structs

from tokenweir.apis.cache_marks import Block
from tokenweir.apis.media.base import Expected
from tokenweir.apis.wire import WireApi
from tokenweir.catalog import Model, Surcharges
from tokenweir.config import TeamSettings
from tokenweir.conversations.memory import Recall
from tokenweir.conversations.outline import Outline
from tokenweir.counting.count import Count
from tokenweir.errors import Code, Refusal
from tokenweir.planning.correction import Correction
from tokenweir.planning.output_cap import OutputCap
from tokenweir.planning.request import Traits
from tokenweir.planning.targets import Target
from tokenweir.prompt import Json
from tokenweir.trimming import Removal


class Quirks(Struct, frozen=True):
    """What a target has shown that it does not take, of the fields that the proxy writes."""

    refuses_stream_options: bool = False
    cap_field: str | None = None  # the name under which it does take a cap
    largest_cap_tokens: int | None = None
    refuses_cache_marks: bool = False


class Hints(Struct, frozen=True):
    """What earlier calls and attempts have shown, for planning the next."""

    stored_tokens: int | None = None  # the history behind the request's `previous_response_id`
    quirks: Quirks = Quirks()
    correction: Correction | None = None
    drops_reasoning: bool = False  # the target cannot read what another encrypted or signed
    cache_marks: tuple[Block, ...] = ()  # to add


NO_HINTS = Hints()


class Conversation(Struct, frozen=True):
    """The forwarded prompt as the conversation memory sees it, and what the memory knows of it."""

    outline: Outline
    own_count: Count  # whatever bills have taught
    added_marks: int = 0
    recall: Recall | None = None
    reasoning_tokens: int = 0  # that it sends back, as far as is known


class Plan(Struct, frozen=True):
    """The counts, trim and output cap of a request for one target. It holds no prompt text."""

    api: WireApi
    traits: Traits
    model: Model
    tokenizer: str

    received: Count
    forwarded: Count
    limited_tokens: int  # of what is forwarded, the part that the input limit applies to
    input_limit: int | None
    removals: Sequence[Removal]
    dropped_messages: int
    cap: OutputCap

    max_input_tokens: int  # to hold: the count, its margin, and the allowance for hidden input
    surcharges: Surcharges
    hides_reasoning: bool  # the model may spend output tokens that its reply does not show
    has_hidden_input: bool  # the bill says nothing about how good the count was
    unrepeated_tokens: int  # what a response that continues this one does not inherit

    refusal: Refusal | None = None
    would: str | None = None  # in observe mode, what enforcing would have done
    target: Target = Target(None, "")
    hints: Hints = NO_HINTS
    conversation: Conversation | None = None
    dropped_betas: Sequence[str] = ()  # from the body; the upstream's client drops those in a header
    expected: Expected | None = None  # for a media request, which has no cap to go by

    @property
    def overflows(self) -> bool:
        """Whether the prompt, as it was received, is too long for this target."""
        code = self.refusal.code if self.refusal else self.would
        return bool(self.removals) or code in ("trim", Code.CONTEXT_LENGTH_EXCEEDED)

    def limit_source(self, team: TeamSettings) -> str | None:
        """Whose limit `input_limit` is: "model", or the team's "max_input_tokens"."""
        if self.input_limit is None:
            return None
        return "max_input_tokens" if self.input_limit == team.max_input_tokens else "model"

    def with_cap(self, cap: OutputCap) -> "Plan":
        """This plan with the cap that its hold covers, or less if the target has refused one so large."""
        if cap.is_ours and (largest_tokens := self.hints.quirks.largest_cap_tokens):
            cap = cap.lowered_to(largest_tokens)
        return self if cap is self.cap else structs.replace(self, cap=cap)

    @property
    def trimmed_tokens(self) -> int:
        return max(0, self.received.tokens - self.forwarded.tokens)

    @property
    def uncorrected_tokens(self) -> int:
        """`limited_tokens` by our own count."""
        correction = self.hints.correction
        return round(self.limited_tokens / (correction.ratio if correction else 1))

    @property
    def breakdown(self) -> dict[str, int]:
        """The count of the request as it was received, by part."""
        count = self.received
        fixed_tokens = count.system_tokens + count.tool_tokens + count.media_tokens
        return {
            "system": count.system_tokens,
            "tools": count.tool_tokens,
            "messages": max(0, count.tokens - fixed_tokens),
            "media": count.media_tokens,
        }

    def to_json(self) -> Json:
        """The plan as the dry run and the playground show it."""
        summary: Json = {
            "model": self.traits.model_name,
            "upstream": self.target.upstream,
            "tokenizer": self.tokenizer,
            "exact": self.received.exact,
            "input_tokens": self.received.tokens,
            "margin_tokens": self.received.margin_tokens,
            "breakdown": self.breakdown,
            "input_limit": self.input_limit,
            "action": "trim" if self.removals else "forward",
            "forwarded_input_tokens": self.forwarded.tokens,
            "removed": [{"reason": each.reason, "messages": each.messages} for each in self.removals],
        }
        if self.refusal:
            summary |= {"action": "refuse", "reason": self.refusal.code, "message": str(self.refusal)}
        return summary
