# Each target installs what it needs. The machine must have Python 3.11 or later, make and a C compiler.

PYTHON ?= python3
UV := .tools/bin/uv
RUN := $(UV) run --compile-bytecode --python $(PYTHON)

.PHONY: demo rig test test-quick test-browser test-oldest-kubernetes test-newest-python lint benchmark benchmark-quick generated

demo: $(UV)
	@$(RUN) --quiet --no-dev moorage simulate --story examples/quickstart.yaml
	@printf '%s\n' '' 'Next, after export PATH=$$PWD/.venv/bin:$$PATH, try:' \
		'  moorage explain job/train -n research -f examples/quickstart.yaml --at 12m   # why it waits, and until when' \
		'  moorage simulate examples/quickstart.yaml                                    # the same run, in figures' \
		'  moorage console -f examples/gpu-cluster.yaml                                 # a larger cluster, in a browser' \
		'For your own cluster, read docs/gpu-cluster.md.'

rig: $(UV)
	$(RUN) python -m tests.rig.install

test: rig
	$(RUN) pytest --numprocesses 2 --dist loadfile -m "not browser"

# Starts no server and needs no rig. A test that tries to start one fails.
test-quick: $(UV)
	$(RUN) pytest --numprocesses 2 --dist loadfile --quick

# Needs chromium on PATH.
test-browser: $(UV)
	$(RUN) pytest -m browser tests/whatif tests/console

# The manifests, a Job's life, pod groups, preemption and the webhook, on the oldest Kubernetes that is supported.
test-oldest-kubernetes: $(UV)
	MOORAGE_RIG_KUBERNETES=1.30.3 $(RUN) pytest --numprocesses 2 --dist loadfile \
		tests/deploying/test_overlays.py::TestSinglePod tests/deploying/test_overlays.py::TestExistingKafka \
		tests/kube/test_crds.py tests/kube/test_writing_jobs.py tests/webhook/test_admission.py \
		tests/live/test_job_life.py tests/live/test_queued_work.py tests/live/test_preemption.py

# These tests reach every dependency, TLS to both servers, and the compiled kernel.
PORTABLE := tests/accountant/test_worker.py tests/bus/test_kafka_security.py tests/kube/test_kubeconfig.py \
	tests/kube/test_rotation.py tests/telemetry/test_exporting.py tests/webhook/test_certificates.py \
	tests/simulator tests/whatif/test_report.py tests/conformance/test_recordings.py tests/devices/test_selectors.py \
	tests/packaging/test_startup.py

# uv would take the other Python's build of Moorage for this one's, and so compile no kernel, unless told to reinstall.
test-newest-python: $(UV)
	python=$$($(RUN) python -c 'from tests.rig.install import newest_python; print(newest_python())') && \
	UV_PROJECT_ENVIRONMENT=build/newest-python $(UV) run --reinstall-package moorage --python $$python \
		pytest --numprocesses 2 --dist loadfile $(PORTABLE)

lint: $(UV)
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) cython-lint libs/moorage/placement/kernel/*.pyx libs/moorage/placement/kernel/*.pxi
	$(RUN) mypy
	$(RUN) lint-imports

benchmark: $(UV)
	$(RUN) python -m tests.benchmarks

# The headline ratios, from one run of each.
benchmark-quick: rig
	$(RUN) python -m tests.benchmarks live admission scorers gang-scorers --rounds 1 --cases shapes,jobs \
		--contenders kube-scheduler,one,kafka-cold,blind

generated: $(UV)
	$(RUN) python -m moorage.events.schemas schemas
	$(RUN) python -m moorage.console.openapi schemas
	$(RUN) moorage crds > k8s/base/crds.yaml
	$(RUN) python -m tests.deploying.generate

$(UV):
	@echo "Installing uv and Moorage's dependencies, and compiling the kernel" >&2
	@$(PYTHON) -m venv .tools
	@.tools/bin/python -m pip install --quiet 'uv>=0.13,<0.14'
