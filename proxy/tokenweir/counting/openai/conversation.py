"""The tokens of each message in a request to OpenAI: text, media, tool calls, results and reasoning."""

import json
from collections.abc import Sequence
from typing import Any

from tokenweir.counting.count import Estimate, note_reasoning
from tokenweir.counting.media import media_tokens
from tokenweir.counting.openai.definitions import added_tool_tokens, answer_heading_tokens
from tokenweir.counting.openai.framing import MESSAGE_TOKENS
from tokenweir.counting.openai.running_count import RunningCount
from tokenweir.jsoncodec import compact, encode
from tokenweir.prompt import (
    Json,
    Media,
    Message,
    Part,
    Progress,
    Prompt,
    Text,
    Thinking,
    TokenIds,
    ToolCall,
    ToolResult,
)

# Encrypted reasoning is an envelope of about fixed size around the text, in base64.
_ENVELOPE_CHARS = 1_000
_ENCRYPTED_CHARS_PER_TOKEN = 6.2
_STORED_REASONING = Estimate(300, 2_000)  # given by id alone, so nothing tells its size

_TOOL_LOADERS = ("additional_tools", "tool_search_output")


def content_tokens(parts: Sequence[Part], running: RunningCount) -> int:
    """The tokens of a message's parts, without the framing around them."""
    running.margin_tokens += max(0, len(parts) - 1)  # hosts differ in what they put between parts
    total = 0
    for part in parts:
        if isinstance(part, Text):
            total += running.tokens(part.text)
        elif isinstance(part, TokenIds):
            total += len(part.ids)
        elif isinstance(part, Media):
            guess, margin = media_tokens(part, running.model)
            running.media_tokens += guess
            total += running.with_margin(guess, margin + 1)
        else:
            total += running.unknown(getattr(part, "raw", None) or repr(part))
    return total


