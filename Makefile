# `run`, `test` and `docs` share one virtual environment, .venv. ARGS are passed on: make run ARGS="--pixels 4"
# With TORCH=cpu, a new environment gets PyTorch's CPU build, which is far smaller than the default on Linux.
PYTHON ?= python3
TORCH = default
INSTALL = $(@D)/bin/python -m pip install --constraint constraints.txt

ifeq ($(TORCH),cpu)
DOWNLOAD = up to 0.5 GB, with the CPU build of PyTorch.
# That index lacks the pinned versions of PyTorch's dependencies, so they come with fewpix's.
INSTALL_TORCH = $(INSTALL) --no-deps --index-url https://download.pytorch.org/whl/cpu torch
else ifeq ($(TORCH),default)
DOWNLOAD = up to 3 GB on Linux, mostly CUDA for PyTorch. With TORCH=cpu it is 0.5 GB.
else
$(error TORCH must be cpu or default, not "$(TORCH)")
endif

define CREATE
@echo "Installing into $(@D). This downloads $(DOWNLOAD)"
$(PYTHON) -m venv $(@D)
$(INSTALL_TORCH)
endef

.PHONY: run test docs benchmark

run: .venv/installed
	.venv/bin/fewpix compare-optimizers $(ARGS)

test: .venv/installed-test
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy fewpix optimizers policies benchmarks
	.venv/bin/lint-imports --no-cache
	OMP_NUM_THREADS=1 .venv/bin/pytest -q --numprocesses 2 --dist worksteal $(ARGS)

docs: .venv/installed-test
	.venv/bin/python docs/generate.py
	.venv/bin/mkdocs build --strict

benchmark: .venv-peers/installed
	.venv-peers/bin/python -m benchmarks.speed $(ARGS)

.venv/installed: setup.cfg constraints.txt
	$(CREATE)
	$(INSTALL) --editable .
	touch $@

.venv/installed-test: .venv/installed
	@echo "Adding the tools for tests and docs to $(@D). This downloads up to 0.1 GB."
	$(INSTALL) --editable ".[test]"
	touch $@

# The libraries that the benchmark compares with stay out of .venv.
# torchattacks pins old packages and wants torchvision, none of which its OnePixel uses.
.venv-peers/installed: setup.cfg constraints.txt benchmarks/peers.txt
	$(CREATE)
	$(INSTALL) --editable ".[onnx]" --requirement benchmarks/peers.txt
	$(INSTALL) --no-deps torchattacks==3.5.1
	touch $@
