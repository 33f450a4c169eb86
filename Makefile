PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

# No idle thread spins, as the workers share the cores, and the tests' processes reuse bytecode.
PYTEST := OMP_WAIT_POLICY=PASSIVE OPENBLAS_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= \
	$(BIN)/python -m pytest -q
PARALLEL := --numprocesses auto --maxprocesses 8 --dist worksteal
FAST := tests/analysis tests/data tests/models tests/solvers tests/training tests/test_graph.py \
	tests/attacks/test_flips.py tests/experiment/test_spelling.py tests/report/test_verdicts.py

.PHONY: run docs lint check test test-cpu test-simulated-gpu test-gpu test-versions test-oldest test-newest bench

# The quickstart sweep, offline.
run: .venv/.runtime
	$(BIN)/python run.py +sweeps=quickstart wandb.mode=offline

# The manual as a site. A broken link or anchor fails it. To read it: python3 -m http.server -d site
docs: .venv/.docs
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check: lint
	$(PYTEST) $(PARALLEL) -m "not real_data" $(FAST)

test: lint docs
	$(MAKE) --jobs 2 test-cpu test-simulated-gpu

test-cpu: .venv/.dev
	$(PYTEST) $(PARALLEL)

# The simulation cannot be undone, so it has a process of its own.
test-simulated-gpu: .venv/.dev
	$(PYTEST) --simulate-gpu tests/gpu

# The cases of the simulated GPU, and the kernels' parity, on a real card.
test-gpu: .venv/.dev
	$(BIN)/python -c "import sys, torch; torch.cuda.is_available() or sys.exit('PyTorch sees no GPU.')"
	$(PYTEST) -m gpu

# The fast tests, Hydra's and a report, on the ends of what pyproject.toml allows. It needs uv.
OLDEST_PYTHON ?= 3.11
NEWEST_PYTHON ?= 3.14
VENVS ?= .venv/versions
test-versions: test-oldest test-newest
test-oldest: INTERPRETER = $(OLDEST_PYTHON)
test-oldest: RESOLUTION = lowest-direct
test-newest: INTERPRETER = $(NEWEST_PYTHON)
test-newest: RESOLUTION = highest
test-oldest test-newest: test-%:
	uv venv --quiet --clear --python $(INTERPRETER) $(VENVS)/$*
	uv pip install --quiet --python $(VENVS)/$* --resolution $(RESOLUTION) \
		--editable ".[excel,joblib,optuna,parquet,slurm]" "pytest>=8.3" "fdeint>=0.1.2"
	$(VENVS)/$*/bin/python -m pytest -q -m "not real_data" $(FAST) tests/experiment/test_hydra.py
	$(VENVS)/$*/bin/fgnn report docs/results/leaderboard.csv --out $(VENVS)/$*/report.html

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

# The docstrings are read from the source, so the site needs neither fgnn nor PyTorch installed.
.venv/.docs: docs/requirements.txt constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(INSTALL) --requirement docs/requirements.txt
	touch $@
