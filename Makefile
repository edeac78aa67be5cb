PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
# The editable install rebuilds changed kernels on import, and looks for its tools on the PATH.
export PATH := $(BIN):$(PATH)

.PHONY: demo test doc lint bench-quick

demo: .venv/built
	$(BIN)/python benchmarks/demo.py $(if $(DATA),"$(DATA)")

test: .venv/test
	$(BIN)/pytest

doc: .venv/doc
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env doc doc/_build

lint: .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint sklearn_asvrg/_kernels/*.pyx sklearn_asvrg/_kernels/*.pxd
	$(BIN)/mypy

# Runs each of asv's benchmarks once, in this environment, to see that it works.
bench-quick: .venv/bench
	$(BIN)/asv machine --yes > /dev/null
	$(BIN)/asv run --python=same --quick --dry-run --show-stderr

.venv/built: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/pip install --quiet --group build
	$(BIN)/pip install --quiet --no-build-isolation --editable .
	touch $@

.venv/test .venv/doc .venv/lint .venv/bench: .venv/%: .venv/built
	$(BIN)/pip install --quiet --no-build-isolation --group $* --editable ".[plot,mpi,dask]"
	touch $@
