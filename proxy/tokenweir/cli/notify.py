"""`tokenweir notify`: list the webhooks, and try them."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from tokenweir.cli.terminal import ConfigOption, JsonOption, print_json, print_table, read_config
from tokenweir.errors import ConfigError

if TYPE_CHECKING:
    from tokenweir.notify.thresholds import Subscription


def notify(
    test: Annotated[bool, typer.Option("--test", help="Send each a sample warning.")] = False,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """List who is warned as budgets fill. With --test, exits 1 unless each takes a sample."""
    import asyncio

    from tokenweir.notify.thresholds import subscriptions_in
    from tokenweir.notify.trial import send_samples

    subscriptions = subscriptions_in(read_config(config, ("notify",)))
    if not subscriptions:
        raise ConfigError('Nobody is warned. Add a webhook, such as notify: [{url: "${WEBHOOK_URL}"}]')
    rows = [_describe(subscription) for subscription in subscriptions]
    failures = asyncio.run(send_samples([each.webhook for each in subscriptions])) if test else []
    for row, failure in zip(rows, failures, strict=False):
        row["result"] = f"failed: {failure.cause}" if failure else "delivered"
    if as_json:
        print_json({"webhooks": rows})
    else:
        print_table(list(rows[0]), [list(map(_cell, row.values())) for row in rows])
    if any(failures):
        raise typer.Exit(1)


def _describe(subscription: "Subscription") -> dict[str, Any]:
    webhook = subscription.webhook
    return {
        "webhook": subscription.name,
        "format": webhook.format,
        "at": webhook.at,
        "teams": webhook.teams,
        "signed": webhook.secret is not None,
    }


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return (", ".join(map(str, value)) or "all") if isinstance(value, tuple) else value
