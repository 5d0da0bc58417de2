"""Two replicas on Redis, scraped by Prometheus. Starting them is slow, so one test makes every check."""

import asyncio
import json
import re
from datetime import UTC, datetime, timedelta

import pytest

from tests.deploy.files import dashboards, output, panels, rules
from tests.deploy.prometheus import filled_in, scraping
from tests.support import redis_servers
from tests.support.programs import ROOT
from tests.support.provider import CHAT_USAGE, chat_reply, reply
from tests.support.proxy import CALL_USD, CLAUDE_HELLO, HELLO, conversation

MONTHLY = [{"usd": 100, "per": "month"}]
TEAMS = {
    "search": {"budgets": MONTHLY, "max_input_tokens": 300},
    "support": {"budgets": [{"tokens": 1_000_000, "per": "total"}], "allow_routes": ["batches"]},
    "trial": {"mode": "observe", "max_input_tokens": 300},
    "tight": {"budgets": [{"usd": "0.015", "per": "total"}], "budget_wait_seconds": 60},
    "newcomer": {"budgets": MONTHLY},
    "silent": {"budgets": MONTHLY},
}
SETTINGS = {
    "teams": {name: {"keys": [f"key-of-{name}"], **team} for name, team in TEAMS.items()},
    "organizations": {"acme": {"teams": ["search", "support"], "budgets": MONTHLY}},
    "models": {"gpt-4o-mini": {"targets": ["openai"]}},  # only targets have an availability
}
# These stay at zero while all is well.
QUIET_PANELS = ("Streams in flight", "Calls waiting", "Spooled charges", "Records waiting", "records lost")
LONG = HELLO | {"messages": conversation(20)}

# increase() extrapolates by up to one scrape, so after this many it is within the tolerance.
SCRAPES, TOLERANCE = 15, 0.09


async def test_dashboards_and_rules_show_what_happened(
    serve, provider, providers, client, tmp_path, monkeypatch
):
    settings = SETTINGS | failing_beside_the_calls(providers.east, monkeypatch)
    with redis_servers.standalone(tmp_path) as redis:
        first, second = [await serve(store_url=redis.url, **settings) for _ in range(2)]
        async with scraping([first.admin_url, second.admin_url], tmp_path, client) as prometheus:
            await call(first, "newcomer")
            await check_gauges_of_an_idle_replica(prometheus, second)
            for replica in (first, second):
                await send_mixed_traffic(replica, provider)
            await wait_for_a_hold(first, provider)
            await prometheus.scrapes(SCRAPES)

            await check_every_panel_has_data(prometheus)
            await check_every_variable_has_choices(prometheus)
            await check_every_rule_has_data(prometheus)
            await check_spend_against_the_ledger(prometheus, second)
            await check_budget_panels(prometheus, second)
            await check_exposition(first)

            assert not await prometheus.series('ALERTS{alertname="TokenweirStoreDown"}')
            with redis.frozen():
                await prometheus.reaches('ALERTS{alertname="TokenweirStoreDown"}')


def failing_beside_the_calls(server, monkeypatch):
    """Settings under which the collector, the price list, the webhook and the issuer all refuse."""
    server.default = reply({}, 400)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", server.url)
    return {
        "telemetry": {"spans": True},
        "prices": {"refresh": "1s", "url": server.url},
        "notify": [{"url": server.url, "at": [1], "teams": ["tight"]}],
        "identity": {
            "jwt": {
                "issuer": server.url,
                "audience": "tokenweir",
                "jwks_url": server.url,
                "team_claim": "groups",
            }
        },
    }


async def call(replica, team, body=HELLO, status=200, **options):
    answer = await replica.post(body, key=f"key-of-{team}", **options)
    assert answer.status == status, answer.raw


async def send_mixed_traffic(replica, provider):
    await call(replica, "search", LONG)
    await call(replica, "search", LONG, 400, headers={"x-tokenweir-overflow": "reject"})
    await call(replica, "search", HELLO | {"stream": True, "model": "gpt-4o-mini"})
    await call(replica, "support", CLAUDE_HELLO, path="/v1/messages")
    await call(replica, "trial", LONG)
    cached = CHAT_USAGE | {"prompt_tokens_details": {"cached_tokens": 80}}
    provider.then(reply(chat_reply(cached)), reply(chat_reply(None)), reply({"error": {}}, 500))
    for status in (200, 200, 500):
        await call(replica, "support", status=status)
    await call(replica, "trial", HELLO | {"model": "in-house"})
    messages = conversation(60)
    for cached_tokens in (0, 2944, 0):
        usage = {"prompt_tokens": 3300, "prompt_tokens_details": {"cached_tokens": cached_tokens}}
        provider.then(reply(chat_reply(CHAT_USAGE | usage | {"total_tokens": 3320})))
        messages = [
            *messages,
            {"role": "assistant", "content": "Hello."},
            {"role": "user", "content": "More"},
        ]
        await call(replica, "support", HELLO | {"messages": messages})
    await call(replica, "tight", HELLO | {"n": 100}, 429)


async def wait_for_a_hold(replica, provider):
    """The budget holds one of these calls at a time."""
    release = asyncio.Event()
    provider.then(reply(chat_reply(), after=release))
    calls = asyncio.gather(*(call(replica, "tight", HELLO | {"max_tokens": 1000}) for _ in range(2)))
    await replica.reaches(1, "calls_waiting")
    release.set()
    await calls


