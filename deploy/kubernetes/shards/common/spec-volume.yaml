apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      volumes:
        - { name: spec, configMap: { name: stream-nb-spec } }
      containers:
        - name: worker
          env:
            - { name: STREAM_NB_SPEC, value: /etc/stream-nb/spec.toml }
          volumeMounts:
            - { name: spec, mountPath: /etc/stream-nb, readOnly: true }
