"""Adapts a fitted request to its upstream: the path, the model's name, and the fields that it takes."""

from msgspec import structs

from tokenweir.apis.betas import without_betas
from tokenweir.apis.cloud_paths import path_on_vertex
from tokenweir.apis.model_names import model_in_path, model_members, renamed_path
from tokenweir.catalog import Model
from tokenweir.config import Upstream
from tokenweir.jsoncodec import encode
from tokenweir.planning.body import CountRequest, UpstreamBody
from tokenweir.planning.fitting import Fitted
from tokenweir.planning.plan import Plan
from tokenweir.planning.request import ParsedRequest

# These ignore `max_completion_tokens`, or refuse it.
_PROVIDERS_OF_MAX_TOKENS = ("deepseek", "mistral", "together", "zai", "zhipuai")
# Vertex has the API's version in the body, and its own name for the first one.
_FIRST_VERSION, _FIRST_VERSION_ON_VERTEX = "2023-06-01", "vertex-2023-10-16"


def adapt_to_upstream(
    request: ParsedRequest, fitted: Fitted, upstream: Upstream | None
) -> tuple[Plan, UpstreamBody]:
    """The plan and the body for this upstream. An observed request gets only what it needs to be served."""
    raw, as_received, plan = request.raw, request.prompt.body, fitted.plan
    body = UpstreamBody(raw.path, fitted.members, raw.body if fitted.members is as_received else None, {})
    if plan.target.entry:
        body = _renamed(request, plan, body)
    if upstream and upstream.api == "vertex" and not raw.cloud:
        body = _on_vertex(request, plan, body)
    if upstream and upstream.drop_betas:
        members, dropped = without_betas(body.members, upstream.drop_betas)
        if dropped:
            plan = structs.replace(plan, dropped_betas=dropped)
            body = structs.replace(body, members=members, as_sent=None)
    quirks = plan.hints.quirks
    if (
        request.prompt.stream
        and _may_ask_for_usage(upstream, raw.observes)
        and not quirks.refuses_stream_options
    ):
        body = structs.replace(body, written=body.written | raw.api.usage_members(as_received, plan.model))
    if raw.observes:
        return plan, body

    cap_field = quirks.cap_field or _cap_field(upstream, plan.model)
    if upstream and plan.cap.tokens and raw.api.ignores_cap(as_received, cap_field):
        plan = structs.replace(plan, cap=structs.replace(plan.cap, is_ours=True))
    may_count = fitted.is_in_doubt and upstream is not None and upstream.use_count_route
    count_request = _count_request(request, plan, body.path) if may_count else None
    return plan, UpstreamBody(body.path, body.members, body.as_sent, body.written, cap_field, count_request)


def _may_ask_for_usage(upstream: Upstream | None, observes: bool) -> bool:
    setting = upstream.request_stream_usage if upstream else True
    return setting == "always" if observes else bool(setting)


def _renamed(request: ParsedRequest, plan: Plan, body: UpstreamBody) -> UpstreamBody:
    """The request with the name by which its target knows the model."""
    vendor, name = request.raw.api.vendor, plan.target.name
    path = renamed_path(body.path, name, is_for_azure=plan.model.provider == "azure")
    is_path_enough = vendor != "gemini" and "model" not in body.members and model_in_path(path)
    written = {} if is_path_enough or request.unreadable else model_members(body.members, vendor, name)
    return structs.replace(body, path=path, written=written)


def _on_vertex(request: ParsedRequest, plan: Plan, body: UpstreamBody) -> UpstreamBody:
    """A request to Anthropic's or Gemini's own path, as Vertex takes it."""
    path = path_on_vertex(body.path, plan.target.name, plan.traits.stream)
    if request.raw.api.vendor != "anthropic" or request.unreadable:
        return structs.replace(body, path=path)
    version = request.raw.anthropic_version or _FIRST_VERSION
    members = {"anthropic_version": _FIRST_VERSION_ON_VERTEX if version == _FIRST_VERSION else version}
    members |= {name: value for name, value in body.members.items() if name != "model"}
    return UpstreamBody(path, members, None, {})


def _cap_field(upstream: Upstream | None, model: Model) -> str | None:
    configured = upstream.output_cap_field if upstream else None
    return configured or ("max_tokens" if model.provider in _PROVIDERS_OF_MAX_TOKENS else None)


def _count_request(request: ParsedRequest, plan: Plan, path: str) -> CountRequest | None:
    api = request.raw.api
    if (asked := api.count_call(request.prompt.body, path, plan.model)) is None:
        return None
    count_path, body = asked
    vendor = "bedrock" if request.raw.cloud == "bedrock" else api.vendor
    return CountRequest(count_path, encode(body | model_members(body, vendor, plan.target.name)))
