PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
NEWEST_PYTHON ?= $(PYTHON)
UV := $(BIN)/python -m uv --quiet
TEST_TOOLS := anthropic google-genai hypothesis openai pytest pytest-asyncio pytest-timeout
CORE_TESTS := $(addprefix tests/,behaviour patterns mcp/test_stdio.py server/test_serve.py)
# Each of the throwaway environments is named after its target.
RUN_CORE_TESTS = SEGUE_TEST_BACKENDS=sqlite .cache/$@/bin/pytest --quiet -p no:cacheprovider $(or $(ARGS),$(CORE_TESTS))

.PHONY: demo test lint lowest services services-stop live soak bench quality

demo: .venv/.demo  ## the travel desk, on SEGUE_MODEL or else offline
	@$(BIN)/segue demo

test: .venv/.dev  ## every test; those that need a service or a program skip without it
	env $$($(BIN)/python scripts/services.py env) $(BIN)/pytest --numprocesses 3 --dist worksteal --quiet $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check --quiet .
	$(BIN)/mypy
	$(BIN)/lint-imports

.PHONY: docs wheel newest

docs: .venv/.dev  ## the site, in build/docs/site; a broken link fails it
	$(BIN)/python scripts/docs_site.py
	@echo "To read it: $(PYTHON) -m http.server --bind 127.0.0.1 --directory build/docs/site"

wheel: .venv/.dev  ## builds the wheel into dist, and runs the demo from it in an empty environment
	rm -rf dist
	$(UV) build
	$(UV) venv --clear --python $(BIN)/python .cache/$@
	$(UV) pip install --python .cache/$@ --constraints constraints.txt "$$(echo dist/*.whl)[router]"
	cd .cache/$@ && bin/segue demo --sample --model offline

newest: .venv/.dev  ## the core tests, or those in ARGS, on another Python: make newest NEWEST_PYTHON=python3.15
	$(UV) venv --clear --python $(NEWEST_PYTHON) .cache/$@
	$(UV) pip install --python .cache/$@ --only-binary :all: --constraints constraints.txt \
		--editable ".[mcp,otel,server]" $(TEST_TOOLS)
	@.cache/$@/bin/python --version
	$(RUN_CORE_TESTS)

# These need pandas and onnxruntime, which are slow to have builds for a new Python.
lowest: CORE_TESTS += tests/team tests/cli/test_run.py
lowest: .venv/.dev  ## the core tests, or those in ARGS, on the oldest versions that pyproject.toml allows
	$(UV) venv --clear --python $(BIN)/python .cache/$@
	$(UV) pip install --python .cache/$@ --resolution lowest-direct --all-extras --requirements pyproject.toml --editable .
	$(BIN)/python -m uv pip freeze --python .cache/$@ --exclude-editable > .cache/$@/versions.txt
	$(UV) pip install --python .cache/$@ --constraints .cache/$@/versions.txt $(TEST_TOOLS) pandas
	$(RUN_CORE_TESTS)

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

quality: .venv/.dev  ## how often a real model gets a job done, through segue and its peers
	$(BIN)/python -m benchmarks.quality $(ARGS)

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
