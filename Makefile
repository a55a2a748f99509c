PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
# Compiled ahead, as in an installed package, since tests and benchmarks start many processes.
SOURCE := src sidecar operator
# Most tests wait on real timeouts, so more of them run at once than there are cores.
JOBS ?= 4

.PHONY: demo test lint test-quick test-postgres test-apiserver test-pods chaos soak bench bench-docs
.NOTPARALLEL:

demo: $(VENV)/.dev-server
	$(BIN)/queuety demo

test: lint test-quick test-postgres test-apiserver test-pods

lint: $(VENV)/.test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

test-quick: $(VENV)/.test
	$(BIN)/python -m compileall -q $(SOURCE)
	$(BIN)/pytest -q -n $(JOBS) --dist worksteal -m "not apiserver and not pods"

# The SQL, on the oldest and the newest supported PostgreSQL.
test-postgres: $(VENV)/.test
	for major in 14 18; do \
		QUEUETY_TEST_POSTGRES=$$major $(BIN)/pytest -q -n 2 tests/test_store \
			tests/test_properties/test_state_machine.py tests/test_faults/test_races.py || exit; \
	done

test-apiserver test-pods: test-%: $(VENV)/.test
	PYTHON=$(BIN)/python tests/cluster/run $*

chaos soak: $(VENV)/.test
	$(BIN)/python -m tests.$@.run $(ARGS)

bench: $(VENV)/bench/.installed
	$(VENV)/bench/bin/python -m compileall -q $(SOURCE)
	$(VENV)/bench/bin/python -m benchmarks --save $(VENV)/bench/results.json $(BENCH)

# Rewrites the tables and the plot of docs/performance.md from the last `make bench`.
bench-docs: $(VENV)/bench/.installed
	$(VENV)/bench/bin/python -m benchmarks.publish $(VENV)/bench/results.json

$(VENV)/bench/.installed: pyproject.toml constraints.txt benchmarks/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --constraint constraints.txt \
		--requirement benchmarks/requirements.txt --editable '.[dev-server]'
	touch $@

# One stamp for each extra that is installed.
$(VENV)/.%: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$*]'
	touch $@
