# `make up` runs this, once docker/stack has made the accounts and the variables.
name: codedcast

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}

x-patient: &patient {interval: 2s, timeout: 5s, retries: 5, start_period: 3m}

x-service: &service
  <<: *confined
  image: ${IMAGE:?run make up}
  pull_policy: never
  init: true
  # A changed password restarts whatever reads one.
  labels: &labels {codedcast.accounts: "${ACCOUNTS_STAMP}"}
  # Files and compiled kernels go to disk, not to memory.
  volumes: [/tmp]
  depends_on: {master: {condition: service_healthy}}
  environment: &environment {CODEDCAST_BROKER_FILE: /run/secrets/url}
  healthcheck:
    <<: *patient
    # Far cheaper than starting Python.
    test:
      - CMD
      - bash
      - -c
      - exec 3<>/dev/tcp/127.0.0.1/9100 && printf 'GET /readyz HTTP/1.0\r\n\r\n' >&3 && grep '^200' <&3

x-user: &user
  <<: *service
  networks: {default: {aliases: [user]}}
  volumes: [/tmp, /data, "../k8s/components/example/demands.csv:/example/demands.csv:ro"]
  environment:
    <<: *environment
    CODEDCAST_DEMAND: /example/demands.csv
    CODEDCAST_OUT: /data
    CODEDCAST_KEEP: "1000"

services:
  broker:
    <<: *confined
    image: ${RABBITMQ_IMAGE:-rabbitmq:4-management}
    user: rabbitmq
    labels: *labels
    environment: {RABBITMQ_NODENAME: rabbit@localhost, ERL_EPMD_ADDRESS: 127.0.0.1}
    ports: ["127.0.0.1:${BROKER_PORT}:5672"]
    tmpfs: [/tmp]
    volumes:
      - ../k8s/base/rabbitmq.conf:/etc/rabbitmq/conf.d/20-codedcast.conf:ro
      - ../k8s/base/enabled_plugins:/etc/rabbitmq/enabled_plugins:ro
    secrets: [{source: definitions, target: /accounts/definitions.json}]
    healthcheck:
      <<: *patient
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/5672"]

  master:
    <<: *service
    command: master --state /data
    depends_on: {broker: {condition: service_healthy}}
    volumes: [/tmp, "master:/data"]
    secrets: [{source: master, target: url}]

  worker:
    <<: *service
    image: ${WORKER_IMAGE}
    pull_policy: missing
    command: worker ${MODULE_OPTIONS}
    scale: ${WORKERS}
    stop_grace_period: 30s
    labels: {<<: *labels, codedcast.modules: "${MODULES_STAMP}"}
    volumes: [/tmp, "${STACK_DIR}/modules:/modules:ro"]
    secrets: [{source: worker, target: url}]

  user-0: {<<: *user, command: user --name user-0, secrets: [{source: user-0, target: url}]}
  user-1: {<<: *user, command: user --name user-1, secrets: [{source: user-1, target: url}]}
  user-2: {<<: *user, command: user --name user-2, secrets: [{source: user-2, target: url}]}
  user-3: {<<: *user, command: user --name user-3, secrets: [{source: user-3, target: url}]}
  user-4: {<<: *user, command: user --name user-4, secrets: [{source: user-4, target: url}]}
  user-5: {<<: *user, command: user --name user-5, secrets: [{source: user-5, target: url}]}

  feeder:
    <<: *service
    entrypoint: python -m codedcast.examples.feeder /run/secrets/url
    secrets: [{source: feeder, target: url}]
    healthcheck:
      <<: *patient
      test: find /tmp/fed -mmin -3 | grep .

  prometheus:
    <<: *confined
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    ports: ["127.0.0.1:${PROMETHEUS_PORT}:9090"]
    volumes:
      - ../k8s/components/monitoring/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    healthcheck:
      <<: *patient
      test: [CMD, wget, -q, -O-, "http://127.0.0.1:9090/-/ready"]

  grafana:
    <<: *confined
    image: ${GRAFANA_IMAGE:-grafana/grafana:12.2.0}
    ports: ["127.0.0.1:${GRAFANA_PORT}:3000"]
    env_file: ../k8s/components/monitoring/grafana/settings.env
    tmpfs: [/tmp, "/var/lib/grafana:mode=1777"]
    volumes:
      - ../k8s/components/monitoring/grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - ../k8s/components/monitoring/grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
    healthcheck:
      <<: *patient
      test: [CMD, wget, -q, -O-, "http://127.0.0.1:3000/api/health"]

volumes:
  master:
  prometheus:

secrets:
  definitions: {file: "${STACK_DIR}/accounts/definitions.json"}
  master: {file: "${STACK_DIR}/accounts/master.master.url"}
  worker: {file: "${STACK_DIR}/accounts/worker.worker.url"}
  feeder: {file: "${STACK_DIR}/accounts/client.feeder.url"}
  user-0: {file: "${STACK_DIR}/accounts/user.user-0.url"}
  user-1: {file: "${STACK_DIR}/accounts/user.user-1.url"}
  user-2: {file: "${STACK_DIR}/accounts/user.user-2.url"}
  user-3: {file: "${STACK_DIR}/accounts/user.user-3.url"}
  user-4: {file: "${STACK_DIR}/accounts/user.user-4.url"}
  user-5: {file: "${STACK_DIR}/accounts/user.user-5.url"}
