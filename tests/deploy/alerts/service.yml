# Samples are a minute apart. Series that are not in exp_alerts show the rule staying quiet.
rule_files: [../../../deploy/prometheus/alerts.yml]
tests:
  - name: down needs every replica to be unready or gone
    interval: 1m
    input_series:
      - {series: 'up{job="bank/riskline", instance="a"}', values: 1x30}
      - {series: 'riskline_ready_workers{job="bank/riskline", instance="a"}', values: 2x19 0x10}
      - {series: 'up{job="bank/riskline", instance="b"}', values: 1x9 0x20}
      - {series: 'riskline_ready_workers{job="bank/riskline", instance="b"}', values: 2x9 stale}
      - {series: 'up{job="another", instance="c"}', values: 0x30}
    alert_rule_test:
      - {alertname: RisklineReplicaDown, eval_time: 14m}
      - alertname: RisklineReplicaDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: bank/riskline, instance: b}
            exp_annotations:
              summary: b is not ready or cannot be scraped.
              runbook: docs/monitoring.md#risklinereplicadown
      - {alertname: RisklineDown, eval_time: 19m}
      - alertname: RisklineDown
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: critical, job: bank/riskline}
            exp_annotations: &down
              summary: No replica is ready, so nothing is scored.
              runbook: docs/monitoring.md#risklinedown

  - name: down fires when there is nothing left to scrape
    interval: 1m
    input_series:
      - {series: 'up{job="riskline", instance="a"}', values: 1x4 stale}
      - {series: 'riskline_ready_workers{job="riskline", instance="a"}', values: 1x4 stale}
    alert_rule_test:
      - {alertname: RisklineDown, eval_time: 4m}
      - alertname: RisklineDown
        eval_time: 7m
        exp_alerts: [{exp_labels: {severity: critical}, exp_annotations: *down}]

  - name: three restarts count, and only for half an hour
    interval: 1m
    input_series:
      - series: riskline_process_start_time_seconds{job="riskline", instance="a"}
        values: 0x4 300x4 600x4 900x60
    alert_rule_test:
      - {alertname: RisklineRestarting, eval_time: 14m}
      - alertname: RisklineRestarting
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: riskline, instance: a}
            exp_annotations:
              summary: Workers on a restarted 3 times in 30 minutes.
              runbook: docs/monitoring.md#risklinerestarting
      - {alertname: RisklineRestarting, eval_time: 50m}

  - name: one replica that reads the store is enough
    interval: 1m
    input_series:
      - {series: 'riskline_store_up{job="riskline", instance="a"}', values: 0x20}
      - {series: 'riskline_store_up{job="riskline", instance="b"}', values: 1x9 0x10}
    alert_rule_test:
      - {alertname: RisklineStoreUnreadable, eval_time: 9m}
      - alertname: RisklineStoreUnreadable
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: riskline}
            exp_annotations:
              summary: No replica can read the queue in time, so the backlog and audit alerts are blind.
              runbook: docs/monitoring.md#risklinestoreunreadable

  - name: errors and shedding count calls and stream messages, but no caller's mistake or stream's end
    interval: 1m
    input_series:
      - {series: 'riskline_calls_total{job="calls", method="Score", code="OK"}', values: 0+930x20}
      - {series: 'riskline_calls_total{job="calls", method="Score", code="UNAVAILABLE"}', values: 0+20x20}
      - {series: 'riskline_calls_total{job="calls", method="Score", code="RESOURCE_EXHAUSTED"}', values: 0+50x20}
      - {series: 'riskline_stream_messages_total{job="streams", code="OK"}', values: 0+600x20}
      - {series: 'riskline_stream_messages_total{job="streams", code="INTERNAL"}', values: 0+100x20}
      - {series: 'riskline_stream_messages_total{job="streams", code="RESOURCE_EXHAUSTED"}', values: 0+300x20}
      - {series: 'riskline_calls_total{job="well", method="Score", code="OK"}', values: 0+682x20}
      - {series: 'riskline_calls_total{job="well", method="Score", code="INVALID_ARGUMENT"}', values: 0+300x20}
      - {series: 'riskline_calls_total{job="well", method="Score", code="INTERNAL"}', values: 0+9x20}
      - {series: 'riskline_calls_total{job="well", method="Score", code="RESOURCE_EXHAUSTED"}', values: 0+9x20}
      - {series: 'riskline_calls_total{job="well", method="ScoreStream", code="UNAVAILABLE"}', values: 0+100x20}
      - {series: 'riskline_calls_total{job="idle", method="Score", code="INTERNAL"}', values: 7x20}
    alert_rule_test:
      - {alertname: RisklineErrors, eval_time: 4m}
      - alertname: RisklineErrors
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: calls}
            exp_annotations: {summary: 2% of requests fail., runbook: "docs/monitoring.md#risklineerrors"}
          - exp_labels: {severity: critical, job: streams}
            exp_annotations: {summary: 10% of requests fail., runbook: "docs/monitoring.md#risklineerrors"}
      - {alertname: RisklineShedding, eval_time: 4m}
      - alertname: RisklineShedding
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: calls}
            exp_annotations:
              summary: 5% of requests are refused as overload.
              runbook: docs/monitoring.md#risklineshedding
          - exp_labels: {severity: warning, job: streams}
            exp_annotations:
              summary: 30% of requests are refused as overload.
              runbook: docs/monitoring.md#risklineshedding

  - name: slow names the stage, and ignores long streams and one slow call in 200
    interval: 1m
    input_series:
      - {series: 'riskline_call_seconds_bucket{job="slow", method="Score", le="0.25"}', values: 0+95x20}
      - {series: 'riskline_call_seconds_bucket{job="slow", method="Score", le="0.5"}', values: 0+100x20}
      - {series: 'riskline_call_seconds_bucket{job="slow", method="Score", le="+Inf"}', values: 0+100x20}
      - {series: 'riskline_store_seconds_bucket{job="slow", le="0.25"}', values: 0+98x20}
      - {series: 'riskline_store_seconds_bucket{job="slow", le="0.5"}', values: 0+100x20}
      - {series: 'riskline_store_seconds_bucket{job="slow", le="+Inf"}', values: 0+100x20}
      - {series: 'riskline_queue_seconds_bucket{job="slow", model="m", le="0.25"}', values: 0+100x20}
      - {series: 'riskline_queue_seconds_bucket{job="slow", model="m", le="+Inf"}', values: 0+100x20}
      - {series: 'riskline_queue_seconds_bucket{job="streams", model="m", le="0.5"}', values: 0x20}
      - {series: 'riskline_queue_seconds_bucket{job="streams", model="m", le="+Inf"}', values: 0+100x20}
      - {series: 'riskline_call_seconds_bucket{job="well", method="Score", le="0.25"}', values: 0+199x20}
      - {series: 'riskline_call_seconds_bucket{job="well", method="Score", le="0.5"}', values: 0+199x20}
      - {series: 'riskline_call_seconds_bucket{job="well", method="Score", le="+Inf"}', values: 0+200x20}
      - {series: 'riskline_call_seconds_bucket{job="well", method="ScoreStream", le="+Inf"}', values: 0+50x20}
    alert_rule_test:
      - {alertname: RisklineSlow, eval_time: 9m}
      - alertname: RisklineSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: slow, stage: call}
            exp_annotations: {summary: The p99 call time is 450ms., runbook: "docs/monitoring.md#risklineslow"}
          - exp_labels: {severity: warning, job: slow, stage: store}
            exp_annotations: {summary: The p99 store time is 375ms., runbook: "docs/monitoring.md#risklineslow"}
          - exp_labels: {severity: warning, job: streams, stage: queue}
            exp_annotations: {summary: The p99 queue time is 500ms., runbook: "docs/monitoring.md#risklineslow"}

  - name: a CPU is wrong only where a GPU is expected
    interval: 1m
    input_series:
      - series: riskline_model_info{job="riskline", instance="a", model="m", device="cpu", expected_device="cuda"}
        values: 1x10
      - series: riskline_model_info{job="riskline", instance="b", model="m", device="cuda", expected_device="cuda"}
        values: 1x10
      - series: riskline_model_info{job="riskline", instance="c", model="m", device="cpu"}
        values: 1x10
    alert_rule_test:
      - {alertname: RisklineOnCpu, eval_time: 4m}
      - alertname: RisklineOnCpu
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: riskline, instance: a, model: m}
            exp_annotations:
              summary: a runs m on its CPU, and should use a GPU.
              runbook: docs/monitoring.md#risklineoncpu

  - name: a webhook is behind once an event has waited long, however many replicas say so
    interval: 1m
    input_series:
      - {series: 'riskline_webhook_backlog_age_seconds{job="j", instance="a", endpoint="dead"}', values: 0+60x20 0x5}
      - {series: 'riskline_webhook_backlog_age_seconds{job="j", instance="b", endpoint="dead"}', values: 0+60x20 0x5}
      - {series: 'riskline_webhook_backlog_age_seconds{job="j", instance="a", endpoint="busy"}', values: 30x25}
    alert_rule_test:
      - {alertname: RisklineWebhookBehind, eval_time: 15m}
      - alertname: RisklineWebhookBehind
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: j, endpoint: dead}
            exp_annotations:
              summary: An event has waited 20m 0s for endpoint dead.
              runbook: docs/monitoring.md#risklinewebhookbehind
      - {alertname: RisklineWebhookBehind, eval_time: 22m}

  - name: a webhook that is paused is told once, until that is settled
    interval: 1m
    input_series:
      - {series: 'riskline_webhook_paused{job="j", instance="a", endpoint="old"}', values: 0 1x4 0x3}
      - {series: 'riskline_webhook_paused{job="j", instance="b", endpoint="old"}', values: 0 1x4 0x3}
      - {series: 'riskline_webhook_paused{job="j", instance="a", endpoint="gate"}', values: 0x9}
    alert_rule_test:
      - {alertname: RisklineWebhookPaused, eval_time: 1m}
      - alertname: RisklineWebhookPaused
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: j, endpoint: old}
            exp_annotations:
              summary: Endpoint old answered 410, and is sent nothing.
              runbook: docs/monitoring.md#risklinewebhookpaused
      - {alertname: RisklineWebhookPaused, eval_time: 7m}

  - name: a webhook that is stranded is told once, until that is settled
    interval: 1m
    input_series:
      - {series: 'riskline_webhook_stranded{job="j", instance="a", endpoint="old"}', values: 0 1x4 0x3}
      - {series: 'riskline_webhook_stranded{job="j", instance="b", endpoint="old"}', values: 0 1x4 0x3}
      - {series: 'riskline_webhook_stranded{job="j", instance="a", endpoint="gate"}', values: 0x9}
    alert_rule_test:
      - {alertname: RisklineWebhookStranded, eval_time: 1m}
      - alertname: RisklineWebhookStranded
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: j, endpoint: old}
            exp_annotations:
              summary: Endpoint old is owed events, and no service has it.
              runbook: docs/monitoring.md#risklinewebhookstranded
      - {alertname: RisklineWebhookStranded, eval_time: 7m}
