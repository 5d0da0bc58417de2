"""A warning in words for Slack, and as an event for any other webhook."""

import html
from datetime import UTC, datetime
from decimal import Decimal

import orjson

from tokenweir.budgets.periods import format_instant
from tokenweir.budgets.status import BudgetStatus
from tokenweir.config.notify import Webhook
from tokenweir.notify.thresholds import Crossing


def body_for(webhook: Webhook, crossing: Crossing, now: float, is_test: bool = False) -> str:
    if webhook.format == "slack":
        return _slack_message(("This is a test. " if is_test else "") + _sentence(crossing))
    timestamp = format_instant(datetime.fromtimestamp(now, UTC))
    data = _data(crossing) | ({"test": True} if is_test else {})
    return orjson.dumps({"type": "budget.threshold", "timestamp": timestamp, "data": data}).decode()


def _data(crossing: Crossing) -> dict[str, object]:
    status, figures = crossing.status, crossing.status.to_json()
    return {
        "team": status.owner if status.owner_kind == "team" else None,
        "organization": status.owner if status.owner_kind == "organization" else None,
        "budget": status.budget.label,
        "member": status.member if status.budget.each else None,
        "percent": crossing.percent,
        **{name: figures[name] for name in ("spent", "limit", "unit", "each", "enforcement", "resets_at")},
    }


def _slack_message(text: str) -> str:
    """Callers choose their own names, so nothing in the text may mention, link or format."""
    message = {
        "text": html.escape(text, quote=False),  # Slack's three control characters are & < >
        "mrkdwn": False,
        "unfurl_links": False,
        "unfurl_media": False,
    }
    return orjson.dumps(message).decode()


def _sentence(crossing: Crossing) -> str:
    status, figures = crossing.status, crossing.status.to_json()
    spent, limit = (f"{Decimal(figures[name]):,f}" for name in ("spent", "limit"))
    amounts = f"${spent} of ${limit}" if status.budget.unit == "usd" else f"{spent} of {limit} tokens"
    if crossing.is_refusing:
        state = f"counts as 100% used, since it has begun to refuse calls: {amounts} spent"
    else:
        state = f"has reached {crossing.percent}%: {amounts} spent"
    reset = f"It resets at {figures['resets_at']}." if status.resets_at else "It never resets."
    return f"Budget '{status.budget.label}' of {_whose(status)} {state}. {reset}"


def _whose(status: BudgetStatus) -> str:
    owner, each = f"{status.owner_kind} '{status.owner}'", status.budget.each
    if each is None:
        return owner
    return (
        f"{owner}, for {each} '{status.member}'," if status.member else f"{owner}, for calls with no {each},"
    )
