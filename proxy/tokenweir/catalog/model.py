"""The values that the catalogue returns: a model and its prices."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Literal, NamedTuple, Protocol

from tokenweir.catalog.generation import Generation, parse_generation
from tokenweir.catalog.hosts import Scope
from tokenweir.prompt import ImageTool
from tokenweir.token_costs import TokenCosts
from tokenweir.usage import Usage

# What a cost rests on. It is assumed where `prices.unknown_model` stands in for a price,
# or where a part of the call has none.
Basis = Literal["configured", "stated", "listed", "assumed"]


@dataclass(frozen=True, slots=True)
class Rates:
    """Nano-dollars for one token, and for the call itself."""

    input_nano_usd: Decimal
    output_nano_usd: Decimal
    request_nano_usd: int = 0


class Surcharges(NamedTuple):
    """What a request asks for that can make its tokens cost more than the plain rate.

    A batch's manifest stores it as a list, so a new field goes last and needs a default.
    """

    price_context: tuple[tuple[str, str], ...] = ()
    cache_write: str | None = None  # as in `Prompt`
    audio_input: bool = False
    media_output: bool = False
    server_tools: bool = False
    image_input: bool = False
    video_input: bool = False
    image_tool: ImageTool | None = None


class Prices(Protocol):
    """One model's prices, by time, prompt size and service tier."""

    basis: Basis

    def cost_nano_usd(self, usage: Usage, at: datetime) -> int:
        """What the tokens and tool calls cost, leaving the work of other models to the catalogue."""

    def token_costs(self, usage: Usage, at: datetime) -> TokenCosts:
        """What each kind of token adds to that."""

    def units_nano_usd(self, usage: Usage, at: datetime) -> int | None:
        """What the images, seconds and such cost; None if the usage has none that have a price."""

    def plain_rates(self, input_tokens: int, at: datetime) -> Rates:
        """The rates for uncached text on the standard service tier."""

    def highest_rates(self, input_tokens: int, surcharges: Surcharges, at: datetime) -> Rates:
        """Rates that no bill for such a request, with up to this much input, can exceed."""


class Learned(NamedTuple):
    """What an upstream has told of one of its models."""

    context_window: int | None = None
    base_model: str | None = None  # as a deployment's replies name it; empty once they have named two


@dataclass(frozen=True, slots=True, eq=False)
class Model:
    """What is known of one model on one upstream. None stands for a fact that is not known."""

    name: str  # as requested
    label: str = "other"  # in metrics: the matching configuration key, else the catalogue's name
    ledger_name: str = "other"  # in daily totals and for `each: model`: one name for all its spellings
    resolved_name: str = ""  # where the chain of `base_model` ends
    base_name: str = ""  # lower case, after `base_model`, without a vendor prefix or fine-tune suffix
    generation: Generation = field(init=False)  # parsed from `base_name`

    # o200k_base, cl100k_base, claude, gemini, hf:OWNER/NAME or a folder; None if nothing is known.
    tokenizer: str | None = None
    margin_percent: Decimal | None = None  # the operator's, in place of the counter's own

    context_window: int | None = None  # input and output together; None where the limits are separate
    max_input_tokens: int | None = None
    max_output_tokens: int | None = None
    cap_must_fit_window: bool = True  # False where the provider takes any cap and stops at the window's end

    reasoning: bool = False
    binds_thinking: bool = False  # editing earlier messages invalidates later thinking blocks

    prices: Prices | None = None  # by the token
    price_is_configured: bool = False
    upstream: str | None = None
    provider: str | None = None  # the upstream's genai-prices id
    scope: Scope | None = None  # where its host runs it; None where that changes no price
    sources: Mapping[str, str] = field(default_factory=dict)  # field name -> where its value came from
    unit_prices: Prices | None = None  # by the image, the second and such

    def __post_init__(self) -> None:
        object.__setattr__(self, "generation", parse_generation(self.base_name))
