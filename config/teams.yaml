# The proxy holds the provider keys, and each team calls with a key of its own.

timezone: Europe/Berlin

upstreams:
  openai:
    api: openai
    base_url: https://api.openai.com/v1
    api_key: ${OPENAI_API_KEY}
  anthropic:
    api: anthropic
    base_url: https://api.anthropic.com
    api_key: ${ANTHROPIC_API_KEY}
  gemini:
    api: gemini
    base_url: https://generativelanguage.googleapis.com
    api_key: ${GEMINI_API_KEY}

organizations:
  acme:   # one more budget, which its teams share
    teams: [search, support, agents]
    budgets:
      - {usd: 5000, per: month}

team_defaults:   # for whatever a team leaves out
  trim_strategy: essentials   # keep the task, and clear old tool results first
  max_output_tokens: 4096
  budgets:
    - {usd: 200, per: month}
  rate_limits: {requests_per_minute: 600, concurrent: 50}

teams:
  search:
    keys: ["${SEARCH_KEY}"]
    models: ["gpt-*", "text-embedding-*"]
    max_input_tokens: 32k   # trim for cost, well below the model's window
    budgets:
      - {usd: 500, per: month}
      - {tokens: 2000000, per: day, enforcement: soft}

  support:
    keys:
      # To rotate, list the new key under the same name, then remove the old one.
      - {name: helpdesk, key: "${SUPPORT_KEY}"}
    pin_turns: 1   # the first answer survives trimming too
    budgets:
      - {usd: 1500, per: month}
      # One user may spend more, and jobs that name no user count against the team alone.
      - {usd: 2.50, per: day, each: user, overrides: {u-417: 25}, unnamed: exempt}

  agents:
    keys: ["${AGENTS_KEY}"]
    overflow: reject   # coding agents compact their own history when told that it is too long
    max_output_tokens: 64k
    budgets:
      - {usd: 3000, per: month}
      - {usd: 50, per: total, each: session, enforcement: soft}   # stops one runaway run
    rate_limits: {tokens_per_minute: 2M}   # beside the two default rate limits
    pass_through: [stored_responses]
