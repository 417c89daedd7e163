PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint install

demo: .venv/.run
	$(BIN)/sedjax demo

test: .venv/.test
	$(BIN)/pytest -n 2

lint: .venv/.test .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/.run

.venv/.run: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.test .venv/.lint: .venv/.%: .venv/.run
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
