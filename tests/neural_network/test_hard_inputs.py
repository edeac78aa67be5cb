"""Outliers, odd weights and drifting streams, with and without given layer sizes."""

import pickle

import numpy as np
import pandas as pd
import pytest
from every_estimator import fit, peak_bytes
from sklearn.datasets import load_digits, make_friedman1
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import d2_tweedie_score, roc_auc_score

from sklearn_asvrg import MLPClassifierASVRG, MLPClassifierCommDir, MLPRegressorASVRG

both_sizes = pytest.mark.parametrize("hidden", ["auto", 50])


def wave(n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 5))
    return X, X[:, 0] + np.sin(2 * X[:, 1]) + 0.1 * rng.normal(size=n_rows)


def regressor(hidden="auto", **parameters):
    return MLPRegressorASVRG(hidden, **{"random_state": 0} | parameters)


@both_sizes
def test_a_sentinel_in_a_column_that_y_ignores(hidden):
    X, y = wave(2500)
    X[7, 2] = 999
    assert regressor(hidden).fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) > 0.95


def test_a_fit_that_is_worse_than_a_constant_says_so():
    X, y = wave(2000)
    X[7, 0] = 1e6
    with pytest.warns(ConvergenceWarning, match="worse than a constant"):
        assert regressor(50).fit(X, y).score(X, y) < 0
    assert regressor().fit(X, y).score(X, y) > 0.95


@both_sizes
@pytest.mark.parametrize("seed", [1, 4])
def test_poisson_on_skewed_columns(hidden, seed):
    rng = np.random.default_rng(seed)
    X = rng.lognormal(0, 1.5, (3000, 5))
    y = rng.poisson(np.sqrt(X[:, 0]))
    predicted = regressor(hidden, loss="poisson", random_state=seed).fit(X, y).predict(X)
    assert d2_tweedie_score(y, predicted, power=1) > 0.3


@both_sizes
@pytest.mark.parametrize("value", [0.3, -4321.1])
@pytest.mark.parametrize("computed_in", [np.float32, np.float64])
def test_a_column_that_is_constant_but_for_rounding(hidden, value, computed_in):
    X, y = wave(600)
    rounded = computed_in(value)
    column = np.where(X[:, 4] > 0, rounded, np.nextafter(rounded, 0)).astype(np.float64)
    model = regressor(hidden).fit(np.c_[X, column], y)
    expected = model.predict(np.c_[X, column])
    assert model.predict(np.c_[X, column + 0.1]) == pytest.approx(expected, abs=1e-5)


def test_dates_that_float32_could_not_tell_apart_are_no_rounding():
    days = np.arange(300) % 7
    dates = 20240101.0 + days[:, None]
    assert regressor(20).fit(dates, days).score(dates, days) > 0.99


@pytest.mark.parametrize("early_stopping", ["auto", False])
def test_weights_that_sum_to_one(early_stopping):
    X, y = make_friedman1(600, noise=1, random_state=0)
    model = regressor(early_stopping=early_stopping)
    plain, weighted = (fit(model, X, y, w).score(X, y) for w in (None, np.full(600, 1 / 600)))
    assert weighted == pytest.approx(plain, abs=0.01)


@both_sizes
@pytest.mark.parametrize("value", [0.0, 7e5])
def test_a_constant_target_is_predicted_exactly(hidden, value):
    X, _ = wave(200)
    assert regressor(hidden).fit(X, np.full(200, value)).predict(3 * X) == pytest.approx(value)


@pytest.mark.parametrize("kind", [MLPClassifierASVRG, MLPClassifierCommDir])
@both_sizes
def test_balanced_weights_on_a_rare_class(kind, hidden):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(9000, 40))
    y = X[:, 0] + X[:, 1] + 0.5 * rng.normal(size=9000) > 3.6
    model = kind(hidden, class_weight="balanced", random_state=0).fit(X[:3000], y[:3000])
    assert roc_auc_score(y[3000:], model.decision_function(X[3000:])) > 0.9


