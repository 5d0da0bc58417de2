"""The made-up calls of this month and last: who asked for what, and what the provider's cache served.

Each event is placed by its distance from the present, so the story is the same on any day.
"""

import itertools
import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from tokenweir.budgets.demand import Caller
from tokenweir.conversations.diagnosis import CacheMiss, Cause
from tokenweir.conversations.outline import LOOP_CALLS
from tokenweir.demo.company import CHAT_INPUT_LIMIT_TOKENS, FAILED_REGION, SPARE_REGION

_HOUR_SECONDS = 3600
_DAY_SECONDS = 86_400
_SATURDAY = 5

_CACHE_BROKEN_FOR_SECONDS = 7 * _DAY_SECONDS  # the period that `explain` looks at by default
_REGION_DOWN_FOR_SECONDS = 5 * _HOUR_SECONDS
_PILOT_RUNNING_FOR_SECONDS = 21 * _DAY_SECONDS

_HELP_CENTRE_TOKENS = 82_000
_CHAT_SYSTEM_TOKENS = 4200
_AGENT_SYSTEM_TOKENS = 9500

STUCK_AGENT = Caller("code-review", "code-review-app", "ci", "review-pr-4821")
AGENT_TOOL_TOKENS = {"read_file": 310, "search_code": 420, "run_tests": 380, "query_warehouse": 5200}
_USED_TOOLS = ("read_file", "search_code", "run_tests")


class SampleCall(NamedTuple):
    """One call that an app made. Its token counts are of the prompt as it was forwarded."""

    at: float
    caller: Caller
    feature: str
    model: str
    system_tokens: int
    message_tokens: int
    output_tokens: int
    cache_read_tokens: int = 0
    cache_miss: CacheMiss | None = None  # without its dollars
    fails_over: bool = False
    trimmed_tokens: int = 0
    trimmed_messages: int = 0
    called_tools: frozenset[str] | None = None  # None if it offers no tools
    looping_tool: str | None = None

    @property
    def tool_tokens(self) -> int:
        return 0 if self.called_tools is None else sum(AGENT_TOOL_TOKENS.values())

    @property
    def input_tokens(self) -> int:
        return self.tool_tokens + self.system_tokens + self.message_tokens


def start_of_last_month(now: float, timezone: str) -> float:
    last_month = datetime.fromtimestamp(now, ZoneInfo(timezone)).replace(day=1) - timedelta(days=1)
    return last_month.replace(day=1, hour=0, minute=0, second=0, microsecond=0).timestamp()


def sample_calls(start: float, now: float) -> list[SampleCall]:
    """The calls between two instants, the oldest first. Some go on past a budget that will refuse them."""
    story = _Story(start, now)
    calls = itertools.chain(
        story.helpdesk(), story.chatbot(), story.code_review(), story.research(), story.translation()
    )
    return sorted((call for call in calls if start <= call.at < now - 60), key=lambda call: call.at)


