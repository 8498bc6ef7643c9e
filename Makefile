PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test benchmarks lint docs

run: $(VENV)/installed-to-run
	$(BIN)/bench run suites/first-look.yaml --workers 2

test: $(VENV)/installed
	$(BIN)/pytest -n 2 --dist loadfile

benchmarks: $(VENV)/installed
	$(BIN)/python -m pip install -e '.[benchmarks]'
	$(BIN)/pytest tests/benchmarks --benchmark-enable --benchmark-columns=median,iqr,rounds

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/installed
	$(BIN)/mkdocs build --strict

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -e '.[dev]'
	touch $@

$(VENV)/installed-to-run: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -e '.[dask]'
	touch $@
