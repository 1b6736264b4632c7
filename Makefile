PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
KERNEL_TESTS := $(BIN)/pytest -q -n 2 tests/kernels tests/forest --ignore tests/forest/test_threads.py
LESSER_PROCESSORS := $(BIN)/python -c "from weald.jit.platforms import host_processors; print(*host_processors()[1:])"

.PHONY: demo test test-emulated

demo: $(VENV)/demo.installed
	$(BIN)/python examples/demo.py build/demo

test: $(VENV)/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/pytest -q -n 2
	WEALD_BOUNDS_CHECKS=1 $(KERNEL_TESTS)
	for name in $$($(LESSER_PROCESSORS)); do WEALD_PROCESSOR=$$name $(KERNEL_TESTS) || exit 1; done

test-emulated: $(VENV)/emulate.installed
	$(BIN)/python tools/emulate.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# The stamp is named after the extra that it installs.
$(VENV)/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	touch $@
