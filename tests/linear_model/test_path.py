"""A path is one computation, and each of its points is a proven optimum."""

import os
import pickle
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from logistic_reference import clicks
from loss_reference import LOSSES, Case, draw_case, model_for, shortfall, targets
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_diabetes, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import lasso_path
from sklearn.metrics import log_loss
from sklearn.preprocessing import scale

from sklearn_asvrg import (
    LinearRegressorCommDir,
    LinearSVCCommDir,
    LogisticRegressionCommDir,
    LogisticRegressionCommDirCV,
    dropin,
)
from sklearn_asvrg._solvers.linear import path as solver
from sklearn_asvrg._solvers.linear.proximal import stretch

N_CASES = int(os.environ.get("SKLEARN_ASVRG_CASES", 18))


@pytest.fixture
def single_fits(monkeypatch):
    """The points that were not solved side by side with others."""
    calls, solve = [], solver.solve
    monkeypatch.setattr(solver, "solve", lambda *args: calls.append(1) or solve(*args))
    return calls


def case_of(loss, container=np.asarray):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(300, 30)) + rng.normal(size=(300, 1))) * (rng.random((300, 30)) < 0.5)
    offset = rng.normal(size=300) / 3
    y = targets(loss, X[:, :3] @ [0.5, -0.5, 0.3] + offset, rng)
    return Case(loss, container(X), y, rng.integers(3, size=300) * 1.0, offset)


def path_of(case, parameters, **options):
    model = model_for(case.loss, **parameters)
    return model.path(case.X, case.y, case.weights, case.offset, **options)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    "parameters",
    [
        {"l1_ratio": 1},
        {"l1_ratio": 0},
        {"l1_ratio": 0.3, "fit_intercept": False},
        {"l1_ratio": 1, "penalty_factor": np.arange(30) % 10, "bounds": (-0.2, np.inf)},
    ],
    ids=["lasso", "ridge", "net", "terms"],
)
def test_close_points_are_solved_together(loss, parameters, single_fits):
    case = case_of(loss, sp.csr_array if parameters["l1_ratio"] == 1 else np.asarray)
    path = path_of(case, parameters, Cs=60, eps=0.02)
    assert path.dual_gaps.max() <= 1e-6
    assert len(single_fits) <= 15
    for index in (0, 1, 20, 43, 59):
        assert shortfall(case, path.estimator(index)) <= path.dual_gaps[index] + 1e-9


@pytest.mark.parametrize("l1_ratio", [1, 0.5])
def test_only_a_constant_hessian_is_measured_once(l1_ratio, monkeypatch):
    calls, metric = [], stretch.Metric
    monkeypatch.setattr(stretch, "Metric", lambda *args: calls.append(1) or metric(*args))
    LinearRegressorCommDir(l1_ratio=l1_ratio).path(*load_diabetes(return_X_y=True))
    assert (len(calls) == 1) == (l1_ratio == 1)


@pytest.mark.parametrize("seed", range(N_CASES))
def test_random_problems(seed):
    case, parameters = draw_case(seed)
    with warnings.catch_warnings(record=True, action="always") as caught:
        path = path_of(case, parameters, Cs=20, eps=0.05)
    assert all(warning.category is ConvergenceWarning for warning in caught)
    assert caught or path.dual_gaps.max() <= 1e-6
    for index in (3, 18):
        assert shortfall(case, path.estimator(index)) <= path.dual_gaps[index] * 1.001 + 1e-9


def test_it_is_scikit_learns_lasso_path():
    X, y = load_diabetes(return_X_y=True)
    alphas, coefs, _ = lasso_path(X, y - y.mean(), tol=1e-12, max_iter=100_000)
    estimator = LinearRegressorCommDir(l1_ratio=1, tol=1e-10)
    path = estimator.path(X, y)
    assert_allclose(1 / (len(y) * path.Cs), alphas, rtol=2e-4)
    assert_allclose(path.coefs.toarray(), coefs.T, atol=0.2)
    assert_array_equal(path.n_nonzero[1:], np.count_nonzero(coefs, axis=0)[1:])
    assert vars(estimator) == vars(clone(estimator))


@pytest.mark.parametrize("free", [0, 2])
def test_it_begins_where_the_first_penalised_weight_leaves_zero(free):
    factors = (np.arange(30) >= free) * np.linspace(1, 3, 30)
    path = path_of(case_of("poisson"), {"l1_ratio": 0.5, "penalty_factor": factors}, eps=0.99)
    assert path.n_nonzero[0] == free < path.n_nonzero[1]


