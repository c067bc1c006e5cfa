# streamwatch run -c config/streamwatch.yaml
# All values here are the defaults. Every key is listed in docs/configuration.md.
source:
  kafka:
    bootstrap_servers: localhost:9092
    topics: [paired-events]
    group_id: streamwatch    # One per deployment; its replicas share it.

store: sqlite:///streamwatch.db    # Summaries, offsets, baselines and incidents
listen: 127.0.0.1:9753             # The dashboard, /metrics and the API

evaluate_every: 5m    # Of event time. A store keeps the value that it began with.
window: 1h            # What each result covers
grace: 30s            # How long an interval waits for stragglers

defaults:
  alpha: 0.05    # The UE is the 95th percentile of B - A, and the floor the 5th.
  confidence: 0.95
  higher_is_better: true

# Experiments are found in the stream. List one only to change its rules.
experiments:
#  translation: {bounds: [-25, 0]}    # Scores outside are rejected.
#  coupons: {treated_share: 0.1}      # The planned split

# Alerts always reach the log, the dashboard and /metrics.
notify:
#  - {type: webhook, url: "http://localhost:8080/alerts"}
#  - {type: slack, url: "${SLACK_WEBHOOK}"}
