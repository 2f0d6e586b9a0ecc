# Needs KEDA, and the monitoring component.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [scaler.yaml]
patches:
  - target: {kind: Deployment, name: worker}
    patch: |
      - {op: remove, path: /spec/replicas}
