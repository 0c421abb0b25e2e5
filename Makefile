PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

.PHONY: demo test validate lint

demo: $(READY)
	$(BIN)/decursus demo -o demo

test: $(READY)
	$(BIN)/pytest -q -n 2 --dist loadfile

validate: $(READY)
	$(BIN)/pytest -q -n 2 --dist loadfile -m slow

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
