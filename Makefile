PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable
# Spark is a large download, and of no use without Java.
SPARK := $(if $(shell command -v java),--editable '.[spark]')

.PHONY: demo test test-tls lint kafka constraints

demo: $(VENV)/.installed
	$(BIN)/streamwatch demo

test: $(VENV)/.installed-dev
	$(BIN)/pytest --numprocesses 3 --dist loadgroup

# What differs between versions of Python: TLS, and whether the daemon runs at all.
test-tls: $(VENV)/.installed-dev
	$(BIN)/pytest tests/test_tls.py tests/sources/test_kafka_security.py tests/sources/test_tokens.py tests/web/test_limits.py \
		tests/cli/test_commands.py::test_the_demo_decays_and_the_gate_tells_its_experiments_apart

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

kafka: $(VENV)/.installed
	$(BIN)/python -m services.kafka

constraints: | $(BIN)/python
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --upgrade \
		--no-header --no-annotate --quiet --output-file constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]' $(SPARK)
	touch $@ $(VENV)/.installed
