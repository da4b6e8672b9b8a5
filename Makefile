PYTHON ?= python3
BIN := .venv/bin
# `create` would empty .tools, and `install` cannot make it.
ADD_TOOLS = micromamba $$(test -d .tools/conda-meta && echo install || echo create) \
	--yes --quiet --prefix $(CURDIR)/.tools --channel conda-forge
NO_GPU = make test-gpu needs a GPU that PyTorch can use, and there is none. make test runs the GPU code on a pretend one.
export PATH := $(CURDIR)/.tools/bin:$(PATH)

.PHONY: demo test test-slow test-gpu lint install s3-server postgres validators

demo: install  ## a classifier against a JEM on scikit-learn's digits
	$(BIN)/jemsweep run demo

test: install  ## everything but the slow tests, in two processes. Those that start Ray take turns in one
	$(BIN)/pytest -m "not slow" --numprocesses 2 --dist loadgroup

test-slow: install  ## faults, installs and downloads
	$(BIN)/pytest -m slow

test-gpu: install  ## on a machine with cards: every method, sweeps and the benchmarks, into gpu-results.json
	@$(BIN)/python -c "import sys, torch; torch.cuda.is_available() or sys.exit('$(NO_GPU)')"
	GPU_RESULTS=gpu-results.json $(BIN)/pytest tests/gpu -k "not pretend"

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

s3-server: .tools/bin/weed  ## SeaweedFS, which the S3 tests start

.tools/bin/weed:
	$(ADD_TOOLS) seaweedfs

postgres: .tools/bin/initdb  ## PostgreSQL, for the test with several hosts

.tools/bin/initdb:
	$(ADD_TOOLS) postgresql

validators: .tools/bin/docker-compose .tools/bin/shellcheck  ## what tests/deployment checks docker/ and cluster/ with

.tools/bin/docker-compose .tools/bin/shellcheck:
	$(ADD_TOOLS) $(@F)
