"""How each maker's prompt cache works, from the makers' guides to caching as of December 2026."""

from msgspec import Struct

from tokenweir.catalog.generation import Generation

_FIVE_MINUTES = 300
_LIFETIME_SECONDS = {"5m": _FIVE_MINUTES, "30m": 1800, "1h": 3600, "12h": 12 * 3600}


class CacheRules(Struct, frozen=True):
    """When a provider serves the start of a prompt from its cache."""

    least_tokens: int = 1024
    step_tokens: int = 128  # it serves whole steps of this size
    lifetime_seconds: int = _FIVE_MINUTES  # the least that it promises, from the last use
    needs_marks: bool = False
    is_documented: bool = True

    def lifetime_for(self, asked: str | None) -> int:
        return max(self.lifetime_seconds, _LIFETIME_SECONDS.get(asked or "", 0))


def cache_rules(generation: Generation) -> CacheRules:
    if generation.family == "claude":
        return CacheRules(_claude_least_tokens(generation), step_tokens=1, needs_marks=True)
    if generation.family == "gemini" and not generation.is_before(2, 5):
        return CacheRules(2048 if generation.is_before(3) else 4096)
    if generation.family == "openai" and (generation.line != "gpt" or not generation.is_before(4, 1)):
        if generation.line == "gpt" and generation.is_at_least(5, 6):
            return CacheRules(lifetime_seconds=_LIFETIME_SECONDS["30m"])
        return CacheRules(step_tokens=2048 if generation.version == (5, 5) else 128)
    # Other hosts and servers mostly cache any prefix, but only their bills or prices show that they do.
    return CacheRules(least_tokens=512, is_documented=False)


def _claude_least_tokens(generation: Generation) -> int:
    line, version = generation.line, generation.version
    if line == "haiku" and generation.is_before(5):
        return 2048 if generation.is_before(4, 5) else 4096
    if line == "opus" and version in ((4, 5), (4, 6)):
        return 4096
    if (line, version) in (("opus", (4, 7)), ("mythos", None)):
        return 2048
    return 512 if generation.is_at_least(5) and (line, version) != ("sonnet", (5, 0)) else 1024
