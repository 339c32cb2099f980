# Each target sets up what it needs in .venv, with nothing but Python 3.14+ and make.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
OLDEST_PYTHON := 3.14
LOWEST := $(VENV)/peers/lowest
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python
LOCK := $(BIN)/uv pip compile --quiet --universal --python-version $(OLDEST_PYTHON) --no-header --no-annotate
# The commit that `upgrade-test` upgrades from.
RELEASED ?= b1208f2

.PHONY: demo install test image-test lowest-test upgrade-test lint bench lock

demo: $(VENV)/.runtime
	@exec $(BIN)/penchant demo $(ARGS)

install: $(VENV)/.runtime

test: $(VENV)/.dev
	$(BIN)/python -m tests.kserve_environment
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

image-test: $(VENV)/.dev
	$(BIN)/pytest tests/deploy/image_check.py

lowest-test: $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(OLDEST_PYTHON) $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct \
		--only-binary :all: --no-binary pyspark --requirements pyproject.toml --all-extras --editable .
	$(BIN)/uv pip install --quiet --python $(LOWEST) --constraints locks/dev.txt \
		hypothesis psutil pytest pytest-timeout
	$(LOWEST)/bin/pytest --exitfirst @tests/deploy/lowest_tests.txt $(ARGS)

upgrade-test: $(VENV)/.dev
	RELEASED=$(RELEASED) $(BIN)/pytest tests/deploy/upgrade_check.py $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks $(ARGS)

lock: $(BIN)/uv
	$(LOCK) pyproject.toml --all-extras --group dev --output-file locks/dev.txt
	$(LOCK) pyproject.toml --constraints locks/dev.txt --generate-hashes --output-file locks/runtime.txt

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 14) or sys.exit("Penchant needs Python 3.14 or later: make PYTHON=...")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

$(VENV)/.runtime: pyproject.toml locks/runtime.txt | $(BIN)/uv
	$(INSTALL) --requirements locks/runtime.txt --editable .
	@touch $@

$(VENV)/.dev: pyproject.toml locks/dev.txt | $(BIN)/uv
	$(INSTALL) --requirements locks/dev.txt --editable .
	@touch $@
