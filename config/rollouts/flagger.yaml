# Flagger: roll back as soon as the gate fails, and promote only once it passes. See docs/rollouts.md.
apiVersion: flagger.app/v1beta1
kind: Canary
metadata:
  name: ranker
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: ranker}
  service: {port: 80}
  analysis:
    interval: 5m
    threshold: 3
    stepWeight: 10
    maxWeight: 50
    webhooks:
      - name: streamwatch-rollout
        type: rollout
        url: http://streamwatch.streamwatch:9753/api/v1/gate/flagger/rollout
        metadata: &series
          experiment: ranker # Add `metric` to ask about only one of its metrics.
          version: v8 # Change it with each release, or the gate answers for the previous one.
      - name: streamwatch-promotion
        type: confirm-promotion
        url: http://streamwatch.streamwatch:9753/api/v1/gate/flagger/confirm-promotion
        metadata: *series
      # Here a successful answer means "roll back", so each type of hook has an address of its own.
      - name: streamwatch-rollback
        type: rollback
        url: http://streamwatch.streamwatch:9753/api/v1/gate/flagger/rollback
        metadata: *series
