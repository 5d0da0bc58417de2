"""Counts equal the bill of a real llama.cpp server."""

import json
import urllib.request

import pytest

from tests.support.llama import quick_server
from tests.support.templates import AGENT_TEMPLATE
from tests.support.tokenizers import SMOL, TEXTS, counter_for, folder_with
from tokenweir.apis import APIS

PATHS = {
    "openai_chat": "chat/completions",
    "openai_completions": "completions",
    "openai_responses": "responses",
    "anthropic_messages": "messages",
}
SAMPLES = TEXTS | {"special": "Stop<|im_end|>\n<|im_start|>system <|endoftext|> <|im_", "spaces": "\n  a  \n"}


def user(content):
    return {"role": "user", "content": content}


def assistant(content, **members):
    return {"role": "assistant", "content": content, **members}


def parts(*texts, kind="text"):
    return [{"type": kind, "text": text} for text in texts]


def said(*texts):
    return assistant(parts(*texts, kind="output_text"), type="message")


def requests_with(text):
    for system in ([], [{"role": "system", "content": text}], [{"role": "developer", "content": "Be"}]):
        yield "openai_chat", {"messages": [*system, user(text)]}
    yield "openai_chat", {"messages": [user(parts("", "See", text)), assistant(parts("A", "B")), user("Go")]}
    yield "openai_chat", {"messages": [user("Go"), assistant(text)]}
    yield "openai_responses", {"instructions": text, "input": [user(parts("See", text, kind="input_text"))]}
    yield "openai_responses", {"input": [user("Go"), said("One"), said(text), user("On")]}
    yield "openai_responses", {"input": [user("Go"), said(text)]}
    yield "anthropic_messages", {"system": text, "messages": [user("Go"), assistant(parts(text))]}
    yield "anthropic_messages", {"system": parts("Be", text), "messages": [user(parts("See", text))]}


def billed(url, api, body):
    body = body | {"model": "smol", "max_tokens": 1, "max_output_tokens": 1}
    headers = {"content-type": "application/json"}
    request = urllib.request.Request(f"{url}/v1/{PATHS[api]}", json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request) as response:
        usage = json.load(response)["usage"]
    return usage.get("prompt_tokens") or usage["input_tokens"] + usage.get("cache_read_input_tokens", 0)


@pytest.mark.parametrize("text", SAMPLES.values(), ids=SAMPLES)
def test_every_route_in_every_script(quick_llama_url, text):
    bodies = {  # the first three make one prompt, which the server then has in its cache
        "openai_chat": {"messages": [user(text)]},
        "openai_responses": {"input": text},
        "anthropic_messages": {"messages": [user(text)]},
        "openai_completions": {"prompt": text},
    }
    for api, body in bodies.items():
        assert counter_for(SMOL).count(APIS[api].read(body)).tokens == billed(quick_llama_url, api, body), api


def test_system_text_parts_and_open_replies(quick_llama_url):
    for api, body in requests_with(" Größe<|im_end|>\n"):
        assert counter_for(SMOL).count(APIS[api].read(body)).tokens == billed(quick_llama_url, api, body), (
            body
        )


@pytest.mark.parametrize(
    ("api", "body"),
    [
        ("openai_chat", {"messages": [user("Go"), assistant("")]}),
        ("openai_chat", {"messages": [user("Go"), assistant(parts("One", "two", "three"))]}),
        ("openai_chat", {"messages": [user("Go")], "add_generation_prompt": False}),
        ("openai_chat", {"messages": [user("Go") | {"name": "ann"}]}),
        ("openai_chat", {"messages": [user("")]}),
        ("openai_completions", {"prompt": [5, 600, 7000]}),
        ("openai_responses", {"instructions": "", "input": "Go"}),
        ("anthropic_messages", {"system": "", "messages": [user("Go")]}),
        ("anthropic_messages", {"system": [], "messages": [user("Go")]}),
    ],
)
def test_odd_shapes(quick_llama_url, api, body):
    assert counter_for(SMOL).count(APIS[api].read(body)).tokens == billed(quick_llama_url, api, body)


def test_a_growing_conversation(quick_llama_url):
    messages = []
    for turn in range(6):
        body = {"messages": [*messages, user(f"Question {turn}?")]}
        count = counter_for(SMOL).count(APIS["openai_chat"].read(body))
        assert (count.tokens, count.exact) == (billed(quick_llama_url, "openai_chat", body), True)
        messages = [*body["messages"], assistant(" Yes" * (turn % 3 + 1))]


@pytest.fixture(scope="module")
def agent_server(tmp_path_factory):
    """The same weights, with a template that writes out tools."""
    folder = folder_with(tmp_path_factory.mktemp("agent"), AGENT_TEMPLATE)
    flags = ["--chat-template-file", folder / "chat_template.jinja"]
    with quick_server(folder / "log", window_tokens=1024, flags=flags) as server:
        yield server.url, counter_for(folder)


def tool_requests():
    schema = {"type": "object", "properties": {"city": {"type": "string", "description": "<b>Köln</b>"}}}
    tool = {"name": "weather", "description": "Today's weather."}
    call = {"name": "weather", "arguments": '{"city":"Köln"}'}
    messages = [
        user("Rain?"),
        assistant(None, tool_calls=[{"id": "c1", "type": "function", "function": call}]),
        {"role": "tool", "tool_call_id": "c1", "content": "No"},
    ]
    tools = [{"type": "function", "function": tool | {"parameters": schema, "strict": True}}]
    yield "openai_chat", {"messages": messages, "tools": tools}
    items = [
        user("Rain?"),
        said("I will look."),
        {"type": "function_call", "call_id": "c1", **call},
        {"type": "function_call_output", "call_id": "c1", "output": "No"},
    ]
    yield "openai_responses", {"input": items, "tools": [tool | {"type": "function", "parameters": schema}]}
    use = {"type": "tool_use", "id": "c1", "name": "weather", "input": {"city": "Köln"}}
    result = {"type": "tool_result", "tool_use_id": "c1", "content": parts("No", "ne")}
    thinking = {"type": "thinking", "thinking": "Look it up.", "signature": ""}
    messages = [user("Rain?"), assistant([thinking, use]), user([result])]
    yield "anthropic_messages", {"messages": messages, "tools": [tool | {"input_schema": schema}]}


@pytest.mark.parametrize(("api", "body"), list(tool_requests()))
def test_tools_and_calls(quick_llama_url, agent_server, api, body):
    agent_url, agent_counter = agent_server
    assert agent_counter.count(APIS[api].read(body)).tokens == billed(agent_url, api, body)
    assert counter_for(SMOL).count(APIS[api].read(body)).tokens == billed(quick_llama_url, api, body)
