# A team that runs batches at OpenAI, Anthropic and Gemini; docs/batches.md has the rules.

upstreams:   # the proxy needs keys of its own, to fetch and charge results that no caller comes back for
  openai: {api: openai, base_url: "https://api.openai.com/v1", api_key: "${OPENAI_API_KEY}"}
  anthropic: {api: anthropic, base_url: "https://api.anthropic.com", api_key: "${ANTHROPIC_API_KEY}"}
  gemini: {api: gemini, base_url: "https://generativelanguage.googleapis.com", api_key: "${GEMINI_API_KEY}"}

teams:
  # A team of its own, since a batch's hold can block the team's other calls until the batch ends.
  labelling:
    keys: ["${LABELLING_KEY}"]
    allow_routes: [batches]
    models: [gpt-4o-mini, claude-haiku-4-5, gemini-2.5-flash]
    budgets:
      - {usd: 500, per: month}   # hard, so every item needs an output cap

limits:
  max_body_bytes: 256MB   # Anthropic's items are in the request, and this is the most that it takes
