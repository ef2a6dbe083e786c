PYTHON ?= python3
BUF ?= buf
BIN := .venv/bin
STUBS ?= service
# Without npm, the tests that need Node are skipped.
NODE_MODULES := $(if $(shell command -v npm),examples/node/node_modules tests/examples/node_modules tests/sources/node_modules)

.PHONY: run bench test lint stubs check-stubs format

run: .venv/.serving
	@exec $(BIN)/riskline serve $(ARGS)

test: .venv/.development $(NODE_MODULES)
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

bench: .venv/.development .tools/mlserver/.installed
	$(BIN)/python -m loadtests.benchmarks.bench $(ARGS)

lint: .venv/.development check-stubs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BUF) lint protos
	for release in tests/released/*/protos; do $(BUF) breaking protos --against $$release || exit; done

format: .venv/.development
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

stubs: .venv/.development
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python -m grpc_tools.protoc -I protos \
		--python_out=$(STUBS) --grpc_python_out=$(STUBS) \
		--mypy_out=quiet:$(STUBS) --mypy_grpc_out=quiet:$(STUBS) protos/riskline/v1/*.proto

check-stubs: .venv/.development
	fresh=$$(mktemp -d) && trap 'rm -r "$$fresh"' EXIT && $(MAKE) -s stubs STUBS="$$fresh" && \
		diff -r -x __init__.py -x __pycache__ "$$fresh/riskline/v1" service/riskline/v1

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Riskline needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.serving: pyproject.toml | $(BIN)/pip
	@echo "Installing Riskline into .venv"
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/.development: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing Riskline and its development tools into .venv"
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@ .venv/.serving

%/node_modules: %/package.json
	cd $* && npm install --silent --no-package-lock --ignore-scripts --no-audit --no-fund
	@touch $@

# MLServer's pins conflict with ours. It gets our releases of the libraries that do the work,
# but an older uvloop, without which its workers die at start, and a pair of OpenTelemetry
# packages that agree, which pip does not always find by itself.
.tools/mlserver/.installed: .venv/.development
	@echo "Installing MLServer into .tools/mlserver"
	$(PYTHON) -m venv .tools/mlserver
	.tools/mlserver/bin/pip install --quiet mlserver==1.7.1 'uvloop<0.22' \
		opentelemetry-instrumentation-fastapi==0.60b1 opentelemetry-instrumentation-grpc==0.60b1 \
		$$($(BIN)/pip list --format freeze | grep -E '^(grpcio|numpy|onnxruntime(.gpu)?)==')
	@touch $@
