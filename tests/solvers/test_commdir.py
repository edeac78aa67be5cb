"""The published method, step by step against its statement in NumPy."""

import numpy as np
import pytest
from logistic_reference import objective, table
from scipy.special import expit

from sklearn_asvrg import LogisticRegressionCommDir
from sklearn_asvrg._solvers.commdir.line_search import line_search


def published(X, y, directions, memory, n_iter):
    """Yield the objective after each iteration, at C = 1 and without an intercept."""
    w, steps, gradients = np.zeros(X.shape[1]), [], []
    for _ in range(n_iter):
        p = expit(X @ w)
        gradients.append(g := w + X.T @ (p - y))
        differences = list(np.diff(gradients, axis=0))
        P = np.transpose(
            {
                "grad": gradients[-memory:],
                "step": [*steps[-memory:], g],
                "bfgs": [*steps[-memory:], *differences[-memory:], g],
            }[directions]
        )
        U = X @ P
        d = P @ np.linalg.lstsq(P.T @ P + U.T * (p * (1 - p)) @ U, -P.T @ g, rcond=1e-12)[0]
        while objective(X, y, 1, [w + d], 0) > objective(X, y, 1, [w], 0) + 0.01 * g @ d:
            d /= 2
        steps.append(d)
        w = w + d
        yield objective(X, y, 1, [w], 0)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("memory", [1, 3])
@pytest.mark.parametrize("directions", ["grad", "step", "bfgs"])
def test_iterates_are_the_papers(directions, memory):
    X, y = table(200, 40)
    X *= np.logspace(-1, 1, 40)
    settings = {"directions": directions, "memory": memory, "fit_intercept": False}
    model = LogisticRegressionCommDir(max_iter=10, **settings).fit(X, y)
    expected = list(published(X, y, directions, memory, 10))
    np.testing.assert_allclose(model.history_["objective"], expected, rtol=1e-7)


@pytest.mark.parametrize("first", [1.0, 1e-300, 0.0, np.nan])
def test_a_line_search_gives_up_from_any_first_length(first):
    rises = iter([-1.0] * 200)  # A search that never ends runs out of these.
    assert line_search(lambda length: next(rises), 1.0, False, first)[1] == 0
