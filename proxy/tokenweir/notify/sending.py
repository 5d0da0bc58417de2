"""One attempt to deliver a warning, signed as Standard Webhooks specifies."""

import base64
import hmac
import time
from typing import NamedTuple

import aiohttp

from tokenweir.config.addresses import is_loopback_url
from tokenweir.config.notify import Webhook

TIMEOUT_SECONDS = 10


class Failure(NamedTuple):
    """Why an attempt failed."""

    cause: str  # never with the address, which is a secret
    retry_after_seconds: int = 0


async def send(webhook: Webhook, delivery_id: str, body: str) -> Failure | None:
    url, timeout = webhook.url.get_secret_value(), aiohttp.ClientTimeout(TIMEOUT_SECONDS)
    headers = _headers(delivery_id, body, webhook.signing_key)
    try:
        async with (
            aiohttp.ClientSession(timeout=timeout, trust_env=not is_loopback_url(url)) as session,
            session.post(url, data=body.encode(), headers=headers, allow_redirects=False) as reply,
        ):
            if 200 <= reply.status < 300:
                return None
            pause = reply.headers.get("Retry-After", "")
            return Failure(f"it answered {reply.status}", int(pause) if pause.isdecimal() else 0)
    except TimeoutError:
        return Failure(f"no answer within {TIMEOUT_SECONDS} s")
    except (aiohttp.ClientError, ValueError) as error:
        return Failure(f"it cannot be reached ({type(error).__name__})")


def _headers(delivery_id: str, body: str, key: bytes | None) -> dict[str, str]:
    timestamp = str(int(time.time()))
    headers = {"Content-Type": "application/json", "webhook-id": delivery_id, "webhook-timestamp": timestamp}
    if key is not None:
        signature = hmac.digest(key, f"{delivery_id}.{timestamp}.{body}".encode(), "sha256")
        headers["webhook-signature"] = f"v1,{base64.b64encode(signature).decode()}"
    return headers
