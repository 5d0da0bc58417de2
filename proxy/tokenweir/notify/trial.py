"""The sample warning that `tokenweir notify --test` sends."""

import asyncio
import secrets
import time
from collections.abc import Sequence
from decimal import Decimal
from zoneinfo import ZoneInfo

from tokenweir.budgets.accounts import limit_of
from tokenweir.budgets.periods import span_of
from tokenweir.budgets.status import BudgetStatus
from tokenweir.config import Budget
from tokenweir.config.notify import Webhook
from tokenweir.notify.bodies import body_for
from tokenweir.notify.sending import Failure, send
from tokenweir.notify.thresholds import Crossing


async def send_samples(webhooks: Sequence[Webhook]) -> list[Failure | None]:
    """One attempt for each. The store is not involved, so no real warning is used up."""
    return await asyncio.gather(*map(_send_sample, webhooks))


async def _send_sample(webhook: Webhook) -> Failure | None:
    now, percent, budget = time.time(), min(webhook.at), Budget(usd=Decimal(100), per="month", name="sample")
    limit, month = limit_of(budget), span_of(budget.per, now, ZoneInfo("UTC"))
    status = BudgetStatus("team", "sample", budget, "", limit, limit * percent // 100, 0, 0, month, 0)
    body = body_for(webhook, Crossing(status, percent), now, is_test=True)
    return await send(webhook, f"msg_{secrets.token_hex(16)}", body)
