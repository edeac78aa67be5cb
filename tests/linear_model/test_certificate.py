"""A fit ends without a warning only within `tol` of the optimum, and `dual_gap_` is a true bound.

Set SKLEARN_ASVRG_CASES for more of the random problems than the quick set.
"""

import os
from unittest.mock import patch

import numpy as np
import pytest
import scipy.sparse as sp
from hard_problems import Problem, draw, one_hot, shortfall, spectra, warns
from logistic_reference import clicks, objective, optimum, table
from sklearn.exceptions import ConvergenceWarning

from sklearn_asvrg import LogisticRegressionASVRG, LogisticRegressionCommDirCV
from sklearn_asvrg import LogisticRegressionCommDir as Model
from sklearn_asvrg._solvers.linear import stopping

N_CASES = int(os.environ.get("SKLEARN_ASVRG_CASES", 0))
both = pytest.mark.parametrize("kind", [Model, LogisticRegressionASVRG])


def assert_honest(model, problem):
    """Return whether the fit warns."""
    warned = warns(model, problem.X, problem.y, problem.weights)
    assert warned or model.dual_gap_ <= model.tol, problem.name
    assert shortfall(problem, model) <= model.dual_gap_ * 1.001 + 1e-9, problem.name
    return warned


def assert_solved(model, X, y):
    assert not assert_honest(model, Problem(X, y, np.ones(len(y)), {}, ""))


def labels(logits, rng):
    return (logits - logits.mean() + rng.logistic(size=len(logits)) > 0).astype(int)


@pytest.mark.parametrize(
    ("kind", "seeds"),
    [(Model, range(N_CASES or 12)), (Model, range(14, 43)), (LogisticRegressionASVRG, range(12))],
)
def test_random_problems(kind, seeds):
    problems = map(draw, seeds)
    warned = [assert_honest(kind(**p.parameters, random_state=0), p) for p in problems]
    assert np.mean(warned) < 0.01


@pytest.mark.parametrize(
    "settings",
    [{"max_iter": 1}, {"max_iter": 4}, {"tol": 1e-2}, {"directions": "bfgs", "max_iter": 60}],
    ids=str,
)
def test_the_gap_is_a_bound_however_a_fit_ends(settings):
    for problem in (draw(seed, widest=40) for seed in range(12)):
        assert_honest(Model(**problem.parameters, **settings), problem)


def test_the_reference_sees_a_direction_that_gradients_hide():
    rng = np.random.default_rng(0)
    start, length = 1.7e9 + rng.uniform(0, 1e8, 500), rng.exponential(size=500)
    X, y = np.c_[start, start + 300 * length], labels(2 * length, rng)
    model = Model().fit(X[:, :1], y)
    model.coef_ = np.c_[model.coef_, 0]
    assert shortfall(Problem(X, y, np.ones(500), {}, ""), model) > 0.2


@both
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("unit", [1, 1e9])
def test_start_and_end_times_beside_many_dummies(kind, container, unit):
    rng = np.random.default_rng(1)
    flags, length = one_hot(rng, 400, 1100)[0], rng.exponential(size=400)
    start = 1.6e9 + rng.uniform(0, 1.5e8, 400)
    X = np.c_[unit * np.round([start, start + 300 * length]).T, flags]
    y = labels(flags @ rng.normal(size=1100) + 2 * length, rng)
    assert_solved(kind(random_state=0), container(X), y)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("width", [1000, 1100, 6000])
def test_correlated_columns_converge_at_any_width(width, container):
    rng = np.random.default_rng(0)
    X, amounts = spectra(rng, 150, width)
    assert_solved(model := Model(), container(1000 * X / X.mean()), labels(amounts[:, 0], rng))
    assert model.n_iter_ < 200


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("n_rows", [2000, 40_000])
def test_collinear_tables_get_four_digits(n_rows, n_classes):
    X, y = table(n_rows, 3, n_classes)
    X = np.c_[X + 5, (X + 5) * (np.roll(X, 1, axis=1) + 5)]
    np.testing.assert_allclose(Model(C=1e6).fit(X, y).coef_, optimum(X, y, 1e6)[0], rtol=1e-4)


@pytest.mark.parametrize("make", [table, clicks])
def test_the_gap_is_tight(make):
    X, y = make()
    model = Model(tol=1e-5, directions="bfgs" if make is table else "auto").fit(X, y)
    reached = objective(X, y, 1, model.coef_, model.intercept_)
    true = 1 - objective(X, y, 1, *optimum(X, y)) / reached
    assert true <= model.dual_gap_ <= 30 * true


@both
def test_weights_stay_float64_where_float32_would_undo_the_fit(kind):
    X, y = table(n_classes=4)
    X = (np.round(4 * X) + 1.6e7).astype(np.float32)
    model = kind(random_state=0)
    assert_solved(model, X, y)
    assert model.coef_.dtype == np.float64


def test_a_search_gives_its_final_fits_gap():
    search = LogisticRegressionCommDirCV(Cs=2, cv=2)
    assert 0 <= search.fit(*table()).dual_gap_ <= search.tol
    assert np.isnan(search.set_params(refit=False).fit(*table()).dual_gap_)


@pytest.mark.parametrize("step_size", [1e-20, 50], ids=["stalled", "rising"])
def test_published_asvrg_does_not_take_standing_still_for_arrival(step_size):
    model = LogisticRegressionASVRG(preconditioner=None, step_size=step_size, max_iter=12)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model.fit(*table())
    assert model.dual_gap_ > 0.1


@pytest.mark.parametrize("settings", [{}, {"preconditioner": None, "step_size": 1, "max_iter": 50}])
def test_asvrg_names_separation(settings):
    X, _ = table(100, 3)
    with pytest.warns(ConvergenceWarning, match="separable"):
        LogisticRegressionASVRG(C=np.inf, random_state=0, **settings).fit(X, X[:, 0] > 0)


@pytest.mark.parametrize("size", [1e4, 1e10])
def test_with_no_penalty_an_outlier_does_not_end_the_fit(size):
    X, y = table(2000)
    coef, intercept = optimum(X, y, np.inf)
    model = Model(C=np.inf).fit(np.vstack([X, np.eye(5)[0] * size * coef[0, 0]]), np.r_[y, 1])
    np.testing.assert_allclose(np.c_[model.coef_, model.intercept_], np.c_[coef, intercept], 1e-4)


def test_a_step_that_is_many_orders_too_long_is_cut_back():
    problem = draw(7901)
    assert not assert_honest(Model(**problem.parameters), problem)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_a_saturated_sentinel_among_many_classes_keeps_products_in_float64(container):
    problem = draw(5701)
    assert abs(problem.X).max() == 1e9
    assert_solved(Model(**problem.parameters), container(problem.X.toarray()), problem.y)


@pytest.mark.parametrize("tol", [1e-1, 1e-2])
def test_a_loose_tol_wastes_no_proof(tol):
    """Each attempt on raw columns takes a whole Hessian, so one from afar would outlast the fit."""
    attempts = []
    for seed in range(5):
        X, y = table(5000, 12, 4, seed)
        X = np.exp(2 * X) * np.logspace(0, 4, 12)
        with patch.object(stopping, "certify", wraps=stopping.certify) as certify:
            loose = Model(tol=tol).fit(X, y)
        attempts.append(certify.call_count)
        assert loose.n_iter_ <= Model().fit(X, y).n_iter_
    # An outlier's row can hold the steps back for a while, which looks like an arrival.
    assert np.median(attempts) == 1
