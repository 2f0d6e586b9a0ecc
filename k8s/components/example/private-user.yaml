# A user with the default settings, which gets only its own result, from a gateway.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: private-user
  labels: {app: private-user, app.kubernetes.io/part-of: codedcast}
spec:
  strategy: {type: Recreate}  # The master refuses a second service with the same user's name.
  selector: {matchLabels: {app: private-user}}
  template:
    metadata: {labels: {app: private-user}}
    spec:
      containers:
        - name: main
          image: codedcast:local
          args: [user, --name, private-user, --demand, /example/demands.csv, --out, /data]
          env: [{name: CODEDCAST_KEEP, value: "1000"}]
          resources: {requests: {cpu: 20m, memory: 128Mi}}
          volumeMounts:
            - {name: account, mountPath: /account}
            - {name: data, mountPath: /data}
            - {name: example, mountPath: /example}
      volumes:
        - name: account
          secret: {secretName: accounts, items: [{key: user.private-user.url, path: url}]}
        - {name: data, emptyDir: {}}
        - {name: example, configMap: {name: example}}
