# Workers offer the files of your PersistentVolumeClaim called dataset, as the dataset "data".
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, name: worker}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --data=data=/datasets/data}
      # The pods share one volume, so they are one member of the dataset, whatever their own names.
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --name=cluster}
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: dataset, mountPath: /datasets/data, readOnly: true}
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: dataset, persistentVolumeClaim: {claimName: dataset, readOnly: true}}
