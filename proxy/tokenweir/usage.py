"""What a call used, in one shape for every provider."""

from decimal import Decimal

from msgspec import Struct, structs

PriceContext = tuple[tuple[str, str], ...]
# The conditions of a price context that no reply spells out.
BATCH = ("processing", "batch")
PREVIEW_SEARCH = ("search_tool", "preview")
MAPS_SEARCH = ("search_tool", "maps")


class Usage(Struct):
    """The tokens, tool calls and other units that one call is billed for."""

    # These four are disjoint, and add up to the bill.
    uncached_input_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0

    # Shares of the four above that can have a rate of their own.
    cache_write_1h_tokens: int = 0
    input_audio_tokens: int = 0  # of all input, cached or not
    cache_read_audio_tokens: int = 0
    reasoning_tokens: int = 0
    output_audio_tokens: int = 0
    output_image_tokens: int = 0

    web_searches: int = 0
    file_searches: int = 0

    # What the reply says about how it was served, such as ("service_tier", "flex").
    price_context: PriceContext = ()
    # Shares of the totals above that ran on another model (an advisor, a fallback), by that model's name.
    delegated: tuple[tuple[str, "Usage"], ...] = ()

    # More shares of the first four.
    cache_write_12h_tokens: int = 0
    input_image_tokens: int = 0  # of all input, cached or not
    cache_read_image_tokens: int = 0
    input_video_tokens: int = 0  # of the uncached input
    output_video_tokens: int = 0

    citation_tokens: int = 0  # Perplexity bills them on top
    # What a provider's tool used on top of the totals (OpenAI's image tool), by the name of its model.
    tool_usage: tuple[tuple[str, "Usage"], ...] = ()

    # Other measures of the work. A model's prices say whether it is billed by these or by its tokens.
    images: int = 0
    audio_seconds: Decimal | int = 0
    characters: int = 0
    searches: int = 0  # a reranker's search units
    text_messages: int = 0

    stated_nano_usd: int | None = None  # what the provider says that the call cost
    is_stated_fee: bool = False  # that is only a router's fee, and leaves out the model's own cost
    is_of_system: bool = (
        False  # `delegated` has the parts of the requested model, whose own price covers them
    )
    is_partly_estimated: bool = False  # the reply shows work for which it gives no figure

    @property
    def has_units(self) -> bool:
        return bool(
            self.images or self.audio_seconds or self.characters or self.searches or self.text_messages
        )

    @property
    def input_tokens(self) -> int:
        return self.uncached_input_tokens + self.cache_read_tokens + self.cache_write_tokens

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def add(self, other: "Usage") -> None:
        """Adds the other's counts to these. The sum is for reports: its cost is not the sum of the costs."""
        for name in _COUNTS:
            if count := getattr(other, name):
                setattr(self, name, getattr(self, name) + count)

    def subtract(self, share: "Usage") -> None:
        for name in _COUNTS:
            setattr(self, name, max(getattr(self, name) - getattr(share, name), 0))


_COUNTS = (*(field.name for field in structs.fields(Usage) if field.type is int), "audio_seconds")