@pytest.mark.parametrize("kind", [LogisticRegressionCommDir, LinearSVCCommDir])
def test_several_classes_and_any_order(kind):
    X, y = load_wine(return_X_y=True)
    X, Cs = scale(X), np.random.default_rng(0).permutation(np.geomspace(0.01, 0.3, 30))
    path = pickle.loads(pickle.dumps(kind(l1_ratio=0.9, tol=1e-10).path(X, y, Cs=Cs)))
    assert_array_equal(path.Cs, Cs)
    for index in (0, 7, 29):
        found, expected = (
            path.estimator(index),
            kind(l1_ratio=0.9, C=Cs[index], tol=1e-10).fit(X, y),
        )
        assert_allclose(path.coefs[[index]].toarray()[0], expected.coef_.ravel(), atol=1e-4)
        assert_allclose(found.decision_function(X), expected.decision_function(X), atol=1e-3)


def test_columns_of_no_use_give_a_path_of_zeros():
    path = LogisticRegressionCommDir(l1_ratio=1).path(np.ones((60, 3)), np.arange(60) % 7 > 1)
    assert not path.coefs.nnz


def test_verbose_shows_each_point(capsys):
    path = LinearRegressorCommDir(l1_ratio=1, verbose=2).path(*load_diabetes(return_X_y=True), Cs=9)
    counts = [int(line.split(", ")[1].split()[0]) for line in capsys.readouterr().out.splitlines()]
    assert counts == path.n_nonzero.tolist()


@pytest.mark.parametrize("options", [{"Cs": 0}, {"Cs": []}, {"Cs": [1, -1]}, {"eps": 1}], ids=str)
def test_bad_options(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        LinearRegressorCommDir().path(np.eye(3), np.arange(3), **options)


@pytest.mark.parametrize("scoring", [None, lambda m, X, y: -log_loss(y, m.predict_proba(X))])
def test_a_search_scores_each_point_on_its_own_columns(scoring):
    X, y = clicks(800)[:2]
    train, test = np.arange(600), np.arange(600, 800)
    options = {"l1_ratio": 1, "cv": [(train, test)], "scoring": scoring}
    search = LogisticRegressionCommDirCV(Cs=np.geomspace(0.05, 1, 25), **options).fit(X, y)
    for model, score in zip(search.coefs_paths_[0, 0, :, 0], search.scores_[0, 0], strict=True):
        margins = X[test] @ model[:-1] + model[-1]
        assert score == pytest.approx(-np.logaddexp(0, (1 - 2 * y[test]) * margins).mean())
    assert len(np.unique(search.scores_)) > 15


def test_a_search_pickles_to_about_its_model():
    X = sp.random_array((200, 20_000), density=0.005, format="csr", rng=0)
    y = np.arange(200) % 2
    search = LogisticRegressionCommDirCV(cv=2).fit(X, y)
    assert search.coefs_paths_.shape == (2, 1, 10, 1, 20_001)
    stored = pickle.dumps(search)
    assert len(stored) < 1.1 * search.coef_.nbytes
    assert_array_equal((loaded := pickle.loads(stored)).predict(X), search.predict(X))
    with pytest.raises(AttributeError, match="save it by itself"):
        _ = loaded.coefs_paths_
    assert loaded.set_params(Cs=2).fit(X, y).coefs_paths_.shape[2] == 2

    sparse = search.set_params(l1_ratio=1, Cs=[1, 10]).fit(X, y)
    assert_array_equal(pickle.loads(pickle.dumps(sparse)).coefs_paths_, sparse.coefs_paths_)
    assert sparse.coefs_paths_.shape[2] == 2
    with warnings.catch_warnings(action="ignore"):
        stock = dropin.LogisticRegressionCV(cv=2, use_legacy_attributes=False).fit(X, y)
    assert pickle.loads(pickle.dumps(stock)).coefs_paths_.shape == (2, 1, 10, 1, 20_001)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_column_that_no_row_uses_keeps_within_its_bounds(l1_ratio):
    X, y = load_diabetes(return_X_y=True)
    X, lower = sp.hstack([X, sp.csr_array((len(y), 20))], "csr"), np.r_[np.full(29, -np.inf), 2]
    path = LinearRegressorCommDir(l1_ratio=l1_ratio, bounds=(lower, None)).path(X, y, Cs=30)
    assert_array_equal(sp.csr_array(path.coefs).toarray()[:, -1], 2)
