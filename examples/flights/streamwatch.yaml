source:
  kafka: {bootstrap_servers: "localhost:9092", topics: [flight-predictions, flight-labels]}
evaluate_every: 1h    # about 40 flights; the default of 5m suits busier traffic
window: 1d            # what the figures on the dashboard cover
grace: 3s             # how long to wait for stragglers; keep the default of 30s in production
segments: [carrier]
defaults:
  loss: absolute_error
mappings:
  - match: "*predictions*"    # a topic or a file
    constants: {experiment: air-time}
  - match: "*labels*"
    fields: {label: air_time}
