"""The solvers under each term of a `Penalty`, against SciPy's L-BFGS-B."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from logistic_reference import clicks, logits, table
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from sklearn_asvrg import LogisticRegressionCommDir
from sklearn_asvrg._solvers.linear.gap import Gap
from sklearn_asvrg._solvers.linear.solver import solve
from sklearn_asvrg.linear_model._problem import open_task


def terms(name, n_columns):
    rng = np.random.default_rng(0)
    uneven, centre = 10 ** rng.uniform(-1, 2, (n_columns, 1)), rng.normal(size=(n_columns, 1)) / 5
    some_free = np.where(np.arange(n_columns)[:, np.newaxis] < 3, 0, uneven)
    return {
        "uneven l2": {"l2": uneven},
        "free columns": {"l2": some_free},
        "centre": {"l2": 30.0, "centre": centre},
        "penalised intercept": {"l2": 1.0, "intercept_l2": 20.0},
        "uneven l1": {"l1": uneven / 10, "l2": 0.0},
        "l1 with free columns": {"l1": some_free / 10, "l2": 0.0},
        "elastic net with a centre": {"l1": 2.0, "l2": uneven, "centre": centre},
        "l1 with a penalised intercept": {"l1": 2.0, "l2": 0.0, "intercept_l2": 20.0},
        "positive": {"l2": 1.0, "lower": 0.0},
        "box": {"l2": 1.0, "lower": centre - 0.1, "upper": centre + 0.1},
        "bounded lasso": {"l1": 1.0, "l2": 0.0, "lower": -0.05, "upper": 0.2},
        "no intercept": {"l2": uneven, "upper": 0.1, "intercept_l2": np.inf},
    }[name]


NAMES = (
    *("uneven l2", "free columns", "centre", "penalised intercept", "uneven l1", "positive", "box"),
    *("l1 with free columns", "elastic net with a centre", "l1 with a penalised intercept"),
    *("bounded lasso", "no intercept"),
)


def reference(X, y, penalty, point):
    """Return the objective at `point`, and the least that SciPy finds from there."""
    shape, ridge = point[:-1].shape, penalty.intercept_curvature

    def objective(theta):
        (above, below), b = theta[: -shape[1]].reshape(2, *shape), theta[-shape[1] :]
        w = above - below
        z = logits(X, w.T, b)
        residuals = (softmax(z, axis=1) - np.eye(z.shape[1])[y])[:, -shape[1] :]
        value = -log_softmax(z, axis=1)[np.arange(len(y)), y].sum() + ridge * b @ b / 2
        value += (penalty.l1 * (above + below) + penalty.l2 * (w - penalty.centre) ** 2 / 2).sum()
        slopes = X.T @ residuals + penalty.l2 * (w - penalty.centre)
        parts = slopes + penalty.l1, penalty.l1 - slopes, residuals.sum(axis=0) + ridge * b
        return value, np.concatenate(parts, axis=None)

    def parts(above, below, intercept):
        halves = (np.broadcast_to(np.maximum(each, 0), shape) for each in (above, below))
        return np.concatenate([*halves, np.broadcast_to(intercept, shape[1])], axis=None)

    reach = np.inf if penalty.fit_intercept else 0
    low, high = (
        parts(penalty.lower, -penalty.upper, -reach),
        parts(penalty.upper, -penalty.lower, reach),
    )
    start = parts(point[:-1], -point[:-1], point[-1])
    assert ((low <= start) & (start <= high)).all()
    options = {"ftol": 0, "gtol": 1e-10, "maxiter": 200}
    best = minimize(objective, start, jac=True, bounds=np.c_[low, high], options=options)
    return objective(start)[0], best.fun


def wide(n_classes):
    X, y = clicks(500, 1500, n_classes)
    return sp.csr_array(X[:, X.sum(axis=0) > 0]), y


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("make", [lambda k: table(400, 12, k), wide], ids=["table", "wide"])
@pytest.mark.parametrize("name", NAMES)
def test_the_optimum_is_proven(name, make, n_classes):
    (X, y), own = make(n_classes), terms(name, make(n_classes)[0].shape[1])
    settings = LogisticRegressionCommDir(fit_intercept=own.get("intercept_l2") != np.inf)
    with open_task(settings, X, y, None, None, reset=True) as task:
        problem = task.problem(*task.responses, l1=False).under(1.0, 0.0, settings)
        problem = replace(problem, penalty=replace(problem.penalty, **own))
        solution = solve(problem, None, Gap(1e-6), 1000)
    point = solution.whole_point(X.shape[1]).reshape(X.shape[1] + 1, -1)
    reached, best = reference(X, y, problem.penalty, point)
    assert solution.objective == pytest.approx(reached, rel=1e-10)
    assert solution.gap.bound <= best * (1 + 1e-12)
    assert solution.gap.is_met(reached)
