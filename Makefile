PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/.tools/bin:$(PATH)

.PHONY: demo test test-slow lint install s3-server

demo: install  ## a classifier against a JEM on scikit-learn's digits
	$(BIN)/jemsweep run demo

test: install  ## everything but the slow tests
	$(BIN)/pytest -m "not slow"

test-slow: install  ## faults, installs and downloads
	$(BIN)/pytest -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

s3-server: .tools/bin/weed  ## SeaweedFS, which the S3 tests start

.tools/bin/weed:
	micromamba create --yes --quiet --prefix $(CURDIR)/.tools --channel conda-forge seaweedfs
