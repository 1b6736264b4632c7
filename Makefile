PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
KERNEL_TESTS := $(BIN)/pytest -q tests/kernels tests/forest --ignore tests/forest/test_threads.py
RUNS_AVX2 := $(BIN)/python -c "import llvmlite.binding as llvm; exit(not llvm.get_host_cpu_features().get('avx2'))"

.PHONY: demo test

demo: $(VENV)/demo.installed
	$(BIN)/python examples/demo.py build/demo

test: $(VENV)/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/pytest -q -n 2
	NUMBA_BOUNDSCHECK=1 $(KERNEL_TESTS)
	if $(RUNS_AVX2); then NUMBA_CPU_NAME=haswell $(KERNEL_TESTS); else echo "Skipped: no AVX2 here."; fi

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# The stamp is named after the extra that it installs.
$(VENV)/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	touch $@
