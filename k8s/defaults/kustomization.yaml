# What all pods share. The base and each component that adds pods include this.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: restricted.yaml
    target: {kind: Deployment|StatefulSet, labelSelector: app.kubernetes.io/part-of=codedcast}
  - path: service.yaml
    target:
      kind: Deployment|StatefulSet
      labelSelector: app in (master,worker,gateway,user,private-user)
