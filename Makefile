PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
LOWEST := .cache/lowest
UV := $(LOWEST)/bin/uv pip --quiet
CORE_TESTS := $(addprefix tests/,behaviour kernel mcp patterns team cli/test_run.py server/test_serve.py)

.PHONY: demo test lint lowest services services-stop live soak bench

demo: .venv/.demo  ## the travel desk, on SEGUE_MODEL or else offline
	@$(BIN)/segue demo

test: .venv/.dev  ## every test; those that need a service or a program skip without it
	env $$($(BIN)/python scripts/services.py env) $(BIN)/pytest --numprocesses 3 --dist worksteal --quiet $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check --quiet .
	$(BIN)/mypy
	$(BIN)/lint-imports

lowest:  ## the core tests, or those in ARGS, on the oldest versions that pyproject.toml allows
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python -m pip install --quiet --disable-pip-version-check uv
	$(UV) install --python $(LOWEST) --resolution lowest-direct --all-extras --requirements pyproject.toml --editable .
	$(LOWEST)/bin/uv pip freeze --python $(LOWEST) --exclude-editable > $(LOWEST)/versions.txt
	$(UV) install --python $(LOWEST) --constraints $(LOWEST)/versions.txt \
		anthropic google-genai hypothesis openai pandas pytest pytest-asyncio pytest-timeout
	$(LOWEST)/bin/pytest --quiet $(or $(ARGS),$(CORE_TESTS))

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
