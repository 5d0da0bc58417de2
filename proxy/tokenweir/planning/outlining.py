"""Outlines a fitted request for the conversation memory, and adds the cache marks that the memory chose."""

from msgspec import structs

from tokenweir.apis.cache_marks import with_cache_marks
from tokenweir.conversations.outliner import Outliner
from tokenweir.planning.fitting import Fitted
from tokenweir.planning.known_starts import KnownStarts
from tokenweir.planning.plan import Conversation
from tokenweir.planning.request import ParsedRequest


def with_outline(request: ParsedRequest, fitted: Fitted, outliner: Outliner, starts: KnownStarts) -> Fitted:
    plan, members, shortcut = fitted.plan, fitted.members, request.shortcut
    if plan.refusal or request.unreadable:
        return fitted
    is_edited = members is not request.prompt.body
    prompt = plan.api.read(members) if is_edited else request.prompt
    earlier = shortcut.known.outline if shortcut and shortcut.known else None
    if (outline := outliner.outline(prompt, plan.forwarded, plan.model, earlier)) is None:
        return fitted
    if shortcut and not is_edited:
        starts.remember(shortcut, prompt, plan.model, plan.forwarded, outline)
    marks = 0
    if plan.hints.cache_marks:
        members, marks = with_cache_marks(prompt, plan.hints.cache_marks)
    if marks:
        outline.is_marked = True
        plan = structs.replace(plan, surcharges=plan.surcharges._replace(cache_write="5m"))
    conversation = Conversation(outline, plan.forwarded, marks)
    return Fitted(structs.replace(plan, conversation=conversation), members, fitted.is_in_doubt)
