# `make up` runs this, once docker/stack has made the accounts and the variables.
#
# Every mounted file is a copy in STACK_DIR that any user id can read, whatever the checkout's umask,
# and `z` labels it for SELinux. Compose's `secrets` get no such label, so they are not used.
name: codedcast

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}

x-patient: &patient {interval: 2s, timeout: 5s, retries: 5, start_period: 3m}

# Each service has a volume at /tmp, so that files and compiled kernels go to disk, not to memory.
x-service: &service
  <<: *confined
  image: ${IMAGE:?run make up}
  pull_policy: never
  init: true
  # A changed password restarts whatever reads one. A new broker restarts them too, since Compose
  # would give up on a running service that is unhealthy while the broker is away.
  labels: &labels {codedcast.accounts: "${ACCOUNTS_STAMP}", codedcast.broker: "${BROKER_STAMP}"}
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

x-demands: &demands ${STACK_DIR}/config/demands.csv:/example/demands.csv:ro,z

x-user: &user
  <<: *service
  networks: {default: {aliases: [user]}}
  environment:
    <<: *environment
    CODEDCAST_DEMAND: /example/demands.csv
    CODEDCAST_OUT: /data
    CODEDCAST_KEEP: "1000"

services:
  broker:
    <<: *confined
    image: ${RABBITMQ_IMAGE:-rabbitmq:4.2-management}
    user: rabbitmq
    # Docker 29 starts containers with 1,024 open files, and each node of ours takes two or three.
    # `ulimits` would stop the container from starting where the engine's own limit is lower.
    command: [sh, -c, 'ulimit -Sn 65536 2>&- || ulimit -Sn "$$(ulimit -Hn)"; exec rabbitmq-server']
    labels: *labels
    environment: {RABBITMQ_NODENAME: rabbit@localhost, ERL_EPMD_ADDRESS: 127.0.0.1}
    ports: ["127.0.0.1:${BROKER_PORT}:5672"]
    tmpfs: [/tmp]
    volumes:
      - ${STACK_DIR}/config/rabbitmq.conf:/etc/rabbitmq/conf.d/20-codedcast.conf:ro,z
      - ${STACK_DIR}/config/enabled_plugins:/etc/rabbitmq/enabled_plugins:ro,z
      - ${STACK_DIR}/accounts/definitions.json:/accounts/definitions.json:ro,z
    healthcheck:
      <<: *patient
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/5672"]

  master:
    <<: *service
    command: master --state /data
    depends_on: {broker: {condition: service_healthy}}
    volumes: [/tmp, "master:/data", "${STACK_DIR}/accounts/master.master.url:/run/secrets/url:ro,z"]

  worker:
    <<: *service
    image: ${WORKER_IMAGE}
    pull_policy: missing
    command: worker --name=stack ${MODULE_OPTIONS} ${DATA_OPTIONS}
    scale: ${WORKERS}
    stop_grace_period: 30s
    labels: {<<: *labels, codedcast.modules: "${MODULES_STAMP}"}
    volumes:
      - /tmp
      - ${STACK_DIR}/modules:/modules:ro,z
      - ${STACK_DIR}/accounts/worker.worker.url:/run/secrets/url:ro,z

  gateway:
    <<: *service
    command: gateway
    volumes: [/tmp, "${STACK_DIR}/accounts/gateway.gateway.url:/run/secrets/url:ro,z"]

  user-0:
    <<: *user
    command: user --shared --name user-0
    volumes: [/tmp, /data, *demands, "${STACK_DIR}/accounts/user.user-0.url:/run/secrets/url:ro,z"]
  user-1:
    <<: *user
    command: user --shared --name user-1
    volumes: [/tmp, /data, *demands, "${STACK_DIR}/accounts/user.user-1.url:/run/secrets/url:ro,z"]
  user-2:
    <<: *user
    command: user --shared --name user-2
    volumes: [/tmp, /data, *demands, "${STACK_DIR}/accounts/user.user-2.url:/run/secrets/url:ro,z"]
  user-3:
    <<: *user
    command: user --shared --name user-3
    volumes: [/tmp, /data, *demands, "${STACK_DIR}/accounts/user.user-3.url:/run/secrets/url:ro,z"]
  user-4:
    <<: *user
    command: user --shared --name user-4
    volumes: [/tmp, /data, *demands, "${STACK_DIR}/accounts/user.user-4.url:/run/secrets/url:ro,z"]
  user-5:
    <<: *user
    command: user --shared --name user-5
    volumes: [/tmp, /data, *demands, "${STACK_DIR}/accounts/user.user-5.url:/run/secrets/url:ro,z"]

  private-user:
    <<: *user
    command: user --name private-user
    networks: [default]
    volumes:
      - /tmp
      - /data
      - *demands
      - ${STACK_DIR}/accounts/user.private-user.url:/run/secrets/url:ro,z

  feeder:
    <<: *service
    entrypoint: python -m codedcast.examples.feeder /run/secrets/url
    volumes: [/tmp, "${STACK_DIR}/accounts/client.feeder.url:/run/secrets/url:ro,z"]
    healthcheck:
      <<: *patient
      test: find /tmp/fed -mmin -3 | grep .

  prometheus:
    <<: *confined
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    labels: &monitoring {codedcast.config: "${MONITORING_STAMP}"}
    ports: ["127.0.0.1:${PROMETHEUS_PORT}:9090"]
    volumes:
      - ${STACK_DIR}/config/prometheus:/etc/prometheus:ro,z
      - prometheus:/prometheus
    healthcheck:
      <<: *patient
      test: [CMD, wget, -q, -O-, "http://127.0.0.1:9090/-/ready"]

  grafana:
    <<: *confined
    image: ${GRAFANA_IMAGE:-grafana/grafana:12.2.0}
    labels: *monitoring
    ports: ["127.0.0.1:${GRAFANA_PORT}:3000"]
    env_file: ../k8s/components/monitoring/grafana/settings.env
    tmpfs: [/tmp, "/var/lib/grafana:mode=1777"]
    volumes:
      - ${STACK_DIR}/config/grafana/datasources:/etc/grafana/provisioning/datasources:ro,z
      - ${STACK_DIR}/config/grafana/dashboards:/etc/grafana/provisioning/dashboards:ro,z
    healthcheck:
      <<: *patient
      test: [CMD, wget, -q, -O-, "http://127.0.0.1:3000/api/health"]

volumes:
  master:
  prometheus:
