"""L1 and the elastic net, against scikit-learn's SAGA and a Newton method in extended precision."""

import os

import numpy as np
import pytest
import scipy.sparse as sp
from every_estimator import peak_bytes
from hard_problems import Problem, draw, warns
from l1_reference import l1_objective, l1_shortfall
from logistic_reference import clicks, table
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from sklearn_asvrg import LinearSVCCommDir, LogisticRegressionASVRG, LogisticRegressionCommDirCV
from sklearn_asvrg import LogisticRegressionCommDir as Model

classes = pytest.mark.parametrize("n_classes", [2, 3])
ratios = pytest.mark.parametrize("l1_ratio", [1, 0.5])


def assert_solved(model, X, y, weights=None):
    problem = Problem(X, y, np.ones(len(y)) if weights is None else weights, {}, "")
    model.fit(X, y, weights)
    assert l1_shortfall(problem, model, 3) <= model.dual_gap_ + 1e-9 <= model.tol + 1e-9


def assert_stationary(model, X, y):
    """The optimality conditions, which are quick to check on wide, scaled data."""
    residuals = (model.predict_proba(X) - np.eye(y.max() + 1)[y])[:, -len(model.coef_) :]
    W, ratio = model.coef_.T, model.l1_ratio
    slopes = model.C * (X.T @ residuals) + (1 - ratio) * W
    assert_allclose(slopes[W != 0], -ratio * np.sign(W[W != 0]), atol=0.02)
    assert abs(slopes[W == 0]).max() <= ratio + 0.02


@classes
@ratios
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sp.csr_array])
def test_weights_and_zeros_match_saga(container, fit_intercept, l1_ratio, n_classes):
    X, y = table(200, 20, n_classes)
    weights = np.random.default_rng(0).integers(3, size=len(y))
    settings = {"C": 0.1, "l1_ratio": l1_ratio, "fit_intercept": fit_intercept}
    ours = Model(**settings).fit(container(X), y, weights)
    saga = LogisticRegression(**settings, solver="saga", tol=1e-10, max_iter=10**4, random_state=0)
    saga.fit(X, y, weights)
    assert 0 < np.count_nonzero(saga.coef_) < saga.coef_.size
    assert_array_equal(ours.coef_ == 0, saga.coef_ == 0)
    assert_allclose(ours.coef_, saga.coef_, atol=1e-3)
    reached, least = (l1_objective(X, y, fit, weights) for fit in (ours, saga))
    assert reached == pytest.approx(least, rel=ours.dual_gap_ + 1e-12)


@pytest.mark.parametrize("settings", [{}, {"max_iter": 2}, {"tol": 1e-2}], ids=str)
def test_the_gap_is_a_bound_on_raw_columns(settings):
    warned = []
    with_timestamps = 431
    for seed in [*range(int(os.environ.get("SKLEARN_ASVRG_CASES", 16))), with_timestamps]:
        problem = draw(seed, widest=20)
        if problem.y.max() < 7:  # The reference takes too long on more.
            model = Model(**problem.parameters, **settings, l1_ratio=[1, 0.5, 0.05][seed % 3])
            warned.append(warns(model, problem.X, problem.y, problem.weights))
            assert warned[-1] or model.dual_gap_ <= model.tol, problem.name
            assert l1_shortfall(problem, model, 3) <= model.dual_gap_ * 1.001 + 1e-9, problem.name
    assert "max_iter" in settings or np.mean(warned) < 0.01


def test_the_reference_finds_what_is_left():
    X, y = table(200, 6)
    model = Model(l1_ratio=1).fit(X, y)
    least = l1_objective(X, y, model)
    model.coef_[0, :2] = 0
    left = 1 - least / l1_objective(X, y, model)
    assert l1_shortfall(Problem(X, y, np.ones(200), {}, ""), model) == pytest.approx(left)


@classes
@ratios
@pytest.mark.parametrize("container", [sp.csr_array, sp.csr_array.toarray])
def test_more_columns_than_rows(container, l1_ratio, n_classes):
    X, y = clicks(300, 1200, n_classes)
    X.data[::7] *= 1.1 if n_classes == 2 else 1
    model = Model(C=3, l1_ratio=l1_ratio).fit(X := container(X), y)
    assert_stationary(model, X, y)
    assert_array_equal(Model(C=3, l1_ratio=l1_ratio).fit(X, y).coef_, model.coef_)


@ratios
def test_a_support_beyond_the_block(l1_ratio):
    X, y = clicks(12_000, 20_000)
    model = Model(C=2, l1_ratio=l1_ratio).fit(X, y)
    assert np.count_nonzero(model.coef_) > 2000
    assert_stationary(model, X, y)


