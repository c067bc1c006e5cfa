# For the Prometheus Operator. It scrapes each pod, as the job `streamwatch` that the rules look for.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: streamwatch
  namespace: streamwatch
  labels:
    release: kube-prometheus-stack # That chart's Prometheus takes only monitors that name its Helm release.
spec:
  selector:
    matchLabels: {app: streamwatch}
  endpoints:
    - {port: http, interval: 15s}
