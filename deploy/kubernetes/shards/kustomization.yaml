# A learner and a scorer for each of four shards; see docs/guides/tenants.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - 1-of-4
  - 2-of-4
  - 3-of-4
  - 4-of-4

components:
#  - ../monitoring  # needs the Prometheus Operator

images:
  - name: stream-nb
    newTag: 0.3.0.dev0
