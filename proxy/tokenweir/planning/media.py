"""Plans a request for an image, speech, a transcript, a ranking or a realtime session."""

from collections.abc import Callable

from msgspec import structs

from tokenweir.apis.media.base import MediaApi
from tokenweir.apis.media.forms import is_form, with_field
from tokenweir.apis.model_names import model_in_path, renamed_path
from tokenweir.catalog import Model, Surcharges
from tokenweir.counting.cache import WouldBlock
from tokenweir.counting.count import Count
from tokenweir.counting.counters import Counter
from tokenweir.planning.body import UpstreamBody
from tokenweir.planning.output_cap import OutputCap
from tokenweir.planning.plan import Plan
from tokenweir.planning.request import ParsedRequest
from tokenweir.planning.rules import team_refusal
from tokenweir.planning.targets import Target

_INLINE_CHARS = 128_000  # about 10 ms of counting


def plan_media(
    request: ParsedRequest, model: Model, counter: Counter, target: Target, may_block: bool
) -> tuple[Plan, UpstreamBody]:
    """The plan and the body for one target. Nothing is trimmed or capped, so the worst case is fixed."""
    raw, prompt, api = request.raw, request.prompt, request.raw.api
    assert isinstance(api, MediaApi)
    expected = api.expect(prompt.body, model, counter.count_text if may_block else _count_inline(counter))
    refusal = team_refusal(request.traits.model_name, prompt, prompt.hidden_features, raw.team)
    if api.is_session and not request.traits.model_name and "intent=transcription" in raw.query:
        # Its events will name the model, which is checked then.
        refusal, expected = None, expected._replace(most=expected.likely)
    likely, most = expected
    media_tokens = likely.input_audio_tokens + likely.input_image_tokens
    margin_tokens = max(0, most.input_tokens - likely.input_tokens)
    count = Count(likely.input_tokens, margin_tokens, False, [], media_tokens=media_tokens)
    plan = Plan(
        api,
        request.traits,
        model,
        counter.name,
        received=count,
        forwarded=count,
        limited_tokens=0,
        input_limit=None,
        removals=(),
        dropped_messages=0,
        cap=OutputCap(0),
        max_input_tokens=most.input_tokens,
        surcharges=Surcharges(),
        hides_reasoning=False,
        has_hidden_input=True,
        unrepeated_tokens=0,
        refusal=None if raw.observes else refusal,
        would=(request.unreadable or (refusal.code if refusal else None)) if raw.observes else None,
        target=target,
        expected=expected,
    )
    return plan, _body_for(request, api, plan)


def _count_inline(counter: Counter) -> Callable[[str], int]:
    """A count that raises WouldBlock once it has been given too much text for the event loop."""
    left_chars = _INLINE_CHARS

    def count_text(text: str) -> int:
        nonlocal left_chars
        if (left_chars := left_chars - len(text)) < 0:
            raise WouldBlock
        return counter.count_text(text)

    return count_text


def _body_for(request: ParsedRequest, api: MediaApi, plan: Plan) -> UpstreamBody:
    """The caller's own bytes, unless the target knows the model by another name."""
    raw, name, fields = request.raw, plan.target.name, request.prompt.body
    is_json = api.is_json(raw.body, raw.content_type)
    body = UpstreamBody(raw.path, fields if is_json else {}, raw.body, {})
    if not plan.target.entry:
        return body
    body = structs.replace(
        body, path=renamed_path(raw.path, name, is_for_azure=plan.model.provider == "azure")
    )
    if api.names_model_in_query:
        return structs.replace(
            body, model_parameter="deployment" if body.path == "/openai/realtime" else "model"
        )
    is_implied = model_in_path(body.path) or (name == api.default_model and not model_in_path(raw.path))
    if request.unreadable or fields.get("model", name if is_implied else None) == name:
        return body
    if is_form(raw.content_type):
        return structs.replace(body, as_sent=with_field(raw.body, raw.content_type, "model", name))
    return structs.replace(body, written={"model": name}) if is_json else body
