"""Usage in Gemini's replies and streams."""

from typing import Any

from tokenweir.apis.fields import as_list, as_object, as_text, count_in, tier_context
from tokenweir.apis.reply import Reply
from tokenweir.catalog import parse_generation
from tokenweir.jsoncodec import compact
from tokenweir.prompt import Json
from tokenweir.usage import MAPS_SEARCH, Usage

# Google's generated clients ask for enums as numbers.
_MODALITIES = {2: "IMAGE", 3: "VIDEO", 4: "AUDIO", 5: "DOCUMENT"}
_TRAFFIC_TYPES = {3: "ON_DEMAND_PRIORITY", 4: "ON_DEMAND_FLEX"}


class GeminiReply(Reply):
    """Reads a reply of generateContent, or of an embedding route."""

    def __init__(self) -> None:
        super().__init__()
        self._queries: set[str] = set()  # Google bills each once, and an empty one not at all
        self._uses_maps = False

    def read(self, document: Json) -> None:
        self.model = as_text(document.get("modelVersion")) or self.model
        if "error" in document:
            self.error = document
        candidates = [as_object(candidate) for candidate in as_list(document.get("candidates"))]
        if usage := _read_usage(as_object(document.get("usageMetadata"))):
            self.usage = usage
            self.usage_is_final = bool(candidates) and all(c.get("finishReason") for c in candidates)
        for candidate in candidates:
            if grounding := as_object(candidate.get("groundingMetadata")):
                self._note_grounding(grounding)
        if self.usage and (self._queries or self._uses_maps):
            self._note_searches(self.usage)

    def output_text(self, document: Json) -> str:
        parts = [
            part
            for candidate in map(as_object, as_list(document.get("candidates")))
            for part in map(as_object, as_list(as_object(candidate.get("content")).get("parts")))
        ]
        self.has_other_output |= any("inlineData" in part or "executableCode" in part for part in parts)
        return "".join(
            compact(part["functionCall"]) if "functionCall" in part else as_text(part.get("text"))
            for part in parts
        )

    def _note_grounding(self, grounding: Json) -> None:
        queries = as_list(grounding.get("webSearchQueries")) + as_list(grounding.get("imageSearchQueries"))
        self._queries |= {query for each in queries if (query := as_text(each).strip())}
        self._uses_maps |= any(
            "maps" in as_object(each) for each in as_list(grounding.get("groundingChunks"))
        )

    def _note_searches(self, usage: Usage) -> None:
        # Before Gemini 3, a grounded prompt is billed once, however many queries it runs.
        is_per_prompt = parse_generation(self.model or "").is_before(3)
        usage.web_searches = 1 if is_per_prompt else max(1, len(self._queries))
        if self._uses_maps and MAPS_SEARCH not in usage.price_context:
            usage.price_context += (MAPS_SEARCH,)


def _read_usage(metadata: Json) -> Usage | None:
    # Embeddings spell their details without the plural.
    inputs = _by_modality(metadata, "promptTokensDetails", "promptTokenDetails")
    if not (prompt_tokens := count_in(metadata, "promptTokenCount") or sum(inputs.values())):
        return None
    # Thoughts and the prompts of built-in tools come on top of the candidates and the prompt.
    input_tokens = prompt_tokens + count_in(metadata, "toolUsePromptTokenCount")
    for modality, tokens in _by_modality(metadata, "toolUsePromptTokensDetails").items():
        inputs[modality] = inputs.get(modality, 0) + tokens
    thought_tokens = count_in(metadata, "thoughtsTokenCount")
    cached_tokens = min(count_in(metadata, "cachedContentTokenCount"), input_tokens)
    cached, outputs = (
        _by_modality(metadata, "cacheTokensDetails"),
        _by_modality(metadata, "candidatesTokensDetails"),
    )
    tier = as_text(metadata.get("serviceTier")) or _enum_name(metadata.get("trafficType"), _TRAFFIC_TYPES)
    return Usage(
        uncached_input_tokens=input_tokens - cached_tokens,
        cache_read_tokens=cached_tokens,
        output_tokens=count_in(metadata, "candidatesTokenCount") + thought_tokens,
        input_audio_tokens=inputs.get("AUDIO", 0),
        input_image_tokens=inputs.get("IMAGE", 0),
        input_video_tokens=max(0, inputs.get("VIDEO", 0) - cached.get("VIDEO", 0)),
        cache_read_audio_tokens=cached.get("AUDIO", 0),
        cache_read_image_tokens=cached.get("IMAGE", 0),
        reasoning_tokens=thought_tokens,
        output_audio_tokens=outputs.get("AUDIO", 0),
        output_image_tokens=outputs.get("IMAGE", 0),
        output_video_tokens=outputs.get("VIDEO", 0),
        price_context=tier_context(tier),
    )


def _by_modality(metadata: Json, *fields: str) -> dict[str, int]:
    """The tokens in these lists of details. A document's pages are billed as images."""
    tokens: dict[str, int] = {}
    for field in fields:
        for detail in map(as_object, as_list(metadata.get(field))):
            modality = _enum_name(detail.get("modality"), _MODALITIES).replace("DOCUMENT", "IMAGE")
            tokens[modality] = tokens.get(modality, 0) + count_in(detail, "tokenCount")
    return tokens


def _enum_name(value: Any, names: dict[int, str]) -> str:
    return names.get(value, "") if type(value) is int else as_text(value)
