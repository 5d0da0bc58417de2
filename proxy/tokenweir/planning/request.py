"""A request as it arrived, and the same request once it is parsed and checked."""

import secrets

from msgspec import Struct, structs

from tokenweir.apis.fields import as_text
from tokenweir.apis.media.base import MediaApi
from tokenweir.apis.model_names import model_in_form
from tokenweir.apis.sessions import session_in_body
from tokenweir.apis.stored_state import stored_ids
from tokenweir.apis.wire import WireApi
from tokenweir.config import Limits, TeamSettings, UpstreamApi
from tokenweir.counting.cache import WouldBlock
from tokenweir.errors import Code, Refusal
from tokenweir.jsoncodec import check_value_count, count_values, encode_if_plain, parse_noting_form, top_level
from tokenweir.planning.known_starts import KnownStarts, Shortcut
from tokenweir.planning.targets import Router, Target, conversation_key
from tokenweir.prompt import Json, Prompt

_STREAM_ACTIONS = (":streamGenerateContent", ":streamRawPredict", "/converse-stream", "-response-stream")
_INLINE_VALUES = 10_000  # about 10 ms of work


class RawRequest(Struct, frozen=True):
    """A request's bytes, and the settings that apply to it."""

    api: WireApi
    body: bytes
    team: TeamSettings  # with what the request's headers override
    path: str = ""
    path_model: str | None = None  # where the path names the model, the body's name is ignored
    observes: bool = False  # change nothing, and note what would have been done
    team_name: str = ""
    cloud: UpstreamApi | None = None  # if the path is Bedrock's or Vertex's own
    # These come in the request's headers.
    session: str | None = None
    service_tier: str | None = None
    anthropic_version: str | None = None
    content_type: str = ""
    query: str = ""  # as it was sent

    @property
    def is_json(self) -> bool:
        return self.api.is_json(self.body, self.content_type)


class Traits(Struct, frozen=True):
    """What later steps need to know of a request, whichever target serves it. It holds no prompt text."""

    model_name: str
    stream: bool
    background: bool
    user: str | None
    session: str | None  # by the headers, or else the body
    previous_response_id: str | None
    choices: int
    is_list: bool  # of separate inputs, and not a conversation
    is_stored: bool  # the provider keeps the response, if its API does that at all
    has_data_sources: bool  # Azure then serves the request from another backend, with other rules
    targets: tuple[Target, ...]  # the preferred one first
    stored_ids: tuple[
        str, ...
    ]  # of the stored responses and files that it names, if there are several targets


class ParsedRequest(Struct, frozen=True):
    """A request that has been parsed and checked, and can be planned for any target."""

    raw: RawRequest
    prompt: Prompt
    traits: Traits
    is_slow: bool = False  # it has too many values to be planned on the event loop
    unreadable: Code | None = None  # in observe mode, why `prompt` holds nothing but the model's name
    shortcut: Shortcut | None = None

    def in_full(self) -> "ParsedRequest":
        """This request with no gap in its prompt."""
        if self.prompt.span.gap_at < 0:
            return self
        prompt = self.raw.api.read(self.prompt.body)
        prompt.price_context = self.prompt.price_context
        return structs.replace(self, prompt=prompt, shortcut=None)


def parse(
    raw: RawRequest, router: Router, limits: Limits, starts: KnownStarts, may_block: bool = True
) -> ParsedRequest:
    """Raises Refusal for a body that cannot be read, and WouldBlock for a slow one unless it `may_block`."""
    if is_json := raw.is_json:
        check_value_count(raw.body, limits.max_values)
    try:
        if is_json:
            body, is_compact = parse_noting_form(raw.body)
        else:
            body, is_compact = _media_api(raw).read_upload(raw.body, raw.content_type), False
        is_slow = is_json and count_values(body, limits.max_nesting) > _INLINE_VALUES
        if is_slow and not may_block:
            raise WouldBlock
        if (api := raw.api.for_request(body, raw.path_model or "")) is not raw.api:
            raw = structs.replace(raw, api=api)
        _check_members(body, api, limits)
        if api.is_media and not raw.path_model:
            raw = structs.replace(raw, path_model=_media_api(raw).model_name(body, raw.query))
        if api.is_media or not starts.could_know(raw.body, body.get(api.conversation_field)):
            prompt, shortcut = api.read(body), None
        else:
            encoded = raw.body if is_compact else encode_if_plain(body)
            prompt, shortcut = starts.read(api, body, encoded, scope=(raw.team_name, raw.path, api.name))
    except Refusal as refusal:
        if not raw.observes:
            raise
        return unreadable(raw, router, refusal.code)
    if raw.service_tier:
        prompt.price_context = tuple(
            (dict(prompt.price_context) | {"service_tier": raw.service_tier}).items()
        )
    return ParsedRequest(raw, prompt, _traits(raw, router, prompt), is_slow, None, shortcut)


def unreadable(raw: RawRequest, router: Router, cause: Code) -> ParsedRequest:
    """An observed request that cannot be read. It goes on uncounted, and its reply is metered."""
    if raw.is_json:
        prompt = raw.api.read(top_level(raw.body, ("model", "stream")))
    else:
        prompt = raw.api.read({"model": model_in_form(raw.body, raw.content_type)})
    return ParsedRequest(raw, prompt, _traits(raw, router, prompt), unreadable=cause)


def _media_api(raw: RawRequest) -> MediaApi:
    assert isinstance(raw.api, MediaApi)
    return raw.api


def _traits(raw: RawRequest, router: Router, prompt: Prompt) -> Traits:
    body = prompt.body
    name = raw.path_model or as_text(body.get("model"))
    targets = router.targets(name, raw.cloud or raw.api.vendor, raw.path.startswith("/openai/"))
    preferred, session = targets.listed, raw.session or session_in_body(body)
    if targets.is_spread:
        key = conversation_key(prompt, session) or raw.body
        preferred = targets.spread(raw.team_name, key or secrets.token_bytes())  # a handshake has no body
    return Traits(
        model_name=name,
        stream=prompt.stream or raw.path.endswith(_STREAM_ACTIONS),
        background=prompt.background,
        user=prompt.user,
        session=session,
        previous_response_id=prompt.previous_response_id,
        choices=prompt.choices,
        is_list=prompt.shape != "conversation",
        is_stored=body.get("store") is not False,
        has_data_sources="data_sources" in body,
        targets=preferred,
        stored_ids=stored_ids(raw.api, body, raw.body) if len(preferred) > 1 and raw.is_json else (),
    )


def _check_members(body: Json, api: WireApi, limits: Limits) -> None:
    if api.vendor != "gemini" and (names := "".join(body)) != names.casefold():
        _refuse_other_cases(body, api)
    if len(items := api.items(body)) > limits.max_messages:
        raise Refusal(
            Code.REQUEST_TOO_LARGE,
            f"The request has {len(items)} messages, and the limit is {limits.max_messages}. "
            "Send fewer, or ask the operator to raise limits.max_messages.",
        )


def _refuse_other_cases(body: Json, api: WireApi) -> None:
    """Refuses a limited field that is not in lower case, which a server written in Go would still read."""
    limited = ("model", "n", "tools", "system", "instructions", api.conversation_field, *api.cap_fields)
    for name in body:
        if name not in limited and name.casefold() in limited:
            raise Refusal(Code.INVALID_REQUEST, f"Write the field '{name.casefold()}' in lower case.")
