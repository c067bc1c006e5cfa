# What the daemon cannot report about itself. See docs/metrics.md.
groups:
  - name: streamwatch-daemon
    rules:
      - alert: StreamwatchDown
        expr: absent(up{job="streamwatch"} == 1)
        for: 1m
        labels: {service: streamwatch, severity: critical}
        annotations:
          summary: No replica of streamwatch answers, so no experiment is being watched.
          runbook: docs/metrics.md#streamwatchdown

      - alert: StreamwatchReplicaDown
        expr: up{job="streamwatch"} == 0 and on () up{job="streamwatch"} == 1
        for: 5m
        labels: {service: streamwatch, severity: warning}
        annotations:
          summary: A replica of streamwatch does not answer; others do.
          runbook: docs/metrics.md#streamwatchreplicadown

      - alert: StreamwatchNotReady
        expr: streamwatch_ready == 0
        for: 5m
        labels: {service: streamwatch, severity: warning}
        annotations:
          summary: A replica of streamwatch runs but cannot work; its /readyz says why.
          runbook: docs/metrics.md#streamwatchnotready

      - alert: StreamwatchDeliveryStuck
        expr: max by (receiver) (streamwatch_outbox_messages) > 0
        for: 5m
        labels: {service: streamwatch, severity: critical}
        annotations:
          summary: Alerts or retraining triggers are not getting through to a receiver.
          runbook: docs/metrics.md#streamwatchdeliverystuck

      - alert: StreamwatchMessageDropped
        expr: sum by (receiver) (increase(streamwatch_notifications_total{outcome="dropped"}[1h])) > 0
        labels: {service: streamwatch, severity: warning}
        annotations:
          summary: An alert or retraining trigger was given up on in the last hour.
          runbook: docs/metrics.md#streamwatchmessagedropped
