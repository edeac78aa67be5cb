"""A short fit keeps off the processors on which other threads of the process are running."""

import os
import sys
import threading

import numpy as np
import pytest
from logistic_reference import table

from sklearn_asvrg import LogisticRegressionCommDir
from sklearn_asvrg._kernels.simd import openmp, team_limit
from sklearn_asvrg._runtime import rivals
from sklearn_asvrg._runtime.threads import serial_blas, thread_count

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not openmp.version(), reason="needs /proc and OpenMP"
)


@pytest.fixture
def set_states(tmp_path, monkeypatch):
    """Stand in for the system's list of threads, on four processors."""
    monkeypatch.setattr(rivals, "THREADS", tmp_path)
    rivals._in_team.cache_clear()
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(4))

    def write(states):
        for thread, state in states.items():
            (tmp_path / str(thread)).mkdir(exist_ok=True)
            (tmp_path / str(thread) / "stat").write_text(f"{thread} (a) R b) {state} 1 1 1 0")

    return write


OTHERS = range(10**7, 10**7 + 3)  # beyond any that Linux gives out


def test_the_caller_is_running_and_an_ended_thread_is_not():
    assert rivals.running([threading.get_native_id(), *OTHERS]) == {threading.get_native_id()}


@pytest.mark.parametrize(("work", "limits"), [(1e6, [1, 1, 3, 0, 0]), (1e9, [0] * 5)])
def test_short_kernels_give_way_for_as_long_as_others_run(set_states, work, limits):
    seen = []
    set_states(dict.fromkeys([*OTHERS, *openmp.team_members(4)], "R"))
    with serial_blas():
        serial_blas.give_way()
        thread_count(4, work)
        for states in "RRR", "SRS", "SSS", "RRR", "RRR":
            seen.append(team_limit.value)
            set_states(dict(zip(OTHERS, states, strict=True)))
            serial_blas.look_again()
    assert seen == limits


def test_a_fit_that_gives_way_is_the_same_and_leaves_no_limit(set_states, monkeypatch):
    (X, y), limits, update = table(5000, 40), [], serial_blas._update
    alone = LogisticRegressionCommDir(n_jobs=4).fit(X, y)
    set_states(dict.fromkeys(OTHERS, "R"))
    monkeypatch.setattr(serial_blas, "_update", lambda: [update(), limits.append(team_limit.value)])
    np.testing.assert_array_equal(LogisticRegressionCommDir(n_jobs=4).fit(X, y).coef_, alone.coef_)
    assert 1 in limits
    assert team_limit.value == 0
