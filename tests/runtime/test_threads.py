"""Fits among other threads and processes give the model of a lone fit, and leave BLAS as it was."""

import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import joblib
import numpy as np
import pytest
from every_estimator import ESTIMATORS, answers, every_estimator, in_child, make, threaded, unbound
from logistic_reference import clicks, table
from numpy.testing import assert_array_equal
from threadpoolctl import ThreadpoolController

from sklearn_asvrg import dropin
from sklearn_asvrg._kernels.linalg.products import matmul
from sklearn_asvrg._kernels.simd import openmp
from sklearn_asvrg._runtime import threads
from sklearn_asvrg._runtime.threads import fair_limit, serial_blas, thread_count

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore:.*multi-threaded:DeprecationWarning"
)
BLAS = ThreadpoolController().select(user_api="blas")
PROBLEMS = {"dense": table(3000, 20, 3), "sparse": clicks(1500, 1100, 3, per_row=6)}


def blas_threads():
    return {library["num_threads"] for library in BLAS.info()}


@pytest.fixture(autouse=True)
def blas_is_left_as_it_was():
    with BLAS.limit(limits=3):
        before = blas_threads()
        yield
        assert blas_threads() == before


def model_of(kind, n_jobs):
    return make(kind, n_jobs=n_jobs, max_iter=14, alpha=2.0, early_stopping=False)


def solve(kind, problem, n_jobs):
    X, y = PROBLEMS[problem]
    return answers(model_of(kind, n_jobs).fit(X, y), X)


alone = cache(solve)


def assert_right(answer, kind, problem):
    """Threads change the rounding, and for ASVRG the steps, by about as much as a seed does."""
    expected = alone(kind, problem, 1)
    assert abs(answer - expected).mean() < abs(expected - expected.mean(axis=0)).mean() / 3


@every_estimator
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_eight_python_threads(kind, n_jobs):
    problems = [*PROBLEMS] * 4
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda problem: solve(kind, problem, n_jobs), problems))
    for answer, problem in zip(found, problems, strict=True):
        if n_jobs == 1 or "CommDir" in kind.__name__:
            assert_array_equal(answer, alone(kind, problem, n_jobs))
        assert_right(answer, kind, problem)


@every_estimator
@pytest.mark.parametrize("problem", PROBLEMS)
def test_far_more_jobs_than_cores(kind, problem):
    assert_right(solve(kind, problem, 128), kind, problem)


@every_estimator
def test_a_forked_child_after_the_parent_used_threads(kind):
    assert_right(solve(kind, "dense", 2), kind, "dense")
    assert_right(in_child(solve, kind, "dense", 2), kind, "dense")


def test_the_last_of_two_overlapping_fits_restores_blas():
    before, limits = blas_threads(), [serial_blas(), serial_blas()]
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        first.submit(limits[0].__enter__).result()
        second.submit(limits[1].__enter__).result()
        first.submit(limits[0].__exit__, None, None, None).result()
        assert second.submit(blas_threads).result() <= {1}
        second.submit(limits[1].__exit__, None, None, None).result()
    assert blas_threads() == before


def test_the_callers_own_limit_on_blas_yields_to_a_fits():
    """Under MKL, threadpoolctl's limit is the thread's own, and outranks the process's."""
    with ThreadPoolExecutor(1) as other:
        elsewhere = other.submit(blas_threads).result()
        with serial_blas():
            assert blas_threads() <= {1}
        assert other.submit(blas_threads).result() == elsewhere


@pytest.mark.parametrize(
    ("demands", "limit"),
    [([64], 0), ([4, 4], 0), ([8, 8], 4), ([8, 1], 7), ([8, 2, 8], 3), ([8] * 9, 1), ([1] * 9, 1)],
)
def test_fits_divide_eight_cores(demands, limit):
    assert fair_limit(demands, 8) == limit


@contextmanager
def another_fit(n_jobs):
    with ThreadPoolExecutor(1) as other:
        other.submit((fit := serial_blas()).__enter__).result()
        other.submit(thread_count, n_jobs, np.inf).result()
        try:
            yield
        finally:
            other.submit(fit.__exit__, None, None, None).result()


def size_when_calm(asked):
    """A team also shrinks when it is crowded. A new thread's team has no such history."""
    with ThreadPoolExecutor(1) as new:
        return len(new.submit(openmp.team_members, asked).result())


@threaded
def test_a_fit_gives_up_cores_while_another_runs(monkeypatch):
    monkeypatch.setattr(threads, "physical_cores", lambda: 4)
    with serial_blas():
        assert size_when_calm(thread_count(4, np.inf)) == 4
        for n_jobs, left in [(4, 2), (1, 3)]:
            with another_fit(n_jobs):
                assert thread_count(4, np.inf) == 4
                assert size_when_calm(4) == left
        assert size_when_calm(4) == 4


