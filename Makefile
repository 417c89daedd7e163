PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench-smoke install

demo: .venv/.run
	$(BIN)/sedjax demo

test: .venv/.test
	$(BIN)/pytest -n 2

lint: .venv/.test .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench-smoke: .venv/.bench
	PYTHONDONTWRITEBYTECODE= $(BIN)/python benchmarks/run.py --smoke --no-compile

install: .venv/.run

.venv/.run: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.test .venv/.lint: .venv/.%: .venv/.run
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@

# Few of PyTorch's modules are imported, so the run compiles those, not pip.
.venv/.bench: .venv/.run
	$(BIN)/pip install --quiet --no-compile --editable ".[bench]"
	touch $@
