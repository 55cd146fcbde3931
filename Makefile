PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
MINOR := -V | cut -d. -f-2
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: install train test lint benchmark gpu-check figures

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml constraints.txt atari_empi/__init__.py
	@$(PYTHON) -V
	@# venv would keep an older interpreter, and jobs may still be running on it.
	@test ! -e $(BIN)/python || test "$$($(BIN)/python $(MINOR))" = "$$($(PYTHON) $(MINOR))" \
		|| { echo "$(VENV) holds another Python than $(PYTHON); delete it and try again"; exit 1; }
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) ".[dev]"
	touch $@

train: install
	$(BIN)/atari-empi train --config experiments/quickstart.toml --steps 250k --out runs/quickstart-pong
	$(BIN)/atari-empi report runs/quickstart-pong
	$(BIN)/atari-empi evaluate runs/quickstart-pong --episodes 8

test: install
	$(BIN)/pytest --numprocesses 3 --dist loadgroup

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: install
	$(INSTALL) ".[benchmark]"
	$(BIN)/python -m experiments.benchmarks.throughput

# A GPU node often has no network, so this installs nothing.
gpu-check: PYTHON = $(or $(wildcard $(BIN)/python),python3)
gpu-check:
	$(PYTHON) -m experiments.benchmarks.gpu_check

figures: install
	rm -rf runs/figures/records
	$(BIN)/python -m experiments.archive unpack runs/figures/records
	for name in breakout guarantee pong tuning; do \
		$(BIN)/atari-empi report runs/figures/records/$$name --out runs/figures/$$name || exit; \
	done
	$(BIN)/atari-empi report runs/figures/records/breakout --at-steps 60416 --out runs/figures/early
	$(BIN)/atari-empi report $(addprefix runs/figures/records/,full-length halfway published) \
		--style docs/figures/full-length-style.toml --out runs/figures/full-length
	$(BIN)/atari-empi report runs/figures/records/comparison* \
		--style docs/figures/every-agent-style.toml --out runs/figures/every-agent
	$(BIN)/atari-empi report runs/figures/records/comparison* \
		--style docs/figures/comparison-style.toml --out runs/figures/comparison
	cp runs/figures/comparison/figures/classic-learning.png docs/figures/comparison-learning.png
	cp runs/figures/comparison/figures/classic-degradation-qbert.png docs/figures/qbert-updates.png
	cp runs/figures/breakout/figures/classic-learning.png docs/figures/breakout-learning.png
	cp runs/figures/full-length/figures/classic-learning.png docs/figures/full-length-learning.png
	cp runs/figures/pong/figures/classic-learning.png docs/figures/pong-learning.png
	$(BIN)/atari-empi verify --out runs/figures/verify
	for name in bounds calibration returns; do \
		cp runs/figures/verify/$$name.png docs/figures/verify-$$name.png || exit; \
	done
