# Each target makes its own virtual environment. ARGS are passed on: make run ARGS="--pixels 4"
PYTHON ?= python3
INSTALL = -m pip install --quiet --constraint constraints.txt

.PHONY: run test benchmark

run: .venv/installed
	.venv/bin/fewpix compare-optimizers $(ARGS)

test: .venv-test/installed
	.venv-test/bin/ruff check .
	.venv-test/bin/ruff format --check .
	.venv-test/bin/mypy fewpix optimizers policies benchmarks
	.venv-test/bin/lint-imports --no-cache
	OMP_NUM_THREADS=1 .venv-test/bin/pytest -q --numprocesses 2 --dist worksteal $(ARGS)

benchmark: .venv-peers/installed
	.venv-peers/bin/python -m benchmarks.speed $(ARGS)

.venv/installed: setup.cfg constraints.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python $(INSTALL) --editable .
	touch $@

.venv-test/installed: setup.cfg constraints.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python $(INSTALL) --editable ".[test]"
	touch $@

# torchattacks pins old packages and wants torchvision, none of which its OnePixel uses.
.venv-peers/installed: setup.cfg constraints.txt benchmarks/peers.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python $(INSTALL) --editable ".[onnx]" --requirement benchmarks/peers.txt
	$(@D)/bin/python $(INSTALL) --no-deps torchattacks==3.5.1
	touch $@