@pytest.mark.parametrize("settings", [{}, {"fit_intercept": False}, {"bounds": (-0.5, 1)}], ids=str)
def test_coordinate_descent_takes_fewer_steps_to_the_same_optimum(settings, monkeypatch):
    X, y = clicks(8000, 15_000)
    X.data[::5000] = 1e7
    model = Model(C=2, l1_ratio=1, n_jobs=1, **settings).fit(X, y)
    monkeypatch.setattr("sklearn_asvrg._objectives.column_copy.count_affordable", lambda *_: 0)
    plain = Model(C=2, l1_ratio=1, n_jobs=1, **settings).fit(X, y)
    assert l1_objective(X, y, model) == pytest.approx(l1_objective(X, y, plain), rel=1e-6)
    assert 2 * model.n_iter_ < plain.n_iter_


@pytest.mark.parametrize("container", [sp.csr_array, sp.csr_array.toarray])
def test_a_hinge_on_separable_wide_rows_is_stationary(container):
    X, _ = clicks(300, 1200)
    y = X @ np.random.default_rng(0).normal(size=X.shape[1])
    signs = np.where(y > np.median(y), 1, -1)
    model = LinearSVCCommDir(C=3, l1_ratio=1).fit(X := container(X), signs)
    shortfalls = np.maximum(1 - signs * model.decision_function(X), 0)
    w, slopes = model.coef_[0], -2 * model.C * (X.T @ (signs * shortfalls))
    assert_allclose(slopes[w != 0], -np.sign(w[w != 0]), atol=0.02)
    assert abs(slopes[w == 0]).max() <= 1.02


def test_continuation_reaches_the_same_optimum_from_sparse_weights(monkeypatch):
    X, y = table(100, 1500)
    model = Model(C=30, l1_ratio=1).fit(X, y)
    first = Model(C=30, l1_ratio=1, max_iter=1)
    assert warns(first, X, y, None)
    n_first = np.count_nonzero(first.coef_)
    assert (np.diff(model.history_["passes"]) >= 0).all()
    monkeypatch.setattr("sklearn_asvrg._solvers.linear.proximal.continuation.MAX_BLOCK_SIZE", 0)
    direct = Model(C=30, l1_ratio=1).fit(X, y)
    assert l1_objective(X, y, model) == pytest.approx(l1_objective(X, y, direct), rel=1e-6)
    assert warns(first, X, y, None)
    assert 0 < 2 * n_first < np.count_nonzero(first.coef_)


@classes
@pytest.mark.parametrize("make", [table, clicks])
def test_a_strong_penalty_leaves_the_intercept(make, n_classes):
    X, y = make(n_classes=n_classes)
    model = Model(C=1e-4, l1_ratio=1).fit(X, y)
    assert not model.coef_.any()
    assert_allclose(model.predict_proba(X)[0], np.bincount(y) / len(y))


@classes
@ratios
@pytest.mark.parametrize("kind", ["duplicates", "separable", "rare class", "constant", "float32"])
def test_awkward_tables(kind, l1_ratio, n_classes):
    X, y = table(150, 4, n_classes)
    X, y = {
        "duplicates": (np.c_[X, X, -X[:, :1]], y),
        "separable": (1e3 * X, X[:, :n_classes].argmax(axis=1)),
        "rare class": (X, np.r_[n_classes, y[1:]]),
        "constant": (np.c_[X, 0 * y, 0 * y + 1.7e9], y),
        "float32": (X.astype(np.float32), y),
    }[kind]
    assert_solved(Model(l1_ratio=l1_ratio), X, y)


def test_a_class_without_weight_is_never_predicted():
    X, y = table(300, 3, 4)
    model = Model(l1_ratio=1, C=0.1).fit(X, y, y > 0)
    assert model.predict_proba(1e4 * X)[:, 0].max() < 1e-40


@classes
@pytest.mark.parametrize("make", [table, clicks])
def test_warm_starts_across_penalties(make, n_classes):
    X, y = make(600, n_classes=n_classes)
    warm = Model(warm_start=True)
    for C, l1_ratio in [(1, 0), (0.3, 1), (0.31, 1), (0.31, 0.5), (1, 0)]:
        cold = Model(C=C, l1_ratio=l1_ratio).fit(X, y)
        warm.set_params(C=C, l1_ratio=l1_ratio).fit(X, y)
        assert l1_objective(X, y, warm) == pytest.approx(l1_objective(X, y, cold), rel=1e-6)
        assert (C, l1_ratio) != (0.31, 1) or warm.n_iter_ < cold.n_iter_


def test_no_penalty_has_no_ratio():
    X, y = table()
    assert_array_equal(Model(C=np.inf, l1_ratio=1).fit(X, y).coef_, Model(C=np.inf).fit(X, y).coef_)


