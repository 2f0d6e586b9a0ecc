apiVersion: apps/v1
kind: Deployment
metadata:
  name: grafana
  labels: {app: grafana, app.kubernetes.io/part-of: codedcast}
spec:
  selector: {matchLabels: {app: grafana}}
  template:
    metadata: {labels: {app: grafana}}
    spec:
      securityContext: {runAsUser: 472, runAsGroup: 472, fsGroup: 472}
      containers:
        - name: main
          image: grafana/grafana:12.2.0
          envFrom: [{configMapRef: {name: grafana}}]
          ports: [{name: http, containerPort: 3000}]
          readinessProbe: {httpGet: {path: /api/health, port: http}}
          resources: {requests: {cpu: 50m, memory: 256Mi}}
          volumeMounts:
            - {name: dashboards, mountPath: /etc/grafana/provisioning/dashboards}
            - {name: datasources, mountPath: /etc/grafana/provisioning/datasources}
            - {name: data, mountPath: /var/lib/grafana}
      volumes:
        - {name: dashboards, configMap: {name: dashboards}}
        - {name: datasources, configMap: {name: datasources}}
        - {name: data, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata: {name: grafana}
spec:
  selector: {app: grafana}
  ports: [{name: http, port: 3000}]
