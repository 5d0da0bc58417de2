"""Counts one request for one model, and makes it fit that model's and the team's limits."""

from collections.abc import Callable

from msgspec import Struct, structs

from tokenweir import trimming
from tokenweir.catalog import Model, Surcharges
from tokenweir.counting.cache import WouldBlock
from tokenweir.counting.count import Count, Tokenizer
from tokenweir.counting.counters import Counter
from tokenweir.errors import ContextOverflow, Refusal
from tokenweir.planning.output_cap import Room
from tokenweir.planning.plan import Hints, Plan
from tokenweir.planning.request import ParsedRequest
from tokenweir.planning.rules import team_refusal
from tokenweir.planning.targets import Target
from tokenweir.prompt import Edits, Json, Media, MediaKind, Prompt
from tokenweir.trimming import Trim, largest_input_tokens

_INLINE_NEW_CHARS = 128_000  # about 10 ms of work, the most that the event loop is asked to do at once
_LARGEST_MEDIA_MARGIN_SHARE = 0.5
_LARGEST_STORED_MARGIN_SHARE = 0.15


class NeedsWholePrompt(Exception):
    """The prompt has a gap, and is too long to go on as it is."""


class Fitted(Struct, frozen=True):
    """A plan, and the request's body after its trim."""

    plan: Plan
    members: Json
    is_in_doubt: bool = False  # the estimate is too close to the limit to tell whether the request fits


