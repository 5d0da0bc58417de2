# Several replicas behind a load balancer, sharing one ledger in Redis and one history in PostgreSQL.

listen:
  host: 0.0.0.0
  drain_seconds: 5m   # at shutdown, let long streams finish

admin:
  host: 0.0.0.0   # for Prometheus and the probes; keep this port off the public network
  token: ${TOKENWEIR_ADMIN_TOKEN}

store:
  url: ${REDIS_URL}   # redis://, rediss://, redis+sentinel:// or redis+cluster://
  on_failure: refuse   # with allow, calls go on unchecked while Redis is down

history:
  url: postgresql://tokenweir:${POSTGRES_PASSWORD}@db.internal/tokenweir   # needs the extra `postgres`
  keep_days: 90

limits:
  max_body_bytes: 32MB

upstreams:
  openai:
    api: openai
    base_url: https://api.openai.com/v1
    api_key: ${OPENAI_API_KEY}
    connect_timeout_seconds: 5s

team_defaults:
  trim_strategy: essentials   # keep the task, and clear old tool results first
  hidden_input: refuse   # server-side tools and stored prompts could overshoot a hard budget
  max_output_tokens: 8192
  rate_limits: {requests_per_minute: 3000, concurrent: 200}

teams:
  product:
    keys:
      # A key can be given as its hash, which needs no variable: printf %s "$KEY" | sha256sum
      - {name: backend, key: "${PRODUCT_KEY}"}
    budgets:
      - {usd: 20000, per: month}
      - {usd: 1500, per: day}
      - {usd: 5000, per: month, each: model, enforcement: observe}
