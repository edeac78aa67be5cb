"""`max_iter` and `tol` shorten and lengthen a logistic fit."""

import numpy as np
import pytest
from logistic_reference import clicks, objective, optimum, table
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

from sklearn_asvrg.dropin import LogisticRegression, LogisticRegressionCV

every_shape = pytest.mark.parametrize(
    "data", [table(500, 30), table(500, 30, 4), clicks()], ids=["table", "classes", "clicks"]
)


def mean_objective(X, y, coef, intercept):
    return objective(X, y, 1, coef, intercept) / len(y)


@every_shape
def test_tol_bounds_the_gap_in_the_mean_loss(data):
    best, counts = mean_objective(*data, *optimum(*data)), []
    for tol in (1e-1, 1e-4, 1e-8):
        model = LogisticRegression(tol=tol).fit(*data)
        assert mean_objective(*data, model.coef_, model.intercept_) <= best + tol
        counts.append(model.n_iter_[0])
    assert counts[0] < counts[1] < counts[2]


@every_shape
def test_the_default_is_no_worse_than_the_parents(data):
    ours, stock = (
        kind().fit(*data) for kind in (LogisticRegression, linear_model.LogisticRegression)
    )
    reached = mean_objective(*data, ours.coef_, ours.intercept_)
    assert reached <= mean_objective(*data, stock.coef_, stock.intercept_) + ours.tol


@every_shape
@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("kind", [LogisticRegression, LogisticRegressionCV])
def test_max_iter_cuts_a_fit_short(kind, data):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = kind(max_iter=2, tol=1e-8).fit(*data)
    assert np.max(model.n_iter_) == 2
    assert hasattr(model, "history_")
