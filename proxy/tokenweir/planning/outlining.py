"""Outlines a fitted request for the conversation memory, and adds the cache marks that the memory chose."""

from tokenweir.apis.cache_marks import with_cache_marks
from tokenweir.conversations.outline import Outliner
from tokenweir.conversations.tool_use import tool_use_in
from tokenweir.planning.fitting import Fitted
from tokenweir.planning.plan import Conversation
from tokenweir.planning.request import ParsedRequest


def with_outline(request: ParsedRequest, fitted: Fitted, outliner: Outliner) -> Fitted:
    plan, members = fitted.plan, fitted.members
    if plan.refusal or request.unreadable:
        return fitted
    prompt = request.prompt if members is request.prompt.body else plan.api.read(members)
    if (outline := outliner.outline(prompt, plan.forwarded, plan.model)) is None:
        return fitted
    marks = 0
    if plan.hints.cache_marks:
        members, marks = with_cache_marks(prompt, plan.hints.cache_marks)
    if marks:
        outline.is_marked = True
        plan = plan._replace(surcharges=plan.surcharges._replace(cache_write="5m"))
    conversation = Conversation(
        outline, plan.forwarded, tool_use_in(request.prompt) if prompt.tools else None, marks
    )
    return Fitted(plan._replace(conversation=conversation), members, fitted.is_in_doubt)