class Fitter:
    """Fits one request to one model, once."""

    def __init__(
        self,
        request: ParsedRequest,
        model: Model,
        counter: Counter,
        target: Target,
        hints: Hints,
        may_block: bool,
    ) -> None:
        correction, stored_tokens = hints.correction, hints.stored_tokens
        self._target, self._hints = target, hints
        self._request = request
        self._api, self._team, self._prompt = request.raw.api, request.raw.team, request.prompt
        self._model = correction.model(model) if correction else model
        self._counter = counter
        self._correction = correction
        self._stored_tokens = stored_tokens
        self._may_block = may_block
        self._room = Room(self._api, self._prompt, self._model, self._team)
        # The features of the request that add input of unknown size.
        self._unseen = self._prompt.hidden_features
        if self._prompt.previous_response_id and stored_tokens is None:
            self._unseen.append("previous_response_id")

    def fit(self) -> Fitted:
        """A request that does not fit gets a plan too, which holds its refusal."""
        count, limit = self._count(self._prompt), self._room.input_limit
        refusal = team_refusal(self._request.traits.model_name, self._prompt, self._unseen, self._team)
        trim, is_in_doubt = None, False
        if not refusal and limit is not None and self._size(count) > limit:
            if self._prompt.span.gap_at >= 0:
                raise NeedsWholePrompt
            is_in_doubt = count.tokens - count.margin_tokens <= limit and self._correction is None
            try:
                trim = self._trim_or_refuse(count, limit)
            except ContextOverflow as overflow:
                refusal = overflow.without_frames()
        plan = self._plan(count, trim, refusal)
        if self._request.raw.observes:
            return Fitted(self._as_observed(plan), self._prompt.body)
        members = self._edited(trim.edits) if trim and trim.removals else self._prompt.body
        return Fitted(plan, members, is_in_doubt)

    def _trim_or_refuse(self, count: Count, limit: int) -> Trim | None:
        if remedy := self._remedy_if_rejected():
            self._refuse_if_too_long(largest_input_tokens(self._prompt, count), limit, remedy)
            return None
        try:
            return self._trim(count, limit, self._margin)
        except ContextOverflow:
            if not count.margin_tokens or limit == self._team.max_input_tokens:
                raise
        # Perhaps only the margin does not fit. The provider can judge its own limit, free of charge.
        return self._trim(count, limit, lambda _: 0)

    def _remedy_if_rejected(self) -> str | None:
        """What the caller can do about oversize input that may not be trimmed; None if it may be."""
        if self._prompt.shape == "embeddings" and not self._team.trim_embeddings:
            return "Split the longest input, or ask the operator to set trim_embeddings: true."
        if self._team.overflow == "reject":
            return "Shorten the input, or send x-tokenweir-overflow: trim."
        return None

    def _refuse_if_too_long(self, tokens: int, limit: int, remedy: str) -> None:
        """The margin is no reason to refuse what may well fit, nor is a window that the provider will fit."""
        team_limit = self._team.max_input_tokens
        binding = team_limit if self._prompt.provider_truncates else limit
        if binding is not None and tokens > binding:
            whose = "This team's max_input_tokens" if binding == team_limit else "The model"
            raise ContextOverflow(tokens, binding, f"{whose} sets this limit. {remedy}")

    def _trim(self, count: Count, limit: int, margin: Callable[[Count], int]) -> Trim:
        removes_thinking = (
            self._api.vendor in ("anthropic", "bedrock") and not self._prompt.drops_stale_thinking
        )
        uncapped = Room(self._api, structs.replace(self._prompt, output_cap=None), self._model, self._team)
        job = trimming.Job(
            self._prompt,
            count,
            limit_tokens=limit,
            configured_limit_tokens=self._room.configured_limit or limit,
            steady_limit_tokens=min(limit, uncapped.input_limit or limit),
            edited=lambda edits: self._api.read(self._edited(edits)),
            count_prompt=self._count,
            count_text=self._counter.count_text,
            margin=margin,
            tokenizer=self._tokenizer,
            pin_turns=self._team.pin_turns,
            may_cut=self._team.cut_texts,
            binds_thinking=self._model.binds_thinking and removes_thinking,
        )
        return trimming.trim(job, self._team.trim_strategy)

    def _size(self, count: Count) -> int:
        """What must fit the input limit."""
        return largest_input_tokens(self._prompt, count, self._margin(count))

    def _margin(self, count: Count) -> int:
        """The part of a count's margin that must fit too.

        The allowance for a file, or for reasoning that the provider has stored, can be several times its
        likely size, which is no reason to lose history. The provider enforces its own limit for free, and
        there is a retry. A team's limit gets all of a file's allowance, as a budget's hold gets all of both.
        """
        margin_tokens = count.margin_tokens
        if not margin_tokens or self._model.margin_percent is not None:
            return margin_tokens
        if count.media_tokens:
            if self._room.input_limit == self._team.max_input_tokens:
                return margin_tokens
            return min(margin_tokens, int(count.tokens * _LARGEST_MEDIA_MARGIN_SHARE))
        if self._prompt.has_stored_reasoning and not self._counter.is_estimate:
            return min(margin_tokens, int(count.tokens * _LARGEST_STORED_MARGIN_SHARE))
        return margin_tokens

    def _edited(self, edits: Edits) -> Json:
        return self._api.apply(self._prompt, edits)

    def _count(self, prompt: Prompt) -> Count:
        count = self._counter.count(prompt, None if self._may_block else _INLINE_NEW_CHARS)
        if self._stored_tokens and not prompt.provider_truncates:
            count = structs.replace(count, tokens=count.tokens + self._stored_tokens, exact=False)
        correction = self._correction
        return correction.count(count, is_edited=prompt is not self._prompt) if correction else count

    def _tokenizer(self) -> Tokenizer:
        if not self._may_block:
            raise WouldBlock
        return self._counter.tokenizer

    def _plan(self, received: Count, trim: Trim | None, refusal: Refusal | None) -> Plan:
        prompt, unseen, forwarded = self._prompt, self._unseen, trim.count if trim else received
        allowance_tokens = self._team.hidden_input_allowance_tokens if unseen or prompt.other_models else 0
        if prompt.provider_truncates:
            allowance_tokens += self._stored_tokens or 0
        media = _media_kinds(prompt) if received.media_tokens else ()
        return Plan(
            self._api,
            self._request.traits,
            self._model,
            self._counter.name,
            received=received,
            forwarded=forwarded,
            limited_tokens=largest_input_tokens(prompt, forwarded),
            input_limit=self._room.input_limit,
            removals=trim.removals if trim else (),
            dropped_messages=len(trim.edits.dropped) if trim else 0,
            cap=self._room.output_cap(self._size(forwarded)),
            max_input_tokens=forwarded.ceiling_tokens + allowance_tokens,
            surcharges=Surcharges(
                prompt.price_context,
                prompt.cache_write,
                audio_input="audio" in media or "video" in media,
                media_output=prompt.media_output,
                server_tools=bool(unseen),
                image_input="image" in media or "document" in media,
                video_input="video" in media,
                image_tool=prompt.image_tool,
            ),
            hides_reasoning=self._model.reasoning or prompt.thinking,
            has_hidden_input=bool(
                unseen or prompt.previous_response_id or self._correction or self._request.unreadable
            ),
            unrepeated_tokens=received.tool_tokens + (received.system_tokens if prompt.system else 0),
            refusal=refusal,
            target=self._target,
            hints=self._hints,
        )

    def _as_observed(self, enforced: Plan) -> Plan:
        """The plan that changes nothing, with the first thing that `enforced` does as its `would`."""
        plan = self._plan(enforced.received, None, None) if enforced.removals else enforced
        cap = structs.replace(plan.cap, tokens=self._room.requested_cap, is_ours=False)
        return structs.replace(
            plan, cap=cap, refusal=None, would=self._request.unreadable or _first_action(enforced)
        )


def _media_kinds(prompt: Prompt) -> set[MediaKind]:
    parts = (part for message in prompt.messages for part in message.leaves())
    return {part.kind for part in parts if type(part) is Media} | prompt.span.media_kinds


def _first_action(plan: Plan) -> str | None:
    if plan.refusal:
        return plan.refusal.code
    if plan.removals:
        return "trim"
    return "lower_output_cap" if plan.cap.is_ours else None
