"""Fits leak nothing, and one that cannot fit in memory says so before it takes any."""

import gc
import sys
import tracemalloc
import weakref

import numpy as np
import psutil
import pytest
import scipy.sparse as sp
from every_estimator import answers, every_classifier, every_estimator, fit, in_child, make
from logistic_reference import clicks, table
from sklearn.base import is_regressor

GIB = 2**30
linux = pytest.mark.skipif(sys.platform != "linux", reason="reads and sets Linux's limits")


def wide_problem(n_columns, n_classes):
    rows = np.arange(4 * n_classes)
    X = sp.csr_array((np.ones(len(rows)), (rows, rows * 1000)), (len(rows), n_columns))
    return X, rows % n_classes


def memory_taken_before_refusal(kind, X, y, address_space=None):
    import resource

    if address_space:
        cap = psutil.Process().memory_info().vms + address_space
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    if is_regressor(kind()):  # as many outputs as a classifier has
        y = np.eye(y.max() + 1)[y]
    before = resource.getrusage(resource.RUSAGE_SELF)
    with pytest.raises(MemoryError, match="This fit needs"):
        make(kind, hidden_layer_sizes=(100,)).fit(X, y)
    return 1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before.ru_maxrss)


@linux
@every_estimator
@pytest.mark.parametrize(
    ("n_columns", "cap"), [(10**9, None), (2**62, None), (10**9, 4 * GIB), (10**7, GIB)]
)
def test_too_many_columns_are_refused_at_once(kind, n_columns, cap):
    assert in_child(memory_taken_before_refusal, kind, *wide_problem(n_columns, 100), cap) < GIB / 8


@linux
@every_estimator
def test_a_containers_limit_counts(kind, monkeypatch):
    """There, as when each array fits but not all, allocating succeeds and touching kills."""
    monkeypatch.setattr("sklearn_asvrg._runtime.memory.memory_limit", lambda: GIB)
    assert in_child(memory_taken_before_refusal, kind, *wide_problem(3 * 10**6, 100)) < GIB / 8


@linux
@pytest.mark.parametrize(
    ("groups", "file"),
    [
        ("0::/jobs/7\n", "jobs/memory.max"),
        ("4:memory:/7\n0::/\n", "memory/7/memory.limit_in_bytes"),
    ],
)
def test_the_limit_of_a_control_group_or_its_parent_is_found(groups, file, tmp_path, monkeypatch):
    from sklearn_asvrg._runtime import memory

    for name, text in {"jobs/7/memory.max": "max\n", file: "12345\n", "own": groups}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "GROUPS", tmp_path)
    monkeypatch.setattr(memory, "OWN_GROUPS", tmp_path / "own")
    assert memory.memory_limit() == 12345


@every_classifier
@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.parametrize("rounding", [np.array, np.round, np.int64])
def test_a_regression_target_is_refused(kind, rounding):
    X, _ = table(500)
    with pytest.raises(ValueError, match="regression"):
        make(kind).fit(X, rounding(300_000 + 50_000 * X[:, 0]))


@every_estimator
@pytest.mark.exhaustive
def test_repeated_fits_leak_nothing(kind):
    """Kernels allocate through NumPy alone, so tracemalloc sees all that they could leak."""
    model, problems = make(kind, max_iter=2), [table(60, 3, 3), clicks(60, 1100, 2, per_row=3)]

    def held_after(n_rounds):
        for X, y in problems * n_rounds:
            answers(fit(model, X.copy(), y), X)
        gc.collect()
        arrays = tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)
        traces = tracemalloc.take_snapshot().filter_traces([arrays]).traces
        return sum(trace.size for trace in traces), len(gc.get_objects())

    def growth():
        tracemalloc.start()
        first, second = held_after(6), held_after(12)
        return np.subtract(second, first)

    # A child has no other threads, such as a Dask cluster's, whose objects would count.
    leaked_bytes, leaked_objects = in_child(growth)
    assert leaked_bytes <= 0
    assert leaked_objects < 24  # one for each fit


@every_estimator
@pytest.mark.parametrize("problem", [table, clicks])
def test_X_is_free_when_the_fit_returns(kind, problem):
    """Arrays do not hurry the collector, so a cycle would pile up the X of many fits."""
    (X, y), model = problem(100), make(kind, max_iter=3)
    values = weakref.ref(X.data if sp.issparse(X) else X)
    gc.disable()
    try:
        fit(model, X, y)
        del X
        assert values() is None
    finally:
        gc.enable()
