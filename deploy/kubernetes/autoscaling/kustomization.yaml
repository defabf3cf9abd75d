apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - scaled-objects.yaml

replacements:
  - source: { kind: ConfigMap, name: stream-nb, fieldPath: data.STREAM_NB_KAFKA }
    targets:
      - select: { kind: ScaledObject }
        fieldPaths: [spec.triggers.0.metadata.bootstrapServers]
