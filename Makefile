PYTHON ?= python3
BIN := .venv/bin
# A package index with another build of torch, such as PyTorch's own for CPUs, which is several gigabytes smaller.
TORCH_INDEX ?=
PIP_INSTALL := $(BIN)/pip install --quiet
CONDA ?= $(firstword $(foreach program,micromamba mamba conda,$(shell command -v $(program))))
# `create` would empty .tools, and `install` cannot make it.
ADD_TOOLS = $(CONDA) $$(test -d .tools/conda-meta && echo install || echo create) \
	--yes --quiet --prefix $(CURDIR)/.tools --override-channels --channel conda-forge
NO_CONDA = There is no micromamba, mamba or conda to fetch the S3 server and the validators, so their tests may be skipped.
NO_GPU = make test-gpu needs a GPU that PyTorch can use, and there is none. make test runs the GPU code on a pretend one.
OLDEST_RAY := $(shell sed -n 's/.*"ray\[.*>=\([0-9.]*\),.*/\1/p' pyproject.toml)
export PATH := $(CURDIR)/.tools/bin:$(PATH)
# The tests start Python many times, and each start would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo install test test-slow test-gpu chaos lint tools postgres

demo: .venv/has-jemsweep  ## a classifier against a JEM on scikit-learn's digits
	$(BIN)/jemsweep run demo

install: .venv/has-backbones .venv/has-onnx  ## jemsweep, with pretrained backbones and ONNX export

test: .venv/has-test tools  ## everything but the slow tests, in two processes. Those that start Ray take turns in one
	OMP_NUM_THREADS=1 $(BIN)/pytest -m "not slow" --numprocesses 2 --dist loadgroup

test-slow: .venv/has-test tools postgres .venv/ray-$(OLDEST_RAY)  ## faults, installs, the oldest Ray, and the costly variants of quick tests
	$(BIN)/pytest -m slow

test-gpu: .venv/has-test  ## on a machine with cards: every method, sweeps and the benchmarks, into gpu-results.json
	@$(BIN)/python -c "import sys, torch; torch.cuda.is_available() or sys.exit('$(NO_GPU)')"
	GPU_RESULTS=gpu-results.json $(BIN)/pytest tests/gpu -k "not pretend"

chaos: .venv/has-jemsweep tools  ## one sweep under a few random faults
	$(BIN)/python benchmarks/chaos.py --faults 6 --seed 0

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/has-jemsweep: pyproject.toml
	$(PYTHON) -m venv .venv
	$(if $(TORCH_INDEX),$(PIP_INSTALL) --index-url $(TORCH_INDEX) torch torchvision)
	$(PIP_INSTALL) --editable .
	touch $@

.venv/has-%: .venv/has-jemsweep  # one of the extras in pyproject.toml
	$(PIP_INSTALL) --editable ".[$*]"
	touch $@

# Its tests put it first on the path. All that it depends on comes from .venv.
.venv/ray-%: | .venv/has-jemsweep
	$(PIP_INSTALL) --no-deps --target $@ "ray==$*.0"

ifeq ($(CONDA),)
tools postgres:
	@echo "$(NO_CONDA)"
else
tools: .tools/bin/weed .tools/bin/docker-compose .tools/bin/shellcheck  ## the S3 server, and what checks docker/ and cluster/
postgres: .tools/bin/initdb  ## for the test with several hosts
endif

# If one cannot be fetched, make goes on, and the tests that need it say so.
.tools/bin/weed:
	-$(ADD_TOOLS) seaweedfs

.tools/bin/initdb:
	-$(ADD_TOOLS) postgresql

.tools/bin/docker-compose .tools/bin/shellcheck:
	-$(ADD_TOOLS) $(@F)