class _Story:
    def __init__(self, start: float, now: float) -> None:
        self._start = start
        self._now = now
        self._chance = random.Random(0)

    def helpdesk(self) -> Iterator[SampleCall]:
        """It answers from a long, cached system text, until a release puts the time at the top of that."""
        for number, at in enumerate(self._around_the_clock(per_day=14)):
            caller = _caller("helpdesk", f"agent-{self._one_of(9):02}", f"ticket-{58_000 - number}")
            yield SampleCall(at, caller, "triage", "gpt-4o-mini", 600, self._about(300), self._about(40))
            cached_tokens, message_tokens = 0, self._about(700)
            for _ in range((2, 3, 1, 2, 4, 2, 2)[number % 7]):
                at += self._about(70)
                output_tokens = self._about(320)
                sizes = _HELP_CENTRE_TOKENS, message_tokens, output_tokens
                call = SampleCall(at, caller, "answers", "claude-sonnet-4-5", *sizes, cached_tokens)
                if cached_tokens and at > self._now - _CACHE_BROKEN_FOR_SECONDS:
                    call = _missing(call, Cause.SYSTEM_CHANGED, "the start of the system text")
                yield call
                cached_tokens = call.input_tokens
                message_tokens += output_tokens + self._about(150)

    def chatbot(self) -> Iterator[SampleCall]:
        """Its first region goes down in the middle of a chat, and one user chats until their budget ends."""
        for number, at in enumerate(self._around_the_clock(per_day=7)):
            caller = _caller("chatbot", f"u-{100 + number * 37 % 90}", f"chat-{9000 - number}")
            yield from self._chat(at, caller, turns=(2, 1, 3, 8, 1, 2, 4)[number % 7])
        before_outage = self._now - _REGION_DOWN_FOR_SECONDS - 120
        yield from self._chat(before_outage, _caller("chatbot", "u-203", "chat-9001"), turns=5)
        for number in range(14):
            at = self._now - 6 * _HOUR_SECONDS + number * 900
            yield from self._chat(at, _caller("chatbot", "u-417", f"chat-{9002 + number}"), turns=8)

    def code_review(self) -> Iterator[SampleCall]:
        """Its agent offers a large tool that it never calls, and lately got stuck running the tests."""
        for number, at in enumerate(self._in_office_hours(per_day=2)):
            caller = _caller("code-review", f"dev-{self._one_of(6):02}", f"review-pr-{4820 - number}")
            yield from self._agent_run(at, caller, _USED_TOOLS * (2, 4, 3, 3, 2)[number % 5])
        stuck = (*_USED_TOOLS * 3, "read_file", *["run_tests"] * 70)
        yield from self._agent_run(self._now - _HOUR_SECONDS, STUCK_AGENT, stuck)

    def research(self) -> Iterator[SampleCall]:
        """A pilot that reads long documents, and has used most of its grant."""
        for number, at in enumerate(self._in_office_hours(per_day=10)):
            if at > self._now - _PILOT_RUNNING_FOR_SECONDS:
                caller = _caller("research", f"analyst-{self._one_of(4):02}")
                feature, model = ("summaries", "gpt-4o") if number % 3 else ("due-diligence", "gpt-4.1")
                yield SampleCall(at, caller, feature, model, 400, self._about(96_000), self._about(1800))

    def translation(self) -> Iterator[SampleCall]:
        for at in self._around_the_clock(per_day=6):
            tokens = self._about(12_000)
            yield SampleCall(at, _caller("translation"), "catalogue", "gpt-4o", 300, tokens, tokens)

    def _chat(self, at: float, caller: Caller, turns: int) -> Iterator[SampleCall]:
        turn_tokens: list[int] = []
        last, dropped = None, 0
        for _ in range(turns):
            turn_tokens.append(self._about(1900))
            if _CHAT_SYSTEM_TOKENS + sum(turn_tokens[dropped:]) > CHAT_INPUT_LIMIT_TOKENS:
                dropped += 3
            call = SampleCall(
                at,
                caller,
                "assistant",
                "chat",
                _CHAT_SYSTEM_TOKENS,
                sum(turn_tokens[dropped:]),
                self._about(350),
                fails_over=at > self._now - _REGION_DOWN_FOR_SECONDS,
                trimmed_tokens=sum(turn_tokens[:dropped]),
                trimmed_messages=2 * dropped,
            )
            if last:
                call = call._replace(cache_read_tokens=call.input_tokens - turn_tokens[-1])
                if call.fails_over != last.fails_over:
                    call = _missing(call, Cause.UPSTREAM_CHANGED, f"{FAILED_REGION} to {SPARE_REGION}")
                elif call.trimmed_messages != last.trimmed_messages:
                    call = _missing(call, Cause.TRIMMED, "message 1", still_read_tokens=_CHAT_SYSTEM_TOKENS)
            yield call
            last, at = call, at + self._about(50)

    def _agent_run(self, at: float, caller: Caller, tools: tuple[str, ...]) -> Iterator[SampleCall]:
        """Each call's reply asks for the next of `tools`."""
        cached_tokens, message_tokens = 0, self._about(14_000)
        for turn, tool in enumerate(tools):
            output_tokens = self._about(450)
            is_looping = tools[max(0, turn - LOOP_CALLS) : turn] == (tool,) * LOOP_CALLS
            call = SampleCall(
                at,
                caller,
                "review",
                "claude-sonnet-4-5",
                _AGENT_SYSTEM_TOKENS,
                message_tokens,
                output_tokens,
                cached_tokens,
                called_tools=frozenset(tools[: turn + 1]),
                looping_tool=tool if is_looping else None,
            )
            yield call
            cached_tokens, at = call.input_tokens, at + self._about(25)
            message_tokens += output_tokens + self._about(1500)

    def _around_the_clock(self, per_day: int) -> Iterator[float]:
        """Instants, the latest first. Each has its own slot, so that any two weeks have equally many."""
        slot_seconds = _DAY_SECONDS / per_day
        for slot in range(int((self._now - self._start) / slot_seconds) + 1):
            yield self._now - (slot + self._chance.uniform(0.1, 0.9)) * slot_seconds

    def _in_office_hours(self, per_day: int) -> Iterator[float]:
        """The same, from 9 to 17 UTC on working days."""
        for at in self._around_the_clock(3 * per_day):
            when = datetime.fromtimestamp(at, UTC)
            if when.weekday() < _SATURDAY and 9 <= when.hour < 17:
                yield at

    def _about(self, amount: int) -> int:
        return round(amount * self._chance.uniform(0.75, 1.25))

    def _one_of(self, people: int) -> int:
        """A number from 1, and more often a low one, so that rankings have a shape."""
        return 1 + int(people * self._chance.random() ** 1.6)


def _caller(team: str, user: str = "", session: str = "") -> Caller:
    return Caller(team, f"{team}-app", user, session)


def _missing(call: SampleCall, cause: Cause, place: str, still_read_tokens: int = 0) -> SampleCall:
    miss = CacheMiss(cause, place, call.cache_read_tokens - still_read_tokens)
    return call._replace(cache_read_tokens=still_read_tokens, cache_miss=miss)
