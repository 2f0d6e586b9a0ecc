apiVersion: apps/v1
kind: Deployment
metadata:
  name: master
  labels: {app: master, app.kubernetes.io/part-of: codedcast}
spec:
  strategy: {type: Recreate}  # A broker has one master.
  selector: {matchLabels: {app: master}}
  template:
    metadata: {labels: {app: master}}
    spec:
      securityContext: {fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: main
          image: codedcast:local
          args: [master, --state, /data/state]
          resources: {requests: {cpu: 200m, memory: 512Mi}}
          volumeMounts:
            - {name: account, mountPath: /account}
            - {name: data, mountPath: /data}
      volumes:
        - name: account
          secret: {secretName: accounts, items: [{key: master.master.url, path: url}]}
        - {name: data, persistentVolumeClaim: {claimName: master}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: master}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 10Gi}}
