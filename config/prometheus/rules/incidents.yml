# streamwatch's own alerts, for those who would rather have Prometheus send them. The daemon has already
# weighed the evidence, so these rules add no `for`. See docs/metrics.md.
# The alerting rules are written by `python -m config.generate`.
groups:
  - name: streamwatch-incidents
    rules:
      # - Every replica exports the same incidents, hence `max`.
      # - While none is ready, an incident that was open stays open: an outage is no recovery.
      # - A daemon that pushes to Alertmanager needs no second voice, so then this is empty.
      # - A mute keeps an alert from starting. One that had started goes on, or it would read as resolved.
      - record: streamwatch:alert_firing:held
        expr: |
          (
            max by (experiment, metric, version, challenger, alert) (streamwatch_alert_firing)
            or (streamwatch:alert_firing:held unless on () streamwatch_ready == 1)
          ) == 1
          unless (
            max by (experiment, metric, version, challenger, alert) (streamwatch_alert_firing)
            and on (experiment, metric, version, challenger) streamwatch_muted_until_timestamp_seconds
            unless streamwatch:alert_firing:held
          )
          unless on () streamwatch_notifications_total{type="alertmanager"}

      - alert: UEDecay
        expr: max without (alert) (streamwatch:alert_firing:held{alert="UEDecay"})
        labels: {service: streamwatch, severity: warning}
        annotations:
          summary: The upper envelope is below its baseline by more than the margin.
          runbook: '{{ with query "topk(1, last_over_time(streamwatch_dashboard_info[1d]))" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9753{{ end }}/runbook#uedecay'

      - alert: FloorDecay
        expr: max without (alert) (streamwatch:alert_firing:held{alert="FloorDecay"})
        labels: {service: streamwatch, severity: critical}
        annotations:
          summary: The floor is below its baseline by more than the margin.
          runbook: '{{ with query "topk(1, last_over_time(streamwatch_dashboard_info[1d]))" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9753{{ end }}/runbook#floordecay'

      - alert: MeanDecay
        expr: max without (alert) (streamwatch:alert_firing:held{alert="MeanDecay"})
        labels: {service: streamwatch, severity: critical}
        annotations:
          summary: The mean lift is below its baseline by more than the margin.
          runbook: '{{ with query "topk(1, last_over_time(streamwatch_dashboard_info[1d]))" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9753{{ end }}/runbook#meandecay'

      - alert: AUUCDecay
        expr: max without (alert) (streamwatch:alert_firing:held{alert="AUUCDecay"})
        labels: {service: streamwatch, severity: critical}
        annotations:
          summary: AUUC or Qini is below its baseline by more than the margin.
          runbook: '{{ with query "topk(1, last_over_time(streamwatch_dashboard_info[1d]))" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9753{{ end }}/runbook#auucdecay'

      - alert: EffectDecay
        expr: max without (alert) (streamwatch:alert_firing:held{alert="EffectDecay"})
        labels: {service: streamwatch, severity: critical}
        annotations:
          summary: The average effect is below its baseline by more than the margin.
          runbook: '{{ with query "topk(1, last_over_time(streamwatch_dashboard_info[1d]))" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9753{{ end }}/runbook#effectdecay'

      - alert: SegmentDecay
        expr: max without (alert) (streamwatch:alert_firing:held{alert="SegmentDecay"})
        labels: {service: streamwatch, severity: warning}
        annotations:
          summary: The mean lift or effect of a segment is below its baseline by more than the margin.
          runbook: '{{ with query "topk(1, last_over_time(streamwatch_dashboard_info[1d]))" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9753{{ end }}/runbook#segmentdecay'

      - alert: VersionRegression
        expr: max without (alert) (streamwatch:alert_firing:held{alert="VersionRegression"})
        labels: {service: streamwatch, severity: warning}
        annotations:
          summary: This version does worse than the one before it.
          runbook: '{{ with query "topk(1, last_over_time(streamwatch_dashboard_info[1d]))" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9753{{ end }}/runbook#versionregression'

      - alert: WorseThanA
        expr: max without (alert) (streamwatch:alert_firing:held{alert="WorseThanA"})
        labels: {service: streamwatch, severity: critical}
        annotations:
          summary: B is worse than A over all its events.
          runbook: '{{ with query "topk(1, last_over_time(streamwatch_dashboard_info[1d]))" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9753{{ end }}/runbook#worsethana'

      - alert: DisagreementShift
        expr: max without (alert) (streamwatch:alert_firing:held{alert="DisagreementShift"})
        labels: {service: streamwatch, severity: warning}
        annotations:
          summary: B's disagreement with A has left its normal range.
          runbook: '{{ with query "topk(1, last_over_time(streamwatch_dashboard_info[1d]))" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9753{{ end }}/runbook#disagreementshift'

      - alert: StaleInput
        expr: max without (alert) (streamwatch:alert_firing:held{alert="StaleInput"})
        labels: {service: streamwatch, severity: warning}
        annotations:
          summary: Events have stopped coming.
          runbook: '{{ with query "topk(1, last_over_time(streamwatch_dashboard_info[1d]))" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9753{{ end }}/runbook#staleinput'

      - alert: ConsumerLag
        expr: max without (alert) (streamwatch:alert_firing:held{alert="ConsumerLag"})
        labels: {service: streamwatch, severity: warning}
        annotations:
          summary: streamwatch is behind its topics.
          runbook: '{{ with query "topk(1, last_over_time(streamwatch_dashboard_info[1d]))" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9753{{ end }}/runbook#consumerlag'

      - alert: HighRejectRate
        expr: max without (alert) (streamwatch:alert_firing:held{alert="HighRejectRate"})
        labels: {service: streamwatch, severity: warning}
        annotations:
          summary: Too many records are being rejected.
          runbook: '{{ with query "topk(1, last_over_time(streamwatch_dashboard_info[1d]))" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9753{{ end }}/runbook#highrejectrate'

      - alert: LowMatchRate
        expr: max without (alert) (streamwatch:alert_firing:held{alert="LowMatchRate"})
        labels: {service: streamwatch, severity: warning}
        annotations:
          summary: Too many halves of pairs find no partner.
          runbook: '{{ with query "topk(1, last_over_time(streamwatch_dashboard_info[1d]))" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9753{{ end }}/runbook#lowmatchrate'

      - alert: NoOutcomes
        expr: max without (alert) (streamwatch:alert_firing:held{alert="NoOutcomes"})
        labels: {service: streamwatch, severity: warning}
        annotations:
          summary: Outcomes have stopped coming.
          runbook: '{{ with query "topk(1, last_over_time(streamwatch_dashboard_info[1d]))" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9753{{ end }}/runbook#nooutcomes'

      - alert: NoLabels
        expr: max without (alert) (streamwatch:alert_firing:held{alert="NoLabels"})
        labels: {service: streamwatch, severity: warning}
        annotations:
          summary: Predictions go on, but their labels have stopped coming.
          runbook: '{{ with query "topk(1, last_over_time(streamwatch_dashboard_info[1d]))" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9753{{ end }}/runbook#nolabels'

      - alert: SampleRatioMismatch
        expr: max without (alert) (streamwatch:alert_firing:held{alert="SampleRatioMismatch"})
        labels: {service: streamwatch, severity: warning}
        annotations:
          summary: The treated share is not the one planned.
          runbook: '{{ with query "topk(1, last_over_time(streamwatch_dashboard_info[1d]))" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9753{{ end }}/runbook#sampleratiomismatch'

      - alert: LimitReached
        expr: max without (alert) (streamwatch:alert_firing:held{alert="LimitReached"})
        labels: {service: streamwatch, severity: warning}
        annotations:
          summary: A limit was reached, and data is being dropped.
          runbook: '{{ with query "topk(1, last_over_time(streamwatch_dashboard_info[1d]))" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9753{{ end }}/runbook#limitreached'

      - alert: DataGap
        expr: max without (alert) (streamwatch:alert_firing:held{alert="DataGap"})
        labels: {service: streamwatch, severity: warning}
        annotations:
          summary: Records were gone from Kafka before they were read.
          runbook: '{{ with query "topk(1, last_over_time(streamwatch_dashboard_info[1d]))" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9753{{ end }}/runbook#datagap'

      - alert: BrokenSeries
        expr: max without (alert) (streamwatch:alert_firing:held{alert="BrokenSeries"})
        labels: {service: streamwatch, severity: warning}
        annotations:
          summary: A series cannot be read or evaluated, so it is not watched.
          runbook: '{{ with query "topk(1, last_over_time(streamwatch_dashboard_info[1d]))" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9753{{ end }}/runbook#brokenseries'

      - alert: UnusedOutcomes
        expr: max without (alert) (streamwatch:alert_firing:held{alert="UnusedOutcomes"})
        labels: {service: streamwatch, severity: warning}
        annotations:
          summary: Outcomes are read, but none meets an exposure.
          runbook: '{{ with query "topk(1, last_over_time(streamwatch_dashboard_info[1d]))" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9753{{ end }}/runbook#unusedoutcomes'
