"""At C=inf a fit gives the maximum of the likelihood, or says that there is none."""

import os
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from hard_problems import draw_unidentified, unpenalised_shortfall
from logistic_reference import clicks, objective, optimum, table
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from sklearn_asvrg import LinearSVCCommDir, LogisticRegressionASVRG
from sklearn_asvrg import LogisticRegressionCommDir as Model

N_CASES = int(os.environ.get("SKLEARN_ASVRG_CASES", 0))
classes = pytest.mark.parametrize("n_classes", [2, 4])
containers = pytest.mark.parametrize("container", [np.asarray, sp.csr_array])


def test_random_problems_with_constant_duplicate_and_separating_columns():
    surprises = []
    for problem in map(draw_unidentified, range(20, 20 + (N_CASES or 25))):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model = Model(**problem.parameters).fit(problem.X, problem.y, problem.weights)
        if not caught:
            assert unpenalised_shortfall(problem, model) < 3e-6, problem.name
        separates = any("separable" in str(each.message) for each in caught)
        surprises.append(not separates and (bool(caught) or "separating" in problem.name))
    assert np.mean(surprises) < 0.02


@classes
@containers
@pytest.mark.parametrize("kind", [Model, LogisticRegressionASVRG])
@pytest.mark.parametrize("value", [1, 0.1, 1e12])
def test_a_constant_column_gets_no_weight(value, kind, container, n_classes):
    X, y = table(1000, 3, n_classes)
    coef, intercept = optimum(X, y, np.inf)
    model = kind(C=np.inf, random_state=0).fit(container(np.c_[np.full(1000, value), X]), y)
    assert not model.coef_[:, 0].any()
    assert_allclose(model.coef_[:, 1:], coef, atol=1e-5)
    assert_allclose(model.intercept_, intercept, atol=1e-5)


@classes
@containers
@pytest.mark.parametrize("units", [[1e-9, 1, 1, 1e9], [1e-20] * 4, [1e9, 1e9, 1e9, 1]], ids=str)
def test_the_optimum_does_not_depend_on_the_units(units, container, n_classes):
    X, y = table(1000, 4, n_classes)
    model = Model(C=np.inf).fit(container(X * units), y)
    assert_allclose(model.coef_ * units, optimum(X, y, np.inf)[0], rtol=1e-4, atol=1e-6)


@classes
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("transform", [scale, PCA().fit_transform], ids=["scaled", "rotated"])
def test_dummies_that_sum_to_one(transform, dtype, n_classes):
    X, y = table(2000, 4, n_classes)
    dummies = np.hstack([np.eye(4)[np.digitize(column, [-0.7, 0, 0.7])] for column in X.T])
    full_rank = np.delete(dummies, slice(None, None, 4), axis=1)
    best = objective(full_rank, y, np.inf, *optimum(full_rank, y, np.inf))
    model = Model(C=np.inf).fit(rows := transform(dummies).astype(dtype), y)
    assert objective(rows, y, np.inf, model.coef_, model.intercept_) == pytest.approx(best, 2e-6)
    assert abs(model.coef_).max() < 10


def test_identified_weights_keep_their_digits_beside_a_separating_flag():
    X, y = table(2000)
    flag = (y == 1) & (np.arange(2000) < 20)
    with pytest.warns(ConvergenceWarning, match="separable"):
        model = Model(C=np.inf).fit(np.c_[X, flag], y)
    assert_allclose(model.coef_[:, :-1], optimum(X[~flag], y[~flag], np.inf)[0], rtol=1e-4)


@pytest.mark.parametrize("data", ["digits", "words"])
def test_separable_classes_are_predicted_as_well_as_by_scikit_learn(data):
    X, y = load_digits(return_X_y=True) if data == "digits" else clicks(2000, 20_000, 4, 0, 60)
    X, X_test, y, y_test = train_test_split(X, y, random_state=0)
    with pytest.warns(ConvergenceWarning, match="separable"):
        model = Model(C=np.inf).fit(X, y)
    stock = LogisticRegression(C=np.inf, max_iter=1000).fit(X, y)
    assert model.score(X_test, y_test) > stock.score(X_test, y_test) - 0.02
    assert abs(model.coef_).max() < 100


@pytest.mark.parametrize("max_iter", range(1, 8))
def test_a_fit_that_is_cut_short_claims_no_earlier_ridges_bound(max_iter):
    X = np.random.default_rng(0).normal(size=(100, 5))
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        model = Model(C=np.inf, max_iter=max_iter).fit(X, X[:, 0] > 0)
    assert model.dual_gap_ == 1  # The least loss is 0.


@pytest.mark.parametrize("seed", range(6))
def test_a_squared_hinge_that_reaches_zero_ends_at_the_widest_margin(seed):
    X = np.random.default_rng(seed).normal(size=(100, 5))
    model = LinearSVCCommDir(C=np.inf).fit(X, y := X[:, 0] > 0)
    assert_allclose(model.coef_, SVC(C=1e12, kernel="linear", tol=1e-9).fit(X, y).coef_, atol=0.02)
    assert model.n_iter_ < 100
