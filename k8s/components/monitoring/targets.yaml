# These names resolve to every pod of a role, so Prometheus needs no access to the API.
apiVersion: v1
kind: Service
metadata: {name: master}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: master}
  ports: [{name: metrics, port: 9100}]
---
apiVersion: v1
kind: Service
metadata: {name: worker}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: worker}
  ports: [{name: metrics, port: 9100}]
---
apiVersion: v1
kind: Service
metadata: {name: user}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: user}
  ports: [{name: metrics, port: 9100}]
---
apiVersion: v1
kind: Service
metadata: {name: gateway}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: gateway}
  ports: [{name: metrics, port: 9100}]
---
apiVersion: v1
kind: Service
metadata: {name: private-user}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: private-user}
  ports: [{name: metrics, port: 9100}]
