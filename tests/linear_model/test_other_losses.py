"""A loss that is defined only here, by its value and two derivatives, reaches every route."""

from functools import partial
from unittest.mock import patch

import numpy as np
import pytest
import scipy.sparse as sp
from hard_problems import spectra
from logistic_reference import clicks, table
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from sklearn.model_selection import StratifiedKFold

from sklearn_asvrg import LogisticRegressionCommDir, LogisticRegressionCommDirCV
from sklearn_asvrg._kernels.loss.scalar import PythonLoss
from sklearn_asvrg._solvers.linear.curvature import preconditioner


class SquaredHinge(PythonLoss):
    """It has a kink, and rows of no curvature."""

    def derivatives(self, targets, margins):
        signs = 2 * targets - 1
        shortfalls = np.maximum(1 - signs * margins, 0)
        return shortfalls**2, -2 * signs * shortfalls, 2.0 * (shortfalls > 0)


class Exponential(PythonLoss):
    """Its curvature has no bound."""

    def derivatives(self, targets, margins):
        signs = 2 * targets - 1
        values = np.exp(np.clip(-signs * margins, -300, 300))
        return values, -signs * values, values


every_loss = pytest.mark.parametrize("loss", [SquaredHinge(), Exponential()], ids=["hinge", "exp"])


def with_loss(loss, kind=LogisticRegressionCommDir):
    return type("Model", (kind,), {"_loss_of": staticmethod(lambda n_outputs: loss)})


def objective(loss, X, y, l1, l2, theta):
    """Of the weights' positive parts, their negative parts and the intercept, with its gradient."""
    above, below = np.split(theta[:-1], 2)
    w = above - below
    values, slopes, _ = loss.derivatives(y, X @ w + theta[-1])
    smooth = X.T @ slopes + l2 * w
    value = values.sum() + l1 * theta[:-1].sum() + l2 * w @ w / 2
    return value, np.r_[smooth + l1, l1 - smooth, slopes.sum()]


def assert_optimal(loss, model, X, y):
    """SciPy, which starts from the model, finds no more than the proven gap."""
    f = partial(objective, loss, X, y, model.l1_ratio / model.C, (1 - model.l1_ratio) / model.C)
    start = np.r_[model.coef_[0].clip(0), (-model.coef_[0]).clip(0), model.intercept_]
    bounds = [(0, None)] * (len(start) - 1) + [(None, None)]
    options = {"ftol": 0, "gtol": 1e-10, "maxiter": 300}
    best = minimize(f, start, jac=True, bounds=bounds, options=options).fun
    assert 1 - best / f(start)[0] - 1e-12 <= model.dual_gap_ <= model.tol


def one_hot_table():
    X, y = clicks(3000, 200, per_row=3)
    return X.toarray(), y


ROUTES = {
    "newton": (table(), {}, "commdir"),
    "published": (table(), {"directions": "bfgs"}, "commdir"),
    "compressed": (one_hot_table(), {}, "commdir"),
    "rows' span": (table(60, 900), {}, "rows"),
    "dual": (clicks(600), {}, "dual"),
    "dual on threads": (clicks(5000), {"n_jobs": 2, "C": 0.1}, "dual"),
    "lasso": (table(300, 30), {"l1_ratio": 1, "C": 0.1}, "proximal"),
    "elastic net": (clicks(600), {"l1_ratio": 0.5}, "proximal"),
    "no penalty": (table(), {"C": np.inf}, "commdir"),
}


@every_loss
@pytest.mark.parametrize("route", ROUTES)
def test_each_route_proves_the_optimum(route, loss):
    (X, y), parameters, stage = ROUTES[route]
    model = with_loss(loss)(**parameters).fit(X, y)
    assert model.history_["stage"][0] == stage
    assert_optimal(loss, model, X, y)


@every_loss
def test_the_dual_stage_starts_warm_and_ends_by_itself(loss):
    X, y = clicks(600)
    model = with_loss(loss)(warm_start=True).fit(X, y).set_params(C=2).fit(X, y)
    assert set(model.history_["stage"]) == {"dual"}
    assert_optimal(loss, model, X, y)


@every_loss
def test_pivots(loss):
    rng = np.random.default_rng(0)
    X, amounts = spectra(rng, 150, 1000)
    X, y = sp.csr_array(100 * X / X.mean()), (amounts[:, 0] + rng.normal(size=150) > 0).astype(int)
    with patch.object(preconditioner, "from_pivots", wraps=preconditioner.from_pivots) as pivots:
        model = with_loss(loss)().fit(X, y)
    assert pivots.called
    assert_optimal(loss, model, X, y)


@every_loss
def test_a_stream_comes_close_to_one_fit(loss):
    X, y = table(4000)
    stream = with_loss(loss)()
    for rows in np.split(np.arange(4000), 4):
        stream.partial_fit(X[rows], y[rows], classes=[0, 1])
    assert_allclose(stream.coef_, with_loss(loss)().fit(X, y).coef_, atol=0.01)
    assert abs(stream.coef_ - LogisticRegressionCommDir().fit(X, y).coef_).max() > 0.1


@every_loss
def test_a_search_scores_by_it(loss):
    X, y = table()
    search = with_loss(loss, LogisticRegressionCommDirCV)(Cs=[0.5], cv=3).fit(X, y)
    for (train, test), score in zip(StratifiedKFold(3).split(X, y), search.scores_, strict=True):
        margins = with_loss(loss)(C=0.5).fit(X[train], y[train]).decision_function(X[test])
        assert score.item() == pytest.approx(-loss.derivatives(y[test], margins)[0].mean(), 1e-4)
