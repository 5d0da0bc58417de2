"""A call's two uses of the conversation memory: for its plan, and for what its bill then shows."""

from msgspec import structs

from tokenweir.conversations.cache_rules import CacheRules, cache_rules
from tokenweir.conversations.diagnosis import CacheMiss, diagnose
from tokenweir.conversations.learning import learned_count
from tokenweir.conversations.marking import blocks_to_mark
from tokenweir.conversations.memory import Bill, Recall, Turn
from tokenweir.conversations.waste import served_from_cache, without_start
from tokenweir.planning.plan import Conversation, Plan
from tokenweir.runtime.pending_request import PendingRequest
from tokenweir.server.attempt import Attempt
from tokenweir.server.call import Call
from tokenweir.telemetry.record import ToolSpend
from tokenweir.usage import Usage


async def recall_conversation(call: Call, request: PendingRequest, plan: Plan) -> Plan:
    """The plan with its count corrected by the last bill, and with cache marks if the team wants them.

    Memory is only a hint, and other replicas have their own. So it changes no trim, cap or target.
    """
    if plan.conversation is None:
        return plan
    outline = plan.conversation.outline
    recall = call.gateway.conversations.recall(call.principal.team, outline)
    wants_marks = call.principal.settings.prompt_cache == "auto" and not call.observes
    if wants_marks and not plan.hints.quirks.refuses_cache_marks:
        blocks = blocks_to_mark(outline, recall, plan.model, bool(plan.removals), call.started_at)
        if blocks:
            plan = await request.plan(plan.target, structs.replace(plan.hints, cache_marks=blocks))
    return _with_learned_count(plan, recall)


def _with_learned_count(plan: Plan, recall: Recall) -> Plan:
    assert plan.conversation is not None
    outline, own = plan.conversation.outline, plan.conversation.own_count
    last = None if plan.has_hidden_input else _on_same_target(recall.continued, plan)
    lesson = learned_count(own, outline, last, plan.hides_reasoning)
    count = lesson.learned
    if plan.model.margin_percent is not None and count is not own:  # the operator's margin stands
        count.margin_tokens = own.margin_tokens
    conversation = structs.replace(plan.conversation, recall=recall, reasoning_tokens=lesson.reasoning_tokens)
    if count is own:
        return structs.replace(plan, conversation=conversation)
    received = count
    if plan.removals:
        received = structs.replace(
            plan.received, tokens=plan.received.tokens + count.tokens - own.tokens, exact=False
        )
    return structs.replace(
        plan,
        conversation=conversation,
        received=received,
        forwarded=count,
        max_input_tokens=plan.max_input_tokens + count.ceiling_tokens - own.ceiling_tokens,
    )


def remember_conversation(call: Call) -> None:
    """Keeps a billed call for those that follow it, and works out what it wasted."""
    attempt = call.attempts[-1] if call.attempts else None
    if attempt is None or attempt.charge is None or attempt.charge.estimated:
        return
    plan, usage = attempt.plan, attempt.charge.usage
    if (conversation := plan.conversation) is None or (recall := conversation.recall) is None:
        return
    rules = cache_rules(plan.model.generation)
    turn = _turn_of(call, attempt, conversation, recall, usage, rules)
    call.gateway.conversations.remember(call.principal.team, turn, recall)
    if miss := diagnose(turn, recall, rules):
        call.cache_miss = _priced(call, attempt, usage, miss, rules.is_documented or turn.has_used_cache)
    if conversation.outline.tool_names:
        outline, tools = conversation.outline, len(conversation.outline.tool_names)
        billed_tokens = (
            outline.tokens_before(tools)
            * usage.input_tokens
            // max(turn.bill.counted_tokens, usage.input_tokens)
        )
        call.tools = ToolSpend(
            outline.tool_names,
            tuple(outline.ends[:tools]),
            _saving_nano_usd(call, attempt, usage, without_start(usage, billed_tokens)) or 0,
            outline.tool_use.called | attempt.meter.called_tools,
            outline.tool_use.looping_tool,
        )


def _turn_of(
    call: Call, attempt: Attempt, conversation: Conversation, recall: Recall, usage: Usage, rules: CacheRules
) -> Turn:
    plan, outline, count = attempt.plan, conversation.outline, conversation.own_count
    # The provider's own tools, a fallback or a summary bill the prompt more than once.
    is_one_pass = not (
        usage.delegated
        or usage.web_searches
        or (outline.has_server_tools and attempt.meter.reply.has_other_output)
    )
    bill = Bill(
        count.tokens,
        count.margin_tokens,
        usage.input_tokens,
        usage.cache_read_tokens,
        usage.cache_write_tokens,
        usage.reasoning_tokens,
        is_one_pass,
        teaches=is_one_pass and not plan.has_hidden_input,
    )
    last = _on_same_target(recall.continued, plan)
    earlier = recall.previous or recall.variant or recall.nearest
    is_follow_up = recall.previous is not None and recall.resent < len(outline.pieces)
    continued_at = earlier.continued_at if earlier else 0
    uses_cache = usage.cache_read_tokens + usage.cache_write_tokens > 0
    has_short_write = usage.cache_write_tokens > usage.cache_write_1h_tokens and rules.needs_marks
    return Turn(
        outline,
        plan.model.base_name,
        plan.target.upstream or "",
        call.started_at,
        bill,
        rules.lifetime_for(None if has_short_write else outline.cache_lifetime),
        was_trimmed=bool(plan.removals),
        reasoning_tokens=conversation.reasoning_tokens,
        was_miscounted=(bill.teaches and usage.input_tokens != count.tokens)
        or bool(last and last.was_miscounted),
        has_used_cache=uses_cache or bool(earlier and earlier.has_used_cache),
        continued_at=call.started_at if is_follow_up else continued_at,
    )


def _on_same_target(turn: Turn | None, plan: Plan) -> Turn | None:
    return (
        turn if turn and (turn.model, turn.upstream) == (plan.model.base_name, plan.target.upstream) else None
    )


def _priced(
    call: Call, attempt: Attempt, usage: Usage, miss: CacheMiss, is_known_to_cache: bool
) -> CacheMiss | None:
    """The miss with its dollars. None unless the maker, a bill or a price shows that there is a cache."""
    nano_usd = _saving_nano_usd(call, attempt, usage, served_from_cache(usage, miss.lost_tokens))
    return structs.replace(miss, nano_usd=nano_usd) if nano_usd or is_known_to_cache else None


def _saving_nano_usd(call: Call, attempt: Attempt, usage: Usage, cheaper: Usage) -> int | None:
    """How much less `cheaper` costs, at the model's rates; None if it has none."""
    if (prices := attempt.plan.model.prices) is None:
        return None
    at = call.priced_at
    return max(0, prices.cost_nano_usd(usage, at) - prices.cost_nano_usd(cheaper, at))
