"""A request whose start is known is planned exactly as if it were new."""

import copy
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from tests.conversations.agents import MARK, Agent
from tests.trimming import conversations
from tokenweir.apis import APIS
from tokenweir.config import Config, TeamSettings
from tokenweir.counting.counters import Counters
from tokenweir.errors import Refusal
from tokenweir.jsoncodec import encode
from tokenweir.planning.planner import Planner
from tokenweir.planning.request import RawRequest

CONFIG = Config()
COUNTERS = Counters(CONFIG.limits)
CASES = [
    (
        "openai_chat",
        conversations.chat,
        ("gpt-4o", "gpt-5", "claude-sonnet-4-5", "gemini-2.5-pro", "unknown"),
    ),
    ("openai_responses", conversations.responses, ("gpt-4.1", "gpt-5.4", "gpt-5.6-sol")),
    ("anthropic_messages", conversations.messages, ("claude-sonnet-4-5", "claude-opus-4-8")),
    ("gemini_generate", conversations.gemini, ("gemini-2.5-flash", "gemini-3-pro-preview")),
]


def planned(planner, api, body, model, team=CONFIG.team_defaults, spaced=False, team_name=""):
    """All that a plan says, and whether it took the shortcut."""
    text = json.dumps(body).encode() if spaced else encode(body)
    path_model = model if api == "gemini_generate" else None
    request = planner.parse(RawRequest(APIS[api], text, team, "/path", path_model, team_name=team_name))
    plan, upstream_body = planner.plan(request)
    facts = structs.asdict(plan) | {
        "model": plan.model.name,
        "refusal": str(plan.refusal),
        "conversation": None,
    }
    # These two go by positions in a prompt that may have a gap. The outline has the reasoning too.
    for name in ("received", "forwarded"):
        facts[name] = structs.replace(facts[name], reasoning={}, progress=None)
    if plan.conversation:
        outline = plan.conversation.outline
        facts |= structs.asdict(outline)
        facts |= {"checkpoint": None, "system": outline.system and outline.system.blocks}
    return facts | {"sent": upstream_body.render(plan)}, request.prompt.span.gap_at >= 0


def disturbed(rng, body, field):
    """Most requests only grow. Some move a mark, or change an old message, a new one or another member."""
    body, roll = copy.deepcopy(body), rng.random()
    messages = body[field]
    if roll < 0.3 and type(content := rng.choice(messages[-3:]).get("content")) is list and content:
        content[-1] |= MARK
    elif roll < 0.4:
        messages[rng.randrange(len(messages))] = copy.deepcopy(rng.choice(messages))
    elif roll < 0.45:
        messages.append(copy.deepcopy(rng.choice(messages)))
    elif roll < 0.5:
        body.pop("tools", None)
    return body


@pytest.mark.parametrize(("api", "make", "models"), CASES, ids=[case[0] for case in CASES])
def test_the_shortcut_plans_as_the_full_path_does(api, make, models):
    shortcuts = []

    @settings(max_examples=40)
    @given(st.integers(0, 10**6))
    def check(seed):
        rng = random.Random(seed)
        model, field, planner = rng.choice(models), APIS[api].conversation_field, Planner(CONFIG, COUNTERS)
        whole = make(rng) | ({} if api == "gemini_generate" else {"model": model})
        team, spaced = TeamSettings(max_input_tokens=rng.choice([None, None, 6000])), rng.random() < 0.3
        length = 1
        while length < min(len(whole[field]), 60):
            length = max(1, length + rng.choice([1, 2, 2, 3, 5, -2]))
            body = disturbed(rng, whole | {field: whole[field][:length]}, field)
            plan, is_short = planned(planner, api, body, model, team, spaced)
            planner_without_memory._known_starts.__init__()
            assert plan == planned(planner_without_memory, api, body, model, team, spaced)[0]
            shortcuts.append(is_short)

    planner_without_memory = Planner(CONFIG, COUNTERS)
    check()
    assert sum(shortcuts) > len(shortcuts) / 5


@pytest.mark.parametrize(("agent_api", "api"), [("messages", "anthropic_messages"), ("chat", "openai_chat")])
def test_an_agent_takes_it_at_every_step_and_only_within_its_team(agent_api, api):
    planner, agent = Planner(CONFIG, COUNTERS), Agent(agent_api)
    taken = [planned(planner, api, agent.step().body(), agent.model)[1] for _ in range(6)]
    assert taken == [False, *[True] * 5]
    assert not planned(planner, api, agent.step().body(), agent.model, team_name="other")[1]


def test_a_body_with_a_known_start_is_still_checked_in_full():
    planner, agent = Planner(CONFIG, COUNTERS), Agent("chat")
    planned(planner, "openai_chat", agent.step().step().body(), agent.model)
    twice = encode(agent.step().body()).replace(b'{"role":"tool"', b'{"content":"more","role":"tool"', 1)
    with pytest.raises(Refusal, match="same key twice"):
        planner.parse(RawRequest(APIS["openai_chat"], twice, CONFIG.team_defaults, "/path"))
