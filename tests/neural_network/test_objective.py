"""`loss_` describes the network that a fit returns, and a given `alpha` holds in it."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_diabetes, load_digits
from sklearn.metrics import log_loss

from sklearn_asvrg import MLPClassifierASVRG, MLPClassifierCommDir, MLPRegressorASVRG

X, y = load_digits(return_X_y=True)
X, y = X[:600] / 16, y[:600]


def objective(model, alpha):
    """scikit-learn's: Adam divides alpha by a batch's rows, and L-BFGS by all."""
    n_rows = 200 if isinstance(model, MLPClassifierASVRG) else len(y)
    squares = sum(np.sum(coef**2) for coef in model.coefs_)
    return log_loss(y, model.predict_proba(X)) + alpha * squares / (2 * n_rows)


@pytest.mark.parametrize("kind", [MLPClassifierASVRG, MLPClassifierCommDir])
@pytest.mark.parametrize("alpha", [1.0, 10.0])
def test_held_out_rows_do_not_undo_a_given_alpha(kind, alpha):
    model = kind(16, alpha=alpha, random_state=0).fit(X, y)
    minimum = kind(16, alpha=alpha, early_stopping=False, random_state=0).fit(X, y)
    assert model.loss_ == pytest.approx(objective(model, alpha), rel=1e-4)
    assert objective(model, alpha) < 1.05 * objective(minimum, alpha)


@pytest.mark.parametrize("hidden", ["auto", (), 16])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_the_loss_is_the_returned_networks(hidden, container):
    rows, target = load_diabetes(return_X_y=True)
    weights = np.random.default_rng(0).integers(3, size=len(target))
    model = MLPRegressorASVRG(hidden, random_state=0).fit(container(rows), target, weights)
    squares = (model.predict(rows) - target) ** 2
    assert model.loss_ == pytest.approx(np.average(squares, weights=weights) / 2, rel=1e-6)


def test_a_large_alpha_flattens_a_tables_linear_models_too():
    rows = np.random.default_rng(0).normal(size=(500, 4))
    model = MLPRegressorASVRG(alpha=1e5, random_state=0).fit(rows, rows.sum(axis=1))
    assert model.predict(rows).std() < 0.05
