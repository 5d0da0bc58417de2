# Coding agents for a company: people sign in, each person and each run has a limit, and Slack hears early.

upstreams:
  openai:
    api: openai
    base_url: https://api.openai.com/v1
    api_key: ${OPENAI_API_KEY}
  anthropic:
    api: anthropic
    base_url: https://api.anthropic.com
    api_key: ${ANTHROPIC_API_KEY}

identity:
  jwt:
    issuer: https://id.example
    audience: tokenweir
    team_claim: groups   # a token with "coding" among its groups belongs to that team
    user_claim: sub

teams:
  coding:
    keys:
      - {name: ci, key: "${CI_KEY}"}
      - {name: lead, key: "${LEAD_KEY}", reports: true}   # sees the team's users, sessions and calls
    overflow: reject   # agents compact their own history when told that it is too long
    budgets:
      - {name: team, usd: 3000, per: month}
      # Soft, since a hard budget holds a cached prompt at its uncached price, and so stops an agent early.
      - {name: run, usd: 20, per: total, each: session, enforcement: soft}
      - name: person
        usd: 25
        per: day
        each: user
        enforcement: soft
        overrides: {u-417: 100}
        unnamed: exempt   # CI names no user, and the other two budgets bind it

notify:   # try them with: tokenweir notify --test
  - url: https://hooks.slack.com/services/${SLACK_WEBHOOK_PATH}
    format: slack
    teams: [coding]
  - url: https://hooks.example/llm
    secret: ${WEBHOOK_SECRET}
    at: [50, 80, 100]