@pytest.mark.parametrize("kind", [kind for kind in ESTIMATORS if "MLP" in kind.__name__])
def test_giving_up_cores_changes_no_result(kind):
    with another_fit(64):
        crowded = solve(kind, "dense", 2)
    assert_array_equal(crowded, alone(kind, "dense", 2))


@pytest.mark.parametrize(
    ("allowed", "quota", "cores"), [({0, 1, 4, 5}, 8, 2), ({0, 1, 2}, 8, 3), (range(8), 6, 4),
                                    (range(8), 3, 3)],
)  # fmt: skip
def test_hyperthreads_count_once(allowed, quota, cores, tmp_path, monkeypatch):
    for cpu in range(8):
        (topology := tmp_path / f"cpu{cpu}" / "topology").mkdir(parents=True)
        (topology / "thread_siblings_list").write_text(f"{cpu % 4},{cpu % 4 + 4}\n")
    monkeypatch.setattr(threads, "CPUS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(allowed), raising=False)
    monkeypatch.setattr(joblib, "cpu_count", lambda **_: min(quota, len(allowed)))
    monkeypatch.setattr(threads, "_cores_among", threads._cores_among.__wrapped__)
    assert threads.physical_cores() == cores


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs affinity")
@unbound
def test_a_process_that_pins_itself_after_a_fit_gets_one_thread():
    before = thread_count(None, np.inf)

    def child():
        allowed = os.sched_getaffinity(0)
        unpinned = thread_count(None, np.inf)
        os.sched_setaffinity(0, {min(allowed)})
        pinned = thread_count(None, np.inf)
        os.sched_setaffinity(0, allowed)
        return pinned, thread_count(None, np.inf) == unpinned

    assert in_child(child) == (1, True)
    assert thread_count(None, np.inf) == before


def test_a_child_forked_during_another_threads_fit_gets_its_blas_back():
    before, inside, forked = blas_threads(), threading.Event(), threading.Event()

    def hold():
        with serial_blas():
            inside.set()
            forked.wait()

    def child():
        solve(ESTIMATORS[0], "dense", 2)
        return blas_threads()

    with ThreadPoolExecutor() as pool:
        pool.submit(hold)
        inside.wait()
        try:
            assert in_child(child) == before
        finally:
            forked.set()


@pytest.mark.parametrize("backend", ["loky", "threading", "multiprocessing"])
def test_joblib(backend):
    X, y = PROBLEMS["dense"]
    # With so small a `max_nbytes`, processes get X as a read-only memory map.
    with joblib.Parallel(2, backend=backend, max_nbytes=1000, timeout=120) as parallel:
        models = parallel(joblib.delayed(model_of(kind, 2).fit)(X, y) for kind in ESTIMATORS)
    for model in models:
        assert_right(answers(model, X), type(model), "dense")


FIT_FROM_PIPE = """
import pickle, sys
jobs = pickle.load(sys.stdin.buffer)
pickle.dump([model.fit(*rows) for model, rows in jobs], sys.stdout.buffer)
"""


@pytest.mark.parametrize("setting", ["OMP_THREAD_LIMIT=1", "OMP_MAX_ACTIVE_LEVELS=0"])
def test_openmp_grants_one_thread(setting):
    """The kernels are told of the first limit. Under the second they ask for more in vain."""
    cases = [(kind, problem) for kind in ESTIMATORS for problem in PROBLEMS]
    jobs = pickle.dumps([(model_of(kind, 2), PROBLEMS[problem]) for kind, problem in cases])
    output = subprocess.check_output(
        [sys.executable, "-P", "-Wignore", "-c", FIT_FROM_PIPE],
        input=jobs, env=os.environ | dict([setting.split("=")]), timeout=120,
    )  # fmt: skip
    for model, (kind, problem) in zip(pickle.loads(output), cases, strict=True):
        assert_right(answers(model, PROBLEMS[problem][0]), kind, problem)


@every_estimator
def test_a_fit_leaves_the_floating_point_mode_alone(kind):
    solve(kind, "dense", 2)
    assert np.float64(1e-308) / 100 * 1e300 > 0


@pytest.mark.parametrize("kind", [*ESTIMATORS, dropin.LogisticRegression, dropin.MLPClassifier])
def test_a_prediction_wakes_none_of_blas_threads(kind, monkeypatch):
    X, y = PROBLEMS["dense"]
    model, seen = make(kind, max_iter=2).fit(X, y), []

    def recording(*arguments):
        seen.append(max(blas_threads(), default=1))
        return matmul(*arguments)

    monkeypatch.setattr("sklearn_asvrg._model.activations.matmul", recording)
    model.predict(X)
    assert set(seen) == {1}
