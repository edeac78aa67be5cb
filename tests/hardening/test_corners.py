"""Arguments and data at the edges of what each estimator accepts."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from every_estimator import (
    assert_same_answers,
    every_classifier,
    every_estimator,
    fit,
    make,
    peak_bytes,
)
from logistic_reference import table
from sklearn.datasets import make_blobs

import sklearn_asvrg

X, y = table(120, 4, 3)


@every_estimator
def test_numpys_numbers_are_as_good_as_pythons(kind):
    numbers = {"memory": 2, "max_iter": 4, "batch_size": 30, "epoch_size": 200, "Cs": 2, "cv": 2}
    numbers |= {"n_jobs": 1, "random_state": 0, "n_iter_no_change": 2, "hidden_layer_sizes": 5}
    numpys = {name: np.int32(value) for name, value in numbers.items()}
    assert_same_answers(fit(make(kind, **numpys), X, y), fit(make(kind, **numbers), X, y), X)


@every_estimator
def test_a_warm_start_refuses_reordered_columns(kind):
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = fit(make(kind, warm_start=True, max_iter=2), frame, y)
    with pytest.raises(ValueError, match="feature names"):
        model.fit(frame[list("dcba")], y)


@every_classifier
def test_labels_that_are_objects(kind):
    names = np.array(["b", "c", "a"])[y]
    model = fit(make(kind, max_iter=3), X, names.astype(object))
    assert model.classes_.tolist() == ["a", "b", "c"]
    assert_same_answers(model, fit(make(kind, max_iter=3), X, names), X)
    with pytest.raises(ValueError, match="missing"):
        model.fit(X, np.array([None, *names[1:]], object))


@every_classifier
@pytest.mark.parametrize("refit", [True, False])
def test_a_class_without_weight_needs_no_intercept(kind, refit):
    model = make(kind, class_weight={2: 0}, fit_intercept=False, refit=refit, max_iter=5)
    assert 2 not in fit(model, X, y).predict(X)
    if hasattr(model, "predict_proba"):
        assert model.predict_proba(X)[:, 2].max() < 1e-15


def test_a_loss_that_reaches_zero():
    rows, labels = make_blobs(60, cluster_std=0.01, random_state=0)
    model = sklearn_asvrg.MLPClassifierCommDir(8, alpha=0, tol=0, random_state=0, max_iter=500)
    assert fit(model, rows, labels).loss_ < 1e-12
    assert model.score(rows, labels) == 1


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_a_float64_model_does_not_widen_all_of_a_float32_X(container):
    rows = np.random.default_rng(0).random((50_000, 100), np.float32)
    model = sklearn_asvrg.LogisticRegressionCommDir().fit(rows[:120].astype(float), y)
    given = container(rows)
    assert peak_bytes(lambda: model.decision_function(given)) < rows.nbytes / 2
    np.testing.assert_allclose(
        model.decision_function(given), rows @ model.coef_.T + model.intercept_, atol=1e-12
    )


def test_a_long_epoch_is_not_drawn_at_once(monkeypatch):
    monkeypatch.setattr("sklearn_asvrg._objectives.network.minibatches.WORK_PER_CALL", 10**6)
    model = make(sklearn_asvrg.LogisticRegressionASVRG, epoch_size=10**6, max_iter=1)
    assert peak_bytes(lambda: fit(model, X[:, :1], y > 0)) < 8 * 10**6 / 3
