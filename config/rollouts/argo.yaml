# Argo Rollouts: abort a canary as soon as the gate fails, and promote it only if the gate passes.
# See docs/rollouts.md.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: streamwatch-guard
spec:
  args:
    - name: experiment
    - name: version
    - {name: metric, value: ""} # All of them
    - {name: challenger, value: ""}
  metrics:
    - name: not-failing
      interval: 1m
      failureCondition: result == "fail"
      consecutiveErrorLimit: 30 # Argo retries every 10 s, so this sits out five minutes without an answer.
      provider:
        web:
          url: "http://streamwatch.streamwatch:9753/api/v1/gate?experiment={{args.experiment}}&metric={{args.metric}}&version={{args.version}}&challenger={{args.challenger}}"
          jsonPath: "{$.verdict}"
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: streamwatch-gate
spec:
  args:
    - name: experiment
    - name: version
    - {name: metric, value: ""} # All of them
    - {name: challenger, value: ""}
  metrics:
    # One measurement. With `count` and `inconclusiveLimit`, Argo would take a run of inconclusive
    # answers for a success. With both conditions, an answer that meets neither pauses the rollout.
    - name: passing
      successCondition: result == "pass"
      failureCondition: result == "fail"
      consecutiveErrorLimit: 30
      provider:
        web:
          url: "http://streamwatch.streamwatch:9753/api/v1/gate?experiment={{args.experiment}}&metric={{args.metric}}&version={{args.version}}&challenger={{args.challenger}}"
          jsonPath: "{$.verdict}"
---
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata:
  name: ranker
spec:
  replicas: 5
  selector:
    matchLabels: {app: ranker}
  template:
    metadata:
      labels: {app: ranker}
    spec:
      containers:
        - name: ranker
          image: ranker:v8
          env:
            # The service writes this into the `version` of its events.
            - name: MODEL_VERSION
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['rollouts-pod-template-hash']"}
  strategy:
    canary:
      analysis:
        templates:
          - templateName: streamwatch-guard
        args: &series
          - {name: experiment, value: ranker}
          - {name: version, valueFrom: {podTemplateHashValue: Latest}}
      steps:
        - setWeight: 20
        - pause: {duration: 2h}
        - analysis:
            templates:
              - templateName: streamwatch-gate
            args: *series
