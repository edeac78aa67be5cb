"""A team shrinks while its threads lack cores, grows back afterwards, and changes no result."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from every_estimator import answers, fit, in_child, make, threaded, unbound
from logistic_reference import clicks, table
from numpy.testing import assert_array_equal

from sklearn_asvrg import LogisticRegressionCommDir, MLPClassifierASVRG
from sklearn_asvrg._kernels.simd import openmp
from sklearn_asvrg._runtime.threads import physical_cores, serial_blas

pytestmark = [
    threaded,
    unbound,
    pytest.mark.skipif(not Path("/proc/thread-self/schedstat").exists(), reason="needs Linux"),
    pytest.mark.skipif(physical_cores() < 2, reason="needs two cores"),
]
PATIENCE = 60  # seconds, after which a change that takes milliseconds is not going to come


@contextmanager
def on_one_core():
    """The runtime has counted the cores already, so its threads spin as if they had them all."""

    def confine(processors):
        for thread in os.listdir("/proc/self/task"):
            try:
                os.sched_setaffinity(int(thread), processors)
            except ProcessLookupError:  # It has just left its team.
                continue

    allowed = os.sched_getaffinity(0)
    confine({min(allowed)})
    try:
        yield
    finally:
        confine(allowed)


def comes_to(size, asked, times=1):
    """Return whether a team has this size so many times in a row, a millisecond apart."""
    deadline, in_a_row = time.monotonic() + PATIENCE, 0
    while in_a_row < times and time.monotonic() < deadline:
        in_a_row = in_a_row + 1 if len(openmp.team_members(asked)) == size else 0
        time.sleep(0.001)
    return in_a_row == times


def test_a_team_on_one_core_shrinks_to_one_thread_and_grows_back():
    assert comes_to(2, asked=2)
    with on_one_core():
        assert comes_to(1, asked=2, times=10)
    assert comes_to(2, asked=2, times=10)


def test_waits_before_a_fit_do_not_shrink_its_team():
    def compete():
        deadline = time.monotonic() + 0.05
        while time.monotonic() < deadline:
            np.sort(np.arange(100_000.0))  # It lets go of the interpreter.

    def first_size_after_waits():
        assert comes_to(2, asked=2, times=10)
        with on_one_core(), ThreadPoolExecutor(1) as rival:
            rival.submit(compete)
            compete()
        time.sleep(0.02)
        with serial_blas():
            openmp.team_members(2)
            time.sleep(0.02)  # until a look is due
            return len(openmp.team_members(2))

    assert any(first_size_after_waits() == 2 for _ in range(5))


def test_a_forked_child_gets_its_threads_back():
    with on_one_core():
        assert comes_to(1, asked=2)
    assert in_child(lambda: openmp.thread_limit() == 1 or comes_to(2, asked=2, times=10))


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (make(LogisticRegressionCommDir, n_jobs=2), table(20_000, 20, 3)),
        (make(LogisticRegressionCommDir, n_jobs=2), clicks(20_000, 30_000, 2, per_row=30)),
        (make(LogisticRegressionCommDir, n_jobs=2, l1_ratio=1), clicks(9000, 3000, 2, per_row=30)),
        (make(MLPClassifierASVRG, n_jobs=2, max_iter=5), table(20_000, 20, 3)),
    ],
    ids=["softmax", "dual", "lasso", "network"],
)
def test_a_crowded_fit_gives_the_same_bits(model, rows):
    X, y = rows
    assert comes_to(2, asked=2)
    expected = answers(fit(model, X, y), X)
    with on_one_core():
        assert comes_to(1, asked=2)
        found = answers(fit(model, X, y), X)
    assert np.ptp(expected) > 0
    assert_array_equal(found, expected)
