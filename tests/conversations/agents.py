"""A made-up agent's requests, turn by turn, in each API."""

import json
import random

_WORDS = [
    "order",
    "ticket",
    "refund",
    "flight",
    "seat",
    "policy",
    "customer",
    "agent",
    "baggage",
    "change",
    "fee",
    "cabin",
    "date",
    "airport",
    "member",
]
MARK = {"cache_control": {"type": "ephemeral"}}
PATHS = {
    "messages": "/v1/messages",
    "chat": "/v1/chat/completions",
    "gemini": "/v1beta/models/gemini-2.5-flash:generateContent",
}


def prose(seed, lines, words=20):
    choose = random.Random(seed).choices
    return "\n".join(" ".join(choose(_WORDS, k=words)) + "." for _ in range(lines))


class Agent:
    """Its parts can be changed between turns. A step is one tool call and its result."""

    def __init__(self, api="messages", seed=0):
        self.api, self.path, self.seed = api, PATHS[api], seed
        self.model = {"messages": "claude-sonnet-4-5", "chat": "gpt-4.1"}.get(api)
        self.marks = "last"  # or "system", or None
        self.system = prose("system", 120)
        self.tools = {name: prose(name, 5) for name in ("search", "book", "cancel")}
        self.task = prose(f"task {seed}", 5)
        self.steps = []

    def step(self, tool="search", query=None):
        query = query or f"query {self.seed} {len(self.steps)}"
        self.steps.append((f"call_{self.seed}_{len(self.steps)}", tool, query, prose(query, 30)))
        return self

    def body(self):
        return getattr(self, f"_{self.api}")()

    def _declarations(self, schema_name):
        return [
            {"name": name, "description": text, schema_name: {"type": "object"}}
            for name, text in self.tools.items()
        ]

    def _messages(self):
        messages = [{"role": "user", "content": self.task}]
        for id, tool, query, result in self.steps:
            messages += [
                {
                    "role": "assistant",
                    "content": [{"type": "tool_use", "id": id, "name": tool, "input": {"q": query}}],
                },
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": result}]},
            ]
        if self.marks == "last":
            block = messages[-1]["content"][0] if self.steps else {"type": "text", "text": self.task}
            messages[-1]["content"] = [block | MARK]
        system = [{"type": "text", "text": self.system} | MARK] if self.marks else self.system
        tools = self._declarations("input_schema")
        return {
            "model": self.model,
            "max_tokens": 100,
            "tools": tools,
            "system": system,
            "messages": messages,
        }

    def _chat(self):
        messages = [{"role": "system", "content": self.system}, {"role": "user", "content": self.task}]
        for id, tool, query, result in self.steps:
            call = {
                "id": id,
                "type": "function",
                "function": {"name": tool, "arguments": json.dumps({"q": query})},
            }
            messages += [
                {"role": "assistant", "content": None, "tool_calls": [call]},
                {"role": "tool", "tool_call_id": id, "content": result},
            ]
        tools = [{"type": "function", "function": each} for each in self._declarations("parameters")]
        return {"model": self.model, "tools": tools, "messages": messages}

    def _gemini(self):
        contents = [{"role": "user", "parts": [{"text": self.task}]}]
        for _, tool, query, result in self.steps:
            contents += [
                {"role": "model", "parts": [{"functionCall": {"name": tool, "args": {"q": query}}}]},
                {
                    "role": "user",
                    "parts": [{"functionResponse": {"name": tool, "response": {"text": result}}}],
                },
            ]
        tools = [{"functionDeclarations": self._declarations("parameters")}]
        return {"systemInstruction": {"parts": [{"text": self.system}]}, "tools": tools, "contents": contents}
