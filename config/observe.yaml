# A first week in production: nothing is trimmed, delayed or refused.
#
# Callers keep their own provider keys and name their team in x-tokenweir-team. What would have
# happened shows in the x-tokenweir-would header, the log and tokenweir_would_total. When the
# figures look right, change the mode to enforce.

upstreams:
  openai:
    api: openai
    base_url: https://api.openai.com/v1
    request_stream_usage: always   # without it, a chat stream's cost is an estimate that misses its reasoning
  anthropic: {api: anthropic, base_url: "https://api.anthropic.com"}
  gemini: {api: gemini, base_url: "https://generativelanguage.googleapis.com"}

team_defaults:
  trim_strategy: essentials   # keep the task, and clear old tool results first
  mode: observe
  max_input_tokens: 100k
  budgets:
    - {usd: 1000, per: month}
