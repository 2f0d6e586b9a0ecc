# Six shared users, a private one, and a feeder that opens jobs for them. List this component first.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [users.yaml, private-user.yaml, feeder.yaml]
configMapGenerator: [{name: example, files: [demands.csv]}]
components: [../../defaults]
patches:
  - target: {kind: Deployment, name: broker}
    patch: |
      - {op: add, path: /spec/template/spec/initContainers/0/args/-, value: "client:feeder"}
      - {op: add, path: /spec/template/spec/initContainers/0/args/-, value: "user:user-0"}
      - {op: add, path: /spec/template/spec/initContainers/0/args/-, value: "user:user-1"}
      - {op: add, path: /spec/template/spec/initContainers/0/args/-, value: "user:user-2"}
      - {op: add, path: /spec/template/spec/initContainers/0/args/-, value: "user:user-3"}
      - {op: add, path: /spec/template/spec/initContainers/0/args/-, value: "user:user-4"}
      - {op: add, path: /spec/template/spec/initContainers/0/args/-, value: "user:user-5"}
      - {op: add, path: /spec/template/spec/initContainers/0/args/-, value: "user:private-user"}
