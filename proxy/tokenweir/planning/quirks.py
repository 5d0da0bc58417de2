"""Reads an upstream's objection to a field that the proxy wrote, so that the field never fails a call."""

import re

from msgspec import structs

from tokenweir.planning.body import UpstreamBody
from tokenweir.planning.plan import Plan, Quirks

_BLIND_CAP_TOKENS = 4096  # for an upstream that finds a cap too large, and does not say what it takes
_OTHER_NAME = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}

_USAGE_FIELD = re.compile(r"stream_options|include_usage")
_CACHE_FIELD = re.compile(r"cache_?(?:control|point)|prompt caching", re.IGNORECASE)
_CAP_FIELD = re.compile(r"max_?(?:completion_?|output_?|new_?)?tokens", re.IGNORECASE)
_UNKNOWN_FIELD = re.compile(
    r"unsupported|not supported|unrecogni[sz]ed|unknown|extra.(?:inputs|forbidden)|at the same time",
    re.IGNORECASE,
)
_LARGEST_CAP = re.compile(
    r"(?:less than or equal to|<=|at most|maximum (?:value|allowed)(?: is| of)?|model limit of)\W{1,3}(\d+)"
    r"|range[^.]*\[\d+,\s*(\d+)\]"  # DeepSeek, Qwen
    r"|\d+ > (\d+), which is the maximum"  # Anthropic
    r"|\(inclusive\) to (?P<exclusive>\d+) \(exclusive\)",  # Gemini
    re.IGNORECASE,
)


def quirks_after_error(error: str, plan: Plan, body: UpstreamBody) -> Quirks:
    """The plan's quirks, and the one that an error shows if it is about a field that the proxy wrote."""
    quirks, written_tokens = plan.hints.quirks, plan.cap.written_tokens
    if body.asks_for_usage and _USAGE_FIELD.search(error):
        return structs.replace(quirks, refuses_stream_options=True)
    if plan.hints.cache_marks and _CACHE_FIELD.search(error):
        return structs.replace(quirks, refuses_cache_marks=True)
    if not written_tokens or not _CAP_FIELD.search(error):
        return quirks
    if _UNKNOWN_FIELD.search(error) and not _LARGEST_CAP.search(error):
        added = next((name for name in body.cap_members(plan) if name not in body.members), "")
        return structs.replace(quirks, cap_field=_OTHER_NAME.get(added, quirks.cap_field))
    largest_tokens = _stated_largest_cap(error) or _BLIND_CAP_TOKENS
    return (
        structs.replace(quirks, largest_cap_tokens=largest_tokens)
        if largest_tokens < written_tokens
        else quirks
    )


def _stated_largest_cap(error: str) -> int | None:
    found = _LARGEST_CAP.search(error)
    return int(found[found.lastindex or 1][:10]) - bool(found["exclusive"]) if found else None
