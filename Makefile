PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test lint services services-stop live soak bench

demo: .venv/.demo  ## the travel desk, on SEGUE_MODEL or else offline
	@$(BIN)/segue demo

test: .venv/.dev  ## every test; those that need a service or a program skip without it
	env $$($(BIN)/python scripts/services.py env) $(BIN)/pytest --numprocesses 3 --dist worksteal --quiet $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check --quiet .
	$(BIN)/mypy
	$(BIN)/lint-imports

services:  ## PostgreSQL and a Temporal dev server, on loopback
	@$(PYTHON) scripts/services.py start

services-stop:
	@$(PYTHON) scripts/services.py stop

live: .venv/.demo  ## a short handoff across real models: make live MODELS="openai:gpt-6-luna anthropic:..."
	$(BIN)/python scripts/live.py $(MODELS)

soak: .venv/.demo  ## 1,000 kills and 1,000 racing approvals
	$(BIN)/python scripts/soak.py

bench: .venv/.demo  ## segue beside its peers
	$(BIN)/python -m benchmarks.peers $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.demo: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing segue into .venv ..."
	@$(PIP) --editable ".[router]"
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing segue, its extras and the test tools into .venv ..."
	@$(PIP) "pip>=25.1"
	@$(PIP) --editable ".[all]" --group dev
	@touch $@ .venv/.demo
