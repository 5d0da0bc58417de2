"""The output cap, and how much of the window it leaves for the input.

The cap starts as the one that the request asks for. The team's `max_output_tokens` lowers it, then the room
that the input leaves in the window, then what a hard budget can pay for.
"""

from msgspec import Struct, structs

from tokenweir.apis.wire import WireApi
from tokenweir.catalog import Model
from tokenweir.config import TeamSettings
from tokenweir.prompt import Prompt

ASSUMED_MAX_OUTPUT_TOKENS = 128_000  # for a model whose output limit is unknown; few can write more
_UNCAPPABLE_OUTPUT_TOKENS = 20_000  # for a route that takes no cap, such as a compaction
_ANSWER_ROOM_TOKENS = 4096  # what a trim leaves free
_LEAST_USEFUL_TOKENS = 256
# Reasoning eats a small cap before the answer starts, and half a JSON document is worth nothing.
_LEAST_USEFUL_UNDIVIDABLE_TOKENS = 4096


class OutputCap(Struct, frozen=True):
    """The limit on the tokens of each answer to one request."""

    tokens: int | None  # as it is forwarded; None if there is none, 0 if there is no output
    is_ours: bool = False  # the proxy must write it into the body
    largest_tokens: int | None = None  # that model and window allow; None if unknown
    least_useful_tokens: int = 0  # a budget lowers it no further

    @property
    def written_tokens(self) -> int | None:
        """The cap that the proxy writes into the body, if any."""
        return self.tokens if self.is_ours else None

    @property
    def held_tokens(self) -> int:
        """The output that a hold must cover."""
        return (self.largest_tokens or ASSUMED_MAX_OUTPUT_TOKENS) if self.tokens is None else self.tokens

    @property
    def possible_tokens(self) -> int:
        """The longest answer that the provider can give."""
        return min(self.held_tokens, self.largest_tokens or self.held_tokens)

    def lowered_to(self, tokens: int) -> "OutputCap":
        """This cap, or a lower one if a hold covers only `tokens`."""
        if tokens >= self.held_tokens:
            return self
        return structs.replace(self, tokens=min(tokens, self.possible_tokens), is_ours=True)


class Room:
    """How the limits of team and model divide between one request's input and its answer."""

    def __init__(self, api: WireApi, prompt: Prompt, model: Model, team: TeamSettings) -> None:
        self._model = model
        self._team = team
        self._takes_cap = bool(api.cap_fields)
        self.requested_cap = _requested_cap(api, prompt, model)
        self._team_cap = cap = _team_cap(self.requested_cap, model, team)

        window = model.context_window
        answer_tokens = smallest(cap, _ANSWER_ROOM_TOKENS, window and window // 4) or 0
        self._least_useful_cap = _least_useful_cap(prompt, model, cap, answer_tokens)
        if cap is None or not model.cap_must_fit_window:
            needed_tokens = min(1, answer_tokens)
        else:
            needed_tokens = self._least_useful_cap if team.lower_output_cap else cap
        reserved_tokens = max(needed_tokens, answer_tokens) if team.overflow == "trim" else needed_tokens

        # Both are None where no limit is known. The first comes before room for an answer is taken off.
        self.configured_limit = smallest(team.max_input_tokens, model.max_input_tokens, window)
        self.input_limit = smallest(self.configured_limit, window and max(0, window - reserved_tokens))

    def output_cap(self, input_tokens: int) -> OutputCap:
        """The team's cap, lowered to what the window has left beside `input_tokens`."""
        model, requested, cap = self._model, self.requested_cap, self._team_cap
        left_tokens = model.context_window and max(
            model.context_window - input_tokens, self._least_useful_cap
        )
        largest = smallest(model.max_output_tokens, left_tokens)
        if not self._takes_cap:
            return OutputCap(requested, False, largest, requested or 0)
        overflows = cap is not None and left_tokens is not None and cap > left_tokens
        if overflows and model.cap_must_fit_window and (self._team.lower_output_cap or cap != requested):
            cap = largest
        return OutputCap(cap, cap != requested, largest, smallest(self._least_useful_cap, largest) or 0)


def smallest(*limits: int | None) -> int | None:
    """The tightest of the limits that are known."""
    least = None
    for limit in limits:
        if limit is not None and (least is None or limit < least):
            least = limit
    return least


def _requested_cap(api: WireApi, prompt: Prompt, model: Model) -> int | None:
    if not api.cap_fields and prompt.output_cap is None:
        return smallest(model.max_output_tokens, _UNCAPPABLE_OUTPUT_TOKENS)
    implicit = api.implicit_cap(model)
    if implicit and all(prompt.body.get(name) is None for name in api.cap_fields):
        return implicit
    return prompt.output_cap


def _team_cap(requested: int | None, model: Model, team: TeamSettings) -> int | None:
    if team.max_output_tokens is None or (requested is not None and requested <= team.max_output_tokens):
        return requested
    return smallest(team.max_output_tokens, model.max_output_tokens)


def _least_useful_cap(prompt: Prompt, model: Model, cap: int | None, answer_tokens: int) -> int:
    is_undividable = model.reasoning or prompt.thinking or prompt.output_schema is not None
    least = min(_LEAST_USEFUL_UNDIVIDABLE_TOKENS if is_undividable else _LEAST_USEFUL_TOKENS, answer_tokens)
    if prompt.thinking_budget_tokens:
        return smallest(cap, prompt.thinking_budget_tokens + max(1, least)) or 0
    return least
