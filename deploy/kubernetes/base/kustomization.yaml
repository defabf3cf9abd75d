apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - learner.yaml
  - scorer.yaml

patches:
  - path: worker.yaml
    target:
      kind: Deployment

configMapGenerator:
  - name: stream-nb
    envs:
      - settings.env
