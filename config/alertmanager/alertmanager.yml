# The receivers below notify nobody until you give them a slack_configs, pagerduty_configs or the like.
route:
  receiver: model-owners
  # One bad model often trips several alerts, in several metrics. Its owners get them as one notification.
  group_by: [service, experiment, version, challenger]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 12h
  routes:
    # Alerts about the daemon or the whole stream name no experiment.
    - matchers: ['experiment=""']
      receiver: operators
      group_by: [service, alertname]

receivers:
  - name: model-owners
  - name: operators
