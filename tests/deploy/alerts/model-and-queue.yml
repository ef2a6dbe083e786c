# Samples are a minute apart. Series that are not in exp_alerts show the rule staying quiet.
rule_files: [../../../deploy/prometheus/alerts.yml]
tests:
  - name: an old case counts once it is overdue, and once however many replicas report it
    interval: 1m
    input_series:
      - {series: 'riskline_oldest_open_case_age_seconds{job="j", instance="a", model="late"}', values: 90000x40}
      - {series: 'riskline_oldest_open_case_age_seconds{job="j", instance="b", model="late"}', values: 90000x40}
      - {series: 'riskline_overdue_cases{job="j", instance="a", model="late"}', values: 0x19 3x20}
      - {series: 'riskline_overdue_cases{job="j", instance="b", model="late"}', values: 0x19 3x20}
      - {series: 'riskline_oldest_open_case_age_seconds{job="j", instance="a", model="audits"}', values: 300000x40}
      - {series: 'riskline_overdue_cases{job="j", instance="a", model="audits"}', values: 0x40}
    alert_rule_test:
      - {alertname: RisklineBacklogOld, eval_time: 19m}
      - alertname: RisklineBacklogOld
        eval_time: 36m
        exp_alerts:
          - exp_labels: {severity: warning, job: j, model: late}
            exp_annotations:
              summary: Cases of late are overdue; the oldest open one has waited 1d 1h 0m 0s.
              runbook: docs/monitoring.md#risklinebacklogold

  - name: drift must last, survives a quiet moment, and ends
    interval: 1m
    input_series:
      - {series: 'riskline_drift{job="j", model="shifted", signal="features"}', values: 0.4x14 0.05 0.4x29 0.05x30}
      - {series: 'riskline_drift{job="j", model="shifted", signal="probability"}', values: 0.19x75}
      - {series: 'riskline_drift{job="j", model="burst", signal="features"}', values: 0.05x4 0.9x14 0.05x55}
    alert_rule_test:
      - {alertname: RisklineDrift, eval_time: 29m}
      - alertname: RisklineDrift
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: j, model: shifted, signal: features}
            exp_annotations:
              summary: Traffic to shifted is 0.40 from its reference in features.
              runbook: docs/monitoring.md#risklinedrift
      - {alertname: RisklineDrift, eval_time: 60m}

  - name: the review rate must double, over enough decisions
    interval: 1m
    input_series:
      - {series: 'riskline_decisions_total{job="j", model="high", route="REVIEW"}', values: 0+250x90}
      - {series: 'riskline_decisions_total{job="j", model="high", route="CLEAR"}', values: 0+750x90}
      - {series: 'riskline_reference_review_rate{job="j", model="high"}', values: 0.1x90}
      - {series: 'riskline_decisions_total{job="j", model="near", route="REVIEW"}', values: 0+190x90}
      - {series: 'riskline_decisions_total{job="j", model="near", route="CLEAR"}', values: 0+810x90}
      - {series: 'riskline_reference_review_rate{job="j", model="near"}', values: 0.1x90}
      - {series: 'riskline_decisions_total{job="j", model="few", route="REVIEW"}', values: 0+5x90}
      - {series: 'riskline_reference_review_rate{job="j", model="few"}', values: 0.1x90}
    alert_rule_test:
      - {alertname: RisklineReviewRate, eval_time: 29m}
      - alertname: RisklineReviewRate
        eval_time: 90m
        exp_alerts:
          - exp_labels: {severity: warning, job: j, model: high}
            exp_annotations:
              summary: high sends 25% to review, over twice its validation rate.
              runbook: docs/monitoring.md#risklinereviewrate

  - name: the share held leaves its budget either way, on enough deposits
    interval: 1m
    input_series:
      - {series: 'riskline_model_held_total{job="j", model="m", chain="high"}', values: 0+3x90}
      - {series: 'riskline_model_judged_total{job="j", model="m", chain="high"}', values: 0+100x90}
      - {series: 'riskline_hold_budget{job="j", model="m", chain="high"}', values: 0.01x90}
      - {series: 'riskline_model_held_total{job="j", model="m", chain="low"}', values: 0+0x90}
      - {series: 'riskline_model_judged_total{job="j", model="m", chain="low"}', values: 0+100x90}
      - {series: 'riskline_hold_budget{job="j", model="m", chain="low"}', values: 0.01x90}
      - {series: 'riskline_model_held_total{job="j", model="m", chain="near"}', values: 0+1x90}
      - {series: 'riskline_model_judged_total{job="j", model="m", chain="near"}', values: 0+100x90}
      - {series: 'riskline_hold_budget{job="j", model="m", chain="near"}', values: 0.01x90}
      - {series: 'riskline_model_held_total{job="j", model="m", chain="few"}', values: 0+5x90}
      - {series: 'riskline_model_judged_total{job="j", model="m", chain="few"}', values: 0+10x90}
      - {series: 'riskline_hold_budget{job="j", model="m", chain="few"}', values: 0.01x90}
      - {series: 'riskline_model_held_total{job="j", model="m", chain="unbudgeted"}', values: 0+50x90}
      - {series: 'riskline_model_judged_total{job="j", model="m", chain="unbudgeted"}', values: 0+100x90}
      - {series: 'riskline_hold_budget{job="j", model="m", chain="unbudgeted"}', values: 0x90}
    alert_rule_test:
      - {alertname: RisklineHoldShare, eval_time: 29m}
      - alertname: RisklineHoldShare
        eval_time: 90m
        exp_alerts:
          - exp_labels: {severity: warning, job: j, model: m, chain: high}
            exp_annotations:
              summary: m holds 3% of deposits on chain high, far from its budget.
              runbook: docs/monitoring.md#risklineholdshare
          - exp_labels: {severity: warning, job: j, model: m, chain: low}
            exp_annotations:
              summary: m holds 0% of deposits on chain low, far from its budget.
              runbook: docs/monitoring.md#risklineholdshare

  - name: audit errors need the low end of the interval, and enough verdicts
    interval: 1m
    input_series:
      - {series: 'riskline_audit_error_rate_low{job="j", model="wrong"}', values: 0.05x20}
      - {series: 'riskline_audit_verdicts{job="j", model="wrong"}', values: 200x20}
      - {series: 'riskline_audit_error_rate_low{job="j", model="near"}', values: 0.029x20}
      - {series: 'riskline_audit_verdicts{job="j", model="near"}', values: 200x20}
      - {series: 'riskline_audit_error_rate_low{job="j", model="few"}', values: 0.2x20}
      - {series: 'riskline_audit_verdicts{job="j", model="few"}', values: 1x20}
    alert_rule_test:
      - {alertname: RisklineAuditErrors, eval_time: 14m}
      - alertname: RisklineAuditErrors
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, job: j, model: wrong}
            exp_annotations:
              summary: Analysts contradict at least 5% of the automatic decisions of wrong.
              runbook: docs/monitoring.md#risklineauditerrors

  - name: versions may differ during a rollout, but not for long
    interval: 1m
    input_series:
      - {series: 'riskline_model_info{job="j", instance="a", model="split", version="1"}', values: 1x20}
      - {series: 'riskline_model_info{job="j", instance="b", model="split", version="2"}', values: 1x20}
      - {series: 'riskline_model_info{job="j", instance="a", model="rolled", version="3"}', values: 1x5 stale}
      - {series: 'riskline_model_info{job="j", instance="a", model="rolled", version="4"}', values: _x6 1x14}
      - {series: 'riskline_model_info{job="j", instance="b", model="rolled", version="4"}', values: 1x20}
    alert_rule_test:
      - {alertname: RisklineVersionsDiffer, eval_time: 5m}
      - alertname: RisklineVersionsDiffer
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: j, model: split}
            exp_annotations:
              summary: 2 versions of split are live at once.
              runbook: docs/monitoring.md#risklineversionsdiffer

  - name: only a deny list goes stale, and an import ends it
    interval: 1m
    input_series:
      - {series: 'riskline_list_age_seconds{job="j", list="forgotten", kind="deny"}', values: 691200x20 60x5}
      - {series: 'riskline_list_age_seconds{job="j", list="daily", kind="deny"}', values: 86400x25}
      - {series: 'riskline_list_age_seconds{job="j", list="exchanges", kind="service"}', values: 691200x25}
    alert_rule_test:
      - alertname: RisklineListStale
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: j, list: forgotten}
            exp_annotations:
              summary: Deny list forgotten was last imported 8d 0h 0m 0s ago.
              runbook: docs/monitoring.md#risklineliststale
      - {alertname: RisklineListStale, eval_time: 22m}

  - name: a download must fail again on its retry, and one that is taken ends it
    interval: 1m
    input_series:
      - {series: 'riskline_list_download_failing{job="j", list="gone", kind="deny"}', values: 1x20 0x5}
      - {series: 'riskline_list_download_failing{job="j", list="blip", kind="deny"}', values: 0x9 1x10 0x5}
    alert_rule_test:
      - alertname: RisklineListDownloadFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: j, list: gone}
            exp_annotations:
              summary: List gone keeps its old entries, as its download fails.
              runbook: docs/monitoring.md#risklinelistdownloadfailing
      - {alertname: RisklineListDownloadFailing, eval_time: 22m}
