# Example alert rules for Prometheus: see canald-metrics(7). They expect the job name "canald".
groups:
  - name: canald
    rules:
      - alert: CanaldDown
        expr: up{job="canald"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: canald at {{ $labels.instance }} does not answer.

      - alert: CanaldInstanceStopped
        expr: canald_instance_stop_info == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.destination }} has stopped with {{ $labels.code }}: see canalctl status."

      - alert: CanaldSourceFailing
        expr: canald_instance_state{state="retrying"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.destination }} cannot read its source: see canalctl status."

      - alert: CanaldConsumerStalled
        expr: canald_instance_stall_seconds > 300
        labels: {severity: warning}
        annotations:
          summary: Changes wait in {{ $labels.destination }}, and none is being acknowledged.

      - alert: CanaldBehind
        expr: >
          canald_instance_lag_seconds > 300
          unless ignoring(state) canald_instance_state{state=~"paused|stopped|retrying"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.destination }} is {{ $value | humanizeDuration }} behind its source."

      # Set this well below the source's retention, or it fires whenever an instance is behind.
      - alert: CanaldPurgeNear
        expr: canald_instance_purge_margin_seconds < 6 * 3600
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The source may soon purge changes that {{ $labels.destination }} still needs.

      - alert: CanaldCursorNotInLog
        expr: canald_instance_cursor_in_log == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The source does not have the cursor of {{ $labels.destination }}.

      - alert: CanaldChangesNotDelivered
        expr: >
          increase(canald_instance_skips_total[15m]) > 0
          or increase(canald_instance_statements_without_rows_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.destination }} has skipped changes: see canald's log."

      - alert: CanaldStateFileFailing
        expr: canald_state_file_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: canald at {{ $labels.instance }} cannot store its cursors.

      - alert: CanaldEditNotInForce
        expr: canald_reload_problems > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: canald at {{ $labels.instance }} has a broken configuration file.
