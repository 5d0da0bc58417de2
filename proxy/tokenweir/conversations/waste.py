"""What a call's usage would have been without a cache miss, or without its tools."""

from msgspec import structs

from tokenweir.usage import Usage


def served_from_cache(usage: Usage, tokens: int) -> Usage:
    """A prompt is billed in the order read, written, uncached. So more of it read is first less written."""
    written = min(tokens, usage.cache_write_tokens)
    uncached = min(tokens - written, usage.uncached_input_tokens)
    served = structs.replace(usage)
    served.cache_read_tokens += written + uncached
    served.cache_write_tokens -= written
    served.cache_write_1h_tokens = max(0, usage.cache_write_1h_tokens - written)
    served.uncached_input_tokens -= uncached
    return served


def without_start(usage: Usage, tokens: int) -> Usage:
    """The usage with the first `tokens` of its prompt left out."""
    served = served_from_cache(usage, max(0, tokens - usage.cache_read_tokens))
    served.cache_read_tokens = max(0, served.cache_read_tokens - tokens)
    return served
