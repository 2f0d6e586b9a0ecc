apiVersion: 1
providers:
  - name: codedcast
    type: file
    options: {path: /etc/grafana/provisioning/dashboards}
