# What every shard has: the workers and settings of ../../base, and one spec.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - ../../base

configMapGenerator:
  - name: stream-nb-spec
    files:
      - spec.toml

patches:
  - path: spec-volume.yaml
    target:
      kind: Deployment
