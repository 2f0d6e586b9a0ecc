apiVersion: apps/v1
kind: Deployment
metadata:
  name: feeder
  labels: {app: feeder, app.kubernetes.io/part-of: codedcast}
spec:
  selector: {matchLabels: {app: feeder}}
  template:
    metadata: {labels: {app: feeder}}
    spec:
      containers:
        - name: main
          image: codedcast:local
          command: [python, -m, codedcast.examples.feeder, /account/url]
          readinessProbe:
            exec: {command: [sh, -c, "find /tmp/fed -mmin -3 | grep ."]}
            periodSeconds: 3
            timeoutSeconds: 5
          resources: {requests: {cpu: 20m, memory: 128Mi}}
          volumeMounts: [{name: account, mountPath: /account}]
      volumes:
        - name: account
          secret: {secretName: accounts, items: [{key: client.feeder.url, path: url}]}
