# Each target sets up what it needs in .venv. Pass flags as in `make run ARGS="--port 9000"`.

NEW_ENOUGH := import sys; sys.exit(sys.version_info < (3, 11))
PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$python -c '$(NEW_ENOUGH)' 2>/dev/null && echo $$python && break; done)
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode -p $(BIN)/python -c constraints.txt
PROGRAMS := .venv/kserve/installed .venv/seaweedfs .venv/oldest-python

.PHONY: screenshot run prepare kernels test lowest drills bench lint format constraints

run: .venv/installed
	@exec $(BIN)/graftwood serve --demo $(ARGS)

# All that `test` and `lowest` need.
prepare: kernels $(PROGRAMS) .venv/lowest/installed

# They are compiled first, or every test process would compile them side by side.
kernels: .venv/installed-dev
	$(BIN)/python -m graftwood.jobs.compiling

test: kernels $(PROGRAMS)
	$(BIN)/pytest --numprocesses auto --maxprocesses 5 --dist loadgroup --no-loadscope-reorder $(ARGS)

# The main job on the lowest versions that pyproject.toml allows. While Numba's lowest version is
# the pinned one, both environments load the same compiled kernels.
lowest: kernels .venv/lowest/installed
	LOWEST_ENVIRONMENT=.venv/lowest $(BIN)/pytest tests/lowest/main_job.py $(ARGS)

drills: kernels .venv/seaweedfs
	$(BIN)/pytest tests/drills --thorough --timeout 900 $(ARGS)

bench: .venv/installed-bench
	$(BIN)/python benchmarks/first_run.py
	$(BIN)/python benchmarks/training.py
	$(BIN)/python benchmarks/small_trees.py speed
	$(BIN)/python benchmarks/service.py
	$(BIN)/python benchmarks/serving.py
	$(BIN)/python benchmarks/logged_serving.py
	$(BIN)/python benchmarks/logged_score.py
	$(BIN)/python benchmarks/monitoring.py

# The README's picture. It needs Chromium on the PATH.
screenshot: .venv/installed-dev
	$(BIN)/python -m tests.browser.screenshot docs/dashboard.png

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: .venv/installed-dev
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

# Pins what pyproject.toml has gained. ARGS=--upgrade moves the other pins too.
constraints: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --all-extras --universal --python-version 3.11 --no-annotate \
		--custom-compile-command 'make constraints' -o constraints.txt $(ARGS) pyproject.toml

$(BIN)/uv:
	$(or $(PYTHON),$(error Graftwood needs Python 3.11 or later. Name one with PYTHON=)) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable '.[dev]'
	@touch $@ .venv/installed

.venv/installed-bench: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable '.[dev,bench]'
	@touch $@ .venv/installed

# Made afresh, since an installed version that is allowed would be kept though it is not the lowest.
.venv/lowest/installed: pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear -p $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet -p $(@D)/bin/python --resolution lowest-direct --only-binary :all: \
		--editable '.[sklearn,s3]'
	@touch $@

# KServe's client would hold shared libraries back by years, so it gets an environment of its own.
.venv/kserve/installed: | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing -p $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet -p $(@D)/bin/python kserve==0.21.0
	@touch $@

# An S3 server. Without micromamba, or `weed` on the PATH, its tests are skipped.
.venv/seaweedfs: | $(BIN)/uv
	if command -v micromamba >/dev/null && ! command -v weed >/dev/null; then \
		micromamba create --quiet --yes --prefix $(CURDIR)/$@ --channel conda-forge seaweedfs=4.18; fi

# The oldest Python that an exported module runs on. Without micromamba its tests are skipped.
# It follows the other, since the two share micromamba's cache.
.venv/oldest-python: | .venv/seaweedfs
	if command -v micromamba >/dev/null; then \
		micromamba create --quiet --yes --prefix $(CURDIR)/$@ --channel conda-forge python=3.9; fi
