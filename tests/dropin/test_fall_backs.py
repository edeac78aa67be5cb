"""The parent's `fit` runs for a named cause, which is logged, and never hides a fault of ours."""

import logging
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from logistic_reference import table
from sklearn.base import clone

from sklearn_asvrg import dropin
from sklearn_asvrg._estimator.reporting import Reporter

pytestmark = pytest.mark.filterwarnings(
    "ignore::FutureWarning", "ignore::sklearn.exceptions.ConvergenceWarning"
)

X, y = table(120, 4, 2)
NETWORK = {"hidden_layer_sizes": 4, "max_iter": 3, "random_state": 0}
LOGISTIC, SEARCH = dropin.LogisticRegression(), dropin.LogisticRegressionCV(cv=2)
CLASSIFIER, REGRESSOR = dropin.MLPClassifier(**NETWORK), dropin.MLPRegressor(**NETWORK)
SVC, RIDGE, POISSON = dropin.LinearSVC(), dropin.Ridge(solver="lsqr"), dropin.PoissonRegressor()
MODELS = [LOGISTIC, SEARCH, CLASSIFIER, REGRESSOR, SVC, RIDGE, dropin.Lasso(0.01), POISSON]
every_model = pytest.mark.parametrize("model", MODELS, ids=repr)


def changed(model, **parameters):
    return clone(model).set_params(**parameters)


def outcome(model, *arguments):
    """Return the predictions, or the error's message."""
    try:
        return str(model.fit(*arguments).predict(X).tolist())  # so that NaN equals NaN
    except ValueError as error:
        return str(error)


@every_model
def test_a_fault_of_ours_is_raised(model):
    faulty = mock.patch.object(Reporter, "step", side_effect=ValueError("our fault"))
    with faulty, pytest.raises(ValueError, match="our fault"):
        clone(model).fit(X, y)


FRAME = pd.DataFrame(X)
BAD_INPUT = {
    "a negative weight": (X, y, np.r_[-0.1, np.ones(119)]),
    "no weight": (X, y, np.zeros(120)),
    "too few weights": (X, y, np.ones(5)),
    "too few labels": (X, y[:100]),
    "a missing number": (np.where(X > 2, np.nan, X), y),
    "a missing label": (X, np.r_[np.nan, y[1:]]),
    "no y": (X, None),
    "one dimension": (X[:, 0], y),
    "strings": (FRAME.mask(FRAME > 0, "high").astype(str), y),
}


@pytest.mark.filterwarnings("ignore:invalid value encountered in sqrt")  # in a parent
@every_model
@pytest.mark.parametrize("name", BAD_INPUT)
def test_input_that_we_refuse_gets_the_parents_answer(model, name, caplog):
    stock = model._parent(**model.get_params())
    with caplog.at_level(logging.INFO, "sklearn_asvrg"):
        assert outcome(clone(model), *BAD_INPUT[name]) == outcome(stock, *BAD_INPUT[name])
    assert len(caplog.messages) == 1


@pytest.mark.parametrize(
    ("model", "target", "cause"),
    [
        (CLASSIFIER, 0 * y, "one class"),
        (CLASSIFIER, 2 * np.c_[y, y] - 1, "other values than 0 and 1"),
        (CLASSIFIER, X[:, 0], "Unknown label type"),
        (changed(CLASSIFIER, early_stopping=True), np.arange(120) % 30, "fewer rows than"),
        (changed(REGRESSOR, early_stopping=True, validation_fraction=0.001), y, "too few rows"),
        (changed(REGRESSOR, loss="poisson"), y - 0.5, "negative values"),
        (changed(LOGISTIC, max_iter=0), y, "max_iter"),
        (changed(LOGISTIC, class_weight={0: 0}), y, "non-zero weight"),
        (changed(LOGISTIC, solver="liblinear"), np.arange(120) % 3, "only two classes"),
        (changed(SVC, loss="hinge", random_state=0), y, "not smooth"),
        (changed(SVC, penalty="l1", dual=True), y, "no dual"),
        (dropin.Ridge(), y, "as quick"),
        (changed(RIDGE, alpha=[1.0, 2.0]), X[:, :2], "its own alpha"),
        (changed(RIDGE, alpha=0), y, "alpha is 0"),
        (changed(RIDGE, positive=True), y, "positive"),
        (POISSON, y - 1, "range"),
        (POISSON, np.c_[y, y], "several columns"),
        (dropin.TweedieRegressor(power=3), y + 1, "convex"),
        (changed(LOGISTIC, solver="newton-cholesky", max_iter=1, tol=1e-12), y, "Newton"),
        (changed(LOGISTIC, solver="liblinear", max_iter=1, tol=1e-12), y, "Newton"),
        (changed(SEARCH, cv=[(np.flatnonzero(y), np.arange(120))]), y, "a fold"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_cause_is_logged(model, target, cause, caplog):
    stock = model._parent(**model.get_params())
    with caplog.at_level(logging.INFO, "sklearn_asvrg"):
        assert outcome(clone(model), X, target) == outcome(stock, X, target)
    assert cause in caplog.text


def test_the_parents_search_gets_the_splits_of_a_generator():
    splits = [(np.flatnonzero(y), np.arange(120))]
    model = changed(SEARCH, cv=(generator := iter(splits)))
    assert outcome(model, X, y) == outcome(changed(SEARCH, cv=splits), X, y)
    assert model.cv is generator
