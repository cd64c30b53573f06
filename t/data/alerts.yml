# Cases for "promtool test rules". Each has a series that must fire and one that must not.
rule_files: [../../scripts/canald-alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="canald",instance="a"}', values: 0x5}
      - {series: 'up{job="canald",instance="b"}', values: 1 1 1 0 0 1}
      - {series: 'up{job="other",instance="c"}', values: 0x5}
      - {series: 'canald_state_file_failing{instance="a"}', values: 1x5}
      - {series: 'canald_state_file_failing{instance="b"}', values: 0x5}
      - {series: 'canald_reload_problems{instance="a"}', values: 1x20}
      - {series: 'canald_reload_problems{instance="b"}', values: 0x10 1x10}
    alert_rule_test:
      - eval_time: 4m
        alertname: CanaldDown
        exp_alerts:
          - exp_labels: {severity: critical, job: canald, instance: a}
            exp_annotations: {summary: canald at a does not answer.}
      - eval_time: 4m
        alertname: CanaldStateFileFailing
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: canald at a cannot store its cursors.}
      - eval_time: 20m
        alertname: CanaldEditNotInForce
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: canald at a has a broken configuration file.}

  - interval: 1m
    input_series:
      - {series: 'canald_instance_stop_info{destination="a",code="position-purged"}', values: 1x10}
      - {series: 'canald_instance_stop_info{destination="b",code="position-purged"}', values: 1x5 stale}
      - {series: 'canald_instance_state{destination="a",state="retrying"}', values: 1x10}
      - {series: 'canald_instance_state{destination="b",state="retrying"}', values: 0x7 1x3}
      - {series: 'canald_instance_stall_seconds{destination="a"}', values: 0+60x10}
      - {series: 'canald_instance_stall_seconds{destination="b"}', values: 30x10}
      - {series: 'canald_instance_purge_margin_seconds{destination="a"}', values: 3600-60x10}
      - {series: 'canald_instance_purge_margin_seconds{destination="b"}', values: 86400-60x10}
      - {series: 'canald_instance_cursor_in_log{destination="a"}', values: 0x10}
      - {series: 'canald_instance_cursor_in_log{destination="b"}', values: 1x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: CanaldInstanceStopped
        exp_alerts:
          - exp_labels: {severity: critical, destination: a, code: position-purged}
            exp_annotations: {summary: "a has stopped with position-purged: see canalctl status."}
      - eval_time: 10m
        alertname: CanaldSourceFailing
        exp_alerts:
          - exp_labels: {severity: critical, destination: a, state: retrying}
            exp_annotations: {summary: "a cannot read its source: see canalctl status."}
      - eval_time: 10m
        alertname: CanaldConsumerStalled
        exp_alerts:
          - exp_labels: {severity: warning, destination: a}
            exp_annotations: {summary: "Changes wait in a, and none is being acknowledged."}
      - eval_time: 10m
        alertname: CanaldPurgeNear
        exp_alerts:
          - exp_labels: {severity: critical, destination: a}
            exp_annotations: {summary: The source may soon purge changes that a still needs.}
      - eval_time: 10m
        alertname: CanaldCursorNotInLog
        exp_alerts:
          - exp_labels: {severity: critical, destination: a}
            exp_annotations: {summary: The source does not have the cursor of a.}

  - interval: 1m
    input_series:
      - {series: 'canald_instance_lag_seconds{destination="a"}', values: 600x15}
      - {series: 'canald_instance_state{destination="a",state="paused"}', values: 0x15}
      - {series: 'canald_instance_lag_seconds{destination="b"}', values: 600x15}
      - {series: 'canald_instance_state{destination="b",state="paused"}', values: 1x15}
      - {series: 'canald_instance_skips_total{destination="a"}', values: 0x7 1x7}
      - {series: 'canald_instance_skips_total{destination="b"}', values: 3x7 0x7}
      - {series: 'canald_instance_statements_without_rows_total{destination="c"}', values: 0+1x15}
    alert_rule_test:
      - eval_time: 15m
        alertname: CanaldBehind
        exp_alerts:
          - exp_labels: {severity: warning, destination: a}
            exp_annotations: {summary: a is 10m 0s behind its source.}
      - eval_time: 15m
        alertname: CanaldChangesNotDelivered
        exp_alerts:
          - exp_labels: {severity: warning, destination: a}
            exp_annotations: {summary: "a has skipped changes: see canald's log."}
          - exp_labels: {severity: warning, destination: c}
            exp_annotations: {summary: "c has skipped changes: see canald's log."}
