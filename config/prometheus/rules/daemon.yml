# What the daemon does not report by itself. See docs/runbook.md.
groups:
  - name: streamwatch-daemon
    rules:
      - alert: StreamwatchDown
        expr: absent(up{job="streamwatch"} == 1)
        for: 1m
        labels: {service: streamwatch, severity: critical}
        annotations:
          summary: No replica of streamwatch answers, so no experiment is being watched.
          description: Look at the daemon's log, and start it again. It goes on from its saved offsets.
          runbook: '{{ with query "topk(1, last_over_time(streamwatch_dashboard_info[1d]))" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9753{{ end }}/runbook#streamwatchdown'

      - alert: StreamwatchReplicaDown
        expr: up{job="streamwatch"} == 0 and on () up{job="streamwatch"} == 1
        for: 5m
        labels: {service: streamwatch, severity: warning}
        annotations:
          summary: A replica of streamwatch does not answer; others do.
          runbook: '{{ with query "topk(1, last_over_time(streamwatch_dashboard_info[1d]))" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9753{{ end }}/runbook#streamwatchreplicadown'

      - alert: StreamwatchNotReady
        expr: streamwatch_ready == 0
        for: 5m
        labels: {service: streamwatch, severity: warning}
        annotations:
          summary: A replica of streamwatch runs but cannot work; its /readyz says why.
          runbook: '{{ with query "topk(1, last_over_time(streamwatch_dashboard_info[1d]))" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9753{{ end }}/runbook#streamwatchnotready'

      - alert: StreamwatchDeliveryStuck
        expr: max by (receiver) (streamwatch_outbox_messages) > 0
        for: 5m
        labels: {service: streamwatch, severity: critical}
        annotations:
          summary: Alerts or retraining triggers are not getting through to a receiver.
          runbook: '{{ with query "topk(1, last_over_time(streamwatch_dashboard_info[1d]))" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9753{{ end }}/runbook#streamwatchdeliverystuck'

      - alert: StreamwatchMessageDropped
        expr: sum by (receiver) (increase(streamwatch_notifications_total{outcome="dropped"}[1h])) > 0
        labels: {service: streamwatch, severity: warning}
        annotations:
          summary: An alert or retraining trigger was given up on in the last hour.
          runbook: '{{ with query "topk(1, last_over_time(streamwatch_dashboard_info[1d]))" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9753{{ end }}/runbook#streamwatchmessagedropped'

      # The daemon's own alerts say more, so this is for a failure that none of them explains.
      - alert: StreamwatchGateFailing
        expr: |
          max by (experiment, metric, version, challenger) (streamwatch_gate_verdict) == -1
          unless on (experiment, version, challenger) streamwatch_alert_firing == 1
          unless on (experiment, metric, version, challenger) streamwatch_muted_until_timestamp_seconds
        for: 1d  # A better model can lose for hours.
        labels: {service: streamwatch, severity: warning}
        annotations:
          summary: The rollout gate has been failing for a day.
          runbook: '{{ with query "topk(1, last_over_time(streamwatch_dashboard_info[1d]))" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9753{{ end }}/runbook#streamwatchgatefailing'
