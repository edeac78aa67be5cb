PYTHON ?= python3
# Relative, as the folder's own name may have a space in it.
BIN := .venv/bin
# The editable install rebuilds changed kernels on import, and looks for its tools on the PATH.
export PATH := $(CURDIR)/$(BIN):$(PATH)
# With this as its path, `python -S` finds the tools but not the editable install.
SITE = $$($(BIN)/python -c "import sysconfig; print(sysconfig.get_path('platlib'))")

.PHONY: demo test test-exhaustive test-simd test-aarch64 doc lint bench-quick sanitize

demo: .venv/built
	$(BIN)/python benchmarks/demo.py $(if $(DATA),"$(DATA)")

test: .venv/test
	$(BIN)/pytest -m "not exhaustive"

test-exhaustive: .venv/test
	$(BIN)/pytest -m exhaustive

# The tests that call every kernel, against NumPy.
KERNEL_TESTS := tests/kernels tests/data tests/objectives
NARROWER_SETS = from sklearn_asvrg._kernels.simd import openmp; print(*openmp.instruction_sets()[:-1])

# `make test` uses the processor's widest vector instructions. This goes through the others.
test-simd: .venv/test
	sets=$$($(BIN)/python -P -c "$(NARROWER_SETS)") && for name in $$sets; do \
	  SKLEARN_ASVRG_SIMD=$$name $(BIN)/pytest $(KERNEL_TESTS) || exit; done

# The tests that are left out train for too long under an emulator.
AARCH64_TESTS ?= $(KERNEL_TESTS) tests/estimator tests/model tests/solvers \
  $(patsubst %,tests/linear_model/test_%.py,asvrg commdir l1 search stream) \
  tests/neural_network/test_contract.py tests/hardening/test_pickles.py \
  tests/runtime/test_processor.py
test-aarch64: .venv/built
	.ci/aarch64 $(AARCH64_TESTS)

doc: .venv/doc
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env doc doc/_build

lint: .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint sklearn_asvrg/_kernels/*/*.pyx sklearn_asvrg/_kernels/*/*.pxd
	$(BIN)/mypy
	$(BIN)/stubtest --concise --mypy-config-file pyproject.toml --ignore-disjoint-bases \
	  --allowlist tests/stubtest_allowlist.txt sklearn_asvrg._kernels
	PYTHONPATH="$(SITE)" $(BIN)/python -S $(BIN)/lint-imports --no-cache

# A second build, with every check on. Python never frees all of its own memory, so leaks are left
# to the tests. It also asks for fast math, which the build has to override.
SANITIZED := build/sanitize
SANITIZED_TESTS ?= $(KERNEL_TESTS) tests/solvers
sanitize: .venv/test
	test -f $(SANITIZED)/build.ninja || $(BIN)/meson setup $(SANITIZED) -Dbounds_checks=true \
	  -Db_sanitize=address,undefined -Db_lundef=false -Doptimization=1 -Dc_args="-g1 -ffast-math" \
	  -Dpython.platlibdir="$(CURDIR)/$(SANITIZED)/site" \
	  -Dpython.purelibdir="$(CURDIR)/$(SANITIZED)/site"
	$(BIN)/meson install -C $(SANITIZED) --quiet
	LD_PRELOAD="$$(cc -print-file-name=libasan.so) $$(cc -print-file-name=libstdc++.so)" \
	  ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=halt_on_error=1 \
	  PYTHONPATH="$(CURDIR)/$(SANITIZED)/site:$(SITE)" \
	  $(BIN)/python -S -P -m pytest --capture=sys -W error::pytest.PytestUnraisableExceptionWarning \
	  $(SANITIZED_TESTS)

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
