apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  template:
    spec:
      containers:
        - name: main
          env: [{name: CODEDCAST_CA_FILE, value: /trust/ca.crt}]
          volumeMounts: [{name: trust, mountPath: /trust}]
      volumes:
        - name: trust
          secret: {secretName: broker-tls, items: [{key: ca.crt, path: ca.crt}]}
