"""The configuration of the made-up organization whose calls fill the demo."""

from datetime import UTC, datetime, timedelta

from tokenweir.prompt import Json

ORGANIZATION = "sample-co"
FAILED_REGION = "us-east"
SPARE_REGION = "eu-west"
CHAT_INPUT_LIMIT_TOKENS = 16_000
LIVE_TEAM = "sandbox"  # it alone calls while the demo runs, so that the story stays as it was told

# Everything that the story needs to show under "this month" happens within this long before the start.
RECENT_SECONDS = 12 * 3600

SAMPLE_TEAMS: dict[str, Json] = {
    "helpdesk": {"budgets": [{"usd": 220, "per": "month"}], "labels": {"cost_centre": "4200"}},
    "code-review": {
        "budgets": [
            {"usd": 30, "per": "month"},
            {"usd": 2, "per": "total", "each": "session", "enforcement": "soft"},
        ],
        "labels": {"cost_centre": "2200"},
    },
    "chatbot": {
        "max_input_tokens": CHAT_INPUT_LIMIT_TOKENS,
        "trim_strategy": "essentials",
        "budgets": [
            {"usd": 25, "per": "month"},
            {"usd": "1.50", "per": "month", "each": "user", "enforcement": "soft"},
        ],
        "labels": {"cost_centre": "4100"},
    },
    "research": {
        "budgets": [{"usd": 45, "per": "total", "name": "pilot"}],
        "labels": {"cost_centre": "2300"},
    },
    "translation": {
        "budgets": [{"tokens": 250_000, "per": "day", "enforcement": "soft"}],
        "labels": {"cost_centre": "3100"},
    },
    LIVE_TEAM: {"max_input_tokens": 8000, "trim_strategy": "essentials"},
}


def key_of(team: str) -> str:
    return f"demo-{team}"


def timezone_at(now: float) -> str:
    """UTC, unless its month has only just begun: then a zone where the month has room for the story."""
    at = datetime.fromtimestamp(now, UTC)
    return "UTC" if (at - timedelta(seconds=RECENT_SECONDS)).month == at.month else "Pacific/Auckland"


def demo_settings(
    provider_url: str, outage_url: str, folder: str, other_teams: dict[str, Json], now: float
) -> Json:
    """The demo's configuration file. Nothing at `outage_url` works."""
    openai = {"api": "openai", "base_url": f"{provider_url}/v1", "provider": "openai", "api_key": "any"}
    targets = [{"upstream": region, "model": "gpt-4o"} for region in (FAILED_REGION, SPARE_REGION)]
    return {
        "timezone": timezone_at(now),
        "listen": {"drain_seconds": 1},
        "store": {"url": f"sqlite:///{folder}/demo.db"},
        "history": {"keep_days": 90},
        "upstreams": {
            "openai": openai,
            "anthropic": openai | {"api": "anthropic", "base_url": provider_url, "provider": "anthropic"},
            FAILED_REGION: openai | {"base_url": f"{outage_url}/v1"},
            SPARE_REGION: dict(openai),
        },
        "models": {"chat": {"base_model": "gpt-4o", "targets": targets}},
        "organizations": {
            ORGANIZATION: {"teams": list(SAMPLE_TEAMS), "budgets": [{"usd": 400, "per": "month"}]}
        },
        "teams": {
            name: {"keys": [{"name": f"{name}-app", "key": key_of(name), "reports": True}], **settings}
            for name, settings in (other_teams | SAMPLE_TEAMS).items()
        },
    }
