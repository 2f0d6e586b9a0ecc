PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
GENERATED := codedcast/wire/v1
PROTOC := $(BIN)/python -m grpc_tools.protoc -Iproto proto/codedcast/wire/v1/*.proto

.PHONY: demo test check simulate soak bench proto lock

demo: $(VENV)/.runtime
	$(BIN)/codedcast demo

test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses 3 --dist loadfile $(TESTS)

check: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	fresh=$$(mktemp -d) && trap 'rm -r $$fresh' EXIT && \
		$(PROTOC) --python_out=$$fresh --pyi_out=$$fresh && \
		diff -r -x __init__.py -x __pycache__ $$fresh/$(GENERATED) services/$(GENERATED)

simulate: $(VENV)/.dev
	$(BIN)/python -m tests.simulation --schedules 10000

soak: $(VENV)/.dev
	$(BIN)/python -m tests.soak

bench: $(VENV)/.bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(BENCH)

proto: $(VENV)/.dev
	$(PROTOC) --python_out=services --pyi_out=services

LOCK := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --generate-hashes \
	--no-header --no-annotate pyproject.toml
lock: $(BIN)/uv
	$(LOCK) --group dev -o requirements/dev.txt
	$(LOCK) -c requirements/dev.txt -o requirements/runtime.txt
	$(LOCK) -c requirements/dev.txt --group dev --group bench -o requirements/bench.txt

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet uv

$(VENV)/.%: requirements/%.txt | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --require-hashes -r $<
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps --editable .
	touch $@

-include deploy.mk
