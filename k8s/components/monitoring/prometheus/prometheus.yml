global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

# In Compose and in Kubernetes alike, each of these names resolves to all of a role's containers.
scrape_configs:
  - job_name: codedcast
    dns_sd_configs:
      - names: [master, worker, gateway, user, private-user]
        type: A
        port: 9100
        refresh_interval: 5s
    relabel_configs:
      - {source_labels: [__meta_dns_name], target_label: role}
  - job_name: rabbitmq
    dns_sd_configs:
      - {names: [broker], type: A, port: 15692, refresh_interval: 5s}
