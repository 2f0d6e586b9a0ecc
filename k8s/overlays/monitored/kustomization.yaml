apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: codedcast
resources: [../../base]
components:
  - ../../components/example
  - ../../components/monitoring
  - ../../components/network-policy
