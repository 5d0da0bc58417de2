"""Plans a parsed request for a target."""

from msgspec import structs

from tokenweir.apis.stored_state import without_reasoning
from tokenweir.catalog import Model
from tokenweir.config import Config
from tokenweir.conversations.outliner import Outliner
from tokenweir.counting.cache import WouldBlock
from tokenweir.counting.counters import Counter, Counters
from tokenweir.errors import Refusal
from tokenweir.planning.adapting import adapt_to_upstream
from tokenweir.planning.body import UpstreamBody
from tokenweir.planning.fitting import Fitted, Fitter, NeedsWholePrompt
from tokenweir.planning.known_starts import KnownStarts, Shortcut
from tokenweir.planning.media import plan_media
from tokenweir.planning.outlining import with_outline
from tokenweir.planning.plan import NO_HINTS, Hints, Plan
from tokenweir.planning.request import ParsedRequest, RawRequest, parse, unreadable
from tokenweir.planning.targets import Router, Target
from tokenweir.trimming import Removal


class TokenizerNotLoaded(WouldBlock):
    """Raised in place of loading a model's tokenizer, which can take a download."""

    def __init__(self, model: Model) -> None:
        self.model = model


class Planner:
    """Parses and plans requests under one configuration. Threads may share it.

    Where `may_block` is false, a method raises WouldBlock in place of work that is too slow for the loop.
    """

    def __init__(self, config: Config, counters: Counters | None = None) -> None:
        self.config = config
        self.router = Router(config)
        self.catalog = self.router.catalog
        self.counters = counters or Counters(config.limits)
        self._outliner = Outliner()
        self._known_starts = KnownStarts()

    def parse(self, raw: RawRequest, may_block: bool = True) -> ParsedRequest:
        """Raises Refusal for a request that cannot be read."""
        return parse(raw, self.router, self.config.limits, self._known_starts, may_block)

    def plan(
        self,
        request: ParsedRequest,
        target: Target | None = None,
        hints: Hints = NO_HINTS,
        may_block: bool = True,
    ) -> tuple[Plan, UpstreamBody]:
        """The plan for a target, by default the preferred one, and the body to send there.

        The plan may hold a refusal. Raises Refusal for a request that cannot be counted.
        """
        target = target or request.traits.targets[0]
        model = self.router.model(request.traits.model_name, target)
        try:
            counter = self.counters.counter(model, may_block)
        except WouldBlock:
            raise TokenizerNotLoaded(model) from None
        if request.raw.api.is_media:
            return plan_media(request, model, counter, target, may_block)
        if request.shortcut and not _allows_shortcut(request.shortcut, model, hints):
            request = structs.replace(request.in_full(), shortcut=None)
        try:
            fitted = Fitter(request, model, counter, target, hints, may_block).fit()
            if hints.drops_reasoning:
                fitted = _without_reasoning(request, fitted, counter, may_block)
        except NeedsWholePrompt:
            return self.plan(request.in_full(), target, hints, may_block)
        except Refusal as refusal:
            if not request.raw.observes:
                raise
            return self.plan(unreadable(request.raw, self.router, refusal.code), target, may_block=may_block)
        fitted = with_outline(request, fitted, self._outliner, self._known_starts)
        return adapt_to_upstream(request, fitted, self.config.upstreams.get(target.upstream or ""))


def _allows_shortcut(shortcut: Shortcut, model: Model, hints: Hints) -> bool:
    is_plain = not (hints.correction or hints.drops_reasoning or hints.cache_marks)
    return is_plain and (shortcut.known is None or shortcut.known.model is model)


def _without_reasoning(request: ParsedRequest, whole: Fitted, counter: Counter, may_block: bool) -> Fitted:
    """The request fitted again, without the reasoning that its target cannot read."""
    api, first = request.raw.api, whole.plan
    body, positions = without_reasoning(api, request.prompt.body)
    if not positions:
        return whole
    stripped = structs.replace(request, prompt=api.read(body))
    fitted = Fitter(stripped, first.model, counter, first.target, first.hints, may_block).fit()
    removals = [Removal("thinking_invalidated", positions)]
    removals += [each for each in fitted.plan.removals if each.reason != "thinking_invalidated"]
    return Fitted(structs.replace(fitted.plan, received=first.received, removals=removals), fitted.members)
