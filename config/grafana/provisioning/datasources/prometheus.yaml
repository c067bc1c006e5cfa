apiVersion: 1
datasources:
  # The alert rules name this uid. The dashboards let you choose any Prometheus.
  - name: Prometheus (streamwatch)
    uid: streamwatch-prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    jsonData: {timeInterval: 15s}
