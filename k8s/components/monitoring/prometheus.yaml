apiVersion: apps/v1
kind: Deployment
metadata:
  name: prometheus
  labels: {app: prometheus, app.kubernetes.io/part-of: codedcast}
spec:
  selector: {matchLabels: {app: prometheus}}
  template:
    metadata: {labels: {app: prometheus}}
    spec:
      securityContext: {runAsUser: 65534, runAsGroup: 65534, fsGroup: 65534}
      containers:
        - name: main
          image: prom/prometheus:v3.5.0
          imagePullPolicy: IfNotPresent
          ports: [{name: http, containerPort: 9090}]
          readinessProbe: {httpGet: {path: /-/ready, port: http}, periodSeconds: 3}
          livenessProbe: {httpGet: {path: /-/healthy, port: http}, failureThreshold: 12}
          resources: {requests: {cpu: 50m, memory: 256Mi}}
          volumeMounts:
            - {name: config, mountPath: /etc/prometheus}
            - {name: data, mountPath: /prometheus}
      volumes:
        - {name: config, configMap: {name: prometheus}}
        - {name: data, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata: {name: prometheus}
spec:
  selector: {app: prometheus}
  ports: [{name: http, port: 9090}]
