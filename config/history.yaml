# Who spent it: a longer history, with the labels and headers that make its reports useful.
#
#   tokenweir usage --by tag:cost_centre --csv      chargeback
#   tokenweir usage --by user --team support        who spent most
#   tokenweir calls --tag feature=autolabel         the calls behind a figure
#
# Apps send x-tokenweir-user, x-tokenweir-session and x-tokenweir-tags: feature=autolabel,env=prod.

history:
  url: sqlite:///tokenweir-history.db   # replicas share a PostgreSQL database instead: see production.yaml
  keep_days: 70                         # enough to compare this month's users with last month's
  max_bytes: 4GB                        # about two million calls

identity:
  user_header: x-openwebui-user-id      # read where x-tokenweir-user is absent

upstreams:
  openai: {api: openai, base_url: "https://api.openai.com/v1", api_key: "${OPENAI_API_KEY}"}

teams:
  search:
    keys: ["${SEARCH_KEY}"]
    labels: {cost_centre: "4711"}       # reported like a tag, and no caller can override it
    trim_strategy: essentials
  support:
    keys: ["${SUPPORT_KEY}"]
    labels: {cost_centre: "4712"}
    trim_strategy: essentials
