PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready

.PHONY: env test lint demo figures reproduce

env: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

test: $(READY)
	$(BIN)/python -m pytest

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: $(READY)
	$(BIN)/evenhand debias distilbert/distilbert-base-uncased --out runs/demo --overwrite

figures: $(READY)
	$(BIN)/python benchmarks/default_method.py
	$(BIN)/python benchmarks/pcgu_speed.py

reproduce: $(READY)
	$(BIN)/python benchmarks/reproduce.py
	$(BIN)/python benchmarks/scoring_speed.py
