apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: only-dns}
spec:
  podSelector:
    matchExpressions:
      - key: app
        operator: In
        values: [broker, master, worker, gateway, user, private-user, feeder, prometheus, grafana]
  policyTypes: [Ingress, Egress]
  egress: [{ports: [{port: 53, protocol: UDP}, {port: 53}]}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: services}
spec:
  podSelector:
    matchExpressions:
      - {key: app, operator: In, values: [master, worker, gateway, user, private-user, feeder]}
  ingress:
    - {from: [{podSelector: {matchLabels: {app: prometheus}}}], ports: [{port: 9100}]}
  # By port alone, because an existing broker may be anywhere.
  egress: [{ports: [{port: 5671}, {port: 5672}]}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: broker}
spec:
  podSelector: {matchLabels: {app: broker}}
  ingress:
    - from:
        - podSelector: {}
        - {namespaceSelector: {}, podSelector: {matchLabels: {codedcast-client: "true"}}}
      ports: [{port: amqp}]
    - {from: [{podSelector: {matchLabels: {app: prometheus}}}], ports: [{port: 15692}]}
  # The init container keeps the accounts through the API server, which no selector can name.
  # minikube serves it on 8443, and MicroK8s on 16443.
  egress: [{ports: [{port: 443}, {port: 6443}, {port: 8443}, {port: 16443}]}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: prometheus}
spec:
  podSelector: {matchLabels: {app: prometheus}}
  ingress:
    - from:
        - podSelector: {matchLabels: {app: grafana}}
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: keda}}
      ports: [{port: 9090}]
  egress: [{to: [{podSelector: {}}], ports: [{port: 9100}, {port: 15692}]}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: grafana}
spec:
  podSelector: {matchLabels: {app: grafana}}
  egress: [{to: [{podSelector: {matchLabels: {app: prometheus}}}], ports: [{port: 9090}]}]
