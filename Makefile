PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-gpu docs benchmarks

demo: .venv/installed-base
	$(BIN)/segtrust demo

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q --numprocesses 2

test-gpu: .venv/installed-dev
	$(BIN)/python -c "import torch; torch.cuda.init()"
	$(BIN)/pytest -q -m gpu
	$(BIN)/python -m benchmarks gpu

docs: .venv/installed-dev
	PATH="$(BIN):$$PATH" mkdocs build --strict

benchmarks: .venv/installed-dev
	$(BIN)/python -m benchmarks $(if $(WORKLOADS),--workloads $(WORKLOADS))

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed-base: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@ .venv/installed-base
