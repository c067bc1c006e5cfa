apiVersion: 1
providers:
  - name: streamwatch
    folder: streamwatch
    type: file
    options: {path: /etc/grafana/dashboards}
