# Prometheus alert rules for Hookstead. docs/monitoring.md has the runbook and the scrape settings.
groups:
  - name: hookstead
    rules:
      - alert: HooksteadDown
        expr: up{job="hookstead"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Hookstead at {{ $labels.instance }} does not answer.
          runbook: docs/monitoring.md#hooksteaddown

      - alert: HooksteadStoreFailing
        expr: sum without (source, outcome) (increase(hookstead_deliveries_total{outcome="failed"}[5m])) > 0
        labels:
          severity: critical
        annotations:
          summary: Verified deliveries get 503 because they cannot be stored.
          runbook: docs/monitoring.md#hooksteadstorefailing

      # A delivery that cannot be stored is also refused as busy, and has the rule above.
      - alert: HooksteadReceiverBusy
        expr: |
          sum without (source, reason) (increase(hookstead_refusals_total{reason="busy"}[5m])) > 0
          unless sum without (source, outcome) (increase(hookstead_deliveries_total{outcome="failed"}[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The receiver keeps turning requests away as busy.
          runbook: docs/monitoring.md#hooksteadreceiverbusy

      - alert: HooksteadSlowToAccept
        expr: histogram_quantile(0.99, rate(hookstead_accept_seconds_bucket[5m])) > 0.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Storing a delivery takes over 0.5 s at p99. At 2 s it gets 503.
          runbook: docs/monitoring.md#hooksteadslowtoaccept

      - alert: HooksteadSignaturesRefused
        expr: |
          sum without (reason) (increase(hookstead_refusals_total{reason="signature"}[10m])) > 0
          unless sum without (outcome) (increase(hookstead_deliveries_total[10m])) > 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: Source {{ $labels.source }} has only refused signatures.
          runbook: docs/monitoring.md#hooksteadsignaturesrefused

      # An import or a first indexing is long by nature.
      - alert: HooksteadOldDueWork
        expr: hookstead_oldest_due_seconds{route!~"sync|index"} > 300 or hookstead_oldest_due_seconds > 7200
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: Work on route {{ $labels.route }} has waited {{ $value | humanizeDuration }}.
          runbook: docs/monitoring.md#hooksteadoldduework

      - alert: HooksteadLongPause
        expr: hookstead_oldest_paused_seconds > 3600
        labels:
          severity: warning
        annotations:
          summary: Paused work on route {{ $labels.route }} has waited {{ $value | humanizeDuration }}.
          runbook: docs/monitoring.md#hooksteadlongpause

      # By the backlog rather than the counter, so that it outlasts a restart and ends when they are cleared.
      - alert: HooksteadDeadLetters
        expr: sum without (state) (hookstead_backlog{state="dead"}) > 0
        labels:
          severity: warning
        annotations:
          summary: "Dead letters on route {{ $labels.route }}: {{ $value }}."
          runbook: docs/monitoring.md#hooksteaddeadletters

      # Retries are at most 5 minutes apart, so a lasting failure shows in every window.
      - alert: HooksteadLastingRetries
        expr: increase(hookstead_retries_total[10m]) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Route {{ $labels.route }} has been retrying for half an hour.
          runbook: docs/monitoring.md#hooksteadlastingretries

      # A failed job is tried again within 10 minutes, so this takes two failures in a row.
      - alert: HooksteadJobFailing
        expr: |
          increase(hookstead_job_failures_total[15m]) > 0
          unless time() - hookstead_job_last_success_timestamp_seconds < 900
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The {{ $labels.job_name }} job keeps failing.
          runbook: docs/monitoring.md#hooksteadjobfailing

      - alert: HooksteadUnrecoveredDeliveries
        expr: hookstead_unrecovered_deliveries > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Deliveries that source {{ $labels.source }} missed and cannot get back: {{ $value }}."
          runbook: docs/monitoring.md#hooksteadunrecovereddeliveries

      - alert: HooksteadDiskLow
        expr: increase(hookstead_removed_early_total[1h]) > 0 or hookstead_disk_free_bytes < 512 * 1024 * 1024
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The data folder's disk is running out.
          runbook: docs/monitoring.md#hooksteaddisklow
