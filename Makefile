PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable
# Spark is a large download, and of no use without Java.
SPARK := $(if $(shell command -v java),--editable '.[spark]')

.PHONY: demo test lint kafka constraints

demo: .venv/.installed
	$(BIN)/streamwatch demo

test: .venv/.installed-dev
	$(BIN)/pytest --numprocesses 3 --dist loadgroup

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

kafka: .venv/.installed
	$(BIN)/python -m services.kafka

constraints: | $(BIN)/python
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --upgrade \
		--no-header --no-annotate --quiet --output-file constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]' $(SPARK)
	touch $@ .venv/.installed
