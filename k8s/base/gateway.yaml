apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
  labels: {app: gateway, app.kubernetes.io/part-of: codedcast}
spec:
  selector: {matchLabels: {app: gateway}}
  template:
    metadata: {labels: {app: gateway}}
    spec:
      containers:
        - name: main
          image: codedcast:local
          args: [gateway, --memory-gib, "1"]  # Sums beyond this go to the disk under /tmp.
          resources: {requests: {cpu: 100m, memory: 512Mi}}
          volumeMounts: [{name: account, mountPath: /account}]
      volumes:
        - name: account
          secret: {secretName: accounts, items: [{key: gateway.gateway.url, path: url}]}
