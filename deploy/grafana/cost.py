"""Who spends what, and how the budgets stand."""

from deploy.grafana.panels import bars, dashboard, graph, stat
from deploy.grafana.queries import SPENDER, TEAM, budget, rate, total

USD = "currencyUSD"
BUDGET = "{{owner}}: {{budget}}"
MONTHLY = TEAM + ', unit="usd", per="month"'
INPUT = SPENDER + ', type!="output"'
CACHED = SPENDER + ', type="cache_read"'

used = f"{budget('spent')} / ({budget('limit')} > 0)"
start, end = budget("start_timestamp_seconds", MONTHLY), budget("reset_timestamp_seconds", MONTHLY)

DASHBOARD = dashboard(
    "Cost",
    "24h",
    [
        stat(
            "Spend",
            USD,
            "In the time range. For an exact figure, run `tokenweir usage`.",
            total("cost_usd_total"),
        ),
        stat("Tokens", "short", "Billed input and output.", total("tokens_total")),
        stat(
            "Cache savings",
            USD,
            "What cache reads would have cost more as plain input. Dearer cache writes are not deducted.",
            total("cache_savings_usd_total"),
        ),
        stat(
            "Input read from cache",
            "percentunit",
            "Cache reads over all billed input.",
            f"{total('tokens_total', where=CACHED)} / {total('tokens_total', where=INPUT)}",
        ),
    ],
    [
        bars("Spend by team", USD, "In the time range.", "{{team}}", total("cost_usd_total", "team")),
        bars("Spend by model", USD, "In the time range.", "{{model}}", total("cost_usd_total", "model")),
        bars(
            "Dollars per million tokens",
            USD,
            "Spend over billed tokens: input, cache and output blended.",
            "{{model}}",
            f"1e6 * {total('cost_usd_total', 'model')} / ({total('tokens_total', 'model')} > 0)",
        ),
    ],
    [
        graph(
            "Hourly spend by team",
            USD,
            "The pace of spending, in dollars an hour.",
            {"{{team}}": f"3600 * {rate('cost_usd_total', 'team')}"},
            stacked=True,
        ),
        graph(
            "Hourly spend by model",
            USD,
            "The pace of spending, in dollars an hour.",
            {"{{model}}": f"3600 * {rate('cost_usd_total', 'model')}"},
            stacked=True,
        ),
    ],
    [
        bars("Budget used", "percentunit", "From the ledger, for all models.", BUDGET, used, of_limit=True),
        bars(
            "Spent this month",
            USD,
            "From the ledger, for each monthly dollar budget.",
            BUDGET,
            budget("spent", MONTHLY),
        ),
        bars(
            "Projected month end",
            USD,
            "Each monthly dollar budget's spend, if the month's average pace holds. Rough in the first days.",
            BUDGET,
            f"{budget('spent', MONTHLY)} * ({end} - {start}) / (time() - {start})",
        ),
    ],
    [
        graph("Budget used over time", "percentunit", "Falls to zero when a period ends.", {BUDGET: used}),
        graph(
            "Hourly cache savings",
            USD,
            "Dollars an hour that cache reads save.",
            {"{{team}}": f"3600 * {rate('cache_savings_usd_total', 'team')}"},
            stacked=True,
        ),
        graph(
            "Tokens a minute",
            "short",
            "The types add up to the bill.",
            {"{{type}}": f"60 * {rate('tokens_total', 'type')}"},
            stacked=True,
        ),
    ],
    [
        bars(
            "Lost to cache misses",
            USD,
            "Paid again for input that a cache could have served. `tokenweir savings` says what to change.",
            "{{cause}}",
            total("cache_miss_usd_total", "cause"),
        ),
        bars(
            "Calls without a price",
            "short",
            "Their cost is in no figure here.",
            "{{model}}",
            total("unpriced_requests_total", "model"),
        ),
    ],
)
