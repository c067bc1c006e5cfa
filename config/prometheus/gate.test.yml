# promtool test rules config/prometheus/gate.test.yml
# This rule waits for a day, so it is evaluated less often than those in rules.test.yml.
rule_files: [rules/daemon.yml]
evaluation_interval: 5m

tests:
  - name: a gate that keeps failing alerts, unless an alert has said why or it is muted
    interval: 5m
    input_series:
      - series: streamwatch_gate_verdict{experiment="failing", metric="ndcg"}
        values: -1x290
      - series: streamwatch_alert_firing{experiment="failing", metric="ndcg", alert="MeanDecay"}
        values: 0x290
      - series: streamwatch_gate_verdict{experiment="briefly", metric="ndcg"}
        values: 0x12 -1x277
      - series: streamwatch_gate_verdict{experiment="told", metric="ndcg"}
        values: -1x290
      - series: streamwatch_alert_firing{experiment="told", metric="clicks", alert="MeanDecay"}
        values: 1x290
      - series: streamwatch_gate_verdict{experiment="muted", metric="ndcg"}
        values: -1x290
      - series: streamwatch_muted_until_timestamp_seconds{experiment="muted", metric="ndcg"}
        values: 9000x290
    promql_expr_test:
      - expr: count by (experiment) (ALERTS{alertname="StreamwatchGateFailing", alertstate="firing"})
        eval_time: 1445m
        exp_samples: [{labels: '{experiment="failing"}', value: 1}]
