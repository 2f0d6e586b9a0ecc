apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
  labels: {app: worker, app.kubernetes.io/part-of: codedcast}
spec:
  replicas: 3
  strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  selector: {matchLabels: {app: worker}}
  template:
    metadata: {labels: {app: worker}}
    spec:
      terminationGracePeriodSeconds: 30  # Longer than the worker's --grace.
      containers:
        - name: main
          image: codedcast:local
          args: [worker]
          resources: {requests: {cpu: 200m, memory: 384Mi}}
          volumeMounts: [{name: account, mountPath: /account}]
      volumes:
        - name: account
          secret: {secretName: accounts, items: [{key: worker.worker.url, path: url}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: worker}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow  # A broker outage must not block a node's drain.
  selector: {matchLabels: {app: worker}}
