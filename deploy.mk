# Compose and Kubernetes. docs/deploy.md lists the variables.
.PHONY: image up down logs clean-stack user client worker revoke \
	k8s-user k8s-client k8s-worker k8s-revoke k8s-tls dashboard test-k8s

export CODEDCAST := $(abspath $(BIN))/codedcast
# Users' text reaches the scripts through the environment, unexpanded.
override NAME := $(value NAME)
override MODULE := $(value MODULE)
override DATA := $(value DATA)
override TLS_HOST := $(value TLS_HOST)
export NAME MODULE DATA TLS_HOST

image down:
	@docker/stack $@

up: $(VENV)/.runtime
	@docker/stack up

logs:
	@docker/stack compose logs --follow --tail 50 $(SERVICE)

clean-stack:
	@docker/stack clean

user client worker: $(VENV)/.runtime
	@docker/stack add $@ "$$NAME"

revoke: $(VENV)/.runtime
	@docker/stack revoke "$$NAME"

k8s-user k8s-client k8s-worker k8s-revoke: $(VENV)/.runtime
	@k8s/account $(@:k8s-%=%) "$$NAME"

k8s-tls:
	@k8s/certificate

dashboard: $(VENV)/.dev
	$(BIN)/python k8s/dashboard.py k8s/components/monitoring/grafana/dashboards/codedcast.json

test-k8s: $(VENV)/.dev
	$(BIN)/pytest tests/deploy/cluster
