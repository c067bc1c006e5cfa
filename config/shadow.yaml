# A shadow deployment: each model logs its prediction, and the truth comes later. See docs/events.md.
source:
  kafka: {bootstrap_servers: "localhost:9092", topics: [live-predictions, shadow-predictions, labels]}
defaults:
  loss: [log_loss, accuracy]
mappings:
  - match: live-predictions
    constants: {experiment: fraud, arm: a}
    fields: {id: request_id, prediction: probability}
  - match: shadow-predictions
    constants: {experiment: fraud, arm: b}
    fields: {id: request_id, prediction: probability}
  - match: labels
    fields: {id: request_id, label: is_fraud}
