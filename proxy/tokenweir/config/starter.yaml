# tokenweir. Check this file with `tokenweir check`, and run it with `tokenweir serve`.
# Every section is optional; docs/configuration.md lists all settings.
#
# As it stands, the proxy forwards to OpenAI, Anthropic and Gemini with the caller's own
# provider key, trims what does not fit, and meters each call. The header x-tokenweir-team
# names the team.

listen: {host: 127.0.0.1, port: 8787}   # point your SDK here
admin: {host: 127.0.0.1, port: 8788}    # /metrics, /healthz, /admin

store:
  url: sqlite:///tokenweir.db   # for several processes: redis://127.0.0.1:6379

timezone: UTC   # where a budget's days, weeks and months begin

team_defaults:
  overflow: trim   # or reject
  trim_strategy: essentials   # keep the task, and clear old tool results first; or oldest
  trim_embeddings: false   # refuse an oversize input, and do not embed only its start
  allow_routes: all   # meter images, audio, rerank, batches and realtime too
  budgets:
    # Recorded, but never refuses. Remove `enforcement` to make it a hard limit.
    - {usd: 100, per: month, enforcement: observe}

# To keep the provider key in the proxy and give each team a key of its own, set the
# variables and uncomment both sections.
#
# upstreams:
#   openai:
#     api: openai
#     base_url: https://api.openai.com/v1
#     api_key: ${OPENAI_API_KEY}
#
# teams:
#   search:
#     keys:
#       - ${SEARCH_KEY}   # any long random text, such as from `openssl rand -hex 32`
#     models: ["gpt-*"]
#     max_output_tokens: 4096
#     budgets:
#       - {usd: 500, per: month}
#       - {usd: 5, per: day, each: user}
#     rate_limits: {requests_per_minute: 600}

# For a deployment or alias whose name the catalogue does not know:
#
# models:
#   prod-chat: {base_model: gpt-4o}
