# The whole stack on one machine, fed with simulated traffic. See docs/deployment.md.
#   docker compose -f config/compose/compose.yaml up --build

x-streamwatch: &streamwatch
  build: ../..
  depends_on:
    topic: {condition: service_completed_successfully}

services:
  kafka:
    image: &kafka apache/kafka:4.1.1
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      # Kept as long as streamwatch's store is, which holds offsets into it.
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LOG_RETENTION_HOURS: 6
      KAFKA_LOG_ROLL_HOURS: 1
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --list]
      interval: 10s
      timeout: 20s
      retries: 12

  topic:
    image: *kafka
    command: >-
      /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:9092
      --create --if-not-exists --topic paired-events --partitions 3
    depends_on:
      kafka: {condition: service_healthy}

  streamwatch:
    <<: *streamwatch
    ports: ["127.0.0.1:9753:9753"]
    volumes:
      - ./streamwatch.yaml:/etc/streamwatch/streamwatch.yaml:ro
      - state:/var/lib/streamwatch
    restart: unless-stopped

  traffic:
    <<: *streamwatch
    # Half an hour of history at once, then live. The first experiment decays after five more minutes.
    command: >-
      simulate --bootstrap-servers kafka:9092 --topic paired-events --live
      --rate 20 --duration 30m --decay-after 35m
    healthcheck: {disable: true}

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ../prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/rules:/etc/prometheus/rules:ro
      - prometheus:/prometheus

  alertmanager:
    image: prom/alertmanager:v0.28.1
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ../alertmanager/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro

  grafana:
    image: grafana/grafana:11.6.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true" # As a viewer.
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/fleet.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ../grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ../grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ../grafana/dashboards:/etc/grafana/dashboards:ro
      # Grafana's own alert rules stay out: Alertmanager has these alerts already.

volumes:
  kafka:
  state:
  prometheus:
