# `make up TLS_HOST=...` adds this. It is the only port that other machines can reach.
services:
  broker:
    ports: ["${TLS_BIND}:${TLS_PORT}:5671"]
    volumes:
      - ${STACK_DIR}/config/tls.conf:/etc/rabbitmq/conf.d/30-tls.conf:ro,z
      - ${STACK_DIR}/config/tls:/tls:ro,z
