# Workers offer the files of your PersistentVolumeClaim called dataset, as the dataset "data".
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, name: worker}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --data=data=/datasets/data}
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: dataset, mountPath: /datasets/data, readOnly: true}
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: dataset, persistentVolumeClaim: {claimName: dataset, readOnly: true}}
