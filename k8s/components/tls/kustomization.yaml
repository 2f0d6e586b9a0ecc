# The broker takes only amqps://. Needs a Secret called broker-tls with tls.crt, tls.key and ca.crt.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator: [{name: broker, behavior: merge, files: [tls.conf]}]
patches:
  - path: broker.yaml
  - path: trust.yaml
    target:
      kind: Deployment|StatefulSet
      labelSelector: app in (master,worker,gateway,user,private-user,feeder)
  - target: {kind: Service, name: broker}
    patch: |
      - {op: replace, path: /spec/ports/0/port, value: 5671}
