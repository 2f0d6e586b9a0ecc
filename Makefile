PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
GENERATED := services/codedcast/wire/v1

.PHONY: demo test check proto lock

demo: $(VENV)/.runtime
	$(BIN)/codedcast demo

test: $(VENV)/.dev
	$(BIN)/pytest $(TESTS)

check: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

proto: $(VENV)/.dev
	$(BIN)/python -m grpc_tools.protoc -Iproto --python_out=services --pyi_out=services \
		proto/codedcast/wire/v1/*.proto

LOCK := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --generate-hashes \
	--no-header --no-annotate pyproject.toml
lock: $(BIN)/uv
	$(LOCK) -o requirements/runtime.txt
	$(LOCK) -c requirements/runtime.txt --group dev -o requirements/dev.txt
	$(LOCK) -c requirements/dev.txt --group dev --group bench -o requirements/bench.txt

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet uv

$(VENV)/.%: requirements/%.txt | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --require-hashes -r $<
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps --editable .
	touch $@
