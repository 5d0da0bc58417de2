# What to do for each alert is in docs/alerts.md.
# `namespace` and `job` keep apart deployments that share a Prometheus.
groups:
  - name: tokenweir-budgets
    rules:
      # Every replica reports the same ledger, hence max. These series also outlive any one replica.
      - record: budget:tokenweir_used:ratio
        expr: |
          max by (namespace, job, organization, team, budget, per) (
            tokenweir_budget_spent / (tokenweir_budget_limit > 0)
          )
      - record: budget:tokenweir_period_elapsed:ratio
        expr: |
          max by (namespace, job, organization, team, budget, per) (
            (time() - tokenweir_budget_start_timestamp_seconds)
            / (tokenweir_budget_reset_timestamp_seconds - tokenweir_budget_start_timestamp_seconds)
          )
      - record: budget:tokenweir_period_left:seconds
        expr: |
          max by (namespace, job, organization, team, budget, per) (
            tokenweir_budget_reset_timestamp_seconds - time()
          )

      - alert: TokenweirBudgetNearlySpent
        expr: budget:tokenweir_used:ratio >= 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ or $labels.team $labels.organization }} has used {{ $value | humanizePercentage }}
            of {{ $labels.budget }}.

      # Both the period's average pace and the recent one must overrun, so that neither
      # one busy hour nor a burst that has ended sets it off.
      - alert: TokenweirBudgetBurningFast
        expr: |
          budget:tokenweir_used:ratio{per!="hour"} / budget:tokenweir_period_elapsed:ratio > 1.1
          and budget:tokenweir_used:ratio
            + deriv(budget:tokenweir_used:ratio[6h]) * budget:tokenweir_period_left:seconds > 1
          and budget:tokenweir_used:ratio > 0.25
          and budget:tokenweir_used:ratio < 0.9
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ or $labels.team $labels.organization }} is on course for {{ $value | humanizePercentage }}
            of {{ $labels.budget }}.

  - name: tokenweir-charges
    rules:
      - record: team:tokenweir_cost_usd:increase1h
        expr: sum by (namespace, job, team) (increase(tokenweir_cost_usd_total[1h]))

      # Against the busiest hour, since every working morning is far above the average one.
      - alert: TokenweirSpendSpike
        expr: |
          team:tokenweir_cost_usd:increase1h > 10
          and team:tokenweir_cost_usd:increase1h
            > 2 * max_over_time(team:tokenweir_cost_usd:increase1h[7d] offset 1d)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.team }} spent ${{ $value | printf "%.0f" }} in an hour,
            over twice its busiest hour of the week before.

      - alert: TokenweirCountDrift
        expr: |
          abs(
            histogram_quantile(0.5, sum by (namespace, job, model, le) (rate(tokenweir_count_ratio_bucket[1h]))) - 1
          ) > 0.05
          and sum by (namespace, job, model) (increase(tokenweir_count_ratio_count[1h])) >= 50
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The median bill for {{ $labels.model }} is {{ $value | humanizePercentage }} off the local count.

      - alert: TokenweirEstimatedCharges
        expr: |
          sum by (namespace, job, model) (increase(tokenweir_estimated_charges_total[1h]))
            / sum by (namespace, job, model) (increase(tokenweir_requests_total{outcome=~"ok|client_closed|upstream_.*"}[1h]))
            > 0.1
          and sum by (namespace, job, model) (increase(tokenweir_estimated_charges_total[1h])) >= 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.model }} are charged by estimate."

      - alert: TokenweirUnpricedCalls
        expr: sum by (namespace, job, model) (increase(tokenweir_unpriced_requests_total[1h])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Calls to {{ $labels.model }} have no price, so no report or dollar budget counts their cost.

      # A refresh or a check that fails is tried again within about five minutes.
      - alert: TokenweirPriceRefreshFailing
        expr: sum by (namespace, job) (increase(tokenweir_price_refresh_failures_total[15m])) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The price list has failed to refresh for an hour, so calls are charged at older prices.

      - alert: TokenweirBatchChecksFailing
        expr: |
          sum by (namespace, job, upstream) (increase(tokenweir_batch_checks_total{outcome="failed"}[15m])) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: A batch at {{ $labels.upstream }} cannot be checked, so it cannot be charged.

  - name: tokenweir-health
    rules:
      - alert: TokenweirStoreDown
        expr: min by (namespace, job) (tokenweir_store_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A replica cannot reach the store, so its calls are refused or go unchecked.

      - alert: TokenweirSpoolStuck
        expr: tokenweir_spooled_charges > 0 and tokenweir_store_up == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value }} charges on disk, though the store is up."

      - alert: TokenweirHistoryDown
        expr: min by (namespace, job) (tokenweir_history_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A replica cannot write the history, so its records wait in memory.

      - alert: TokenweirHistoryLosingRecords
        expr: sum by (namespace, job) (increase(tokenweir_history_lost_records_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The history lost about {{ $value | printf "%.0f" }} records in 15 minutes.

      - alert: TokenweirWarningsUndelivered
        expr: max by (namespace, job, webhook) (tokenweir_warnings_waiting) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} warnings about budgets wait for the webhook {{ $labels.webhook }}."

      - alert: TokenweirIssuerDown
        expr: min by (namespace, job) (tokenweir_sign_in_issuer_up) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A replica cannot fetch the keys that sign-in tokens are checked with.

      - alert: TokenweirCallsFailing
        expr: |
          sum by (namespace, job, model) (increase(tokenweir_requests_total{outcome=~"upstream_.*|overloaded|internal_error"}[10m]))
            / sum by (namespace, job, model) (increase(tokenweir_requests_total[10m]))
            > 0.1
          and sum by (namespace, job, model) (increase(tokenweir_requests_total[10m])) >= 20
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.model }} fail."

      # A replica keeps its 0 until a call of its own succeeds, so another replica's success ends the alert.
      - alert: TokenweirTargetDown
        expr: |
          min by (namespace, job, upstream, model) (tokenweir_upstream_available) == 0
          unless sum by (namespace, job, upstream, model) (
            increase(tokenweir_upstream_attempts_total{outcome="ok"}[5m])
          ) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Upstream {{ $labels.upstream }} has served no call for {{ $labels.model }} since it failed.

      - alert: TokenweirDown
        expr: max by (namespace, job) (up{job=~".*tokenweir.*"}) == 0 or on () absent(tokenweir_store_up)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Prometheus reaches no replica.
