# The broker keeps nothing: its accounts come from a Secret, and lost messages are sent again.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: broker
  labels: {app: broker, app.kubernetes.io/part-of: codedcast}
spec:
  strategy: {type: Recreate}
  selector: {matchLabels: {app: broker}}
  template:
    metadata: {labels: {app: broker}}
    spec:
      serviceAccountName: broker
      securityContext: {runAsUser: 999, runAsGroup: 999, fsGroup: 999}
      initContainers:
        - name: accounts
          image: codedcast:local
          command: [python, /config/keep_accounts.py]
          args: ["master:master", "worker:worker", "gateway:gateway"]
          env: [{name: CODEDCAST_AT, value: "amqp://broker"}]
          resources: {requests: {cpu: 50m, memory: 128Mi}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: accounts, mountPath: /accounts}
            - {name: config, mountPath: /config}
            - {name: identity, mountPath: /identity}
      containers:
        - name: main
          image: rabbitmq:4.2-management
          # containerd 2 starts containers with 1,024 open files, and a pod has no setting for it.
          args:
            - sh
            - -c
            - ulimit -Sn 65536 2>&- || ulimit -Sn "$(ulimit -Hn)"; exec rabbitmq-server
          env:
            - {name: RABBITMQ_NODENAME, value: rabbit@localhost}
            - {name: ERL_EPMD_ADDRESS, value: 127.0.0.1}
          ports:
            - {name: amqp, containerPort: 5672}
            - {name: metrics, containerPort: 15692}
          readinessProbe: {tcpSocket: {port: amqp}, periodSeconds: 2}
          resources: {requests: {cpu: 200m, memory: 512Mi}, limits: {memory: 2Gi}}
          volumeMounts:
            - {name: accounts, mountPath: /accounts, readOnly: true}
            - {name: data, mountPath: /var/lib/rabbitmq}
            - {name: config, mountPath: /etc/rabbitmq/enabled_plugins, subPath: enabled_plugins}
            - name: config
              mountPath: /etc/rabbitmq/conf.d/20-codedcast.conf
              subPath: rabbitmq.conf
      volumes:
        - {name: accounts, emptyDir: {medium: Memory}}
        - {name: config, configMap: {name: broker}}
        - {name: data, emptyDir: {}}
        # Only the init container gets the token.
        - name: identity
          projected:
            sources:
              - serviceAccountToken: {path: token, expirationSeconds: 600}
              - configMap: {name: kube-root-ca.crt}
              - downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}
---
apiVersion: v1
kind: Service
metadata: {name: broker}
spec:
  selector: {app: broker}
  ports:
    - {name: amqp, port: 5672, targetPort: amqp}
    - {name: metrics, port: 15692}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: broker}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: broker}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [accounts], verbs: [get, create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: broker}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: broker}
subjects: [{kind: ServiceAccount, name: broker}]
