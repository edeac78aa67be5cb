"""`partial_fit` under an L1 term, against one fit on all the rows."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from logistic_reference import clicks, table
from loss_reference import LOSSES, derivatives, model_for, targets
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.metrics import log_loss
from sklearn.utils import gen_batches

from sklearn_asvrg import LinearRegressorCommDir, LogisticRegressionCommDir

pytestmark = pytest.mark.filterwarnings("error")


def streamed(model, X, y, size, **by_row):
    classes = {"classes": np.unique(y)} if is_classifier(model) else {}
    for rows in gen_batches(len(y), size):
        model.partial_fit(X[rows], y[rows], **classes, **{k: v[rows] for k, v in by_row.items()})
    return model


def correlated(n_rows=3000):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 12)) + rng.normal(size=(n_rows, 1))
    return X + np.arange(12), X[:, :3] @ [0.6, -0.5, 0.3], rng


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_least_squares_on_a_block_is_exact(container, fit_intercept):
    X, margins, rng = correlated()
    y, by_row = margins + rng.normal(size=3000), {"offset": rng.normal(size=3000)}
    by_row["sample_weight"] = rng.integers(1, 3, 3000)
    options = {"penalty_factor": np.arange(12) % 4, "fit_intercept": fit_intercept, "tol": 1e-10}
    model = LinearRegressorCommDir(C=0.01, l1_ratio=0.9, **options)
    expected = clone(model).fit(X, y, **by_row).coef_
    assert_allclose(streamed(model, container(X), y, 250, **by_row).coef_, expected, atol=1e-4)
    assert_array_equal(model.coef_ == 0, expected == 0)
    assert not expected.all()


@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss_ends_near_the_least_objective(loss):
    X, margins, rng = correlated()
    y, model = targets(loss, margins, rng), model_for(loss, C=0.03, l1_ratio=1)

    def objective(fitted):
        values = derivatives(loss, y, X @ np.ravel(fitted.coef_) + fitted.intercept_)[0]
        return fitted.C * values.sum() + abs(fitted.coef_).sum()

    assert objective(streamed(clone(model), X, y, 300)) < 1.002 * objective(model.fit(X, y))


@pytest.mark.parametrize(("n_fitted", "size"), [(0, 300), (900, 300), (0, 40)])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("problem", [table, clicks])
def test_one_pass_is_about_as_good_and_as_small_as_one_fit(problem, n_classes, n_fitted, size):
    X, y = problem(5000, n_classes=n_classes)
    model = LogisticRegressionCommDir(C=0.2, l1_ratio=1)
    whole = clone(model).fit(X[:2100], y[:2100])
    if n_fitted:
        model.fit(X[:n_fitted], y[:n_fitted])
    streamed(model, X[n_fitted:2100], y[n_fitted:2100], size)
    ours, best = (log_loss(y[2100:], each.predict_proba(X[2100:])) for each in (model, whole))
    assert ours < (1.025 if n_fitted else 1.015) * best
    assert np.count_nonzero(model.coef_) <= 1.3 * np.count_nonzero(whole.coef_) + 2


def test_a_half_life_returns_old_weights_to_zero():
    X, y = clicks(3000)
    model = LogisticRegressionCommDir(l1_ratio=1, half_life=1000)
    assert np.count_nonzero(streamed(model, X, y, 500).coef_) > 20
    model = pickle.loads(pickle.dumps(model))
    assert not streamed(
        model, sp.csr_array((20_000, X.shape[1])), np.arange(20_000) % 2, 4000
    ).coef_.any()


def test_the_penalty_may_change_on_the_way():
    X, y = clicks(3000)
    model = streamed(LogisticRegressionCommDir(C=0.1), X[:1000], y[:1000], 500)
    n_dense = np.count_nonzero(model.coef_)
    streamed(model.set_params(l1_ratio=1), X[1000:2000], y[1000:2000], 500)
    assert np.count_nonzero(model.coef_) < n_dense / 10
    assert streamed(model.set_params(l1_ratio=0), X[2000:], y[2000:], 500).dual_gap_ <= 1e-6
