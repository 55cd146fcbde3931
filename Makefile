PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: install train test lint benchmark

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) ".[dev]"
	touch $@

train: install
	$(BIN)/atari-empi train --config experiments/quickstart.toml --out runs/quickstart
	$(BIN)/atari-empi report runs/quickstart

test: install
	$(BIN)/pytest --numprocesses 3 --dist loadgroup

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: install
	$(INSTALL) ".[benchmark]"
	$(BIN)/python -m experiments.benchmarks.throughput