def test_a_stream_whose_first_targets_are_constant():
    X, y = wave(6000)
    y, model = 0.01 * y * (np.arange(6000) >= 500), regressor()
    for chunk in np.split(np.arange(5500), 11):
        model.partial_fit(X[chunk], y[chunk])
    assert model.score(X[5500:], y[5500:]) > 0.8


def test_a_long_run_of_one_class_leaves_the_units_alive():
    X, y = wave(8000)
    y, model = y > 0.8, MLPClassifierASVRG(random_state=0)
    for chunk in np.split(np.flatnonzero(~y)[:5000], 25):
        model.partial_fit(X[chunk], y[chunk], classes=[False, True])
    assert np.linalg.norm(model.coefs_[0]) > 1
    for chunk in np.split(np.arange(3000), 15):
        model.partial_fit(X[chunk], y[chunk])
    assert model.score(X, y) > 0.85


def test_small_chunks_share_a_step_size_for_a_while():
    (X, y), model, sizes = wave(4800), regressor(), []
    for chunk in np.split(np.arange(4800), 100):
        sizes.append(model.partial_fit(X[chunk], y[chunk]).history_["step_size"][0])
    assert 5 < len(set(sizes)) < 30
    assert model.score(X, y) > 0.8


def test_a_streams_columns_are_scaled_anew_as_soon_as_they_grow():
    (X, y), model = wave(1440), regressor()
    X[1400:] *= 100
    for chunk in np.split(np.arange(1440), 36):
        model.partial_fit(X[chunk], y[chunk])
    assert (model._seen["spreads"] > X[1400:].std(axis=0)).all()


def test_a_stream_follows_a_shift_and_goes_on_alike_from_a_pickle():
    (X, y), live, stored = wave(12_000), regressor(), regressor()
    y[6000:] += 3
    for chunk in np.split(np.arange(11_000), 55):
        live.partial_fit(X[chunk], y[chunk])
        stored = pickle.loads(pickle.dumps(stored.partial_fit(X[chunk], y[chunk])))
    assert live.score(X[11_000:], y[11_000:]) > 0.85
    assert live.predict(X).tolist() == stored.predict(X).tolist()


@pytest.mark.parametrize("kind", [MLPClassifierASVRG, MLPRegressorASVRG])
def test_a_later_chunk_without_weight_changes_nothing(kind):
    X, y = wave(200)
    y, model = (y > 0).astype(int), kind(random_state=0)
    classes = {"classes": [0, 1]} if kind is MLPClassifierASVRG else {}
    with pytest.raises(ValueError, match="all zero"):
        model.partial_fit(X, y, np.zeros(200), **classes)
    twin = pickle.loads(pickle.dumps(model.partial_fit(X, y, **classes)))
    model.partial_fit(5 * X, 1 - y, np.zeros(200))
    assert (model.t_, model.loss_curve_) == (twin.t_, twin.loss_curve_)
    for each in model, twin:
        each.partial_fit(X, y)
    assert model.coefs_[0].tolist() == twin.coefs_[0].tolist()


def test_warm_steps_of_commdir_keep_up_with_one_long_fit():
    X, y = load_digits(return_X_y=True)
    options = dict(hidden_layer_sizes=30, early_stopping=False, tol=0, random_state=0)
    looped = MLPClassifierCommDir(max_iter=1, warm_start=True, **options)
    for _ in range(20):
        fit(looped, X, y)
    assert looped.loss_ < 1.05 * fit(MLPClassifierCommDir(max_iter=20, **options), X, y).loss_


@pytest.mark.parametrize("container", [np.asfortranarray, pd.DataFrame])
def test_columns_in_fortran_order_are_copied_once(container):
    X = np.random.default_rng(0).random((10_000, 300))
    rows, model = container(X), MLPClassifierASVRG(8, max_iter=1)
    assert peak_bytes(lambda: fit(model, rows, X[:, 0] > 0.5)) < 1.4 * X.nbytes
