# Lets other sites reach the broker. Needs the tls component, and to be listed after network-policy.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [service.yaml]
patches:
  - target: {kind: NetworkPolicy, name: broker}
    patch: |
      - {op: add, path: /spec/ingress/-, value: {ports: [{port: 5671}]}}
