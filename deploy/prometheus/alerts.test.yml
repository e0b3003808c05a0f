# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: every target is down
    interval: 1m
    input_series:
      - series: up{job="fusion-worker", instance="a"}
        values: 1x5 0x10
      - series: up{job="fusion-worker", instance="b"}
        values: 1x8 0x10
    alert_rule_test:
      - {eval_time: 10m, alertname: FusionNoWorkers, exp_alerts: []}
      - eval_time: 12m
        alertname: FusionNoWorkers
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No worker is fusing probes
              runbook: docs/runbook.md#fusionnoworkers

  - name: workers are up, but own nothing
    interval: 1m
    input_series:
      - series: up{job="fusion-worker", instance="a"}
        values: 1x20
      - series: fusion_homes{job="fusion-worker", instance="a"}
        values: 12x5 0x10
    alert_rule_test:
      - {eval_time: 7m, alertname: FusionNoWorkers, exp_alerts: []}
      - eval_time: 9m
        alertname: FusionNoWorkers
        exp_alerts:
          - exp_labels: {severity: critical, job: fusion-worker}
            exp_annotations:
              summary: No worker is fusing probes
              runbook: docs/runbook.md#fusionnoworkers

  - name: one of two is down
    interval: 1m
    input_series:
      - series: up{job="fusion-worker", instance="a"}
        values: 1x5 0x10
      - series: up{job="fusion-worker", instance="b"}
        values: 1x20
    alert_rule_test:
      - {eval_time: 9m, alertname: FusionWorkerDown, exp_alerts: []}
      - eval_time: 12m
        alertname: FusionWorkerDown
        exp_alerts:
          - exp_labels: {severity: warning, job: fusion-worker, instance: a}
            exp_annotations:
              summary: Worker a does not answer
              runbook: docs/runbook.md#fusionworkerdown

  - name: not ready for long; a rebalance is not
    interval: 1m
    input_series:
      - series: fusion_ready{job="fusion-worker", instance="a"}
        values: 1x5 0x10
      - series: fusion_ready{job="fusion-worker", instance="b"}
        values: 1x7 0 1x10
    alert_rule_test:
      - {eval_time: 8m, alertname: FusionWorkerStuck, exp_alerts: []}
      - eval_time: 10m
        alertname: FusionWorkerStuck
        exp_alerts:
          - exp_labels: {severity: critical, job: fusion-worker, instance: a}
            exp_annotations:
              summary: Worker a is running, but gets no work done
              runbook: docs/runbook.md#fusionworkerstuck

  - name: lag and no commits; an idle worker has neither
    interval: 1m
    input_series:
      - series: fusion_lag_records{job="fusion-worker", instance="a"}
        values: 50x20
      - series: fusion_transactions_total{job="fusion-worker", instance="a"}
        values: 0+60x5 300x15
      - series: fusion_lag_records{job="fusion-worker", instance="b"}
        values: 0x20
      - series: fusion_transactions_total{job="fusion-worker", instance="b"}
        values: 7x20
    alert_rule_test:
      - {eval_time: 8m, alertname: FusionWorkerStuck, exp_alerts: []}
      - eval_time: 12m
        alertname: FusionWorkerStuck
        exp_alerts:
          - exp_labels: {severity: critical, job: fusion-worker, instance: a}
            exp_annotations:
              summary: Worker a is running, but gets no work done
              runbook: docs/runbook.md#fusionworkerstuck

  - name: three restarts; one is not
    interval: 1m
    input_series:
      - series: fusion_process_start_time_seconds{job="fusion-worker", instance="a"}
        values: 1 1 2 2 3 3 4 4
      - series: fusion_process_start_time_seconds{job="fusion-worker", instance="b"}
        values: 1 1 2x5
    alert_rule_test:
      - {eval_time: 5m, alertname: FusionWorkerRestarting, exp_alerts: []}
      - eval_time: 7m
        alertname: FusionWorkerRestarting
        exp_alerts:
          - exp_labels: {severity: warning, job: fusion-worker, instance: a}
            exp_annotations:
              summary: Worker a keeps restarting
              runbook: docs/runbook.md#fusionworkerrestarting

  - name: errors go on; a failover is not
    interval: 1m
    input_series:
      - series: fusion_log_errors_total{job="fusion-worker", instance="a"}
        values: 0x10 2+2x10
      - series: fusion_log_errors_total{job="fusion-worker", instance="b"}
        values: 0x10 3x10
    alert_rule_test:
      - {eval_time: 11m, alertname: FusionTransactionsFailing, exp_alerts: []}
      - eval_time: 16m
        alertname: FusionTransactionsFailing
        exp_alerts:
          - exp_labels: {severity: warning, job: fusion-worker, instance: a}
            exp_annotations:
              summary: Worker a keeps having to recover from Kafka errors
              runbook: docs/runbook.md#fusiontransactionsfailing

  - name: lag is judged against the rate
    interval: 1m
    input_series:
      - series: fusion_lag_records{job="fusion-worker", instance="a"}
        values: 5000x10 20000x10
      - series: fusion_rankings_total{job="fusion-worker", instance="a", matcher="face"}
        values: 0+60000x25
    alert_rule_test:
      - {eval_time: 10m, alertname: FusionLagHigh, exp_alerts: []}
      - {eval_time: 15m, alertname: FusionLagHigh, exp_alerts: []}
      - eval_time: 17m
        alertname: FusionLagHigh
        exp_alerts:
          - exp_labels: {severity: warning, job: fusion-worker}
            exp_annotations:
              summary: The workers are more than ten seconds of input behind
              runbook: docs/runbook.md#fusionlaghigh

  - name: results turn slow
    interval: 1m
    input_series:
      - series: fusion_latency_seconds_bucket{job="fusion-worker", instance="a", le="0.1"}
        values: 0+100x15 1500x20
      - series: fusion_latency_seconds_bucket{job="fusion-worker", instance="a", le="5.0"}
        values: 0+100x35
      - series: fusion_latency_seconds_bucket{job="fusion-worker", instance="a", le="+Inf"}
        values: 0+100x35
    alert_rule_test:
      - {eval_time: 15m, alertname: FusionLatencyHigh, exp_alerts: []}
      - {eval_time: 24m, alertname: FusionLatencyHigh, exp_alerts: []}
      - eval_time: 30m
        alertname: FusionLatencyHigh
        exp_alerts:
          - exp_labels: {severity: warning, job: fusion-worker}
            exp_annotations:
              summary: A tenth of results come more than a second after their last ranking
              runbook: docs/runbook.md#fusionlatencyhigh

  - name: a loss before the worker's first scrape
    interval: 1m
    input_series:
      - series: fusion_lost_to_retention_total{job="fusion-worker", instance="a", what="position"}
        values: _x5 1x80
      - series: fusion_lost_to_retention_total{job="fusion-worker", instance="a", what="ranking"}
        values: 0x85
    alert_rule_test:
      - {eval_time: 3m, alertname: FusionLostToRetention, exp_alerts: []}
      - eval_time: 6m
        alertname: FusionLostToRetention
        exp_alerts:
          - exp_labels: {severity: critical, job: fusion-worker, what: position}
            exp_annotations:
              summary: Kafka deleted what a worker still needed (position)
              runbook: docs/runbook.md#fusionlosttoretention
      - {eval_time: 75m, alertname: FusionLostToRetention, exp_alerts: []}

  - name: a limit, and calm again
    interval: 1m
    input_series:
      - series: fusion_limit_events_total{job="fusion-worker", instance="a", limit="open_bytes"}
        values: 0x20 9x30
      - series: fusion_limit_events_total{job="fusion-worker", instance="a", limit="forward_wait"}
        values: 0x50
    alert_rule_test:
      - {eval_time: 20m, alertname: FusionLimitReached, exp_alerts: []}
      - eval_time: 22m
        alertname: FusionLimitReached
        exp_alerts:
          - exp_labels: {severity: warning, job: fusion-worker, limit: open_bytes}
            exp_annotations:
              summary: Workers reached the open_bytes limit
              runbook: docs/runbook.md#fusionlimitreached
      - {eval_time: 40m, alertname: FusionLimitReached, exp_alerts: []}

  - name: one dead letter
    interval: 1m
    input_series:
      - series: fusion_dead_letters_total{job="fusion-worker", instance="a", kind="malformed"}
        values: 0x20 1x30
      - series: fusion_dead_letters_total{job="fusion-worker", instance="a", kind="conflict"}
        values: 0x50
    alert_rule_test:
      - {eval_time: 20m, alertname: FusionDeadLetters, exp_alerts: []}
      - eval_time: 22m
        alertname: FusionDeadLetters
        exp_alerts:
          - exp_labels: {severity: warning, job: fusion-worker, kind: malformed}
            exp_annotations:
              summary: Messages were refused as malformed
              runbook: docs/runbook.md#fusiondeadletters
      - {eval_time: 40m, alertname: FusionDeadLetters, exp_alerts: []}

  - name: one fallback
    interval: 1m
    input_series:
      - series: fusion_fallbacks_total{job="fusion-worker", instance="a"}
        values: 0x20 1x30
    alert_rule_test:
      - {eval_time: 20m, alertname: FusionFallbacks, exp_alerts: []}
      - eval_time: 22m
        alertname: FusionFallbacks
        exp_alerts:
          - exp_labels: {severity: warning, job: fusion-worker}
            exp_annotations:
              summary: The strategy failed on some probes, and the default stood in
              runbook: docs/runbook.md#fusionfallbacks
      - {eval_time: 40m, alertname: FusionFallbacks, exp_alerts: []}

  - name: one truncated result
    interval: 1m
    input_series:
      - series: fusion_results_truncated_total{job="fusion-worker", instance="a"}
        values: 0x20 1x30
    alert_rule_test:
      - {eval_time: 20m, alertname: FusionResultsTruncated, exp_alerts: []}
      - eval_time: 22m
        alertname: FusionResultsTruncated
        exp_alerts:
          - exp_labels: {severity: warning, job: fusion-worker}
            exp_annotations:
              summary: Results were cut short to fit their topic
              runbook: docs/runbook.md#fusionresultstruncated
      - {eval_time: 40m, alertname: FusionResultsTruncated, exp_alerts: []}

  - name: it lasts until the files are mended
    interval: 1m
    input_series:
      - series: fusion_reload_refused{job="fusion-worker", instance="a"}
        values: 0x5 1x100 0x5
    alert_rule_test:
      - {eval_time: 5m, alertname: FusionReloadRefused, exp_alerts: []}
      - eval_time: 100m
        alertname: FusionReloadRefused
        exp_alerts:
          - exp_labels: {severity: warning, job: fusion-worker}
            exp_annotations:
              summary: A change of settings or model was refused, and a restart may fail on it
              runbook: docs/runbook.md#fusionreloadrefused
      - {eval_time: 109m, alertname: FusionReloadRefused, exp_alerts: []}

  - name: one worker missed a swap
    interval: 1m
    input_series:
      - series: fusion_strategy_info{job="fusion-worker", instance="a", model="old"}
        values: 1x30
      - series: fusion_strategy_info{job="fusion-worker", instance="b", model="old"}
        values: 1x4 stale
      - series: fusion_strategy_info{job="fusion-worker", instance="b", model="new"}
        values: _x5 1x25
    alert_rule_test:
      - {eval_time: 4m, alertname: FusionModelsDiffer, exp_alerts: []}
      - {eval_time: 13m, alertname: FusionModelsDiffer, exp_alerts: []}
      - eval_time: 17m
        alertname: FusionModelsDiffer
        exp_alerts:
          - exp_labels: {severity: warning, job: fusion-worker}
            exp_annotations:
              summary: Workers are fusing with different models
              runbook: docs/runbook.md#fusionmodelsdiffer

  - name: a shadow falls behind
    interval: 1m
    input_series:
      - series: fusion_shadow_probes_total{job="fusion-worker", instance="a", shadow="next", outcome="agreed"}
        values: 0+100x40
      - series: fusion_shadow_probes_total{job="fusion-worker", instance="a", shadow="next", outcome="dropped"}
        values: 0x10 100+100x30
    alert_rule_test:
      - {eval_time: 10m, alertname: FusionShadowFailing, exp_alerts: []}
      - {eval_time: 24m, alertname: FusionShadowFailing, exp_alerts: []}
      - eval_time: 30m
        alertname: FusionShadowFailing
        exp_alerts:
          - exp_labels: {severity: info, job: fusion-worker, shadow: next}
            exp_annotations:
              summary: Shadow next misses more than a tenth of probes
              runbook: docs/runbook.md#fusionshadowfailing

  - name: input stops
    interval: 1m
    input_series:
      - series: fusion_rankings_total{job="fusion-worker", instance="a", matcher="face"}
        values: 0+100x10 1000x40
    alert_rule_test:
      - {eval_time: 35m, alertname: FusionNoRankings, exp_alerts: []}
      - eval_time: 42m
        alertname: FusionNoRankings
        exp_alerts:
          - exp_labels: {severity: warning, job: fusion-worker}
            exp_annotations:
              summary: No matcher has sent a valid ranking for half an hour
              runbook: docs/runbook.md#fusionnorankings

  - name: a matcher falls silent; skipping is no outage
    interval: 1m
    input_series:
      - series: fusion_matcher_reports_total{job="fusion-worker", instance="a", matcher="face", status="ok"}
        values: 0+100x10 1000x10
      - series: fusion_matcher_reports_total{job="fusion-worker", instance="a", matcher="face", status="timed_out"}
        values: 0x10 100+100x10
      - series: fusion_matcher_reports_total{job="fusion-worker", instance="a", matcher="finger", status="ok"}
        values: 0+10x20
      - series: fusion_matcher_reports_total{job="fusion-worker", instance="a", matcher="finger", status="failed"}
        values: 0+1x20
      - series: fusion_matcher_reports_total{job="fusion-worker", instance="a", matcher="finger", status="skipped"}
        values: 0+90x20
    alert_rule_test:
      - {eval_time: 10m, alertname: FusionMatcherOutage, exp_alerts: []}
      - eval_time: 14m
        alertname: FusionMatcherOutage
        exp_alerts:
          - exp_labels: {severity: critical, job: fusion-worker, matcher: face}
            exp_annotations:
              summary: Matcher face fails or misses most probes
              runbook: docs/runbook.md#fusionmatcheroutage

  - name: a tenth fails; a hundredth is normal
    interval: 1m
    input_series:
      - series: fusion_matcher_reports_total{job="fusion-worker", instance="a", matcher="face", status="ok"}
        values: 0+90x30
      - series: fusion_matcher_reports_total{job="fusion-worker", instance="a", matcher="face", status="failed"}
        values: 0+10x30
      - series: fusion_matcher_reports_total{job="fusion-worker", instance="a", matcher="finger", status="ok"}
        values: 0+99x30
      - series: fusion_matcher_reports_total{job="fusion-worker", instance="a", matcher="finger", status="failed"}
        values: 0+1x30
    alert_rule_test:
      - {eval_time: 10m, alertname: FusionMatcherDegraded, exp_alerts: []}
      - eval_time: 20m
        alertname: FusionMatcherDegraded
        exp_alerts:
          - exp_labels: {severity: warning, job: fusion-worker, matcher: face}
            exp_annotations:
              summary: Matcher face fails or misses more than 5% of probes
              runbook: docs/runbook.md#fusionmatcherdegraded

  - name: it holds while the detector moves
    interval: 1m
    input_series:
      - series: fusion_drift_alarm{job="fusion-worker", instance="a", matcher_a="face", matcher_b="finger", direction="up"}
        values: 0x4 1x4 stale
      - series: fusion_drift_alarm{job="fusion-worker", instance="b", matcher_a="face", matcher_b="finger", direction="up"}
        values: _x11 1x3 0x9
      - series: fusion_drift_alarm{job="fusion-worker", instance="a", matcher_a="face", matcher_b="finger", direction="down"}
        values: 0x9 stale
    alert_rule_test:
      - {eval_time: 4m, alertname: FusionDrift, exp_alerts: []}
      - eval_time: 10m
        alertname: FusionDrift
        exp_alerts:
          - exp_labels: {severity: warning, job: fusion-worker, matcher_a: face, matcher_b: finger, direction: up}
            exp_annotations:
              summary: The dependence of face and finger has gone up
              runbook: docs/runbook.md#fusiondrift
      - {eval_time: 20m, alertname: FusionDrift, exp_alerts: []}

  - name: a stale baseline; an active one is not
    interval: 1m
    input_series:
      - series: fusion_drift_baseline_status{job="fusion-worker", instance="a", matcher_a="face", matcher_b="finger", status="stale"}
        values: 0x20 1x30
      - series: fusion_drift_baseline_status{job="fusion-worker", instance="a", matcher_a="face", matcher_b="finger", status="active"}
        values: 1x20 0x30
    alert_rule_test:
      - {eval_time: 19m, alertname: FusionDriftBaselineStale, exp_alerts: []}
      - {eval_time: 30m, alertname: FusionDriftBaselineStale, exp_alerts: []}
      - eval_time: 38m
        alertname: FusionDriftBaselineStale
        exp_alerts:
          - exp_labels: {severity: warning, job: fusion-worker, matcher_a: face, matcher_b: finger}
            exp_annotations:
              summary: Drift of face and finger is not watched, as their baseline is stale
              runbook: docs/runbook.md#fusiondriftbaselinestale

  - name: the monitor fails once
    interval: 1m
    input_series:
      - series: fusion_monitor_faults_total{job="fusion-worker", instance="a"}
        values: 0x5 1x60
    alert_rule_test:
      - {eval_time: 4m, alertname: FusionMonitorFailing, exp_alerts: []}
      - eval_time: 60m
        alertname: FusionMonitorFailing
        exp_alerts:
          - exp_labels: {severity: warning, job: fusion-worker, instance: a}
            exp_annotations:
              summary: The monitor has failed in worker a, so drift may go unseen
              runbook: docs/runbook.md#fusionmonitorfailing

  - name: a new version
    interval: 1m
    input_series:
      - series: fusion_matcher_version_changed{job="fusion-worker", instance="a", matcher="face"}
        values: 0x5 1x20
      - series: fusion_matcher_version_changed{job="fusion-worker", instance="a", matcher="finger"}
        values: 0x25
    alert_rule_test:
      - {eval_time: 8m, alertname: FusionMatcherVersionChanged, exp_alerts: []}
      - eval_time: 13m
        alertname: FusionMatcherVersionChanged
        exp_alerts:
          - exp_labels: {severity: info, job: fusion-worker, matcher: face}
            exp_annotations:
              summary: Matcher face is not the version that the baseline saw
              runbook: docs/runbook.md#fusionmatcherversionchanged
