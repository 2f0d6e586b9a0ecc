apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: user
  labels: {app: user, app.kubernetes.io/part-of: codedcast}
spec:
  replicas: 6
  serviceName: user
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: user}}
  template:
    metadata: {labels: {app: user}}
    spec:
      containers:
        - name: main
          image: codedcast:local
          args: [user, --shared, --demand, /example/demands.csv, --out, /data]
          env:
            - {name: CODEDCAST_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: CODEDCAST_KEEP, value: "1000"}
          resources: {requests: {cpu: 20m, memory: 128Mi}}
          volumeMounts:
            # Each container sees only its own account.
            - {name: accounts, mountPath: /account/url, subPathExpr: user.$(CODEDCAST_NAME).url}
            - {name: data, mountPath: /data}
            - {name: example, mountPath: /example}
      volumes:
        - name: accounts
          secret:
            secretName: accounts
            items:
              - {key: user.user-0.url, path: user.user-0.url}
              - {key: user.user-1.url, path: user.user-1.url}
              - {key: user.user-2.url, path: user.user-2.url}
              - {key: user.user-3.url, path: user.user-3.url}
              - {key: user.user-4.url, path: user.user-4.url}
              - {key: user.user-5.url, path: user.user-5.url}
        - {name: data, emptyDir: {}}
        - {name: example, configMap: {name: example}}
