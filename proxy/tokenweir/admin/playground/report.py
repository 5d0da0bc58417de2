"""One paste on one model, as JSON: its cost, its split, and what the proxy would do with it."""

import itertools
from collections.abc import Iterator
from datetime import datetime

from tokenweir.admin.playground.dry_run import DryRun
from tokenweir.admin.playground.names import Named, doubt_about
from tokenweir.counting.counters import Counter
from tokenweir.inspection.compare import compare, measure
from tokenweir.inspection.paste import Paste
from tokenweir.inspection.split import split
from tokenweir.planning.plan import Plan
from tokenweir.prompt import Json, Media, Message, Prompt, Text, ToolCall

_SHOWN_TOKENS = 3000
_SHOWN_TEXTS = 200
_PREVIEW_CHARACTERS = 120


def model_report(paste: Paste, named: Named, run: DryRun, at: datetime, with_request: bool) -> Json:
    """A text's figures are those of `tokenweir count` or `compare`, and a request's those of its dry run."""
    plan, prompt = run.preview.plan, run.request.prompt
    model = plan.model if paste.body is not None else named.planner.router.usual_model(named.name)
    counter = named.planner.counters.counter(model)
    report: Json = {}
    if paste.body is not None:
        report |= measure(model, counter, plan.received.tokens, at) | {"estimated": not plan.received.exact}
        texts = _labelled_texts(prompt)
    else:
        report |= measure(model, counter, counter.count_text(paste.text), at)
        texts = (("", text) for text in paste.texts or [paste.text])
    if paste.texts:
        report["texts"] = compare([(_shortened(text), text) for text in paste.texts], [(model, counter)], at)
    if with_request:
        report["request"] = run.forwarded_text()
    doubt = doubt_about(named, model)
    return report | {
        **doubt._asdict(),
        "is_tokenizer": named.is_tokenizer,
        "api": plan.api.name,
        "plan": run.preview.to_json(),
        "limit_source": plan.limit_source(run.request.raw.team),
        "requested_cap": prompt.output_cap,
        "cap_source": _cap_source(run),
        "would": run.preview.would,
        "hidden_input": prompt.hidden_features,
        "runs": list(_runs(prompt, plan)),
        "split": None if counter.is_estimate or doubt.problem else _split(counter, texts),
    }


def _cap_source(run: DryRun) -> str | None:
    """What lowers the output cap, or sets one where the request has none."""
    cap_tokens = run.preview.plan.cap.written_tokens
    if cap_tokens is None or cap_tokens == run.request.prompt.output_cap:
        return None
    if run.preview.is_capped_by_budget:
        return "budget"
    return "max_output_tokens" if cap_tokens == run.request.raw.team.max_output_tokens else "model"


def _labelled_texts(prompt: Prompt) -> Iterator[tuple[str, str]]:
    yield from (("system", part.text) for part in prompt.system if isinstance(part, Text))
    for number, message in enumerate(prompt.messages, 1):
        for part in message.leaves():
            if isinstance(part, Text):
                yield f"{number} {message.role}", part.text


def _split(counter: Counter, texts: Iterator[tuple[str, str]]) -> Json:
    """The start only: a browser cannot draw a quarter of a million tokens."""
    shown: list[Json] = []
    room_tokens = _SHOWN_TOKENS
    for label, text in texts:
        if room_tokens <= 0 or len(shown) == _SHOWN_TEXTS:
            return {"texts": shown, "is_whole": False}
        head = counter.tokenizer.head(text, room_tokens)
        pieces = split(counter, head)
        shown.append({"label": label, "pieces": pieces})
        if len(head) < len(text):
            return {"texts": shown, "is_whole": False}
        room_tokens -= sum(len(piece["ids"]) for piece in pieces)
    return {"texts": shown, "is_whole": True}


def _runs(prompt: Prompt, plan: Plan) -> Iterator[Json]:
    """Neighbouring messages that share a fate, which is "kept" or the reason for a removal."""
    if not plan.removals:
        return
    fates = {at: removal.reason for removal in reversed(plan.removals) for at in removal.messages}
    for fate, run in itertools.groupby(range(len(prompt.messages)), lambda at: fates.get(at, "kept")):
        positions = list(run)
        first = prompt.messages[positions[0]]
        yield {
            "fate": fate,
            "first": positions[0] + 1,
            "last": positions[-1] + 1,
            "tokens": sum(plan.received.message_tokens[at] for at in positions),
            "role": first.role,
            "preview": _preview(first),
        }


def _preview(message: Message) -> str:
    for part in message.leaves():
        if isinstance(part, Text) and part.text:
            return _shortened(part.text)
        if isinstance(part, ToolCall):
            return f"{part.name[:_PREVIEW_CHARACTERS]}(…)"
        if isinstance(part, Media):
            return f"({part.kind})"
    return ""


def _shortened(text: str) -> str:
    return text[:_PREVIEW_CHARACTERS] + "…" * (len(text) > _PREVIEW_CHARACTERS)
