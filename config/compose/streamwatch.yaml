# streamwatch in the Compose stack. Intervals are short, so that there is something to see in minutes.
source:
  kafka: {bootstrap_servers: "kafka:9092", topics: [paired-events]}
listen: 0.0.0.0:9753 # Inside the container; Compose publishes it on loopback only.
http:
  public_url: http://localhost:9753
evaluate_every: 30s
window: 6m
segments: [device]
notify:
  - {type: alertmanager, name: alertmanager, url: "http://alertmanager:9093"}
