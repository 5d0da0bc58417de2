"""Traffic, errors, upstreams, latency and the store."""

from deploy.grafana.panels import dashboard, graph, stat
from deploy.grafana.queries import JOB, MODEL, SPENDER, quantile, rate

LIMITED = "budget_exhausted|budget_busy|rate_limited"
FAILED = "upstream_.*|store_unavailable|overloaded|reply_too_large|internal_error"
FAILING = MODEL + ', outcome!="ok"'
TARGET = "{{upstream}}: {{model}}"
BESIDE_THE_CALLS = {
    "records lost": "history_lost_records_total",
    "spans dropped": "spans_dropped_total",
    "price refreshes failed": "price_refresh_failures_total",
}


def gauge(name: str) -> str:
    return f"tokenweir_{name}{{{JOB}}}"


def a_minute(outcomes: str, by: str) -> str:
    return "60 * " + rate("requests_total", by, f'{SPENDER}, outcome=~"{outcomes}"')


def attempts_a_minute(by: str, where: str) -> str:
    return "60 * " + rate("upstream_attempts_total", by, where)


def latency(histogram: str, by: str = "") -> dict[str, str]:
    shares = {"median": 0.5, "p99": 0.99}
    if by:
        return {f"{{{{{by}}}}} {name}": quantile(share, histogram, by) for name, share in shares.items()}
    return {name: quantile(share, histogram, "", JOB) for name, share in shares.items()}


DASHBOARD = dashboard(
    "Operations",
    "3h",
    [
        stat("Replicas", "none", "Those that Prometheus reaches.", f"count({gauge('store_up')})"),
        stat("Store up", "bool_yes_no", "Whether every replica reaches it.", f"min({gauge('store_up')})"),
        stat("Streams in flight", "none", "For all teams.", f"sum({gauge('streams_in_flight')})"),
        stat("Calls waiting", "none", "For other calls' holds.", f"sum({gauge('calls_waiting')})"),
    ],
    [
        graph(
            "Requests",
            "reqps",
            "By how they ended.",
            {"{{outcome}}": rate("requests_total", "outcome")},
            stacked=True,
        ),
        graph(
            "Errors a minute",
            "short",
            "Failures of a provider, the store or the proxy.",
            {"{{model}}: {{outcome}}": a_minute(FAILED, "model, outcome")},
        ),
        graph(
            "Limited calls a minute",
            "short",
            "Refused by a budget or a rate limit.",
            {"{{team}}: {{outcome}}": a_minute(LIMITED, "team, outcome")},
        ),
    ],
    [
        graph(
            "Targets available",
            "bool_yes_no",
            "No while some replica rests a model's target after a failure. Empty without `targets`.",
            {TARGET: f"min by (upstream, model) (tokenweir_upstream_available{{{MODEL}}})"},
        ),
        graph(
            "Attempts a minute",
            "short",
            "Where calls go, for all teams. In a failover, one upstream takes over another's share.",
            {"{{upstream}}": attempts_a_minute("upstream", MODEL)},
            stacked=True,
        ),
        graph(
            "Failed attempts a minute",
            "short",
            "For all teams. Where the model has another target, the call fails over to it.",
            {"{{upstream}}: {{outcome}}": attempts_a_minute("upstream, outcome", FAILING)},
        ),
    ],
    [
        graph("Proxy overhead", "s", "Time added to a call, for all teams.", latency("overhead_seconds")),
        graph(
            "Time to first token",
            "s",
            "From sending a streamed request to its first output, for all teams.",
            latency("time_to_first_token_seconds", "model"),
        ),
        graph(
            "Upstream duration",
            "s",
            "The provider's whole reply, for all teams.",
            latency("upstream_duration_seconds", "model"),
        ),
    ],
    [
        graph(
            "Store", "bool_yes_no", "Whether it answers each replica.", {"{{instance}}": gauge("store_up")}
        ),
        graph(
            "Spooled charges",
            "short",
            "On a replica's disk until the store is back.",
            {"{{instance}}": gauge("spooled_charges")},
        ),
        graph("Wait for holds", "s", "Among the calls that had to wait.", latency("hold_wait_seconds")),
        graph(
            "Estimated charges a minute",
            "short",
            "Calls for which the provider reported no usage.",
            {"{{model}}": f"60 * {rate('estimated_charges_total', 'model')}"},
        ),
    ],
    [
        graph(
            "History",
            "bool_yes_no",
            "Whether each replica can write it.",
            {"{{instance}}": gauge("history_up")},
        ),
        graph(
            "Records waiting",
            "short",
            "In a replica's memory until the history takes them.",
            {"{{instance}}": gauge("history_queued_records")},
        ),
        graph(
            "Warnings waiting",
            "short",
            "Budgets' warnings that a webhook has not taken. Empty without `notify`.",
            {"{{webhook}}": f"max by (webhook) ({gauge('warnings_waiting')})"},
        ),
        graph(
            "Failures a minute beside the calls",
            "short",
            "None of these fails a call. A feature that is off has no line.",
            {legend: f"60 * {rate(counter, where=JOB)}" for legend, counter in BESIDE_THE_CALLS.items()},
        ),
    ],
)
