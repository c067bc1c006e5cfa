global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules/*.yml

scrape_configs:
  # The rules look for this job name. List every replica, not a load balancer in front of them.
  - job_name: streamwatch
    static_configs:
      - targets: ["streamwatch:9753"]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]
