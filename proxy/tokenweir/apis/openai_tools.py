"""What the hosted tools of a finished response cost, beside the model's own tokens."""

from msgspec import structs

from tokenweir.apis.fields import as_list, as_object, as_text, count_at, count_in
from tokenweir.apis.image_tokens import USUAL_SIZE, image_tokens, read_size
from tokenweir.apis.openai_usage import read_usage
from tokenweir.catalog.names import LONGEST_NAME
from tokenweir.prompt import ImageTool, Json
from tokenweir.usage import PREVIEW_SEARCH, Usage

_DEFAULT_IMAGE_MODEL = "gpt-image-2.6-sunburst"  # as OpenAI's SDK documents the tool
_UNBILLED_ACTIONS = ("open_page", "find", "find_in_page")


def image_tool_in(tools: list[Json]) -> ImageTool | None:
    for tool in tools:
        if tool.get("type") == "image_generation":
            model = as_text(tool.get("model"))[:LONGEST_NAME] or _DEFAULT_IMAGE_MODEL
            return ImageTool(model, _tokens_of_image(model, tool))
    return None


def with_image_model(usage: Usage, model: str) -> Usage:
    """For a host whose replies do not repeat the request's tools."""
    named = ((model if name == _DEFAULT_IMAGE_MODEL else name, used) for name, used in usage.tool_usage)
    return structs.replace(usage, tool_usage=tuple(named))


def note_hosted_tools(usage: Usage, response: Json) -> None:
    """Adds the searches and images of `response` to its usage."""
    calls = [
        item
        for item in map(as_object, as_list(response.get("output")))
        if as_text(item.get("type")).endswith("_call") and item.get("status") != "failed"
    ]
    reported = as_object(response.get("tool_usage"))
    if not (calls or reported):
        return
    tools = [as_object(tool) for tool in as_list(response.get("tools"))]
    usage.file_searches = sum(call["type"] == "file_search_call" for call in calls)
    if "num_requests" in as_object(reported.get("web_search")):
        usage.web_searches = count_at(reported, "web_search", "num_requests")
    elif not usage.web_searches:
        usage.web_searches = sum(map(_is_billed_search, calls))
    if usage.web_searches and any(
        as_text(tool.get("type")).startswith("web_search_preview") for tool in tools
    ):
        usage.price_context += (PREVIEW_SEARCH,)
    _note_images(usage, [call for call in calls if call["type"] == "image_generation_call"], reported, tools)


def _tokens_of_image(model: str, settings: Json) -> int:
    return image_tokens(model, read_size(settings) or USUAL_SIZE, as_text(settings.get("quality")))


def _is_billed_search(call: Json) -> bool:
    action = as_object(call.get("action")).get("type")
    return call["type"] == "web_search_call" and action not in _UNBILLED_ACTIONS


def _note_images(usage: Usage, calls: list[Json], reported: Json, tools: list[Json]) -> None:
    totals = as_object(reported.get("image_gen"))
    model = tool.model if (tool := image_tool_in(tools)) else _DEFAULT_IMAGE_MODEL
    used = read_usage(totals, {}) or Usage(output_tokens=count_in(totals, "output_tokens"))
    if calls and not used.total_tokens:
        used.output_tokens = sum(_tokens_of_image(model, call) for call in calls)
        usage.is_partly_estimated = True
    if used.total_tokens:
        used.output_image_tokens = used.output_tokens - count_at(
            totals, "output_tokens_details", "text_tokens"
        )
        used.cache_read_image_tokens = count_at(totals, "cached_tokens_details", "cached_image_tokens")
        used.images = len(calls)
        usage.tool_usage = ((model, used),)
    for call in calls:  # another model writes an SVG
        if authored := read_usage(call.get("svg_usage"), {}):
            usage.tool_usage += ((as_text(call["svg_usage"].get("model")), authored),)
