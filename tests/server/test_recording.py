"""What a call's record says of who made it, and of why it was trimmed or refused."""

import json

import pytest

from tests.support.provider import chat_reply, reply
from tests.support.proxy import CLAUDE_HELLO, HELLO, conversation
from tokenweir.config import Config
from tokenweir.errors import ConfigError
from tokenweir.tags import MAX_NAME_CHARS, MAX_TAGS, MAX_VALUE_CHARS, parse_tags

TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"
IDENTITY = {"user_header": "X-OpenWebUI-User-Id", "session_header": "x-chat"}


@pytest.mark.parametrize(
    ("headers", "members", "user", "session"),
    [
        ({}, {}, None, None),
        ({}, {"user": "in-body", "litellm_session_id": "s-body"}, "in-body", "s-body"),
        ({"session-id": "codex"}, {"litellm_session_id": "s-body"}, None, "codex"),
        ({"x-claude-code-session-id": "cc"}, {}, None, "cc"),
        ({"x-openwebui-user-id": "u", "x-chat": "c", "session-id": "codex"}, {"user": "b"}, "u", "c"),
        (
            {
                "x-tokenweir-user": "ours",
                "x-tokenweir-session": "run",
                "x-openwebui-user-id": "u",
                "x-chat": "c",
            },
            {},
            "ours",
            "run",
        ),
    ],
)
async def test_user_and_session(start_proxy, logged, headers, members, user, session):
    proxy = await start_proxy(identity=IDENTITY)
    await proxy.post(HELLO | members, headers=headers)
    [line] = await logged()
    assert (line.get("user"), line.get("session")) == (user, session)


async def test_older_claude_code_names_its_session_in_the_body(start_proxy, logged):
    proxy = await start_proxy()
    user_id = json.dumps({"device_id": "a" * 64, "session_id": "run-7"})
    await proxy.post(CLAUDE_HELLO | {"metadata": {"user_id": user_id}}, "/v1/messages")
    [line] = await logged()
    assert (line["user"], line["session"]) == ("a" * 64, "run-7")


async def test_the_configured_header_names_the_user_of_a_budget_too(start_proxy):
    budget = {"usd": "0.0005", "per": "day", "each": "user", "enforcement": "soft"}
    proxy = await start_proxy(identity=IDENTITY, team={"budgets": [budget]})
    users = ["u-1", "u-1", "u-1", "u-2"]
    statuses = [(await proxy.post(headers={"x-openwebui-user-id": user})).status for user in users]
    assert [status == 200 for status in statuses] == [True, True, False, True]


async def test_users_can_be_kept_out_of_records_even_when_refused(start_proxy, logged):
    budget = {"usd": 0, "per": "day", "each": "user"}
    proxy = await start_proxy(identity={"record_users": False}, team={"budgets": [budget]})
    await proxy.post(headers={"x-tokenweir-user": "u-417"})
    [line] = await logged()
    assert line["outcome"] == "budget_exhausted"
    assert "u-417" not in json.dumps(line)


async def test_long_and_broken_names_are_bounded_and_stay_apart(start_proxy, logged):
    proxy = await start_proxy()
    for user in ("u" * 50_000 + "1", "u" * 50_000 + "2", "nul\0", "lone\ud800"):
        assert (await proxy.post(HELLO | {"user": user, "session_id": user})).status == 200
    lines = await logged(4)
    assert len({line["user"] for line in lines}) == 4
    assert all(
        len(line[name]) < 100 and line[name].isprintable() for line in lines for name in ("user", "session")
    )


async def test_tags_join_the_labels_and_cannot_override_them(start_proxy, logged, provider):
    proxy = await start_proxy(
        team={"labels": {"cost_centre": 4711}}, team_defaults={"labels": {"site": "eu"}}
    )
    tags = {"x-tokenweir-tags": "feature=search, Cost_Centre=1,site=us", "x-litellm-tags": "job:7,feature:x"}
    await proxy.post(headers=tags)
    await proxy.post()
    tagged, plain = await logged(2)
    assert plain["tags"] == {"site": "eu", "cost_centre": "4711"}
    assert tagged["tags"] == plain["tags"] | {"feature": "search", "job": "7"}
    assert not any(
        "search" in value for s in await proxy.samples() for k, value in s.labels.items() if k != "team"
    )


@pytest.mark.parametrize(
    ("own", "litellm", "tags"),
    [
        (" a = 1 ,, b=x=y,", "", {"a": "1", "b": "x=y"}),
        ("prod,a:b", "", {"prod": "true", "a:b": "true"}),
        ("", "prod,url:http://x,k=v:w", {"prod": "true", "url": "http://x", "k": "v:w"}),
        ("=nameless,a=\udcff\x1b", "", {"a": "\ufffd\ufffd"}),
        ("n" * 999 + "=" + "v" * 999, "", {"n" * MAX_NAME_CHARS: "v" * MAX_VALUE_CHARS}),
        (",".join(f"t{n}=1" for n in range(999)), "more", {f"t{n}": "1" for n in range(MAX_TAGS)}),
    ],
)
def test_reading_tags(own, litellm, tags):
    assert parse_tags(own, litellm) == tags


async def test_a_trim_names_its_limit_and_figures(start_proxy, logged):
    proxy = await start_proxy(team={"max_input_tokens": 300})
    answer = await proxy.post(HELLO | {"messages": conversation(20)})
    [line] = await logged()
    assert (line["input_limit"], line["limit_source"]) == (300, "max_input_tokens")
    assert line["received_tokens"] - line["counted_tokens"] == int(
        answer.headers["x-tokenweir-trimmed-tokens"]
    )
    assert sum(line["breakdown"].values()) == line["counted_tokens"]
    assert line["breakdown"]["system"] > 0


async def test_a_refusal_has_the_message_that_the_caller_got(start_proxy, logged):
    proxy = await start_proxy(team={"overflow": "reject"}, models={"gpt-4o": {"max_input_tokens": 300}})
    answer = await proxy.post(HELLO | {"messages": conversation(20)})
    [line] = await logged()
    assert (line["input_limit"], line["limit_source"]) == (300, "model")
    assert line["message"].startswith(f"{line['received_tokens']} tokens > 300")
    assert "Shorten the input" in line["message"]
    assert b"Shorten the input" in answer.raw
    assert "Question" not in json.dumps(line)


@pytest.mark.parametrize(
    ("traceparent", "trace_id"),
    [
        (f"00-{TRACE_ID}-00f067aa0ba902b7-01", TRACE_ID),
        (f"00-{'0' * 32}-00f067aa0ba902b7-01", None),
        ("x", None),
    ],
)
async def test_the_ids_of_the_trace_and_of_the_providers_request(
    start_proxy, logged, provider, traceparent, trace_id
):
    proxy = await start_proxy()
    provider.then(reply(chat_reply(), headers={"x-request-id": "req_1"}))
    await proxy.post(headers={"traceparent": traceparent})
    [line] = await logged()
    assert (line.get("trace_id"), line["provider_request_id"]) == (trace_id, "req_1")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"identity": {"user_header": "Authorization"}}, "holds a key"),
        ({"identity": {"user_header": "x user"}}, "name of a header"),
        ({"team_defaults": {"labels": {"a=b": "c"}}}, "no comma or ="),
        ({"team_defaults": {"allow_routes": "image"}}, "did you mean images"),
    ],
)
def test_mistakes_in_these_settings(settings, words):
    with pytest.raises(ConfigError, match=words):
        Config.model_validate(settings)
