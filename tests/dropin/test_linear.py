"""The linear drop-in classes minimise their parents' objectives."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_classification, make_regression
from sklearn.exceptions import ConvergenceWarning

from sklearn_asvrg import dropin
from sklearn_asvrg.dropin import _ridge

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

X, CLASSES = make_classification(
    150, 8, n_informative=4, n_classes=3, weights=[0.6, 0.3], shift=1.0, random_state=0
)
RNG = np.random.default_rng(0)
WEIGHTS, AMOUNTS = RNG.uniform(0, 3, 150), RNG.gamma(2, np.exp(X[:, 0] / 3))
TIGHT = {"tol": 1e-10, "max_iter": 10**5}


def assert_fits_as_the_parent(model, X, y, atol=2e-5):
    model = clone(model).set_params(**TIGHT).fit(X, y, WEIGHTS)
    reference = model._parent(**model.get_params()).fit(X, y, WEIGHTS)
    assert hasattr(model, "history_")
    for name in ("coef_", "intercept_"):
        assert np.shape(getattr(model, name)) == np.shape(getattr(reference, name))
        assert_allclose(getattr(model, name), getattr(reference, name), atol=atol)
    method = "decision_function" if is_classifier(model) else "predict"
    assert_allclose(getattr(model, method)(X), getattr(reference, method)(X), 1e-3, 1e-3)
    return model, reference


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 1, 1: 4}], ids=str)
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_support_vectors(penalty, n_classes, class_weight, form):
    model = dropin.LinearSVC(penalty, C=0.05, intercept_scaling=2, class_weight=class_weight)
    assert_fits_as_the_parent(model, form(X[:, :4]), CLASSES % n_classes)


def test_a_class_with_a_weight_of_zero_keeps_its_solved_intercept():
    assert_fits_as_the_parent(dropin.LinearSVC(C=0.05, class_weight={0: 0}), X[:, :4], CLASSES)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_liblinears_logistic_regression(l1_ratio, fit_intercept):
    model = dropin.LogisticRegression(
        solver="liblinear", l1_ratio=l1_ratio, intercept_scaling=0.5, fit_intercept=fit_intercept
    )
    frame = pd.DataFrame(X[:, :4], columns=list("abcd"))
    model, _ = assert_fits_as_the_parent(model, frame, CLASSES % 2)
    assert list(model.feature_names_in_) == list("abcd") and model.n_features_in_ == 4


def test_liblinears_search():
    model = dropin.LogisticRegressionCV(solver="liblinear", cv=3, scoring="neg_log_loss")
    assert_fits_as_the_parent(model, X[:, :4], CLASSES % 2)


def test_a_penalised_intercept_on_wide_sparse_rows():
    wide = sp.random_array((150, 3000), density=0.03, rng=0, format="csr")
    model, _ = assert_fits_as_the_parent(dropin.LinearSVC(), wide, CLASSES % 2)
    assert "dual" in model.history_["stage"]


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("y", [AMOUNTS, AMOUNTS[:, None], np.c_[AMOUNTS, CLASSES]], ids=np.ndim)
@pytest.mark.parametrize(
    "model",
    [
        dropin.Ridge(3, solver="lsqr"),
        dropin.Ridge(3, positive=True, fit_intercept=False),
        dropin.Lasso(0.05),
        dropin.ElasticNet(0.05, positive=True),
        dropin.ElasticNet(0.05, fit_intercept=False),
    ],
    ids=repr,
)
def test_least_squares(model, y, form):
    model, reference = assert_fits_as_the_parent(model, form(X[:, :4]), y, atol=2e-4)
    assert np.shape(model.n_iter_) == np.shape(reference.n_iter_)


@pytest.mark.parametrize("y", [CLASSES % 2, CLASSES, np.eye(3, dtype=int)[CLASSES]], ids=np.ndim)
def test_a_ridge_classifier(y):
    model = dropin.RidgeClassifier(class_weight="balanced")
    model, reference = assert_fits_as_the_parent(model, sp.csr_array(X), y)
    assert_array_equal(model.predict(X), reference.predict(X))


def test_a_direct_solver_is_replaced_by_a_fit_as_exact(monkeypatch):
    monkeypatch.setattr(_ridge, "MAX_DIRECT_SIDE", 5)
    model = dropin.Ridge(tol=0.1).fit(X, AMOUNTS)
    assert hasattr(model, "history_") and model.solver_ == "cholesky"
    assert_allclose(model.coef_, model._parent().fit(X, AMOUNTS).coef_, rtol=1e-8)
    assert not hasattr(model.fit(X, np.c_[AMOUNTS, CLASSES]), "history_")


@pytest.mark.parametrize(
    "model",
    [
        dropin.PoissonRegressor(alpha=0.1),
        dropin.GammaRegressor(alpha=0.1, fit_intercept=False),
        dropin.TweedieRegressor(power=1.3, alpha=0),
        dropin.TweedieRegressor(),
    ],
    ids=repr,
)
def test_counts_and_amounts(model):
    assert_fits_as_the_parent(clone(model).set_params(solver="newton-cholesky"), X[:, :4], AMOUNTS)


def test_the_lassos_gap_bounds_its_objective():
    X, y = make_regression(100, 400, noise=10, random_state=0)

    def objective(model):
        return np.mean((model.predict(X) - y) ** 2) / 2 + 3 * abs(model.coef_).sum()

    least = objective(dropin.Lasso._parent(3, **TIGHT).fit(X, y))
    with pytest.warns(ConvergenceWarning, match="Objective did not converge"):
        short = dropin.Lasso(3, max_iter=1).fit(X, y)
    assert 0 < objective(short) - least <= short.dual_gap_
    assert dropin.Lasso(3).fit(X, y).to_sklearn().dual_gap_ <= 1e-6 * least


@pytest.mark.parametrize("kind", [dropin.Lasso, dropin.ElasticNet, dropin.TweedieRegressor])
def test_a_constant_target(kind):
    model = kind().fit(X, np.full(150, 3.0))
    assert not model.coef_.any() and model.intercept_ == pytest.approx(3)
