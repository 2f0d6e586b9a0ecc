# Prometheus and Grafana. Compose mounts the same files.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [targets.yaml, prometheus.yaml, grafana.yaml]
configMapGenerator:
  - {name: prometheus, files: [prometheus/prometheus.yml, prometheus/alerts.yml]}
  - {name: grafana, envs: [grafana/settings.env]}
  - {name: datasources, files: [grafana/datasources/prometheus.yaml]}
  - name: dashboards
    files: [grafana/dashboards/provider.yaml, grafana/dashboards/codedcast.json]
components: [../../defaults]
