# streamwatch's own alerts, for those who would rather have Prometheus send them. The daemon has already
# weighed the evidence, so these rules add no `for`. See docs/metrics.md.
# The alerting rules are written by `python -m config.generate`.
groups:
  - name: streamwatch-incidents
    rules:
      # - Every replica exports the same incidents, hence `max`.
      # - While none is ready, an incident that was open stays open: an outage is no recovery.
      # - A daemon that pushes to Alertmanager needs no second voice, so then this is empty.
      - record: streamwatch:alert_firing:held
        expr: |
          (
            max by (experiment, metric, version, challenger, alert) (streamwatch_alert_firing)
            or (streamwatch:alert_firing:held unless on () streamwatch_ready == 1)
          ) == 1
          unless on () streamwatch_notifications_total{type="alertmanager"}

      - alert: UEDecay
        expr: max without (alert) (streamwatch:alert_firing:held{alert="UEDecay"})
        labels: {service: streamwatch, severity: warning}
        annotations:
          summary: The upper envelope is below its baseline by more than the margin.
          runbook: docs/runbook.md#uedecay

      - alert: FloorDecay
        expr: max without (alert) (streamwatch:alert_firing:held{alert="FloorDecay"})
        labels: {service: streamwatch, severity: critical}
        annotations:
          summary: The floor is below its baseline by more than the margin.
          runbook: docs/runbook.md#floordecay

      - alert: MeanDecay
        expr: max without (alert) (streamwatch:alert_firing:held{alert="MeanDecay"})
        labels: {service: streamwatch, severity: critical}
        annotations:
          summary: The mean lift is below its baseline by more than the margin.
          runbook: docs/runbook.md#meandecay

      - alert: AUUCDecay
        expr: max without (alert) (streamwatch:alert_firing:held{alert="AUUCDecay"})
        labels: {service: streamwatch, severity: critical}
        annotations:
          summary: AUUC or Qini is below its baseline by more than the margin.
          runbook: docs/runbook.md#auucdecay

      - alert: EffectDecay
        expr: max without (alert) (streamwatch:alert_firing:held{alert="EffectDecay"})
        labels: {service: streamwatch, severity: critical}
        annotations:
          summary: The average effect is below its baseline by more than the margin.
          runbook: docs/runbook.md#effectdecay

      - alert: SegmentDecay
        expr: max without (alert) (streamwatch:alert_firing:held{alert="SegmentDecay"})
        labels: {service: streamwatch, severity: warning}
        annotations:
          summary: The mean lift or effect of a segment is below its baseline by more than the margin.
          runbook: docs/runbook.md#segmentdecay

      - alert: VersionRegression
        expr: max without (alert) (streamwatch:alert_firing:held{alert="VersionRegression"})
        labels: {service: streamwatch, severity: warning}
        annotations:
          summary: This version does worse than the one before it.
          runbook: docs/runbook.md#versionregression

      - alert: WorseThanA
        expr: max without (alert) (streamwatch:alert_firing:held{alert="WorseThanA"})
        labels: {service: streamwatch, severity: critical}
        annotations:
          summary: B is worse than A over all its events.
          runbook: docs/runbook.md#worsethana

      - alert: DisagreementShift
        expr: max without (alert) (streamwatch:alert_firing:held{alert="DisagreementShift"})
        labels: {service: streamwatch, severity: warning}
        annotations:
          summary: B's disagreement with A has left its normal range.
          runbook: docs/runbook.md#disagreementshift

      - alert: StaleInput
        expr: max without (alert) (streamwatch:alert_firing:held{alert="StaleInput"})
        labels: {service: streamwatch, severity: warning}
        annotations:
          summary: Events have stopped coming.
          runbook: docs/runbook.md#staleinput

      - alert: ConsumerLag
        expr: max without (alert) (streamwatch:alert_firing:held{alert="ConsumerLag"})
        labels: {service: streamwatch, severity: warning}
        annotations:
          summary: streamwatch is behind its topics.
          runbook: docs/runbook.md#consumerlag

      - alert: HighRejectRate
        expr: max without (alert) (streamwatch:alert_firing:held{alert="HighRejectRate"})
        labels: {service: streamwatch, severity: warning}
        annotations:
          summary: Too many records are being rejected.
          runbook: docs/runbook.md#highrejectrate

      - alert: LowMatchRate
        expr: max without (alert) (streamwatch:alert_firing:held{alert="LowMatchRate"})
        labels: {service: streamwatch, severity: warning}
        annotations:
          summary: Too many halves of pairs find no partner.
          runbook: docs/runbook.md#lowmatchrate

      - alert: NoOutcomes
        expr: max without (alert) (streamwatch:alert_firing:held{alert="NoOutcomes"})
        labels: {service: streamwatch, severity: warning}
        annotations:
          summary: Outcomes have stopped coming.
          runbook: docs/runbook.md#nooutcomes

      - alert: NoLabels
        expr: max without (alert) (streamwatch:alert_firing:held{alert="NoLabels"})
        labels: {service: streamwatch, severity: warning}
        annotations:
          summary: Predictions go on, but their labels have stopped coming.
          runbook: docs/runbook.md#nolabels

      - alert: SampleRatioMismatch
        expr: max without (alert) (streamwatch:alert_firing:held{alert="SampleRatioMismatch"})
        labels: {service: streamwatch, severity: warning}
        annotations:
          summary: The treated share is not the one planned.
          runbook: docs/runbook.md#sampleratiomismatch

      - alert: LimitReached
        expr: max without (alert) (streamwatch:alert_firing:held{alert="LimitReached"})
        labels: {service: streamwatch, severity: warning}
        annotations:
          summary: A limit was reached, and data is being dropped.
          runbook: docs/runbook.md#limitreached

      - alert: DataGap
        expr: max without (alert) (streamwatch:alert_firing:held{alert="DataGap"})
        labels: {service: streamwatch, severity: warning}
        annotations:
          summary: Records were gone from Kafka before they were read.
          runbook: docs/runbook.md#datagap

      - alert: BrokenSeries
        expr: max without (alert) (streamwatch:alert_firing:held{alert="BrokenSeries"})
        labels: {service: streamwatch, severity: warning}
        annotations:
          summary: A series cannot be read or evaluated, so it is not watched.
          runbook: docs/runbook.md#brokenseries

      - alert: UnusedOutcomes
        expr: max without (alert) (streamwatch:alert_firing:held{alert="UnusedOutcomes"})
        labels: {service: streamwatch, severity: warning}
        annotations:
          summary: Outcomes are read, but none meets an exposure.
          runbook: docs/runbook.md#unusedoutcomes
