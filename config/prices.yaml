# Charges that follow your contracts. See docs/prices.md.

upstreams:
  openai:
    api: openai
    base_url: https://api.openai.com/v1
    discount_percent: 12   # off list prices, in charges and holds
  anthropic: {api: anthropic, base_url: "https://api.anthropic.com"}

prices:
  refresh: 24h                             # fetch genai-prices' current list
  unknown_model: {input: 5, output: 25}    # dollars for a million tokens, until the list has a new model

models:
  claude-next:   # a configured price always wins, so give its cache rates too
    usd_per_million_tokens: {input: 4, output: 20, cache_read: 0.4, cache_write: 5, cache_write_1h: 8}
  sketch:
    usd_per_unit: {image: 0.04}

team_defaults:
  allow_routes: [images]
  budgets:
    - {usd: 500, per: month}
