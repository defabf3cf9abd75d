apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: stream-nb
spec:
  jobLabel: app.kubernetes.io/name # The alerts and the dashboard expect job="stream-nb".
  selector:
    matchLabels:
      app.kubernetes.io/name: stream-nb
  podMetricsEndpoints:
    - port: metrics
      interval: 15s
