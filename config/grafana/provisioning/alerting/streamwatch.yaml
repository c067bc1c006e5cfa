# Written by `python -m config.generate`.
apiVersion: 1
groups:
- name: streamwatch-daemon
  folder: streamwatch
  interval: 30s
  rules:
  - uid: streamwatch-down
    title: StreamwatchDown
    condition: B
    for: 1m
    noDataState: KeepLast
    execErrState: Error
    labels:
      service: streamwatch
      severity: critical
    annotations:
      summary: No replica of streamwatch answers, so no experiment is being watched.
      description: Look at the daemon's log, and start it again. It goes on from its saved offsets.
      runbook: http://127.0.0.1:9753/runbook#streamwatchdown
    data:
    - refId: A
      datasourceUid: streamwatch-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: 1 - (max(up{job="streamwatch"}) or vector(0))
        instant: true
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: streamwatch-replicadown
    title: StreamwatchReplicaDown
    condition: B
    for: 5m
    noDataState: KeepLast
    execErrState: KeepLast
    labels:
      service: streamwatch
      severity: warning
    annotations:
      summary: A replica of streamwatch does not answer; others do.
      runbook: http://127.0.0.1:9753/runbook#streamwatchreplicadown
    data:
    - refId: A
      datasourceUid: streamwatch-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: (1 - up{job="streamwatch"}) * scalar(max(up{job="streamwatch"}))
        instant: true
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: streamwatch-notready
    title: StreamwatchNotReady
    condition: B
    for: 5m
    noDataState: KeepLast
    execErrState: KeepLast
    labels:
      service: streamwatch
      severity: warning
    annotations:
      summary: A replica of streamwatch runs but cannot work; its /readyz says why.
      runbook: http://127.0.0.1:9753/runbook#streamwatchnotready
    data:
    - refId: A
      datasourceUid: streamwatch-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: 1 - streamwatch_ready
        instant: true
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: streamwatch-deliverystuck
    title: StreamwatchDeliveryStuck
    condition: B
    for: 5m
    noDataState: KeepLast
    execErrState: KeepLast
    labels:
      service: streamwatch
      severity: critical
    annotations:
      summary: Alerts or retraining triggers are not getting through to a receiver.
      runbook: http://127.0.0.1:9753/runbook#streamwatchdeliverystuck
    data:
    - refId: A
      datasourceUid: streamwatch-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: max by (receiver) (streamwatch_outbox_messages) or vector(0)
        instant: true
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: streamwatch-messagedropped
    title: StreamwatchMessageDropped
    condition: B
    for: 0s
    noDataState: KeepLast
    execErrState: KeepLast
    labels:
      service: streamwatch
      severity: warning
    annotations:
      summary: An alert or retraining trigger was given up on in the last hour.
      runbook: http://127.0.0.1:9753/runbook#streamwatchmessagedropped
    data:
    - refId: A
      datasourceUid: streamwatch-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: sum by (receiver) (increase(streamwatch_notifications_total{outcome="dropped"}[1h])) or vector(0)
        instant: true
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: streamwatch-gatefailing
    title: StreamwatchGateFailing
    condition: B
    for: 1d
    noDataState: KeepLast
    execErrState: KeepLast
    labels:
      service: streamwatch
      severity: warning
    annotations:
      summary: The rollout gate has been failing for a day.
      runbook: http://127.0.0.1:9753/runbook#streamwatchgatefailing
    data:
    - refId: A
      datasourceUid: streamwatch-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: max by (experiment, metric, version, challenger) (streamwatch_gate_verdict == bool -1) unless on (experiment,
          version, challenger) (streamwatch_alert_firing == 1) unless on (experiment, metric, version, challenger)
          streamwatch_muted_until_timestamp_seconds
        instant: true
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
- name: streamwatch-incidents
  folder: streamwatch
  interval: 30s
  rules:
  - uid: streamwatch-uedecay
    title: UEDecay
    condition: B
    for: 0s
    noDataState: KeepLast
    execErrState: KeepLast
    labels:
      service: streamwatch
      severity: warning
    annotations:
      summary: The upper envelope is below its baseline by more than the margin.
      runbook: http://127.0.0.1:9753/runbook#uedecay
    data:
    - refId: A
      datasourceUid: streamwatch-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: (max by (experiment, metric, version, challenger) (streamwatch_alert_firing{alert="UEDecay"}) unless
          on (experiment, metric, version, challenger) streamwatch_muted_until_timestamp_seconds) * (scalar(count(streamwatch_notifications_total{type="alertmanager"})
          or vector(0)) == bool 0)
        instant: true
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: streamwatch-floordecay
    title: FloorDecay
    condition: B
    for: 0s
    noDataState: KeepLast
    execErrState: KeepLast
    labels:
      service: streamwatch
      severity: critical
    annotations:
      summary: The floor is below its baseline by more than the margin.
      runbook: http://127.0.0.1:9753/runbook#floordecay
    data:
    - refId: A
      datasourceUid: streamwatch-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: (max by (experiment, metric, version, challenger) (streamwatch_alert_firing{alert="FloorDecay"}) unless
          on (experiment, metric, version, challenger) streamwatch_muted_until_timestamp_seconds) * (scalar(count(streamwatch_notifications_total{type="alertmanager"})
          or vector(0)) == bool 0)
        instant: true
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: streamwatch-meandecay
    title: MeanDecay
    condition: B
    for: 0s
    noDataState: KeepLast
    execErrState: KeepLast
    labels:
      service: streamwatch
      severity: critical
    annotations:
      summary: The mean lift is below its baseline by more than the margin.
      runbook: http://127.0.0.1:9753/runbook#meandecay
    data:
    - refId: A
      datasourceUid: streamwatch-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: (max by (experiment, metric, version, challenger) (streamwatch_alert_firing{alert="MeanDecay"}) unless
          on (experiment, metric, version, challenger) streamwatch_muted_until_timestamp_seconds) * (scalar(count(streamwatch_notifications_total{type="alertmanager"})
          or vector(0)) == bool 0)
        instant: true
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: streamwatch-auucdecay
    title: AUUCDecay
    condition: B
    for: 0s
    noDataState: KeepLast
    execErrState: KeepLast
    labels:
      service: streamwatch
      severity: critical
    annotations:
      summary: AUUC or Qini is below its baseline by more than the margin.
      runbook: http://127.0.0.1:9753/runbook#auucdecay
    data:
    - refId: A
      datasourceUid: streamwatch-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: (max by (experiment, metric, version, challenger) (streamwatch_alert_firing{alert="AUUCDecay"}) unless
          on (experiment, metric, version, challenger) streamwatch_muted_until_timestamp_seconds) * (scalar(count(streamwatch_notifications_total{type="alertmanager"})
          or vector(0)) == bool 0)
        instant: true
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: streamwatch-effectdecay
    title: EffectDecay
    condition: B
    for: 0s
    noDataState: KeepLast
    execErrState: KeepLast
    labels:
      service: streamwatch
      severity: critical
    annotations:
      summary: The average effect is below its baseline by more than the margin.
      runbook: http://127.0.0.1:9753/runbook#effectdecay
    data:
    - refId: A
      datasourceUid: streamwatch-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: (max by (experiment, metric, version, challenger) (streamwatch_alert_firing{alert="EffectDecay"})
          unless on (experiment, metric, version, challenger) streamwatch_muted_until_timestamp_seconds) * (scalar(count(streamwatch_notifications_total{type="alertmanager"})
          or vector(0)) == bool 0)
        instant: true
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: streamwatch-segmentdecay
    title: SegmentDecay
    condition: B
    for: 0s
    noDataState: KeepLast
    execErrState: KeepLast
    labels:
      service: streamwatch
      severity: warning
    annotations:
      summary: The mean lift or effect of a segment is below its baseline by more than the margin.
      runbook: http://127.0.0.1:9753/runbook#segmentdecay
    data:
    - refId: A
      datasourceUid: streamwatch-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: (max by (experiment, metric, version, challenger) (streamwatch_alert_firing{alert="SegmentDecay"})
          unless on (experiment, metric, version, challenger) streamwatch_muted_until_timestamp_seconds) * (scalar(count(streamwatch_notifications_total{type="alertmanager"})
          or vector(0)) == bool 0)
        instant: true
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: streamwatch-versionregression
    title: VersionRegression
    condition: B
    for: 0s
    noDataState: KeepLast
    execErrState: KeepLast
    labels:
      service: streamwatch
      severity: warning
    annotations:
      summary: This version does worse than the one before it.
      runbook: http://127.0.0.1:9753/runbook#versionregression
    data:
    - refId: A
      datasourceUid: streamwatch-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: (max by (experiment, metric, version, challenger) (streamwatch_alert_firing{alert="VersionRegression"})
          unless on (experiment, metric, version, challenger) streamwatch_muted_until_timestamp_seconds) * (scalar(count(streamwatch_notifications_total{type="alertmanager"})
          or vector(0)) == bool 0)
        instant: true
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: streamwatch-worsethana
    title: WorseThanA
    condition: B
    for: 0s
    noDataState: KeepLast
    execErrState: KeepLast
    labels:
      service: streamwatch
      severity: critical
    annotations:
      summary: B is worse than A over all its events.
      runbook: http://127.0.0.1:9753/runbook#worsethana
    data:
    - refId: A
      datasourceUid: streamwatch-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: (max by (experiment, metric, version, challenger) (streamwatch_alert_firing{alert="WorseThanA"}) unless
          on (experiment, metric, version, challenger) streamwatch_muted_until_timestamp_seconds) * (scalar(count(streamwatch_notifications_total{type="alertmanager"})
          or vector(0)) == bool 0)
        instant: true
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: streamwatch-disagreementshift
    title: DisagreementShift
    condition: B
    for: 0s
    noDataState: KeepLast
    execErrState: KeepLast
    labels:
      service: streamwatch
      severity: warning
    annotations:
      summary: B's disagreement with A has left its normal range.
      runbook: http://127.0.0.1:9753/runbook#disagreementshift
    data:
    - refId: A
      datasourceUid: streamwatch-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: (max by (experiment, metric, version, challenger) (streamwatch_alert_firing{alert="DisagreementShift"})
          unless on (experiment, metric, version, challenger) streamwatch_muted_until_timestamp_seconds) * (scalar(count(streamwatch_notifications_total{type="alertmanager"})
          or vector(0)) == bool 0)
        instant: true
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: streamwatch-staleinput
    title: StaleInput
    condition: B
    for: 0s
    noDataState: KeepLast
    execErrState: KeepLast
    labels:
      service: streamwatch
      severity: warning
    annotations:
      summary: Events have stopped coming.
      runbook: http://127.0.0.1:9753/runbook#staleinput
    data:
    - refId: A
      datasourceUid: streamwatch-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: (max by (experiment, metric, version, challenger) (streamwatch_alert_firing{alert="StaleInput"}) unless
          on (experiment, metric, version, challenger) streamwatch_muted_until_timestamp_seconds) * (scalar(count(streamwatch_notifications_total{type="alertmanager"})
          or vector(0)) == bool 0)
        instant: true
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: streamwatch-consumerlag
    title: ConsumerLag
    condition: B
    for: 0s
    noDataState: KeepLast
    execErrState: KeepLast
    labels:
      service: streamwatch
      severity: warning
    annotations:
      summary: streamwatch is behind its topics.
      runbook: http://127.0.0.1:9753/runbook#consumerlag
    data:
    - refId: A
      datasourceUid: streamwatch-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: (max by (experiment, metric, version, challenger) (streamwatch_alert_firing{alert="ConsumerLag"})
          unless on (experiment, metric, version, challenger) streamwatch_muted_until_timestamp_seconds) * (scalar(count(streamwatch_notifications_total{type="alertmanager"})
          or vector(0)) == bool 0)
        instant: true
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: streamwatch-highrejectrate
    title: HighRejectRate
    condition: B
    for: 0s
    noDataState: KeepLast
    execErrState: KeepLast
    labels:
      service: streamwatch
      severity: warning
    annotations:
      summary: Too many records are being rejected.
      runbook: http://127.0.0.1:9753/runbook#highrejectrate
    data:
    - refId: A
      datasourceUid: streamwatch-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: (max by (experiment, metric, version, challenger) (streamwatch_alert_firing{alert="HighRejectRate"})
          unless on (experiment, metric, version, challenger) streamwatch_muted_until_timestamp_seconds) * (scalar(count(streamwatch_notifications_total{type="alertmanager"})
          or vector(0)) == bool 0)
        instant: true
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: streamwatch-lowmatchrate
    title: LowMatchRate
    condition: B
    for: 0s
    noDataState: KeepLast
    execErrState: KeepLast
    labels:
      service: streamwatch
      severity: warning
    annotations:
      summary: Too many halves of pairs find no partner.
      runbook: http://127.0.0.1:9753/runbook#lowmatchrate
    data:
    - refId: A
      datasourceUid: streamwatch-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: (max by (experiment, metric, version, challenger) (streamwatch_alert_firing{alert="LowMatchRate"})
          unless on (experiment, metric, version, challenger) streamwatch_muted_until_timestamp_seconds) * (scalar(count(streamwatch_notifications_total{type="alertmanager"})
          or vector(0)) == bool 0)
        instant: true
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: streamwatch-nooutcomes
    title: NoOutcomes
    condition: B
    for: 0s
    noDataState: KeepLast
    execErrState: KeepLast
    labels:
      service: streamwatch
      severity: warning
    annotations:
      summary: Outcomes have stopped coming.
      runbook: http://127.0.0.1:9753/runbook#nooutcomes
    data:
    - refId: A
      datasourceUid: streamwatch-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: (max by (experiment, metric, version, challenger) (streamwatch_alert_firing{alert="NoOutcomes"}) unless
          on (experiment, metric, version, challenger) streamwatch_muted_until_timestamp_seconds) * (scalar(count(streamwatch_notifications_total{type="alertmanager"})
          or vector(0)) == bool 0)
        instant: true
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: streamwatch-nolabels
    title: NoLabels
    condition: B
    for: 0s
    noDataState: KeepLast
    execErrState: KeepLast
    labels:
      service: streamwatch
      severity: warning
    annotations:
      summary: Predictions go on, but their labels have stopped coming.
      runbook: http://127.0.0.1:9753/runbook#nolabels
    data:
    - refId: A
      datasourceUid: streamwatch-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: (max by (experiment, metric, version, challenger) (streamwatch_alert_firing{alert="NoLabels"}) unless
          on (experiment, metric, version, challenger) streamwatch_muted_until_timestamp_seconds) * (scalar(count(streamwatch_notifications_total{type="alertmanager"})
          or vector(0)) == bool 0)
        instant: true
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: streamwatch-sampleratiomismatch
    title: SampleRatioMismatch
    condition: B
    for: 0s
    noDataState: KeepLast
    execErrState: KeepLast
    labels:
      service: streamwatch
      severity: warning
    annotations:
      summary: The treated share is not the one planned.
      runbook: http://127.0.0.1:9753/runbook#sampleratiomismatch
    data:
    - refId: A
      datasourceUid: streamwatch-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: (max by (experiment, metric, version, challenger) (streamwatch_alert_firing{alert="SampleRatioMismatch"})
          unless on (experiment, metric, version, challenger) streamwatch_muted_until_timestamp_seconds) * (scalar(count(streamwatch_notifications_total{type="alertmanager"})
          or vector(0)) == bool 0)
        instant: true
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: streamwatch-limitreached
    title: LimitReached
    condition: B
    for: 0s
    noDataState: KeepLast
    execErrState: KeepLast
    labels:
      service: streamwatch
      severity: warning
    annotations:
      summary: A limit was reached, and data is being dropped.
      runbook: http://127.0.0.1:9753/runbook#limitreached
    data:
    - refId: A
      datasourceUid: streamwatch-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: (max by (experiment, metric, version, challenger) (streamwatch_alert_firing{alert="LimitReached"})
          unless on (experiment, metric, version, challenger) streamwatch_muted_until_timestamp_seconds) * (scalar(count(streamwatch_notifications_total{type="alertmanager"})
          or vector(0)) == bool 0)
        instant: true
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: streamwatch-datagap
    title: DataGap
    condition: B
    for: 0s
    noDataState: KeepLast
    execErrState: KeepLast
    labels:
      service: streamwatch
      severity: warning
    annotations:
      summary: Records were gone from Kafka before they were read.
      runbook: http://127.0.0.1:9753/runbook#datagap
    data:
    - refId: A
      datasourceUid: streamwatch-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: (max by (experiment, metric, version, challenger) (streamwatch_alert_firing{alert="DataGap"}) unless
          on (experiment, metric, version, challenger) streamwatch_muted_until_timestamp_seconds) * (scalar(count(streamwatch_notifications_total{type="alertmanager"})
          or vector(0)) == bool 0)
        instant: true
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: streamwatch-brokenseries
    title: BrokenSeries
    condition: B
    for: 0s
    noDataState: KeepLast
    execErrState: KeepLast
    labels:
      service: streamwatch
      severity: warning
    annotations:
      summary: A series cannot be read or evaluated, so it is not watched.
      runbook: http://127.0.0.1:9753/runbook#brokenseries
    data:
    - refId: A
      datasourceUid: streamwatch-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: (max by (experiment, metric, version, challenger) (streamwatch_alert_firing{alert="BrokenSeries"})
          unless on (experiment, metric, version, challenger) streamwatch_muted_until_timestamp_seconds) * (scalar(count(streamwatch_notifications_total{type="alertmanager"})
          or vector(0)) == bool 0)
        instant: true
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: streamwatch-unusedoutcomes
    title: UnusedOutcomes
    condition: B
    for: 0s
    noDataState: KeepLast
    execErrState: KeepLast
    labels:
      service: streamwatch
      severity: warning
    annotations:
      summary: Outcomes are read, but none meets an exposure.
      runbook: http://127.0.0.1:9753/runbook#unusedoutcomes
    data:
    - refId: A
      datasourceUid: streamwatch-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: (max by (experiment, metric, version, challenger) (streamwatch_alert_firing{alert="UnusedOutcomes"})
          unless on (experiment, metric, version, challenger) streamwatch_muted_until_timestamp_seconds) * (scalar(count(streamwatch_notifications_total{type="alertmanager"})
          or vector(0)) == bool 0)
        instant: true
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: threshold
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
