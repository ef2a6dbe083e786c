# Samples are a minute apart. Series that are not in exp_alerts show the rule staying quiet.
rule_files: [../../../deploy/prometheus/alerts.yml]
tests:
  - name: a source fails for long, not for a moment
    interval: 1m
    input_series:
      - {series: 'riskline_source_failing{job="j", chain="tron", source="explorer"}', values: 1x10 0x5}
      - {series: 'riskline_source_failing{job="j", chain="base", source="node"}', values: 0x5 1x2 0x8}
    alert_rule_test:
      - {alertname: RisklineSourceFailing, eval_time: 4m}
      - alertname: RisklineSourceFailing
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, job: j, chain: tron, source: explorer}
            exp_annotations:
              summary: The explorer of tron is failing.
              runbook: docs/monitoring.md#risklinesourcefailing
      - {alertname: RisklineSourceFailing, eval_time: 12m}

  - name: a follower stays behind
    interval: 1m
    input_series:
      - {series: 'riskline_blocks_behind{job="j", chain="base"}', values: 500x15 0x5}
      - {series: 'riskline_blocks_behind{job="j", chain="ethereum"}', values: 3x20}
    alert_rule_test:
      - {alertname: RisklineBlocksBehind, eval_time: 9m}
      - alertname: RisklineBlocksBehind
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, job: j, chain: base}
            exp_annotations:
              summary: base is read 500 blocks late.
              runbook: docs/monitoring.md#risklineblocksbehind
      - {alertname: RisklineBlocksBehind, eval_time: 17m}

  - name: a decision waits longer than a finalized block takes
    interval: 1m
    input_series:
      - {series: 'riskline_waiting_age_seconds{job="j"}', values: 0+60x30 0x5}
    alert_rule_test:
      - {alertname: RisklineDecisionsWaiting, eval_time: 24m}
      - alertname: RisklineDecisionsWaiting
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: j}
            exp_annotations:
              summary: A decision has waited 30m 0s.
              runbook: docs/monitoring.md#risklinedecisionswaiting
      - {alertname: RisklineDecisionsWaiting, eval_time: 32m}

  - name: a tenth of calls are refused
    interval: 1m
    input_series:
      - {series: 'riskline_source_calls_total{job="j", chain="tron", source="explorer", result="refused"}', values: 0+30x20 600x20}
      - {series: 'riskline_source_calls_total{job="j", chain="tron", source="explorer", result="answered"}', values: 0+100x41}
    alert_rule_test:
      - {alertname: RisklineSourceRefuses, eval_time: 9m}
      - alertname: RisklineSourceRefuses
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: j, chain: tron, source: explorer}
            exp_annotations:
              summary: The explorer of tron refuses many calls.
              runbook: docs/monitoring.md#risklinesourcerefuses
      - {alertname: RisklineSourceRefuses, eval_time: 35m}

  - name: a node gives no traces
    interval: 1m
    input_series:
      - {series: 'riskline_node_traces{job="j", chain="base"}', values: 0x35 1x5}
      - {series: 'riskline_node_traces{job="j", chain="ethereum"}', values: 1x40}
    alert_rule_test:
      - {alertname: RisklineNodeDoesNotTrace, eval_time: 29m}
      - alertname: RisklineNodeDoesNotTrace
        eval_time: 32m
        exp_alerts:
          - exp_labels: {severity: warning, job: j, chain: base}
            exp_annotations:
              summary: The node of base gives no traces.
              runbook: docs/monitoring.md#risklinenodedoesnottrace
      - {alertname: RisklineNodeDoesNotTrace, eval_time: 37m}
