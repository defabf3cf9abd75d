# worker.yaml adds the rest. `replicas` is left to `kubectl scale` or the autoscaler.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: stream-nb-scorer
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: stream-nb
      app.kubernetes.io/component: scorer
  template:
    metadata:
      labels:
        app.kubernetes.io/name: stream-nb
        app.kubernetes.io/component: scorer
    spec:
      containers:
        - name: worker
          args: [score, --topic, events, --output, predictions]
