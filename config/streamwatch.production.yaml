# Replicas on PostgreSQL that read other teams' topics from a secured cluster.
source:
  kafka:
    bootstrap_servers: [kafka-1.example.com:9093, kafka-2.example.com:9093]
    topics: [ranker-scores, offers, orders]
    tls:    # With the system's authorities; else give ca_file.
    sasl: {mechanism: SCRAM-SHA-512, username: streamwatch, password: "${KAFKA_PASSWORD}"}
    registry: {url: "https://registry.example.com"}    # For Avro and Protobuf

store: ${STREAMWATCH_STORE}    # postgresql://USER:PASSWORD@HOST/DATABASE
listen: 0.0.0.0:9753
http:
  token: ${STREAMWATCH_TOKEN}    # For raw rows and for changes
  public_url: https://streamwatch.example.com

segments: [country]

mappings:
  # Each model logs its own score, and the two are paired by id.
  - match: ranker-scores
    where: {event.type: ranked}
    constants: {experiment: ranker, metric: ndcg}
    fields: {id: $key, unit: user.id, country: user.country, arm: model.role, score: quality.ndcg}
    arm_a: production
    arm_b: shadow
  # An offer is an exposure, and an order of the same session its outcome.
  - match: offers
    constants: {experiment: coupons}
    fields: {id: session, version: model, uplift_score: predicted_uplift, treatment: coupon_sent}
  - match: orders
    fields: {id: session, outcome: total}

experiments:
  ranker:
    bounds: [0, 1]
    gate: {min_lift: 0.002}
  coupons:
    treated_share: 0.1
    attribution: 48h    # Its figures run this far behind.

notify:
  - {type: alertmanager, url: "http://alertmanager:9093"}
  - {type: webhook, name: retraining, url: "${RETRAIN_URL}", send: triggers}
