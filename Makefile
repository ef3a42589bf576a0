# Each target does its own set-up, in a virtual environment of its own.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test lint bench wheel clean

demo: $(VENV)/base.done
	$(BIN)/streameval demo

test: $(VENV)/dev.done
	$(BIN)/python -c "from streameval.live.sidecar import warm_up; warm_up()"
	$(BIN)/python -m pytest -n auto $(ARGS)

lint: $(VENV)/dev.done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/dev.done
	$(BIN)/python -m bench $(ARGS)

wheel: $(VENV)/dev.done
	PYTHON=$(abspath $(BIN))/python bash .ci/check-install

clean:
	rm -rf $(VENV) build dist

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "streameval needs Python 3.11 or newer; try: make PYTHON=python3.11")'
	@# Debian and Ubuntu ship venv without its copy of pip; the system's pip can stand in.
	$(PYTHON) -m venv $(VENV) >/dev/null 2>&1 || { \
		$(PYTHON) -m venv --clear --without-pip $(VENV) && \
		$(PYTHON) -m pip --python $(BIN)/python install --quiet pip; } || { rm -rf $(VENV); exit 1; }

$(VENV)/base.done: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -c constraints.txt -e .
	@touch $@

$(VENV)/dev.done: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -c constraints.txt -e ".[dev]"
	@touch $@
