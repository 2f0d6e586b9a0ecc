apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [namespace.yaml, broker.yaml, master.yaml, worker.yaml, gateway.yaml]
configMapGenerator:
  - name: broker
    files: [rabbitmq.conf, enabled_plugins, keep_accounts.py]
components: [../defaults]
