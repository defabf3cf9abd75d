# One model's workers. Point the settings at your servers and choose components; see docs/guides/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - base

components:
#  - autoscaling  # needs KEDA
#  - console      # needs the Secret stream-nb-console
#  - monitoring   # needs the Prometheus Operator

images:
  - name: stream-nb
    newTag: 0.3.0.dev0
