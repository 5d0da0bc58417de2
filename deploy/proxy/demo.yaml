# The proxy of the demo profile. Its only provider is a stand-in, so nothing is really spent.

listen: {host: 0.0.0.0, drain_seconds: 5}
admin: {host: 0.0.0.0, token: "${TOKENWEIR_ADMIN_TOKEN}"}
store:
  url: ${REDIS_URL}
  spool_dir: /tmp/spool
history: {url: "sqlite:///demo-history.db", max_bytes: 100MB}

upstreams:
  openai: {api: openai, provider: openai, base_url: "http://demo-provider:9000/v1", api_key: stand-in}
  anthropic: {api: anthropic, provider: anthropic, base_url: "http://demo-provider:9000", api_key: stand-in}

organizations:
  demo: {teams: [demo-search, demo-support], budgets: [{usd: 20000, per: month}]}

team_defaults:
  trim_strategy: essentials   # keep the task, and clear old tool results first

teams:
  demo-search:
    keys: ["search-${DEMO_KEY}"]
    max_input_tokens: 4000
    budgets: [{usd: 5000, per: month}, {usd: 200, per: day}]
  demo-support:
    keys: ["support-${DEMO_KEY}"]
    max_input_tokens: 4000
    overflow: reject
    budgets: [{usd: 5000, per: month}, {usd: 2, per: hour}]
  demo-research:
    keys: ["research-${DEMO_KEY}"]
    mode: observe
    max_input_tokens: 4000
    budgets: [{usd: 2000, per: month}]
