"""The default network on wide, sparse rows: its held-out loss, its size and its pickle."""

import copy
import pickle
from functools import cache

import joblib
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, log_loss

from sklearn_asvrg import MLPClassifierASVRG
from sklearn_asvrg._model.architectures import TableShape, TableSize

N = 15_000  # rows to train on, and as many to test on


def one_hot(values, n_columns):
    starts = np.arange(0, values.size + 1, values.shape[1])
    X = sp.csr_array((np.ones(values.size, np.float32), values.ravel(), starts))
    X.resize(len(values), n_columns)
    X.sum_duplicates()
    return X


def click_log(interaction):
    """Fields of values by Zipf's law. Each value has an effect, and two pairs interact."""
    rng, sizes = np.random.default_rng(0), np.array([5000, 1000, 100, 30, 20, 10])
    values = ((sizes + 1) ** rng.random((2 * N, 6))).astype(int) - 1 + sizes.cumsum() - sizes
    effects, tastes = rng.normal(size=(2, sizes.sum()))[:, values]
    margins = 0.4 * effects.sum(axis=1) + interaction * (tastes[:, 2:4] * tastes[:, 4:]).sum(axis=1)
    return one_hot(values, sizes.sum()), margins + rng.logistic(size=2 * N) > 1


@pytest.mark.parametrize(("interaction", "allowed"), [(0, 1.004), (1, 0.985)])
def test_clicks_beside_the_best_logistic_regression(interaction, allowed):
    X, y = click_log(interaction)

    def held_out(model):
        return log_loss(y[N:], model.fit(X[:N], y[:N]).predict_proba(X[N:]))

    best = min(held_out(LogisticRegression(C=C, max_iter=500)) for C in (0.05, 0.1, 0.2, 0.4))
    assert held_out(MLPClassifierASVRG(random_state=0)) < allowed * best


def test_many_labels_beside_a_logistic_regression_for_each():
    rng, n = np.random.default_rng(0), 4000
    X = one_hot((3001 ** rng.random((2 * n, 30))).astype(int) - 1, 3000).sign()
    margins = X @ (rng.normal(size=(3000, 40)) * (rng.random((3000, 40)) < 0.1))
    Y = (
        3 * (margins - margins.mean(axis=0)) / margins.std(axis=0) + rng.logistic(size=(2 * n, 40))
        > 5
    )

    def apart(C):
        models = [LogisticRegression(C=C, solver="liblinear").fit(X[:n], y) for y in Y[:n].T]
        return np.transpose([model.decision_function(X[n:]) for model in models])

    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    best = max(average_precision_score(Y[n:], apart(C)) for C in (0.3, 1))
    ours = MLPClassifierASVRG(random_state=0).fit(X[:n], Y[:n]).decision_function(X[n:])
    assert average_precision_score(Y[n:], ours) > 0.99 * best


def test_more_columns_get_narrower_members_and_then_fewer():
    columns = np.geomspace(1000, 3e7, 200).astype(int)
    sizes = [TableSize.of(TableShape(10**5, 100, n, 1, False, True)) for n in columns]
    units = np.array([size.n_members * size.width for size in sizes])
    assert (sizes[0], sizes[-1]) == ((2, 64, True), (1, 16, True))
    assert (np.diff(units) <= 0).all()
    assert (units * columns)[units > 16].max() <= 6e6


def test_very_many_outputs_get_a_wide_network_in_place_of_a_linear_model():
    assert TableSize.of(TableShape(10**5, 100, 200_000, 1000, False, True)) == (1, 100, False)


@cache
def hashed(n_classes):
    """Return rows that hold few of their columns, their classes, and a model of them."""
    rng = np.random.default_rng(0)
    values = (2001 ** rng.random((3000, 8))).astype(int)
    X, y = one_hot(values * 7919 % 2**16, 2**16), values[:, :3].min(axis=1) % n_classes
    return X, y, MLPClassifierASVRG(random_state=0).fit(X, y)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_a_pickle_leaves_out_the_unused_columns_and_loses_nothing(n_classes):
    X, y, model = hashed(n_classes)
    stored = pickle.dumps(model)
    assert len(stored) < model.coefs_[0].nbytes / 10
    assert b"sklearn_asvrg._" not in stored
    opened = pickle.loads(stored)
    assert type(opened.coefs_[0]) is np.ndarray
    assert opened.coefs_[0].tobytes() == model.coefs_[0].tobytes()
    live = MLPClassifierASVRG(random_state=0).fit(X, y)
    assert_array_equal(opened.partial_fit(X, y).coefs_[0], live.partial_fit(X, y).coefs_[0])


def test_joblib_maps_a_packed_model(tmp_path):
    X, _, model = hashed(2)
    joblib.dump(model, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", "r")
    assert_allclose(mapped.predict_proba(X), model.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_a_stream_starts_from_the_blend_whatever_its_chunk_holds(n_classes):
    X, y, model = hashed(n_classes)
    stream = copy.deepcopy(model).set_params(step_size=1e-12).partial_fit(X[y == 0], y[y == 0])
    assert_allclose(stream.predict_proba(X), model.predict_proba(X), atol=1e-4)


def test_the_loss_is_the_blends():
    X, y, model = hashed(5)
    assert model.loss_ == pytest.approx(log_loss(y, model.predict_proba(X)), rel=1e-4)
