# promtool test rules config/prometheus/rules.test.yml
# Samples are 15 s apart. `stale` is what Prometheus records for each series when a scrape fails.
rule_files: [rules/incidents.yml, rules/daemon.yml]
evaluation_interval: 15s

tests:
  - name: one incident through an outage of 90 s, and a separate alert on the dead daemon
    interval: 15s
    input_series:
      - series: up{job="streamwatch", instance="a"}
        values: 1x19 0x5 1x40
      - series: streamwatch_dashboard_info{instance="a", url="https://watch.example.com"}
        values: 1x19 stale _x5 1x40
      - series: streamwatch_ready{instance="a"}
        values: 1x19 stale _x5 0x1 1x38 # It answers for 30 s before it has read its store.
      - series: streamwatch_alert_firing{instance="a", experiment="ranker", metric="ndcg", alert="UEDecay"}
        values: 0x3 1x15 stale _x7 1x11 0x26
    alert_rule_test:
      - {eval_time: 45s, alertname: UEDecay}
      - eval_time: 6m
        alertname: UEDecay
        exp_alerts:
          - exp_labels: {service: streamwatch, severity: warning, experiment: ranker, metric: ndcg}
            exp_annotations:
              summary: The upper envelope is below its baseline by more than the margin.
              runbook: https://watch.example.com/runbook#uedecay
      - {eval_time: 10m, alertname: UEDecay}
      - {eval_time: 5m45s, alertname: StreamwatchDown}
      - eval_time: 6m15s
        alertname: StreamwatchDown
        exp_alerts:
          - exp_labels: {service: streamwatch, severity: critical}
            exp_annotations:
              summary: No replica of streamwatch answers, so no experiment is being watched.
              description: Look at the daemon's log, and start it again. It goes on from its saved offsets.
              runbook: https://watch.example.com/runbook#streamwatchdown
      - {eval_time: 6m30s, alertname: StreamwatchDown}
    promql_expr_test:
      # It fired at each of the 36 evaluations from 1m to 9m45s.
      - expr: sum(count_over_time(ALERTS{alertname="UEDecay", alertstate="firing"}[1h]))
        eval_time: 15m
        exp_samples: [{value: 36}]

  - name: an outage ends no incident however long it lasts, and revives none that had ended
    interval: 15s
    input_series:
      - series: streamwatch_ready{instance="a"}
        values: 1x7 stale
      - series: streamwatch_alert_firing{instance="a", experiment="open", alert="MeanDecay"}
        values: 1x7 stale
      - series: streamwatch_alert_firing{instance="a", experiment="over", alert="MeanDecay"}
        values: 1x6 0 stale
    promql_expr_test:
      - expr: count by (experiment) (ALERTS{alertname="MeanDecay"})
        eval_time: 2h
        exp_samples: [{labels: '{experiment="open"}', value: 1}]

  - name: replicas give one alert, and the live one ends it though a dead one last said it fired
    interval: 15s
    input_series:
      - series: up{job="streamwatch", instance="a"}
        values: 1x7 0x40
      - series: up{job="streamwatch", instance="b"}
        values: 1x48
      - series: streamwatch_ready{instance="b"}
        values: 1x48
      - series: streamwatch_alert_firing{instance="a", alert="DataGap"}
        values: 1x7 stale
      - series: streamwatch_alert_firing{instance="b", alert="DataGap"}
        values: 1x11 0x36
    promql_expr_test:
      - {expr: count(ALERTS), eval_time: 1m, exp_samples: [{value: 1}]}
      - {expr: 'ALERTS{alertname="DataGap"}', eval_time: 3m, exp_samples: []}
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples: [{labels: '{alertname="StreamwatchReplicaDown", instance="a"}', value: 1}]

  - name: an incident ends when a ready daemon has forgotten its series
    interval: 15s
    input_series:
      - series: streamwatch_ready{instance="a"}
        values: 1x20
      - series: streamwatch_alert_firing{instance="a", experiment="old", alert="StaleInput"}
        values: 1x7 stale
    promql_expr_test:
      - {expr: 'count(ALERTS{alertname="StaleInput"})', eval_time: 1m45s, exp_samples: [{value: 1}]}
      - {expr: 'ALERTS{alertname="StaleInput"}', eval_time: 2m, exp_samples: []}

  - name: nobody is paged twice by a daemon that pushes, neither while it runs nor while it is away
    interval: 15s
    input_series:
      - series: streamwatch_ready{instance="a"}
        values: 1x7 stale _x5 1x10
      - series: streamwatch_notifications_total{instance="a", receiver="x", type="alertmanager", outcome="sent"}
        values: 1x7 stale _x5 0x10
      - series: streamwatch_alert_firing{instance="a", experiment="ranker", alert="UEDecay"}
        values: 1x7 stale _x5 1x10
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertname="UEDecay"}[1h])', eval_time: 6m, exp_samples: []}

  - name: a mute holds back an alert until it ends, and resolves none that had started
    interval: 15s
    input_series:
      - series: streamwatch_muted_until_timestamp_seconds{instance="a", experiment="ranker"}
        values: _x4 300x15 stale
      - series: streamwatch_alert_firing{instance="a", experiment="ranker", alert="UEDecay"}
        values: 1x30
      - series: streamwatch_alert_firing{instance="a", experiment="ranker", alert="MeanDecay"}
        values: 0x8 1x21
      - series: streamwatch_alert_firing{instance="a", experiment="other", alert="FloorDecay"}
        values: 0x8 1x21
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{experiment!=""})
        eval_time: 4m
        exp_samples: [{labels: '{alertname="UEDecay"}', value: 1}, {labels: '{alertname="FloorDecay"}', value: 1}]
      - {expr: 'count(ALERTS{alertname="MeanDecay"})', eval_time: 5m15s, exp_samples: [{value: 1}]}

  - name: a replica that is not ready, a stuck receiver and a dropped message
    interval: 15s
    input_series:
      - series: up{job="streamwatch", instance="a"}
        values: 1x30
      - series: streamwatch_ready{instance="a"}
        values: 0x30
      - series: streamwatch_outbox_messages{instance="a", receiver="stuck"}
        values: 2x30
      - series: streamwatch_outbox_messages{instance="b", receiver="stuck"}
        values: 2x30
      - series: streamwatch_outbox_messages{instance="a", receiver="busy"}
        values: 3x14 0 3x14
      - series: streamwatch_notifications_total{instance="a", receiver="picky", outcome="dropped"}
        values: 0x10 1x19
      - series: streamwatch_notifications_total{instance="a", receiver="busy", outcome="dropped"}
        values: 0x30
    promql_expr_test:
      - expr: count by (alertname, receiver) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="StreamwatchNotReady"}', value: 1}
          - {labels: '{alertname="StreamwatchDeliveryStuck", receiver="stuck"}', value: 1}
          - {labels: '{alertname="StreamwatchMessageDropped", receiver="picky"}', value: 1}
