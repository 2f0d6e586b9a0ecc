apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  template:
    spec:
      containers:
        - name: main
          env: [{name: CODEDCAST_BROKER_FILE, value: /account/url}]
          ports: [{name: metrics, containerPort: 9100}]
          # Readiness follows the link to the broker. Liveness follows only the event loop.
          startupProbe:
            {httpGet: {path: /healthz, port: metrics}, periodSeconds: 2, failureThreshold: 90}
          readinessProbe:
            {httpGet: {path: /readyz, port: metrics}, periodSeconds: 3, timeoutSeconds: 5}
          livenessProbe:
            {httpGet: {path: /healthz, port: metrics}, timeoutSeconds: 5, failureThreshold: 6}
