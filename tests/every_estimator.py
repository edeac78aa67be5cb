"""Small fits that work alike for all the public estimators."""

import multiprocessing
import os
import traceback
import tracemalloc
import warnings

import numpy as np
import pytest
from sklearn.base import BaseEstimator, is_regressor
from sklearn.exceptions import ConvergenceWarning

import sklearn_asvrg
from sklearn_asvrg._kernels.simd import openmp
from sklearn_asvrg._runtime.affinity import BINDING_VARIABLES

PUBLIC = [getattr(sklearn_asvrg, name) for name in sklearn_asvrg.__all__]
ESTIMATORS = [kind for kind in PUBLIC if isinstance(kind, type) and issubclass(kind, BaseEstimator)]
every_estimator = pytest.mark.parametrize("kind", ESTIMATORS)
every_classifier = pytest.mark.parametrize("kind", [k for k in ESTIMATORS if not is_regressor(k())])
threaded = pytest.mark.skipif(openmp.thread_limit() < 3, reason="needs OpenMP's threads")
unbound = pytest.mark.skipif(
    any(map(os.environ.get, BINDING_VARIABLES)), reason="needs a process that is not pinned"
)


def make(kind, **parameters):
    """A quick, repeatable estimator. Parameters that it does not have are left out."""
    quick = {"hidden_layer_sizes": (8,), "Cs": [0.1], "cv": 2, "random_state": 0, "n_jobs": 1}
    known = kind().get_params()
    return kind(**{name: value for name, value in (quick | parameters).items() if name in known})


def fit(model, *arguments, **options):
    """Fit, whether or not `max_iter` is enough."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(*arguments, **options)


def answers(model, X):
    if is_regressor(model):
        return model.predict(X)
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.decision_function(X)


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def in_child(function, *arguments, seconds=120):
    """Return the answer of a forked process, so that a crash or a hang fails one test only."""
    if not hasattr(os, "fork"):
        pytest.skip("needs fork")
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)

    def run():
        try:
            writer.send((function(*arguments), None))
        except BaseException:
            writer.send((None, traceback.format_exc()))

    (child := context.Process(target=run)).start()
    writer.close()
    try:
        assert reader.poll(seconds), "The child hangs."
        answer, failure = reader.recv()
    except EOFError:
        child.join()
        pytest.fail(f"The child died with exit code {child.exitcode}.")
    finally:
        child.kill()
        child.join()
    assert failure is None, failure
    return answer


def assert_same_answers(model, reference, X, tolerance=0.0):
    np.testing.assert_allclose(answers(model, X), answers(reference, X), rtol=0, atol=tolerance)
