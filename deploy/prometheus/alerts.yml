# One job is one deployment. It must be named riskline, or NAMESPACE/riskline.
# Each alert has a runbook entry in docs/monitoring.md.
groups:
  - name: riskline-service
    rules:
      # A stream counts by its messages; its own end says nothing about health.
      - record: job_code:riskline_requests:rate5m
        expr: |
          sum by (job, code) (
            rate(riskline_calls_total{method!~"ScoreStream|WatchEvents|ServerReflectionInfo"}[5m])
            or rate(riskline_stream_messages_total[5m])
          )

      - alert: RisklineDown
        expr: |
          sum by (job) (riskline_ready_workers or 0 * up{job=~"(.*/)?riskline"}) == 0
          or absent(up{job=~"(.*/)?riskline"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No replica is ready, so nothing is scored.
          runbook: docs/monitoring.md#risklinedown

      - alert: RisklineReplicaDown
        expr: sum by (job, instance) (riskline_ready_workers or 0 * up{job=~"(.*/)?riskline"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not ready or cannot be scraped."
          runbook: docs/monitoring.md#risklinereplicadown

      - alert: RisklineRestarting
        expr: max by (job, instance) (changes(riskline_process_start_time_seconds[30m])) >= 3
        labels: {severity: warning}
        annotations:
          summary: "Workers on {{ $labels.instance }} restarted {{ $value }} times in 30 minutes."
          runbook: docs/monitoring.md#risklinerestarting

      - alert: RisklineStoreUnreadable
        expr: max by (job) (riskline_store_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No replica can read the queue in time, so the backlog and audit alerts are blind.
          runbook: docs/monitoring.md#risklinestoreunreadable

      - alert: RisklineErrors
        expr: |
          sum by (job) (job_code:riskline_requests:rate5m{code=~"INTERNAL|UNAVAILABLE|DEADLINE_EXCEEDED"})
          / sum by (job) (job_code:riskline_requests:rate5m) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests fail."
          runbook: docs/monitoring.md#risklineerrors

      - alert: RisklineShedding
        expr: |
          sum by (job) (job_code:riskline_requests:rate5m{code="RESOURCE_EXHAUSTED"})
          / sum by (job) (job_code:riskline_requests:rate5m) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests are refused as overload."
          runbook: docs/monitoring.md#risklineshedding

      # The two waits cover stream messages too, which have no time of their own.
      - alert: RisklineSlow
        expr: |
          histogram_quantile(0.99, sum by (job, stage, le) (
            label_replace(rate(riskline_call_seconds_bucket{method=~"Score|ScoreTransfers"}[5m]), "stage", "call", "", "")
            or label_replace(rate(riskline_queue_seconds_bucket[5m]), "stage", "queue", "", "")
            or label_replace(rate(riskline_store_seconds_bucket[5m]), "stage", "store", "", "")
          )) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The p99 {{ $labels.stage }} time is {{ $value | humanizeDuration }}."
          runbook: docs/monitoring.md#risklineslow

      # expected_device is a label of the scrape target, so the service's settings cannot undo it.
      - alert: RisklineOnCpu
        expr: max by (job, instance, model) (riskline_model_info{expected_device="cuda", device!="cuda"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs {{ $labels.model }} on its CPU, and should use a GPU."
          runbook: docs/monitoring.md#risklineoncpu

      - alert: RisklineWebhookBehind
        expr: max by (job, endpoint) (riskline_webhook_backlog_age_seconds) > 900
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "An event has waited {{ $value | humanizeDuration }} for endpoint {{ $labels.endpoint }}."
          runbook: docs/monitoring.md#risklinewebhookbehind

      - alert: RisklineWebhookPaused
        expr: max by (job, endpoint) (riskline_webhook_paused) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Endpoint {{ $labels.endpoint }} answered 410, and is sent nothing."
          runbook: docs/monitoring.md#risklinewebhookpaused

      - alert: RisklineWebhookStranded
        expr: max by (job, endpoint) (riskline_webhook_stranded) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Endpoint {{ $labels.endpoint }} is owed events, and no service has it."
          runbook: docs/monitoring.md#risklinewebhookstranded

  - name: riskline-model-and-queue
    rules:
      # An old list of allowed addresses or services lets nothing new through.
      - alert: RisklineListStale
        expr: max by (job, list) (riskline_list_age_seconds{kind="deny"}) > 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Deny list {{ $labels.list }} was last imported {{ $value | humanizeDuration }} ago."
          runbook: docs/monitoring.md#risklineliststale

      # A failed download is tried again after 10 minutes, so one failure stays quiet.
      - alert: RisklineListDownloadFailing
        expr: max by (job, list) (riskline_list_download_failing) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "List {{ $labels.list }} keeps its old entries, as its download fails."
          runbook: docs/monitoring.md#risklinelistdownloadfailing

      # Every replica reports the same queue, hence max and never sum. Age alone would not do:
      # --case-due-hours sets the limit, and audit cases may wait longer.
      - alert: RisklineBacklogOld
        expr: |
          max by (job, model) (riskline_oldest_open_case_age_seconds)
          and max by (job, model) (riskline_overdue_cases) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            Cases of {{ $labels.model }} are overdue; the oldest open one has waited
            {{ $value | humanizeDuration }}.
          runbook: docs/monitoring.md#risklinebacklogold

      # The mean keeps one quiet moment from restarting the wait.
      - alert: RisklineDrift
        expr: max by (job, model, signal) (avg_over_time(riskline_drift[10m])) > 0.2
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: >-
            Traffic to {{ $labels.model }} is {{ $value | printf "%.2f" }} from its reference in
            {{ $labels.signal }}.
          runbook: docs/monitoring.md#risklinedrift

      - alert: RisklineReviewRate
        expr: |
          sum by (job, model) (increase(riskline_decisions_total{route="REVIEW"}[1h]))
          / (sum by (job, model) (increase(riskline_decisions_total[1h])) >= 500)
          > 2 * max by (job, model) (riskline_reference_review_rate)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.model }} sends {{ $value | humanizePercentage }} to review, over twice its
            validation rate.
          runbook: docs/monitoring.md#risklinereviewrate

      # Only once the budget comes to 20 deposits, so that chance does not count.
      - alert: RisklineHoldShare
        expr: |
          (
            sum by (job, model, chain) (increase(riskline_model_held_total[6h]))
            / sum by (job, model, chain) (increase(riskline_model_judged_total[6h]))
            > 2 * max by (job, model, chain) (riskline_hold_budget)
            or
            sum by (job, model, chain) (increase(riskline_model_held_total[6h]))
            / sum by (job, model, chain) (increase(riskline_model_judged_total[6h]))
            < max by (job, model, chain) (riskline_hold_budget) / 4
          )
          and sum by (job, model, chain) (increase(riskline_model_judged_total[6h]))
          * max by (job, model, chain) (riskline_hold_budget) >= 20
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.model }} holds {{ $value | humanizePercentage }} of deposits on chain
            {{ $labels.chain }}, far from its budget.
          runbook: docs/monitoring.md#risklineholdshare

      # The interval's low end, so that a few unlucky verdicts do not count.
      - alert: RisklineAuditErrors
        expr: |
          max by (job, model) (riskline_audit_error_rate_low) > 0.03
          and max by (job, model) (riskline_audit_verdicts) >= 50
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: >-
            Analysts contradict at least {{ $value | humanizePercentage }} of the automatic
            decisions of {{ $labels.model }}.
          runbook: docs/monitoring.md#risklineauditerrors

      - alert: RisklineVersionsDiffer
        expr: count by (job, model) (count by (job, model, version) (riskline_model_info)) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} versions of {{ $labels.model }} are live at once."
          runbook: docs/monitoring.md#risklineversionsdiffer

  - name: riskline-sources
    rules:
      - alert: RisklineSourceFailing
        expr: max by (job, chain, source) (riskline_source_failing) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.source }} of {{ $labels.chain }} is failing."
          runbook: docs/monitoring.md#risklinesourcefailing

      - alert: RisklineBlocksBehind
        expr: max by (job, chain) (riskline_blocks_behind) > 100
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.chain }} is read {{ $value }} blocks late."
          runbook: docs/monitoring.md#risklineblocksbehind

      - alert: RisklineDecisionsWaiting
        expr: max by (job) (riskline_waiting_age_seconds) > 1200
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A decision has waited {{ $value | humanizeDuration }}."
          runbook: docs/monitoring.md#risklinedecisionswaiting

      - alert: RisklineSourceRefuses
        expr: |
          sum by (job, chain, source) (rate(riskline_source_calls_total{result="refused"}[10m]))
          / sum by (job, chain, source) (rate(riskline_source_calls_total[10m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.source }} of {{ $labels.chain }} refuses many calls."
          runbook: docs/monitoring.md#risklinesourcerefuses

      - alert: RisklineNodeDoesNotTrace
        expr: max by (job, chain) (riskline_node_traces) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The node of {{ $labels.chain }} gives no traces."
          runbook: docs/monitoring.md#risklinenodedoesnottrace