def test_selection_and_sparsify():
    X, y = clicks()
    model = Model(C=0.2, l1_ratio=1).fit(X, y)
    n_kept, expected = np.count_nonzero(model.coef_), model.predict_proba(X)
    assert SelectFromModel(model).fit_transform(X, y).shape[1] == n_kept < 100
    assert model.sparsify().coef_.nnz == n_kept
    assert_allclose(model.predict_proba(X), expected)


@pytest.mark.parametrize("n_outputs", [1, 3])
@pytest.mark.parametrize("n_rows", [1, 3, 200])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sparse_weights_give_the_same_margins_on_any_rows(n_outputs, n_rows, dtype):
    rng, model = np.random.default_rng(0), Model()
    coef = rng.normal(size=(n_outputs, 5000)) * (rng.random((n_outputs, 5000)) < 0.5)
    coef[1:2], coef[0, -100:] = 0, 0  # a class with no weights, and columns past the last one
    X = rng.normal(size=(n_rows, 5000)) * (rng.random((n_rows, 5000)) < 0.002)
    X[1:2], X[0, [0, -1]] = 0, 1
    model.coef_, model.intercept_ = coef, np.ones(n_outputs)
    model.sparsify()
    for rows in (X.astype(dtype), sp.csr_array(X, dtype=dtype)):
        margins = model.decision_function(rows).reshape(n_rows, -1)
        assert_allclose(margins, X @ coef.T + 1, atol=1e-5)


@pytest.mark.parametrize("ratios", [{"l1_ratio": 1}, {"l1_ratios": [1]}])
def test_selection_by_a_search_keeps_every_nonzero(ratios):
    selector = SelectFromModel(LogisticRegressionCommDirCV(Cs=[0.2], cv=2, **ratios)).fit(*clicks())
    assert selector.get_support().tolist() == (selector.estimator_.coef_[0] != 0).tolist()


def test_x_is_not_copied_whole():
    X, y = clicks(4000, 3000, per_row=2000)
    X.data = np.random.default_rng(0).random(X.nnz)
    assert peak_bytes(lambda: Model(C=0.02, l1_ratio=1).fit(X, y)) < X.data.nbytes * 1.5 * 0.85


@classes
@pytest.mark.parametrize("make", [table, clicks])
def test_the_search_matches_a_grid(make, n_classes):
    X, y = make(300, 30 if make is table else 1500, n_classes)
    grid = {"C": [1, 0.1, 0.3], "l1_ratio": [0, 0.5, 1]}
    ours = LogisticRegressionCommDirCV(Cs=grid["C"], l1_ratios=grid["l1_ratio"], cv=2).fit(X, y)
    plain = GridSearchCV(Model(), grid, scoring="neg_log_loss", cv=2).fit(X, y)
    assert_allclose(ours.scores_.mean(axis=0).T.ravel(), plain.cv_results_["mean_test_score"], 2e-3)
    assert {"C": ours.C_, "l1_ratio": ours.l1_ratio_} == plain.best_params_
    assert_allclose(ours.predict_proba(X), plain.predict_proba(X), atol=2e-3)
    assert (ours.coefs_paths_[:, 2] == 0).sum() > (ours.coefs_paths_[:, 0] == 0).sum()


@pytest.mark.parametrize("l1_ratios", [[], [2], 0.5, ["1"]])
def test_bad_ratios(l1_ratios):
    with pytest.raises(ValueError, match="l1_ratios"):
        LogisticRegressionCommDirCV(l1_ratios=l1_ratios).fit(*table())


def test_asvrg_names_the_estimator_to_use():
    with pytest.raises(ValueError, match="LogisticRegressionCommDir has the L1"):
        LogisticRegressionASVRG(l1_ratio=1).fit(*table())


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_weight_that_saturates_its_rows_on_the_wrong_side_comes_back(n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 5))
    y = (5 * X[:, :n_classes] + rng.gumbel(size=(3000, n_classes))).argmax(axis=1)
    X[:, -1] = np.arange(len(X)) == np.argmax(y == 0)
    model = Model(C=10, l1_ratio=1, warm_start=True).fit(X, y)
    least = l1_objective(X, y, model)
    model.coef_[-1, -1] = 200  # The column's one row keeps a curvature of exp(-200).
    assert l1_objective(X, y, model.fit(X, y)) == pytest.approx(least, rel=1e-6)


@pytest.mark.parametrize("kind", [Model, LinearSVCCommDir])
def test_a_weak_lasso_on_raw_collinear_columns_takes_newtons_few_steps(kind):
    X, y = load_breast_cancer(return_X_y=True)
    assert kind(C=1e4, l1_ratio=1).fit(X, y).n_iter_ < 50
