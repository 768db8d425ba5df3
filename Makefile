PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
LLAMA := .llama/bin/llama-server

# pip would spend a minute compiling modules that are never imported. The rest are compiled once.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: env llama test lint demo figures reproduce comparison

env: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable ".[dev]"
	touch $@

# The tests that need a real llama-server skip without it.
llama: $(LLAMA)

$(LLAMA):
	micromamba create --quiet --yes --prefix "$(CURDIR)/.llama" --override-channels --channel conda-forge 'llama.cpp=*=cpu*'

# Tiny models cannot use a second thread, so the tests share out the cores.
test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: $(READY)
	$(BIN)/evenhand debias distilbert/distilbert-base-uncased --domain gender --out runs/demo --overwrite

figures: $(READY)
	$(BIN)/python benchmarks/figures.py
	$(BIN)/python benchmarks/task_edit.py
	$(BIN)/python benchmarks/pcgu_speed.py
	$(BIN)/python benchmarks/generators.py
	$(BIN)/python benchmarks/generation_speed.py
	$(BIN)/python benchmarks/fair_audits.py
	$(BIN)/python benchmarks/step_speed.py
	$(BIN)/python benchmarks/plain_loop.py
	$(BIN)/python benchmarks/memory.py
	$(BIN)/python benchmarks/fine_tuning.py
	$(BIN)/python benchmarks/large_model.py

reproduce: $(READY)
	$(BIN)/python benchmarks/reproduce.py
	$(BIN)/python benchmarks/scoring_speed.py

comparison: $(READY)
	$(BIN)/python benchmarks/methods_table.py
