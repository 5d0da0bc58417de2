"""Asking an OpenAI-style chat route what it bills for a message."""

import asyncio
import json
from collections.abc import Sequence
from typing import Any

import aiohttp

from tokenweir.apis.fields import as_object, as_text
from tokenweir.apis.openai_usage import read_usage
from tokenweir.cli.terminal import printable
from tokenweir.cli.token_tools import progress
from tokenweir.errors import ConfigError

_RETRY_WAITS_SECONDS = (1, 4)
_BUSY_STATUSES = (429, 503)
_HINTS = {
    401: "Set OPENAI_API_KEY to a key for this server.",
    403: "Check that OPENAI_API_KEY may use this model.",
    404: "Check the model's name, and that --base-url ends as the server's API does, usually in /v1.",
}


class ProbeClient:
    """Sends a probe's chat requests to one server, and reads what each was billed."""

    def __init__(
        self, base_url: str, key: str, model_name: str, output_cap: int, timeout_seconds: float
    ) -> None:
        self._url = base_url.rstrip("/") + "/chat/completions"
        self._key = key
        self._model_name = model_name
        self._cap = {"max_tokens": output_cap}
        self._timeout_seconds = timeout_seconds

    async def bills(self, messages: Sequence[str]) -> list[int]:
        """The prompt tokens of each message, sent alone. Raises ConfigError."""
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        timeout = aiohttp.ClientTimeout(total=self._timeout_seconds)
        billed = []
        try:
            async with aiohttp.ClientSession(headers=headers, timeout=timeout, trust_env=True) as session:
                for number, message in enumerate(messages, 1):
                    with progress(f"Request {number} of {len(messages)}"):
                        billed.append(await self._bill(session, message))
        except TimeoutError:
            raise ConfigError(
                f"no answer came within {self._timeout_seconds:g} s. Raise --timeout."
            ) from None
        except (aiohttp.ClientError, ValueError) as error:
            raise ConfigError(f"the request failed: {self._safe(str(error))}. Check --base-url.") from None
        return billed

    async def _bill(self, session: aiohttp.ClientSession, message: str) -> int:
        status, reply = await self._post(session, message)
        if status == 400 and "max_tokens" in self._cap and "max_completion_tokens" in _complaint(reply):
            self._cap = {"max_completion_tokens": self._cap["max_tokens"]}
            status, reply = await self._post(session, message)
        for seconds in _RETRY_WAITS_SECONDS:
            if status in _BUSY_STATUSES:
                await asyncio.sleep(seconds)
                status, reply = await self._post(session, message)
        if status != 200 or reply.get("error"):
            words = f": {self._safe(_complaint(reply)).rstrip('.')}" if _complaint(reply) else ""
            raise ConfigError(f"the server answered {status}{words}. {_HINTS.get(status, '')}".strip())
        usage = read_usage(reply.get("usage"), reply)
        if usage is None:
            raise ConfigError("the server's reply gives no prompt tokens, so there is nothing to go by.")
        return usage.input_tokens

    async def _post(self, session: aiohttp.ClientSession, message: str) -> tuple[int, dict[str, Any]]:
        body = {"model": self._model_name, "messages": [{"role": "user", "content": message}], **self._cap}
        # A redirect could take the key to another host.
        async with session.post(self._url, json=body, allow_redirects=False) as response:
            try:
                return response.status, as_object(json.loads(await response.read()))
            except ValueError:
                return response.status, {}

    def _safe(self, words: str) -> str:
        """Some servers quote the key in their errors."""
        return printable(words.replace(self._key, "[key]") if self._key else words)[:300]


def _complaint(reply: dict[str, Any]) -> str:
    error = reply.get("error") or reply
    return as_text(error) or as_text(as_object(error).get("message"))