async def check_gauges_of_an_idle_replica(prometheus, idle):
    instance = idle.admin_url.removeprefix("http://")
    await prometheus.reaches(
        f'tokenweir_budget_spent{{team="newcomer", instance="{instance}"}} == {CALL_USD}'
    )
    assert await idle.metric("requests_total") == 0


async def check_every_panel_has_data(prometheus):
    for panel in panels():
        for target in panel["targets"]:
            found = await prometheus.series(filled_in(target["expr"]), target["range"])
            assert found, panel["title"]
            named = set(re.findall(r"\{\{(\w+)\}\}", target["legendFormat"]))
            assert all(named <= labels.keys() for labels, _ in found), panel["title"]
            if not {panel["title"], target["legendFormat"]} & set(QUIET_PANELS):
                assert any(value for _, value in found), panel["title"]


async def check_every_variable_has_choices(prometheus):
    expected = {
        "job": {"tokenweir"},
        "team": set(TEAMS),
        "model": {"gpt-4o", "gpt-4o-mini", "claude-sonnet-4-5", "other"},
    }
    for board in dashboards():
        choices = {}
        for variable in board["templating"]["list"][1:]:
            selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            found = await prometheus.get(f"label/{label}/values", **{"match[]": filled_in(selector)})
            choices[variable["name"]] = set(found)
        assert choices == expected


async def check_every_rule_has_data(prometheus):
    """With `bool`, comparisons drop no series, so a quiet alert too must find and join its inputs."""
    for rule in rules():
        if rule.get("alert") == "TokenweirBatchChecksFailing":  # its series begins with a batch's first check
            continue
        query = re.sub(r"(?<=\s)(>=|==|>|<)(?=\s)", r"\1 bool", rule["expr"]).replace(" offset 1d", "")
        assert await prometheus.series(query.replace("unless", "and")), rule
    groups = (await prometheus.get("rules"))["groups"]
    assert [rule["health"] for group in groups for rule in group["rules"]] == ["ok"] * len(rules())


async def usage(replica, **query):
    # From yesterday, in case the month has just turned.
    query["start"] = (datetime.now(UTC) - timedelta(days=1)).date().isoformat()
    return json.loads((await replica.admin("/admin/usage", params=query)).raw)


async def check_spend_against_the_ledger(prometheus, replica):
    for label in ("team", "model"):
        ledger = await usage(replica, by=label)
        # A model that nothing knows has no label of its own.
        spend = {row[label].replace("in-house", "other"): float(row["cost_usd"]) for row in ledger["rows"]}
        assert await prometheus.panel(f"Spend by {label}") == pytest.approx(spend, rel=TOLERANCE)
    total = float(ledger["total"]["cost_usd"])
    assert await prometheus.panel("Spend") == pytest.approx({"": total}, rel=TOLERANCE)

    only_call = pytest.approx({"": float(CALL_USD)}, rel=TOLERANCE)
    assert await prometheus.panel("Spend", team="newcomer", model="gpt-4o") == only_call
    assert await prometheus.panel("Spend", team="newcomer", model="gpt-4o-mini") == {}
    price = await prometheus.panel("Dollars per million tokens", team="newcomer")
    assert price == pytest.approx({"gpt-4o": float(CALL_USD) / 120 * 1e6}, rel=TOLERANCE)
    assert await prometheus.panel("Cache savings") == pytest.approx(
        {"": 2 * (80 + 2944) * 1.25e-6}, rel=TOLERANCE
    )


async def check_budget_panels(prometheus, replica):
    spent = {row["team"]: float(row["cost_usd"]) for row in (await usage(replica, by="team"))["rows"]}
    owners = {
        "search": spent["search"],
        "newcomer": spent["newcomer"],
        "silent": 0,
        "acme": spent["search"] + spent["support"],
    }
    month = {f"{owner}: usd-per-month": usd for owner, usd in owners.items()}
    assert await prometheus.panel("Spent this month") == pytest.approx(month)
    used = await prometheus.panel("Budget used", team="tight")
    assert list(used.values()) == pytest.approx([spent["tight"] / 0.015])

    before = month_elapsed()
    projected = (await prometheus.panel("Projected month end"))["search: usd-per-month"]
    assert before - 1e-6 <= spent["search"] / projected <= month_elapsed() + 1e-6


def month_elapsed():
    now = datetime.now(UTC)
    start = datetime(now.year, now.month, 1, tzinfo=UTC)
    return (now - start) / ((start + timedelta(days=31)).replace(day=1) - start)


async def check_exposition(replica):
    text = (await replica.admin("/metrics")).raw.decode()
    output("promtool", "check", "metrics", input=text)
    documented = re.findall(
        r"^\| `(\w+)` \| (?:counter|gauge|histogram) ", (ROOT / "docs/metrics.md").read_text(), re.M
    )
    exposed = set(re.findall(r"^# TYPE tokenweir_(\w+) ", text, re.M))
    assert set(documented) <= exposed
    pages = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    assert {name for name in exposed if not re.search(rf"`(tokenweir_)?{name}\b", pages)} == set()
