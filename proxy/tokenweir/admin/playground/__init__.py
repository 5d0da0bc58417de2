"""The playground's routes. What is pasted lives only as long as its request."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import NamedTuple, TypeVar, TypeVarTuple

from aiohttp import web
from pydantic import ConfigDict, PositiveInt

from tokenweir.admin.access import json_reply
from tokenweir.admin.inputs import Input, validated
from tokenweir.admin.playground.dry_run import PATHS, DryRunner
from tokenweir.admin.playground.names import Named, Names, model_names
from tokenweir.admin.playground.report import model_report
from tokenweir.auth.authenticator import Principal
from tokenweir.catalog import is_glob
from tokenweir.config import Config, Overflow
from tokenweir.config.teams import TrimStrategy
from tokenweir.counting.tiktoken_vocabulary import SHIPPED
from tokenweir.errors import Code, Refusal
from tokenweir.inspection.paste import Paste, Reading, read_paste
from tokenweir.inspection.request_shape import guess_api, request_with_text
from tokenweir.jsoncodec import parse_request
from tokenweir.prompt import Json
from tokenweir.server.gateway import Gateway

MOST_CHARACTERS = 1_000_000
MOST_MODELS = 6
_MOST_NAME_CHARACTERS = 200
_MOST_BODY_BYTES = 13 * MOST_CHARACTERS  # JSON can spend twelve bytes on one character
_USUAL_MODELS = ("gpt-4o", "gpt-3.5-turbo", "claude-sonnet-4-5", "gemini-2.5-flash")
_TOO_LARGE = f"The playground takes up to {MOST_CHARACTERS:,} characters. Use `tokenweir count` for more."
_WRONG_MODELS = f"`models` must list 1 to {MOST_MODELS} names of up to {_MOST_NAME_CHARACTERS} characters."

_T = TypeVar("_T")
_Arguments = TypeVarTuple("_Arguments")


class _Options(Input):
    """The members of a body beside `text`, `models` and `team`."""

    model_config = ConfigDict(extra="ignore")

    read_as: Reading | None = None
    api: str | None = None
    with_named_model: bool = False  # the model that a request names comes before `models`
    with_request: bool = False
    # These three replace the team's own.
    max_input_tokens: PositiveInt | None = None
    overflow: Overflow | None = None
    trim_strategy: TrimStrategy | None = None


class _Question(NamedTuple):
    """A body that has been checked."""

    paste: Paste
    models: list[str]
    principal: Principal
    options: _Options


class Playground:
    """The handlers of the playground."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._names = Names()
        # One thread of its own: however much is pasted, real calls keep all of theirs.
        self._thread = ThreadPoolExecutor(1, "tokenweir-playground")

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/playground", self.choices), web.post("/playground", self.examine)]

    async def close(self, _: web.Application) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    async def choices(self, _: web.Request) -> web.Response:
        setup = self._gateway.setup
        configured = [name for name in setup.config.models if not is_glob(name)]
        return json_reply(
            {
                "teams": sorted(setup.config.teams),
                "models": model_names(setup.planner),
                "tokenizers": list(SHIPPED),
                "apis": list(PATHS),
                "first_models": list(dict.fromkeys([*configured[:2], *_USUAL_MODELS]))[: len(_USUAL_MODELS)],
                "most_characters": MOST_CHARACTERS,
                "most_models": MOST_MODELS,
            }
        )

    async def examine(self, request: web.Request) -> web.Response:
        raw, planner = await _read_body(request), self._gateway.setup.planner
        paste, models, principal, options = await self._in_thread(_read_question, raw, planner.config)
        runner, reports = DryRunner(self._gateway, request, principal, self._thread), []
        for name in models:
            named = await self._in_thread(self._names.find, name, planner)
            run = await runner.run(named, *await self._in_thread(_request_for, paste, named, options.api))
            at = datetime.now(UTC)
            reports.append(await self._in_thread(model_report, paste, named, run, at, options.with_request))
        answer = {
            "kind": "text" if paste.body is None else "request",
            "read_as": paste.reading,
            "note": paste.note,
            "named_model": paste.named_model,
            "mode": principal.settings.mode,
            "models": reports,
        }
        return json_reply(answer)

    async def _in_thread(self, work: Callable[[*_Arguments], _T], *arguments: *_Arguments) -> _T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)


async def _read_body(request: web.Request) -> bytes:
    # Another site's page cannot send this type without a preflight, which nothing here allows.
    if request.content_type != "application/json":
        raise Refusal(Code.INVALID_REQUEST, "Send the body with `Content-Type: application/json`.")
    try:
        return await request.clone(client_max_size=_MOST_BODY_BYTES).read()
    except web.HTTPRequestEntityTooLarge:
        raise Refusal(Code.REQUEST_TOO_LARGE, _TOO_LARGE) from None


def _read_question(raw: bytes, config: Config) -> _Question:
    body = parse_request(raw)
    text, models, options = body.get("text"), body.get("models"), validated(_Options, body)
    if not isinstance(text, str):
        raise Refusal(Code.INVALID_REQUEST, "`text` must be a string: a text, or a request body as JSON.")
    if len(text) > MOST_CHARACTERS:
        raise Refusal(Code.REQUEST_TOO_LARGE, _TOO_LARGE)
    if not (isinstance(models, list) and len(models) <= MOST_MODELS and all(map(_is_name, models))):
        raise Refusal(Code.INVALID_REQUEST, _WRONG_MODELS)
    if not (models or options.with_named_model):
        raise Refusal(Code.INVALID_REQUEST, _WRONG_MODELS)
    if options.api not in (None, *PATHS):
        raise Refusal(Code.INVALID_REQUEST, f"`api` must be one of {', '.join(PATHS)}.")
    paste = read_paste(text, options.read_as)
    if options.with_named_model and paste.named_model and _is_name(paste.named_model):
        models = list(dict.fromkeys([paste.named_model, *models]))
    return _Question(paste, models, _principal(body.get("team"), options, config), options)


def _is_name(value: object) -> bool:
    return isinstance(value, str) and len(value.strip()) > 0 and len(value) <= _MOST_NAME_CHARACTERS


def _principal(team: object, options: _Options, config: Config) -> Principal:
    """The team, as if it called with its first key; or no team, with the settings of `team_defaults`."""
    overrides = options.model_dump(
        include={"max_input_tokens", "overflow", "trim_strategy"}, exclude_none=True
    )
    if team is None:
        return Principal("", "", config.team_defaults.model_copy(update=overrides), has_provider_key=False)
    if not (isinstance(team, str) and team in config.teams):
        raise Refusal(Code.INVALID_REQUEST, "`team` must be a configured team, or null for the defaults.")
    settings = config.teams[team]
    key_name = settings.keys[0].name if settings.keys else ""
    return Principal(team, key_name, settings.model_copy(update=overrides), has_provider_key=False)


def _request_for(paste: Paste, named: Named, api: str | None) -> tuple[str, Json]:
    """The API and the body. A text goes as one message. Where two APIs would do, the model's own is taken."""
    model = named.planner.router.usual_model(named.name)
    upstream = named.planner.config.upstreams.get(model.upstream or "")
    is_served_as_openai = upstream is not None and upstream.api == "openai"
    like = "" if is_served_as_openai and "embed" not in model.base_name else model.base_name
    if paste.body is None:
        return request_with_text(paste.text, like)
    if api := api or guess_api(paste.body, like):
        return api, paste.body
    raise Refusal(Code.INVALID_REQUEST, "This JSON has no messages, contents, input or prompt.")
