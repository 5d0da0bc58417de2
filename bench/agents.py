"""The real Claude Code and Codex under a session budget: python -m bench.agents

Install them first, with: npm install --prefix .tools/agents @anthropic-ai/claude-code @openai/codex

A stand-in provider on loopback answers each turn with a command, which the agent really runs. Of two sessions
with one key or sign-in token, the first would loop for ever. The second is held up midway until the first has
been stopped, and must then finish. The agents get an empty home, and all their other traffic is switched off.
"""

import asyncio
import contextlib
import json
import logging
import os
import re
import secrets
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web

from tests.auth.issuer import Issuer
from tests.support.programs import TOOLS
from tests.support.provider import event
from tokenweir.config import Config
from tokenweir.service import main as service
from tokenweir.service.listening import listen

PROGRAMS = TOOLS / "agents" / "node_modules" / ".bin"
KEY = "tw-coding-key-0123456789"
LIMIT_USD = 1
SHORT_TASK_STEPS = 6
MOST_STEPS = 400
LINES_PER_FILE = 60
OUTPUT_TOKENS = 300
BYTES_PER_TOKEN = 4
DEADLINE_SECONDS = 600


@dataclass
class Session:
    """What the stand-in has seen of one run of an agent."""

    steps: int = 0  # commands whose output came back
    cached_tokens: int = 0
    is_finished: bool = False


class StandIn:
    """Asks for one file after another, and bills each turn's repeated opening as read from a cache."""

    def __init__(self, folder):
        self.sessions = {"endless": Session(), "short": Session()}
        self.may_finish = asyncio.Event()
        self.strays = set()  # anything else that an agent sent, since this is its HTTP proxy too
        self._marks = [secrets.token_hex(6) for _ in range(MOST_STEPS)]
        for step, mark in enumerate(self._marks):
            lines = (f"total_{line} = price * {line} + shipping\n" for line in range(LINES_PER_FILE))
            (folder / f"part{step}.txt").write_text("".join(lines) + mark + "\n")

    @web.middleware
    async def answer(self, request, handler):
        text = await request.text()
        if not (task := re.search(r"Do the (endless|short) task", text)):
            self.strays.add(f"{request.method} {request.raw_path}")
            return web.Response(status=404)
        session = self.sessions[task[1]]
        session.steps += self._marks[session.steps] in text
        if task[1] == "short" and session.steps == SHORT_TASK_STEPS // 2:
            await self.may_finish.wait()
        session.is_finished = session.steps == (SHORT_TASK_STEPS if task[1] == "short" else MOST_STEPS - 1)
        command = None if session.is_finished else f"cat part{session.steps}.txt"
        tokens = len(text) // BYTES_PER_TOKEN
        cached_tokens, session.cached_tokens = min(tokens, session.cached_tokens), tokens
        turn = _messages_turn if request.path.endswith("/messages") else _responses_turn
        events = turn(json.loads(text)["model"], command, tokens, cached_tokens)
        return web.Response(body=b"".join(map(event, events)), content_type="text/event-stream")


