PYTHON ?= python3 python3.15 python3.14 python3.13 python3.12 python3.11
VENV ?= .venv
BIN := $(VENV)/bin
GENERATED := codedcast/wire/v1
PROTOC := $(BIN)/python -m grpc_tools.protoc -Iproto proto/codedcast/wire/v1/*.proto

.PHONY: demo test check simulate soak bench proto lock

demo: $(VENV)/.runtime
	$(BIN)/codedcast demo

test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses 4 --dist loadfile $(TESTS)

check: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/mypy --platform darwin --cache-dir .mypy_cache/darwin
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32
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
lock: $(VENV)/.uv
	$(LOCK) --group dev -o requirements/dev.txt
	$(LOCK) -c requirements/dev.txt -o requirements/runtime.txt
	$(LOCK) -c requirements/dev.txt --group dev --group bench -o requirements/bench.txt

# The first PYTHON that is new enough makes the environment, unless a good one is already there.
NEW_ENOUGH := -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null
$(VENV)/.uv:
	@test -x $(BIN)/uv && $(BIN)/python $(NEW_ENOUGH) && exit; \
	for python in $(PYTHON); do \
		$$python $(NEW_ENOUGH) || continue; \
		$$python -m venv $(if $(wildcard $(VENV)/pyvenv.cfg),--clear) $(VENV) && \
			$(BIN)/pip install --quiet uv; \
		exit; \
	done; \
	echo "codedcast needs Python 3.11 or later, and found none among: $(PYTHON)." >&2; \
	echo "Install one, or name it, as in: make PYTHON=/path/to/python3.11" >&2; exit 1
	@touch $@

$(VENV)/.%: requirements/%.txt | $(VENV)/.uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --require-hashes -r $<
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps --editable .
	touch $@

-include deploy.mk
