PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: run test bench

# The quickstart sweep, offline.
run: .venv/.runtime
	$(BIN)/python run.py +sweeps=quickstart wandb.mode=offline

test: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m pytest

# ARGS picks suites and options, as in: make bench ARGS="epochs --rounds 5"
bench: .venv/.dev
	$(BIN)/python -m benchmarks $(ARGS)

.venv/.runtime: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(INSTALL) --editable ".[joblib]"
	touch $@

.venv/.dev: .venv/.runtime
	$(INSTALL) --editable ".[dev]"
	touch $@