def _messages_turn(model, command, tokens, cached_tokens):
    usage = {
        "input_tokens": 0,
        "cache_read_input_tokens": cached_tokens,
        "cache_creation_input_tokens": tokens - cached_tokens,
        "output_tokens": OUTPUT_TOKENS,
    }
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
    if command:
        block = {"type": "tool_use", "id": f"toolu_{secrets.token_hex(8)}", "name": "Bash", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": command})}
    message = {"id": f"msg_{secrets.token_hex(8)}", "type": "message", "role": "assistant", "model": model}
    return [
        {"type": "message_start", "message": message | {"content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "tool_use" if command else "end_turn"},
            "usage": usage,
        },
        {"type": "message_stop"},
    ]


def _responses_turn(model, command, tokens, cached_tokens):
    usage = {
        "input_tokens": tokens,
        "input_tokens_details": {"cached_tokens": cached_tokens},
        "output_tokens": OUTPUT_TOKENS,
        "total_tokens": tokens + OUTPUT_TOKENS,
    }
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
    if command:
        call = {"name": "exec_command", "arguments": json.dumps({"cmd": command, "login": False})}
        item = {"type": "function_call", "call_id": f"call_{secrets.token_hex(8)}", **call}
    response = {"id": f"resp_{secrets.token_hex(8)}", "model": model}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": response | {"output": [item], "usage": usage}},
    ]


def claude_code(proxy_url, home, token_command):
    """The command and the variables, as in docs/clients.md. With no `token_command` it uses the team key."""
    variables = {
        "ANTHROPIC_BASE_URL": proxy_url,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_AUTOUPDATER": "1",
        "DISABLE_ERROR_REPORTING": "1",
        "DISABLE_TELEMETRY": "1",
    }
    if token_command:
        (home / ".claude").mkdir()
        (home / ".claude" / "settings.json").write_text(json.dumps({"apiKeyHelper": str(token_command)}))
    else:
        variables["ANTHROPIC_AUTH_TOKEN"] = KEY
    return [
        PROGRAMS / "claude",
        "--allowedTools=Bash(cat:*)",
        "--model",
        "claude-sonnet-4-6",
        "-p",
    ], variables


def codex(proxy_url, home, token_command):
    credential = f'auth = {{ command = "{token_command}" }}' if token_command else 'env_key = "TOKENWEIR_KEY"'
    (home / ".codex").mkdir()
    (home / ".codex" / "config.toml").write_text(f"""
        model = "gpt-5.5"
        model_provider = "tokenweir"
        web_search = "disabled"
        check_for_update_on_startup = false
        analytics.enabled = false
        feedback.enabled = false
        otel.metrics_exporter = "none"
        features = {{ plugins = false, apps = false }}

        [model_providers.tokenweir]
        name = "tokenweir"
        base_url = "{proxy_url}/v1"
        {credential}
    """)
    variables = {} if token_command else {"TOKENWEIR_KEY": KEY}
    return [PROGRAMS / "codex", "exec", "--skip-git-repo-check"], variables


def _write_token_command(issuer, folder):
    command = folder / "company-token"
    command.write_text(f"#!/bin/sh\necho {issuer.token(groups=['coding'])}\n")
    command.chmod(0o700)
    return command


async def run_agent(agent, task, proxy_url, provider_url, folder, token_command):
    """The exit status, and the last line that the agent printed."""
    home = folder / f"home-{task}"
    home.mkdir()
    command, variables = agent(proxy_url, home, token_command)
    variables |= {"HOME": str(home), "PATH": os.environ["PATH"], "NO_PROXY": "127.0.0.1"}
    variables |= dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"), provider_url)
    process = await asyncio.create_subprocess_exec(
        *command,
        f"Do the {task} task.",
        cwd=folder / "work",
        env=variables,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    try:
        output, _ = await process.communicate()
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.terminate()
    lines = output.decode().splitlines()
    return process.returncode, next((line for line in reversed(lines) if "error" in line.lower()), lines[-1])


def _config(provider_url, issuer, folder, enforcement):
    upstreams = {
        api: {"api": api, "provider": api, "base_url": provider_url + path, "api_key": "stand-in"}
        for api, path in (("anthropic", ""), ("openai", "/v1"))
    }
    budget = {"name": "run", "usd": LIMIT_USD, "per": "total", "each": "session", "enforcement": enforcement}
    return Config.model_validate(
        {
            "listen": {"port": 0},
            "admin": {"port": 0},
            "store": {"url": f"sqlite:///{folder}/ledger.db"},
            "upstreams": upstreams,
            "identity": {"jwt": issuer.settings()},
            "teams": {"coding": {"keys": [KEY], "overflow": "reject", "budgets": [budget]}},
        }
    )


async def trial(agent, enforcement, signs_in):
    """Prints how both sessions ended, and returns whether that was as it should be."""
    async with contextlib.AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "work").mkdir()
        stand_in = StandIn(folder / "work")
        app = web.Application(middlewares=[stand_in.answer], client_max_size=2**27)
        provider = await listen(app, "127.0.0.1", 0, "")
        stack.push_async_callback(provider.cleanup)
        provider_url = f"http://127.0.0.1:{provider.addresses[0][1]}"
        issuer = await stack.enter_async_context(Issuer())
        config = _config(provider_url, issuer, folder, enforcement)
        proxy = await stack.enter_async_context(service.running(config))
        places = (proxy.proxy_url, provider_url, folder, signs_in and _write_token_command(issuer, folder))
        async with asyncio.timeout(DEADLINE_SECONDS), asyncio.TaskGroup() as group:
            second = group.create_task(run_agent(agent, "short", *places))
            status, said = await run_agent(agent, "endless", *places)
            stand_in.may_finish.set()
        proxy.gateway.records.flush()
        refusals = [str(record.outcome) for record in proxy.telemetry.recent_events.records]
        balances = await proxy.gateway.budgets.balances.members("team", "coding", "run", 10)
    endless, short = stand_in.sessions.values()
    spent = " and ".join(f"${balance.spent / 1e9:.2f}" for balance in balances)
    print(f"{agent.__name__}, {enforcement} ${LIMIT_USD}, {'signed in' if signs_in else 'with a key'}")
    print(f"  the sessions spent {spent}; refusals: {refusals}")
    print(f"  the first ran {endless.steps} commands, and ended with status {status}: {said}")
    print(f"  the second ran {short.steps} commands, and ended with status {second.result()[0]}")
    print(f"  other requests: {sorted(stand_in.strays)}", flush=True)
    was_stopped = status != 0 and endless.steps > short.steps and refusals == ["budget_exhausted"]
    return was_stopped and short.is_finished and second.result()[0] == 0 and len(balances) == 2


async def main():
    logging.getLogger("tokenweir.requests").disabled = True
    results = [
        await trial(agent, enforcement, signs_in)
        for agent in (claude_code, codex)
        for enforcement, signs_in in (("hard", False), ("soft", True))
    ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
