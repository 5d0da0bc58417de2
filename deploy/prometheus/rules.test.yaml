# promtool test rules deploy/prometheus/rules.test.yaml
# Each alert's exact set is compared, so every series that is not expected is a case that must stay quiet.
rule_files: [rules.yaml]
evaluation_interval: 1m

tests:
  - name: a budget near its end alerts once, whatever the number of replicas
    interval: 1m
    input_series:
      - {series: 'tokenweir_budget_spent{team="near", budget="b", instance="1"}', values: 95x10 0x10}
      - {series: 'tokenweir_budget_limit{team="near", budget="b", instance="1"}', values: 100x20}
      - {series: 'tokenweir_budget_spent{team="near", budget="b", instance="2"}', values: 95x10 0x10}
      - {series: 'tokenweir_budget_limit{team="near", budget="b", instance="2"}', values: 100x20}
      - {series: 'tokenweir_budget_spent{team="half", budget="b", instance="1"}', values: 50x20}
      - {series: 'tokenweir_budget_limit{team="half", budget="b", instance="1"}', values: 100x20}
      - {series: 'tokenweir_budget_spent{team="half", budget="b", instance="2"}', values: 50x20}
      - {series: 'tokenweir_budget_limit{team="half", budget="b", instance="2"}', values: 100x20}
      - {series: 'tokenweir_budget_spent{team="frozen", budget="b"}', values: 5x20}
      - {series: 'tokenweir_budget_limit{team="frozen", budget="b"}', values: 0x20}
      - {series: 'tokenweir_budget_spent{organization="acme", budget="b"}', values: 900x20}
      - {series: 'tokenweir_budget_limit{organization="acme", budget="b"}', values: 1000x10 2000x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: TokenweirBudgetNearlySpent
        exp_alerts:
          - exp_labels: {severity: warning, team: near, budget: b}
            exp_annotations: {summary: near has used 95% of b.}
          - exp_labels: {severity: warning, organization: acme, budget: b}
            exp_annotations: {summary: acme has used 90% of b.}
      - {eval_time: 15m, alertname: TokenweirBudgetNearlySpent}   # after a new period, and a top-up

  - name: burning fast needs both the average and the recent pace to overrun
    interval: 5m
    input_series:
      - {series: 'tokenweir_budget_spent{team="fast", budget="b", per="day"}', values: 0+2x120}
      - {series: 'tokenweir_budget_limit{team="fast", budget="b", per="day"}', values: 288x120}
      - {series: 'tokenweir_budget_start_timestamp_seconds{team="fast", budget="b", per="day"}', values: 0x120}
      - {series: 'tokenweir_budget_reset_timestamp_seconds{team="fast", budget="b", per="day"}', values: 86400x120}
      - {series: 'tokenweir_budget_spent{team="steady", budget="b", per="day"}', values: 0+1x120}
      - {series: 'tokenweir_budget_limit{team="steady", budget="b", per="day"}', values: 280x120}
      - {series: 'tokenweir_budget_start_timestamp_seconds{team="steady", budget="b", per="day"}', values: 0x120}
      - {series: 'tokenweir_budget_reset_timestamp_seconds{team="steady", budget="b", per="day"}', values: 86400x120}
      - {series: 'tokenweir_budget_spent{team="stopped", budget="b", per="day"}', values: 0+20x10 200x110}
      - {series: 'tokenweir_budget_limit{team="stopped", budget="b", per="day"}', values: 288x120}
      - {series: 'tokenweir_budget_start_timestamp_seconds{team="stopped", budget="b", per="day"}', values: 0x120}
      - {series: 'tokenweir_budget_reset_timestamp_seconds{team="stopped", budget="b", per="day"}', values: 86400x120}
    alert_rule_test:
      - {eval_time: 45m, alertname: TokenweirBudgetBurningFast}
      - eval_time: 8h
        alertname: TokenweirBudgetBurningFast
        exp_alerts:
          - exp_labels: {severity: warning, team: fast, budget: b, per: day}
            exp_annotations: {summary: fast is on course for 200% of b.}

  - name: a spike is far above the team's own busiest hour, and is not small change
    interval: 10m
    input_series:
      - {series: 'tokenweir_cost_usd_total{team="loop"}', values: 0+1x160 170+10x20}
      - {series: 'tokenweir_cost_usd_total{team="mornings"}', values: 0+10x12 120x147 130+10x20}
      - {series: 'tokenweir_cost_usd_total{team="small"}', values: 0+0.01x160 2+1x20}
      - {series: 'tokenweir_cost_usd_total{team="restarted"}', values: 0+10x170 0+10x10}
    alert_rule_test:
      - {eval_time: 26h, alertname: TokenweirSpendSpike}
      - eval_time: 29h
        alertname: TokenweirSpendSpike
        exp_alerts:
          - exp_labels: {severity: warning, team: loop}
            exp_annotations: {summary: "loop spent $60 in an hour, over twice its busiest hour of the week before."}

  - name: counts drift in either direction, given enough calls
    interval: 1m
    input_series:
      - {series: 'tokenweir_count_ratio_bucket{model="over", le="1.1"}', values: 0x90}
      - {series: 'tokenweir_count_ratio_bucket{model="over", le="1.25"}', values: 0+5x90}
      - {series: 'tokenweir_count_ratio_bucket{model="over", le="+Inf"}', values: 0+5x90}
      - {series: 'tokenweir_count_ratio_count{model="over"}', values: 0+5x90}
      - {series: 'tokenweir_count_ratio_bucket{model="under", le="0.8"}', values: 0x90}
      - {series: 'tokenweir_count_ratio_bucket{model="under", le="0.9"}', values: 0+5x90}
      - {series: 'tokenweir_count_ratio_bucket{model="under", le="+Inf"}', values: 0+5x90}
      - {series: 'tokenweir_count_ratio_count{model="under"}', values: 0+5x90}
      - {series: 'tokenweir_count_ratio_bucket{model="exact", le="0.999"}', values: 0x90}
      - {series: 'tokenweir_count_ratio_bucket{model="exact", le="1.0"}', values: 0+4x90}
      - {series: 'tokenweir_count_ratio_bucket{model="exact", le="+Inf"}', values: 0+5x90}
      - {series: 'tokenweir_count_ratio_count{model="exact"}', values: 0+5x90}
      - {series: 'tokenweir_count_ratio_bucket{model="rare", le="1.1"}', values: 0x90}
      - {series: 'tokenweir_count_ratio_bucket{model="rare", le="1.25"}', values: 0+0.5x90}
      - {series: 'tokenweir_count_ratio_bucket{model="rare", le="+Inf"}', values: 0+0.5x90}
      - {series: 'tokenweir_count_ratio_count{model="rare"}', values: 0+0.5x90}
    alert_rule_test:
      - eval_time: 90m
        alertname: TokenweirCountDrift
        exp_alerts:
          - exp_labels: {severity: warning, model: over}
            exp_annotations: {summary: The median bill for over is 17.5% off the local count.}
          - exp_labels: {severity: warning, model: under}
            exp_annotations: {summary: The median bill for under is 15% off the local count.}

  - name: estimates and failures count as a share of calls, given enough of them
    interval: 1m
    input_series:
      - {series: 'tokenweir_requests_total{model="bad", outcome="ok"}', values: 0+15x90}
      - {series: 'tokenweir_requests_total{model="bad", outcome="upstream_timeout"}', values: 0+5x90}
      - {series: 'tokenweir_estimated_charges_total{model="bad"}', values: 0+10x90}
      - {series: 'tokenweir_requests_total{model="good", outcome="ok"}', values: 0+100x90}
      - {series: 'tokenweir_requests_total{model="good", outcome="upstream_error"}', values: 0+1x90}
      - {series: 'tokenweir_requests_total{model="good", outcome="rate_limited"}', values: 0+100x90}
      - {series: 'tokenweir_estimated_charges_total{model="good"}', values: 0+1x90}
      - {series: 'tokenweir_requests_total{model="rare", outcome="upstream_timeout"}', values: 0+0.1x90}
      - {series: 'tokenweir_estimated_charges_total{model="rare"}', values: 0+0.1x90}
    alert_rule_test:
      - eval_time: 90m
        alertname: TokenweirEstimatedCharges
        exp_alerts:
          - exp_labels: {severity: warning, model: bad}
            exp_annotations: {summary: 50% of calls to bad are charged by estimate.}
      - eval_time: 90m
        alertname: TokenweirCallsFailing
        exp_alerts:
          - exp_labels: {severity: warning, model: bad}
            exp_annotations: {summary: 25% of calls to bad fail.}

  - name: the store is down for one replica, whose spool then stays full
    interval: 1m
    input_series:
      - {series: 'tokenweir_store_up{job="tokenweir", instance="1"}', values: 1 0 1 1 0x15 1x20}
      - {series: 'tokenweir_spooled_charges{job="tokenweir", instance="1"}', values: 0x3 7x36}
      - {series: 'tokenweir_store_up{job="tokenweir", instance="2"}', values: 1x40}
      - {series: 'tokenweir_spooled_charges{job="tokenweir", instance="2"}', values: 0x40}
    alert_rule_test:
      - {eval_time: 1m, alertname: TokenweirStoreDown}
      - eval_time: 6m
        alertname: TokenweirStoreDown
        exp_alerts:
          - exp_labels: {severity: critical, job: tokenweir}
            exp_annotations: {summary: "A replica cannot reach the store, so its calls are refused or go unchecked."}
      - {eval_time: 18m, alertname: TokenweirSpoolStuck}
      - {eval_time: 21m, alertname: TokenweirStoreDown}
      - eval_time: 35m
        alertname: TokenweirSpoolStuck
        exp_alerts:
          - exp_labels: {severity: warning, job: tokenweir, instance: "1"}
            exp_annotations: {summary: "1 has 7 charges on disk, though the store is up."}

  - name: a target that stays down alerts once, and one that recovers or serves another replica does not
    interval: 1m
    input_series:
      - {series: 'tokenweir_upstream_available{upstream="down", model="m", instance="1"}', values: 1 0x24 1x10}
      - {series: 'tokenweir_upstream_available{upstream="down", model="m", instance="2"}', values: 1 0x24 1x10}
      - {series: 'tokenweir_upstream_available{upstream="down", model="m", instance="unused"}', values: 1x35}
      - {series: 'tokenweir_upstream_attempts_total{upstream="down", model="m", outcome="ok"}', values: 9x35}
      - {series: 'tokenweir_upstream_available{upstream="brief", model="m", instance="1"}', values: 0x9 1 0x9 1x15}
      - {series: 'tokenweir_upstream_available{upstream="serving", model="m", instance="idle"}', values: 0x35}
      - {series: 'tokenweir_upstream_attempts_total{upstream="serving", model="m", outcome="ok"}', values: 0+1x35}
    alert_rule_test:
      - {eval_time: 15m, alertname: TokenweirTargetDown}
      - eval_time: 20m
        alertname: TokenweirTargetDown
        exp_alerts:
          - exp_labels: {severity: warning, upstream: down, model: m}
            exp_annotations: {summary: Upstream down has served no call for m since it failed.}
      - {eval_time: 30m, alertname: TokenweirTargetDown}

  - name: the proxy is down when its last replica fails or disappears
    interval: 1m
    input_series:
      - {series: 'up{job="tokenweir", instance="1"}', values: 0x20 stale}
      - {series: 'up{job="tokenweir", instance="2"}', values: 1x10 0x9 stale}
      - {series: 'tokenweir_store_up{job="tokenweir", instance="2"}', values: 1x10 stale}
    alert_rule_test:
      - {eval_time: 10m, alertname: TokenweirDown}
      - eval_time: 15m
        alertname: TokenweirDown
        exp_alerts:
          - exp_labels: {severity: critical, job: tokenweir}
            exp_annotations: {summary: Prometheus reaches no replica.}
      - eval_time: 30m
        alertname: TokenweirDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: Prometheus reaches no replica.}

  - name: one unpriced call alerts for an hour
    interval: 1m
    input_series:
      - {series: 'tokenweir_unpriced_requests_total{team="a", model="new"}', values: 0x4 1x80}
      - {series: 'tokenweir_unpriced_requests_total{team="a", model="priced since"}', values: 7x85}
    alert_rule_test:
      - eval_time: 15m
        alertname: TokenweirUnpricedCalls
        exp_alerts:
          - exp_labels: {severity: warning, model: new}
            exp_annotations:
              summary: Calls to new have no price, so no report or dollar budget counts their cost.
      - {eval_time: 70m, alertname: TokenweirUnpricedCalls}

  - name: refreshes and batch checks alert when they keep failing, and not when they fail once
    interval: 5m
    input_series:
      - {series: 'tokenweir_price_refresh_failures_total{job="failing"}', values: 0+1x16 16x8}
      - {series: 'tokenweir_price_refresh_failures_total{job="once"}', values: 0x12 1x12}
      - {series: 'tokenweir_batch_checks_total{upstream="failing", outcome="failed"}', values: 0+1x16 16x8}
      - {series: 'tokenweir_batch_checks_total{upstream="slow", outcome="failed"}', values: 0x12 1x12}
      - {series: 'tokenweir_batch_checks_total{upstream="slow", outcome="running"}', values: 0+1x24}
    alert_rule_test:
      - {eval_time: 55m, alertname: TokenweirPriceRefreshFailing}
      - eval_time: 70m
        alertname: TokenweirPriceRefreshFailing
        exp_alerts:
          - exp_labels: {severity: warning, job: failing}
            exp_annotations:
              summary: The price list has failed to refresh for an hour, so calls are charged at older prices.
      - eval_time: 70m
        alertname: TokenweirBatchChecksFailing
        exp_alerts:
          - exp_labels: {severity: warning, upstream: failing}
            exp_annotations: {summary: "A batch at failing cannot be checked, so it cannot be charged."}
      - {eval_time: 110m, alertname: TokenweirPriceRefreshFailing}
      - {eval_time: 110m, alertname: TokenweirBatchChecksFailing}

  - name: the history alerts when it stays down or loses records, and not for a restart
    interval: 1m
    input_series:
      - {series: 'tokenweir_history_up{job="down", instance="1"}', values: 1 0x19 1x20}
      - {series: 'tokenweir_history_up{job="down", instance="2"}', values: 1x40}
      - {series: 'tokenweir_history_lost_records_total{job="down", instance="1"}', values: 0x15 30x25}
      - {series: 'tokenweir_history_up{job="restarted", instance="1"}', values: 1x7 0x2 1x30}
      - {series: 'tokenweir_history_lost_records_total{job="restarted", instance="1"}', values: 0x40}
    alert_rule_test:
      - eval_time: 10m
        alertname: TokenweirHistoryDown
        exp_alerts:
          - exp_labels: {severity: warning, job: down}
            exp_annotations: {summary: "A replica cannot write the history, so its records wait in memory."}
      - {eval_time: 10m, alertname: TokenweirHistoryLosingRecords}
      - eval_time: 20m
        alertname: TokenweirHistoryLosingRecords
        exp_alerts:
          - exp_labels: {severity: warning, job: down}
            exp_annotations: {summary: The history lost about 30 records in 15 minutes.}
      - {eval_time: 35m, alertname: TokenweirHistoryDown}
      - {eval_time: 35m, alertname: TokenweirHistoryLosingRecords}

  - name: a webhook or an issuer alerts once if it stays down
    interval: 1m
    input_series:
      - {series: 'tokenweir_warnings_waiting{webhook="slack", instance="1"}', values: 2x20 0x10}
      - {series: 'tokenweir_warnings_waiting{webhook="slack", instance="2"}', values: 2x20 0x10}
      - {series: 'tokenweir_warnings_waiting{webhook="retried", instance="1"}', values: 0x14 1x5 0x10}
      - {series: 'tokenweir_sign_in_issuer_up{job="down", instance="1"}', values: 0x20 1x10}
      - {series: 'tokenweir_sign_in_issuer_up{job="down", instance="2"}', values: 1x30}
      - {series: 'tokenweir_sign_in_issuer_up{job="one fetch failed", instance="1"}', values: 1x14 0x5 1x10}
    alert_rule_test:
      - eval_time: 18m
        alertname: TokenweirWarningsUndelivered
        exp_alerts:
          - exp_labels: {severity: warning, webhook: slack}
            exp_annotations: {summary: 2 warnings about budgets wait for the webhook slack.}
      - eval_time: 18m
        alertname: TokenweirIssuerDown
        exp_alerts:
          - exp_labels: {severity: warning, job: down}
            exp_annotations: {summary: A replica cannot fetch the keys that sign-in tokens are checked with.}
      - {eval_time: 25m, alertname: TokenweirWarningsUndelivered}
      - {eval_time: 25m, alertname: TokenweirIssuerDown}
