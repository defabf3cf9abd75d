# KEDA reads each group's lag from Kafka, and never runs more workers than there are partitions.
# A group's name is made from the model and the topics, so change it here when they change.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: stream-nb-learner
spec:
  scaleTargetRef:
    name: stream-nb-learner
  minReplicaCount: 1 # An idle learner still expires the window and fits the calibration.
  maxReplicaCount: 4 # Learners share one Redis thread.
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: from-settings
        consumerGroup: stream-nb.learn.default.labels
        topic: labels
        lagThreshold: "50000"
        offsetResetPolicy: earliest
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: stream-nb-scorer
spec:
  scaleTargetRef:
    name: stream-nb-scorer
  minReplicaCount: 1
  maxReplicaCount: 16
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: from-settings
        consumerGroup: stream-nb.score.default.events+predictions
        topic: events
        lagThreshold: "50000"
        offsetResetPolicy: earliest
