"""A nearly separable squared hinge ends in a few iterations, at a point with no gradient."""

import warnings
from unittest.mock import Mock

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC

from sklearn_asvrg import LinearSVCCommDir, dropin
from sklearn_asvrg._objectives import row_space

FEW_ITERATIONS = 40  # L-CommDir alone takes over a hundred.


def separable(shape=(300, 500)):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape)
    return X, X @ rng.normal(size=shape[1]) > 0


def excess(model, X, y, weights=1.0):
    """Return |gradient|^2 / 2, which bounds f - f*, over f."""
    X, signs, w = X.astype(float), 2 * y - 1, model.coef_[0].astype(float)
    shortfalls = np.maximum(1 - signs * (X @ w + model.intercept_), 0)
    residuals = -2 * model.C * weights * signs * shortfalls
    balance = residuals.sum() * model.fit_intercept
    if isinstance(model, dropin.LinearSVC):
        balance += model.intercept_[0]
    gradient = np.append(w + X.T @ residuals, balance)
    return gradient @ gradient / (2 * model.C * np.sum(weights * shortfalls**2) + w @ w)


@pytest.mark.parametrize(
    "model",
    [LinearSVCCommDir(), LinearSVCCommDir(fit_intercept=False), dropin.LinearSVC()],
    ids=["free intercept", "no intercept", "penalised intercept"],
)
@pytest.mark.parametrize("shape", [(300, 500), (500, 300), (300, 2000)], ids=str)
def test_every_intercept_and_shape(model, shape):
    X, y = separable(shape)
    model.fit(X, y)
    assert excess(model, X, y) < 1e-6
    assert model.n_iter_ < FEW_ITERATIONS
    assert (np.diff(model.history_["passes"][model.history_["stage"] == "commdir"]) > 0).all()


@pytest.mark.parametrize(
    "arrange",
    [np.asfortranarray, lambda X: X + 30, lambda X: X.astype(np.float32)],
    ids=["fortran", "shifted", "float32"],
)
def test_other_arrays_give_the_same_margins(arrange):
    X, y = separable()
    expected = LinearSVCCommDir().fit(X, y).decision_function(X)
    model = LinearSVCCommDir().fit(given := arrange(X), y)
    np.testing.assert_allclose(model.decision_function(given), expected, atol=1e-3)
    assert model.n_iter_ < FEW_ITERATIONS


def test_weights_of_zero_and_rows_that_repeat_with_other_labels():
    X, y = separable()
    X, y = np.vstack([X, X[:10]]), np.r_[y, y[:5], ~y[5:10]]
    weights = np.arange(len(y)) % 4 / 2
    model = LinearSVCCommDir(tol=1e-10).fit(X, y, weights)
    assert excess(model, X, y, weights) < 1e-6
    assert model.n_iter_ < FEW_ITERATIONS


def test_a_poor_answer_of_the_rounds_is_dropped(monkeypatch):
    X, y = separable()
    expected = LinearSVCCommDir().fit(X, y).history_["objective"][-1]
    solve = "sklearn_asvrg._objectives.support_vectors.SupportVectors.solve"
    monkeypatch.setattr(solve, lambda self, point: point * np.nan)
    objectives = LinearSVCCommDir().fit(X, y).history_["objective"]
    assert objectives[-1] == pytest.approx(expected, rel=1e-6)
    assert (np.diff(objectives) <= 1e-12).all()
    assert len(objectives) > 100


@pytest.mark.parametrize("n_classes", [3, 12])
def test_the_classes_of_few_wide_rows_share_their_span(n_classes, monkeypatch):
    rng, y = np.random.default_rng(0), np.arange(200) % n_classes
    X = rng.normal(size=(200, 20)) @ rng.normal(size=(20, 1500)) + rng.normal(size=(200, 1500))
    products = Mock(wraps=row_space.row_products)
    monkeypatch.setattr(row_space, "row_products", products)
    model = LinearSVCCommDir(n_jobs=1).fit(X, y)
    assert products.call_count == 1
    for label, coef in enumerate(model.coef_):
        alone = LinearSVCCommDir().fit(X, y == label).coef_[0]
        assert np.linalg.norm(coef - alone) < 3e-3 * np.linalg.norm(alone)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("seed", [0, 1, 3])
def test_huge_values_reach_the_widest_margin_before_they_are_proven(container, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(30, 200)) * 10 ** rng.uniform(-4, 0, 200), rng.random(30) < 0.5
    expected = SVC(C=1e12, kernel="linear", tol=1e-9).fit(X, y).coef_
    found = 1e6 * LinearSVCCommDir().fit(container(1e6 * X), y).coef_
    assert np.linalg.norm(found) == pytest.approx(np.linalg.norm(expected), rel=1e-5)


@pytest.mark.parametrize("seed", [0, 1])
def test_a_fit_that_rounding_holds_back_claims_no_proof(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(30, 200)) * 10 ** rng.uniform(-4, 0, 200), rng.random(30) < 0.5
    widest = SVC(C=1e12, kernel="linear", tol=1e-9).fit(X, y).coef_
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = LinearSVCCommDir().fit(sp.csr_array(1e7 * X), y)
    excess = np.square(1e7 * model.coef_).sum() / np.square(widest).sum() - 1
    assert excess <= model.dual_gap_ + 1e-5
