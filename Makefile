# Each target installs what it needs. The machine must have Python 3.11 or later, make and a C compiler.

PYTHON ?= python3
UV := .tools/bin/uv
RUN := $(UV) run --compile-bytecode --python $(PYTHON)

.PHONY: demo rig test test-quick test-browser lint benchmark generated

demo: $(UV)
	@$(RUN) --quiet --no-dev moorage simulate examples/quickstart.yaml

rig: $(UV)
	$(RUN) python -m tests.rig.install

test: rig
	$(RUN) pytest --numprocesses 2 --dist loadfile -m "not browser"

# Starts no server and needs no rig. A test that tries to start one fails.
test-quick: $(UV)
	$(RUN) pytest --numprocesses 2 --dist loadfile --quick

# Needs chromium on PATH.
test-browser: $(UV)
	$(RUN) pytest -m browser tests/whatif

lint: $(UV)
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) cython-lint libs/moorage/placement/kernel/*.pyx libs/moorage/placement/kernel/*.pxi
	$(RUN) mypy
	$(RUN) lint-imports

benchmark: $(UV)
	$(RUN) python -m tests.benchmarks

generated: $(UV)
	$(RUN) python -m moorage.events.schemas schemas
	$(RUN) moorage crds > k8s/base/crds.yaml

$(UV):
	@echo "Installing uv and Moorage's dependencies, and compiling the kernel" >&2
	@$(PYTHON) -m venv .tools
	@.tools/bin/python -m pip install --quiet 'uv>=0.13,<0.14'
