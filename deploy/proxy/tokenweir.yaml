# The proxy of compose.yaml. As it stands, callers send their own provider keys and name their team in
# x-tokenweir-team. Put the variables that you add in ../proxy.env.

listen: {host: 0.0.0.0, drain_seconds: 120}
admin: {host: 0.0.0.0, token: "${TOKENWEIR_ADMIN_TOKEN}"}
store:
  url: ${REDIS_URL}
  spool_dir: /var/lib/tokenweir/spool
history: {url: "${HISTORY_URL}"}

team_defaults:
  trim_strategy: essentials   # keep the task, and clear old tool results first
  budgets: [{usd: 1000, per: month, enforcement: observe}]

# upstreams:
#   openai: {api: openai, base_url: "https://api.openai.com/v1", api_key: "${OPENAI_API_KEY}"}
# teams:
#   search:
#     keys: ["${SEARCH_KEY}"]
#     budgets: [{usd: 500, per: month}]