class MessageCounter:
    """Counts one request's messages in order, as a result's cost depends on the calls before it."""

    def __init__(self, prompt: Prompt, running: RunningCount) -> None:
        self._prompt = prompt
        self._running = running
        self._assistant_tokens = (
            MESSAGE_TOKENS + running.framing.channel_tokens + answer_heading_tokens(prompt, running)
        )
        self._batch_size = self._results_due = 0
        self._reasoning_from: int | None = None
        self.system_tokens = 0
        self.progress: Progress | None = None
        self.reasoning: dict[int, Estimate] = {}

    def message_tokens(self) -> list[int]:
        tokens, assistant_tokens = self._running.tokens, self._assistant_tokens
        running, sizes = self._running, list[int]()
        span = self._prompt.span
        has_phases = self._prompt.api == "openai_responses" and running.framing.channel_tokens
        for at, message in enumerate(self._prompt.messages):
            if at == span.gap_at:
                margin_tokens, running.media_tokens, self.system_tokens = span.progress
                running.margin_tokens = int(margin_tokens)
            if at == span.checkpoint_at and not self._results_due:
                self.progress = Progress(running.margin_tokens, running.media_tokens, self.system_tokens)
            role, parts = message.role, message.parts
            part = parts[0] if len(parts) == 1 and message.name is None else None
            if type(part) is Text:
                size = (assistant_tokens if role == "assistant" else MESSAGE_TOKENS) + tokens(part.text)
            elif type(part) is ToolResult and "tools" not in part.raw:
                size = self._result_tokens(part)
            elif type(part) is ToolCall:
                size = self._call_tokens([part], message.raw, at)
            else:
                size = self._general_message_tokens(message, at)
            if role == "system":
                self.system_tokens += size
            elif has_phases and role == "assistant" and message.raw.get("phase") == "commentary":
                size += running.with_margin(1, 2)  # remarks between calls go to a channel with a longer name
            sizes.append(size)
        return sizes

    def _general_message_tokens(self, message: Message, at: int) -> int:
        running = self._running
        raw = message.raw if type(message.raw) is dict else {}
        if raw.get("type") in _TOOL_LOADERS and "tools" in raw:
            return added_tool_tokens(raw["tools"], running)
        total = 0
        content: list[Part] = []
        calls: list[ToolCall] = []
        for part in message.parts:
            if isinstance(part, ToolCall):
                calls.append(part)
            elif isinstance(part, ToolResult):
                total += self._result_tokens(part)
            elif isinstance(part, Thinking):
                margin_before = running.margin_tokens
                total += (tokens := self._reasoning_tokens(part, raw, at))
                note_reasoning(self.reasoning, at, tokens, running.margin_tokens - margin_before)
            elif not (isinstance(part, Text) and not part.text):
                content.append(part)
        if calls:
            total += self._call_tokens(calls, raw, at)
        if content or not (calls or total or message.leads_next):
            total += self._assistant_tokens if message.role == "assistant" else MESSAGE_TOKENS
            total += content_tokens(content, running)
            running.margin_tokens += 4 if calls or not content else 0
        if message.name:
            total += running.tokens(message.name) + (not calls)
            running.margin_tokens += 1
        return total

    def _call_tokens(self, calls: list[ToolCall], raw: Json, at: int) -> int:
        running, framing = self._running, self._running.framing
        if len(calls) > 1 and framing.batch_tokens is not None:
            self._batch_size = self._results_due = len(calls)
            return framing.batch_tokens + _batch_tokens(calls, running)
        self._results_due = 0
        namespace = raw["namespace"] if type(raw.get("namespace")) is str else "functions"
        total = 0
        for call in calls:
            total += _single_call_tokens(call, namespace, running)
        running.add_margin_unless_proven("call", 6 * len(calls))
        if calls[0].id is None:  # the older `function_call`
            running.margin_tokens += 4
        if self._prompt.api == "openai_responses":
            if not self._stands_alone(at):
                running.add_margin_unless_proven("parallel calls", 4)
            elif raw.get("id"):
                total += framing.stored_call_tokens
        return total

    def _stands_alone(self, at: int) -> bool:
        """Responses lists parallel calls as items side by side."""
        neighbours = self._prompt.messages[max(0, at - 1) : at + 2]
        return [type(message.parts[0]) for message in neighbours if message.parts].count(ToolCall) == 1

    def _result_tokens(self, result: ToolResult) -> int:
        parts = result.parts
        if self._results_due:
            is_first = self._results_due == self._batch_size
            self._results_due -= 1
            if len(parts) == 1 and isinstance(parts[0], Text):
                return _batched_result_tokens(parts[0].text, is_first, not self._results_due, self._running)
            self._running.margin_tokens += 4
        elif len(parts) == 1 and type(part := parts[0]) is Text:
            return MESSAGE_TOKENS + self._running.tokens(part.text)
        return MESSAGE_TOKENS + content_tokens(parts, self._running)

    def _reasoning_tokens(self, thinking: Thinking, raw: Json, at: int) -> int:
        running = self._running
        if raw.get("type") != "compaction" and at < self._first_billed_reasoning():
            running.margin_tokens += 1
            return 0
        if thinking.signature:
            guess = int(max(0, len(thinking.signature) - _ENVELOPE_CHARS) / _ENCRYPTED_CHARS_PER_TOKEN)
            guess = max(guess, running.tokens(thinking.text)) + MESSAGE_TOKENS
            return running.with_margin(guess, guess // 3 + 32)
        readable = running.tokens(thinking.text)
        if raw.get("id") and not running.framing.reads_json:
            return readable + running.with_margin(*_STORED_REASONING)
        return running.with_margin(readable + MESSAGE_TOKENS, MESSAGE_TOKENS)

    def _first_billed_reasoning(self) -> int:
        """OpenAI forgets the reasoning of finished turns, unless the request or the model keeps it."""
        if self._reasoning_from is None:
            framing, options = self._running.framing, self._prompt.body.get("reasoning")
            context = options.get("context") if type(options) is dict else None
            keeps = context == "all_turns" or (framing.keeps_old_reasoning and context != "current_turn")
            turns = (at for at, message in enumerate(self._prompt.messages) if message.opens_turn)
            self._reasoning_from = 0 if keeps or framing.reads_json else max(turns, default=0)
        return self._reasoning_from


def _single_call_tokens(call: ToolCall, namespace: str, running: RunningCount) -> int:
    framing, tokens = running.framing, running.tokens

    def measure() -> Estimate:
        qualified = tokens(f"{namespace}.{call.name}")
        names = qualified + (qualified - 1 if framing.qualifies_call else tokens(call.name))
        is_verbatim = framing.reads_json and type(call.arguments) is str
        arguments, margin_tokens = (call.arguments, 0) if is_verbatim else _rewritten(call.arguments)
        return Estimate(names + tokens(arguments), margin_tokens)

    key = encode(("call", framing.qualifies_call, framing.reads_json, namespace, call.name, call.arguments))
    return framing.call_tokens - MESSAGE_TOKENS + running.cached(key, measure)  # the result has the rest


def _batch_tokens(calls: list[ToolCall], running: RunningCount) -> int:
    """Chat shows parallel calls to the model as one call of `multi_tool_use.parallel`."""

    def measure() -> Estimate:
        arguments = [_rewritten(call.arguments) for call in calls]
        uses = ",".join(
            f'{{"recipient_name":"functions.{call.name}","parameters":{text}}}'
            for call, (text, _) in zip(calls, arguments, strict=True)
        )
        return Estimate(running.tokens(f'{{"tool_uses":[{uses}]}}'), sum(margin for _, margin in arguments))

    running.add_margin_unless_proven("parallel calls", 8 * len(calls))
    return running.cached(b"batch" + encode([(call.name, call.arguments) for call in calls]), measure)


def _batched_result_tokens(text: str, is_first: bool, is_last: bool, running: RunningCount) -> int:
    """The results of such a call are one Python list, so quotes and line breaks in them are escaped."""
    opening, closing = "[" if is_first else " ", "]" if is_last else ","
    key = f"result{opening}{closing}".encode() + text.encode(errors="surrogatepass")
    return running.tokens(key, lambda: running.tokens(f"{opening}{text!r}{closing}"))


def _rewritten(arguments: Any) -> tuple[str, int]:
    """Arguments as the provider writes them out again, without spaces, and the margin for that."""
    if type(arguments) is not str:
        return compact(arguments), 1
    try:
        text = json.dumps(json.loads(arguments), separators=(",", ":"), ensure_ascii=False)
    except (ValueError, RecursionError):
        return arguments, 4
    if 2 * len(text) < len(arguments):  # padding or repeated keys, which a stricter reader may keep
        return arguments, 4
    return text, 0 if text.isascii() else 4
