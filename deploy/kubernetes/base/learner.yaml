# worker.yaml adds the rest. `replicas` is left to `kubectl scale` or the autoscaler.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: stream-nb-learner
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: stream-nb
      app.kubernetes.io/component: learner
  template:
    metadata:
      labels:
        app.kubernetes.io/name: stream-nb
        app.kubernetes.io/component: learner
    spec:
      containers:
        - name: worker
          args: [learn, --topic, labels]
