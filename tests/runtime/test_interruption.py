"""Ctrl-C is answered soon, and leaves the estimator and the process as they were."""

import pickle
import signal
import sys
import time
from itertools import count

import numpy as np
import pytest
from every_estimator import every_estimator, fit, make
from logistic_reference import table
from sklearn.base import is_regressor
from threadpoolctl import ThreadpoolController

X, y = table(100, 4, 3)


def fit_until(model, last_call):
    """Interrupt a fit at one of the package's own calls. Return how many it made."""
    calls = count()

    def trace(frame, event, argument):
        ours = frame.f_globals.get("__name__", "").startswith("sklearn_asvrg")
        # Python ignores what a generator raises while it is being collected.
        if ours and frame.f_lasti <= 8 and next(calls) == last_call:
            raise KeyboardInterrupt

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        fit(model, X[::-1], y)
    finally:
        sys.settrace(previous)
    return next(calls)


@every_estimator
@pytest.mark.parametrize("start", ["unfitted", "cold", "warm"])
def test_an_interruption_anywhere_changes_nothing(kind, start):
    model = make(kind, max_iter=3, warm_start=start == "warm")
    before = pickle.dumps(model if start == "unfitted" else fit(model, X, y))
    fit_until(pickle.loads(before), -1)  # A first fit makes more calls, as it fills caches.
    n_calls, blas = fit_until(pickle.loads(before), -1), ThreadpoolController()
    threads = blas.info()
    for call in np.linspace(0, n_calls - 1, 30).astype(int):
        with pytest.raises(KeyboardInterrupt):
            fit_until(model, call)
        np.testing.assert_equal(vars(model), vars(pickle.loads(before)))
        assert blas.info() == threads


@every_estimator
@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer of CPU time")
def test_a_signal_is_heard_within_a_second(kind):
    """The clock is CPU time, so a busy machine does not fail the test."""
    rng = np.random.default_rng(0)
    rows, labels = rng.random((20_000, 400), np.float32), rng.integers(100, size=20_000)
    model = make(kind, hidden_layer_sizes=(500, 500), tol=0, Cs=10)
    if is_regressor(model):  # as many outputs as a classifier has
        labels = np.eye(100)[labels]
    previous, due = (
        signal.signal(signal.SIGPROF, signal.default_int_handler),
        time.process_time() + 0.4,
    )
    try:
        signal.setitimer(signal.ITIMER_PROF, 0.4)
        with pytest.raises(KeyboardInterrupt):
            model.fit(rows, labels)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)
    assert time.process_time() < due + 1
    assert not [name for name in vars(model) if name.endswith("_")]
