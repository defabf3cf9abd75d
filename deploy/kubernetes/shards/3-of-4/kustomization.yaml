apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - ../common

nameSuffix: -3-of-4
labels:
  - pairs: { app.kubernetes.io/instance: shard-3-of-4 }
    includeSelectors: true

configMapGenerator:
  - name: stream-nb
    behavior: merge
    literals:
      - STREAM_NB_SHARD=3/4
      - STREAM_NB_MODEL=tenants-3
