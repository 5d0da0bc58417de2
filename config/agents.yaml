# An agent of your own that calls Claude and sets no cache marks. See docs/waste.md.
#
# `tokenweir savings` then shows what is still lost to cache misses, unused tools and loops.

team_defaults:
  trim_strategy: essentials   # keep the task, and clear old tool results first
  prompt_cache: auto          # mark a prompt's start once it has been seen again
  budgets:
    - {usd: 2000, per: month}
    - {usd: 20, per: total, each: session, enforcement: soft}   # stops an agent that loops
  max_output_tokens: 16k
