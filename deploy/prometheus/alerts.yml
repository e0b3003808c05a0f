# The rules watch the job named fusion-worker. For another name, replace it throughout.
groups:
  - name: fusion-worker.fleet
    rules:
      - alert: FusionNoWorkers
        expr: |
          absent(up{job="fusion-worker"} == 1)
          or sum by (job) (fusion_homes{job="fusion-worker"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker is fusing probes
          runbook: docs/runbook.md#fusionnoworkers

      - alert: FusionWorkerDown
        expr: up{job="fusion-worker"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Worker {{ $labels.instance }} does not answer
          runbook: docs/runbook.md#fusionworkerdown

      - alert: FusionWorkerStuck
        expr: |
          fusion_ready{job="fusion-worker"} == 0
          or (
            fusion_lag_records{job="fusion-worker"} > 0
            and rate(fusion_transactions_total{job="fusion-worker"}[2m]) == 0
          )
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Worker {{ $labels.instance }} is running, but gets no work done
          runbook: docs/runbook.md#fusionworkerstuck

      - alert: FusionWorkerRestarting
        expr: changes(fusion_process_start_time_seconds{job="fusion-worker"}[15m]) > 2
        labels: {severity: warning}
        annotations:
          summary: Worker {{ $labels.instance }} keeps restarting
          runbook: docs/runbook.md#fusionworkerrestarting

      - alert: FusionTransactionsFailing
        expr: increase(fusion_log_errors_total{job="fusion-worker"}[10m]) > 5
        labels: {severity: warning}
        annotations:
          summary: Worker {{ $labels.instance }} keeps having to recover from Kafka errors
          runbook: docs/runbook.md#fusiontransactionsfailing

      - alert: FusionLagHigh
        expr: |
          sum by (job) (fusion_lag_records{job="fusion-worker"})
          > 1000 + 10 * sum by (job) (rate(fusion_rankings_total{job="fusion-worker"}[2m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The workers are more than ten seconds of input behind
          runbook: docs/runbook.md#fusionlaghigh

      - alert: FusionLatencyHigh
        expr: histogram_quantile(0.9, sum by (job, le) (rate(fusion_latency_seconds_bucket{job="fusion-worker"}[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A tenth of results come more than a second after their last ranking
          runbook: docs/runbook.md#fusionlatencyhigh

  - name: fusion-worker.results
    rules:
      # `increase` misses what a worker counted before its first scrape, so a new series counts in full.
      - alert: FusionLostToRetention
        expr: |
          sum by (job, what) (
            (fusion_lost_to_retention_total{job="fusion-worker"} unless fusion_lost_to_retention_total{job="fusion-worker"} offset 1h)
            or increase(fusion_lost_to_retention_total{job="fusion-worker"}[1h])
          ) > 0
        labels: {severity: critical}
        annotations:
          summary: Kafka deleted what a worker still needed ({{ $labels.what }})
          runbook: docs/runbook.md#fusionlosttoretention

      - alert: FusionLimitReached
        expr: |
          sum by (job, limit) (
            (fusion_limit_events_total{job="fusion-worker"} unless fusion_limit_events_total{job="fusion-worker"} offset 15m)
            or increase(fusion_limit_events_total{job="fusion-worker"}[15m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: Workers reached the {{ $labels.limit }} limit
          runbook: docs/runbook.md#fusionlimitreached

      - alert: FusionDeadLetters
        expr: |
          sum by (job, kind) (
            (fusion_dead_letters_total{job="fusion-worker"} unless fusion_dead_letters_total{job="fusion-worker"} offset 15m)
            or increase(fusion_dead_letters_total{job="fusion-worker"}[15m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: Messages were refused as {{ $labels.kind }}
          runbook: docs/runbook.md#fusiondeadletters

      - alert: FusionFallbacks
        expr: |
          sum by (job) (
            (fusion_fallbacks_total{job="fusion-worker"} unless fusion_fallbacks_total{job="fusion-worker"} offset 15m)
            or increase(fusion_fallbacks_total{job="fusion-worker"}[15m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: The strategy failed on some probes, and the default stood in
          runbook: docs/runbook.md#fusionfallbacks

      - alert: FusionResultsTruncated
        expr: |
          sum by (job) (
            (fusion_results_truncated_total{job="fusion-worker"} unless fusion_results_truncated_total{job="fusion-worker"} offset 15m)
            or increase(fusion_results_truncated_total{job="fusion-worker"}[15m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: Results were cut short to fit their topic
          runbook: docs/runbook.md#fusionresultstruncated

      - alert: FusionReloadRefused
        expr: max by (job) (fusion_reload_refused{job="fusion-worker"}) == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A change of settings or model was refused, and a restart may fail on it
          runbook: docs/runbook.md#fusionreloadrefused

      - alert: FusionModelsDiffer
        expr: count by (job) (count by (job, model) (fusion_strategy_info{job="fusion-worker"})) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Workers are fusing with different models
          runbook: docs/runbook.md#fusionmodelsdiffer

      - alert: FusionShadowFailing
        expr: |
          sum by (job, shadow) (rate(fusion_shadow_probes_total{job="fusion-worker", outcome=~"failed|dropped"}[5m]))
          / sum by (job, shadow) (rate(fusion_shadow_probes_total{job="fusion-worker"}[5m])) > 0.1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: Shadow {{ $labels.shadow }} misses more than a tenth of probes
          runbook: docs/runbook.md#fusionshadowfailing

  - name: fusion-worker.matchers
    rules:
      - alert: FusionNoRankings
        expr: sum by (job) (rate(fusion_rankings_total{job="fusion-worker"}[10m])) == 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: No matcher has sent a valid ranking for half an hour
          runbook: docs/runbook.md#fusionnorankings

      - alert: FusionMatcherOutage
        expr: |
          sum by (job, matcher) (rate(fusion_matcher_reports_total{job="fusion-worker", status=~"failed|timed_out"}[2m]))
          / sum by (job, matcher) (rate(fusion_matcher_reports_total{job="fusion-worker", status!="skipped"}[2m])) > 0.5
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Matcher {{ $labels.matcher }} fails or misses most probes
          runbook: docs/runbook.md#fusionmatcheroutage

      - alert: FusionMatcherDegraded
        expr: |
          sum by (job, matcher) (rate(fusion_matcher_reports_total{job="fusion-worker", status=~"failed|timed_out"}[15m]))
          / sum by (job, matcher) (rate(fusion_matcher_reports_total{job="fusion-worker", status!="skipped"}[15m])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Matcher {{ $labels.matcher }} fails or misses more than 5% of probes
          runbook: docs/runbook.md#fusionmatcherdegraded

      # The gauges are absent while the detector moves to another worker. `max_over_time` bridges that.
      - alert: FusionDrift
        expr: max by (job, matcher_a, matcher_b, direction) (max_over_time(fusion_drift_alarm{job="fusion-worker"}[2m])) == 1
        labels: {severity: warning}
        annotations:
          summary: The dependence of {{ $labels.matcher_a }} and {{ $labels.matcher_b }} has gone {{ $labels.direction }}
          runbook: docs/runbook.md#fusiondrift

      - alert: FusionDriftBaselineStale
        expr: max by (job, matcher_a, matcher_b) (max_over_time(fusion_drift_baseline_status{job="fusion-worker", status="stale"}[2m])) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Drift of {{ $labels.matcher_a }} and {{ $labels.matcher_b }} is not watched, as their baseline is stale
          runbook: docs/runbook.md#fusiondriftbaselinestale

      - alert: FusionMonitorFailing
        expr: fusion_monitor_faults_total{job="fusion-worker"} > 0
        labels: {severity: warning}
        annotations:
          summary: The monitor has failed in worker {{ $labels.instance }}, so drift may go unseen
          runbook: docs/runbook.md#fusionmonitorfailing

      - alert: FusionMatcherVersionChanged
        expr: max by (job, matcher) (max_over_time(fusion_matcher_version_changed{job="fusion-worker"}[2m])) == 1
        for: 5m
        labels: {severity: info}
        annotations:
          summary: Matcher {{ $labels.matcher }} is not the version that the baseline saw
          runbook: docs/runbook.md#fusionmatcherversionchanged
