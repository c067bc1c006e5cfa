# Two replicas that share a PostgreSQL store. See docs/deployment.md, which also creates the Secret.
apiVersion: v1
kind: ConfigMap
metadata: {name: streamwatch, namespace: streamwatch}
data:
  streamwatch.yaml: |
    source:
      kafka: {bootstrap_servers: "kafka.kafka:9092", topics: [paired-events]}
    store: ${STREAMWATCH_STORE}
    listen: 0.0.0.0:9753
    http:
      token: ${STREAMWATCH_TOKEN}
      public_url: https://streamwatch.example.com
    notify:
      - type: alertmanager
        name: alertmanager
        url: # Every member of the cluster, not a load balancer.
          - http://alertmanager-0.alertmanager.monitoring:9093
          - http://alertmanager-1.alertmanager.monitoring:9093
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: streamwatch, namespace: streamwatch}
spec:
  replicas: 2
  minReadySeconds: 30 # A new pod that exits, as on a wrong password, then replaces no old one.
  selector:
    matchLabels: {app: streamwatch}
  template:
    metadata:
      labels: {app: streamwatch}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: streamwatch
          image: registry.example.com/streamwatch:0.1.0
          envFrom:
            - secretRef: {name: streamwatch}
          ports:
            - {name: http, containerPort: 9753}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          # Not /readyz: an outage of Kafka or the store fails that on every replica at once. The Service would
          # then have no endpoints, and rollout tools abort a canary whose gate they cannot reach.
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          lifecycle:
            preStop: # Keep answering until the Service has stopped sending requests here.
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/streamwatch, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: streamwatch}
        - name: scratch
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: streamwatch
  namespace: streamwatch
  labels: {app: streamwatch}
spec:
  selector: {app: streamwatch}
  ports:
    - {name: http, port: 9753, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: streamwatch, namespace: streamwatch}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: streamwatch}
