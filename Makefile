PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test scores test-windows test-lowest lint

demo: .venv/ready
	$(BIN)/khepera demo

test: .venv/ready
	$(BIN)/pytest --numprocesses 2 --dist loadfile

scores: .venv/ready
	$(BIN)/python -m tools floors

test-windows: .venv/ready
	$(BIN)/python tests/wine/run.py

# The demo, on the lowest version of each dependency that pyproject.toml allows. Those need Python 3.11 or 3.12.
test-lowest: .venv/ready
	$(PYTHON) -m venv --clear --without-pip build/lowest
	$(BIN)/python -m tools lowest-versions > build/lowest/constraints.txt
	$(BIN)/pip --python build/lowest install --quiet --no-compile --constraint build/lowest/constraints.txt .
	cd build/lowest && bin/khepera demo

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
