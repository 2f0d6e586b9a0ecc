# Leaves the broker out. You make the Secret called accounts. List this component last.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {name: broker}
    patch: |
      $patch: delete
      apiVersion: v1
      kind: Any
      metadata: {name: broker}
