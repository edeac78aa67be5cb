"""hidden_layer_sizes="auto": what it reaches on tables, and that it is still a plain network."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from every_estimator import answers, fit
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.datasets import make_moons
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import log_loss, mean_squared_error

from sklearn_asvrg import MLPClassifierASVRG, MLPClassifierCommDir, MLPRegressorASVRG

CLASSIFIERS = [MLPClassifierASVRG, MLPClassifierCommDir]
every_network = pytest.mark.parametrize("kind", [*CLASSIFIERS, MLPRegressorASVRG])


def mixed(n_rows):
    """A table of a number, a price, a count that is often 0, a flag and a constant."""
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(n_rows, 4))
    X = np.c_[Z[:, 0], np.exp(2 * Z[:, 1]), (3 * Z[:, 2]).round().clip(0), Z[:, 3] > 1, 0 * Z[:, 0]]
    return X, np.sin(3 * Z[:, 0]) + Z[:, 1] * (X[:, 2] > 0) + 0.3 * rng.normal(size=n_rows)


X, SCORES = mixed(400)
Y = np.digitize(SCORES, [-0.5, 0.5])


def test_steps_and_skewed_columns_are_fitted_as_well_as_by_boosting():
    rows, y = mixed(4000)
    ours, boosted = (
        mean_squared_error(
            y[2000:], kind(random_state=0).fit(rows[:2000], y[:2000]).predict(rows[2000:])
        )
        for kind in (MLPRegressorASVRG, HistGradientBoostingRegressor)
    )
    assert ours < 1.05 * boosted


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize(("n", "d"), [(150, 8), (1500, 30)])
@pytest.mark.parametrize(("hidden", "allowed"), [("auto", 1.03), (100, 1.1)])
def test_noisy_linear_labels_are_not_memorised(kind, n, d, hidden, allowed):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(n + 3000, d))
    y = rows[:, 0] - rows[:, 1] / 2 + rng.logistic(size=len(rows)) > 0
    ours, linear = (
        log_loss(y[n:], model.fit(rows[:n], y[:n]).predict_proba(rows[n:]))
        for model in (kind(hidden, random_state=0), LogisticRegression())
    )
    assert ours < allowed * linear


def test_a_linear_regression_is_as_good_as_ridge():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(2300, 20))
    y = rows @ rng.normal(size=20) + 0.5 * rng.normal(size=2300)
    ours, ridge = (
        mean_squared_error(y[300:], model.fit(rows[:300], y[:300]).predict(rows[300:]))
        for model in (MLPRegressorASVRG(random_state=0), RidgeCV())
    )
    assert ours < 1.06 * ridge


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize("hidden", ["auto", 100])
def test_the_penalty_leaves_few_rows_their_bend(kind, hidden):
    rows, y = make_moons(1200, noise=0.1, random_state=0)
    model = fit(kind(hidden, random_state=0), rows[:200], y[:200])
    assert model.score(rows[200:], y[200:]) > 0.97
    corners, parity = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert fit(model, corners, parity).predict(corners).tolist() == parity


def beside_levels(numbers, n_levels, seed=0):
    """Return a CSR matrix of these columns and a one-hot category, and each row's level."""
    levels = np.random.default_rng(seed).integers(n_levels, size=len(numbers))
    ones = np.ones(len(numbers)), (np.arange(len(numbers)), levels)
    return sp.hstack([numbers, sp.csr_array(ones, (len(numbers), n_levels))], "csr"), levels


@pytest.mark.parametrize("n_levels", [3, 150, 20_000])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_merged_network_is_what_was_validated_beside_any_levels(n_levels, dtype):
    rows, model = beside_levels(X, n_levels)[0].astype(dtype), MLPRegressorASVRG(random_state=0)
    fit(model, rows[:200], SCORES[:200], X_val=rows[200:], y_val=SCORES[200:])
    assert model.score(rows[200:], SCORES[200:]) == pytest.approx(
        model.best_validation_score_, 1e-4
    )
    assert_allclose(model.to_sklearn().predict(rows), model.predict(rows), atol=1e-4)


@pytest.mark.parametrize(
    ("n_levels", "dense"), [(100, True), (300, True), (1100, True), (1100, False), (100_000, False)]
)
def test_numbers_keep_their_ramps_beside_any_number_of_levels(n_levels, dense):
    rng = np.random.default_rng(0)
    numbers = rng.random((7000, 3))
    scores = 3 * np.sin(40 * numbers[:, 0]) + numbers[:, 1]
    rows, y = beside_levels(numbers, n_levels)[0], scores + rng.logistic(size=7000) > 0
    rows = rows.toarray() if dense else rows
    model = MLPClassifierASVRG(random_state=0).fit(rows[:5000], y[:5000])
    least = log_loss(y[5000:], expit(scores[5000:]))
    assert (
        log_loss(y[5000:], model.predict_proba(rows[5000:])) < 1.3 * least
    )  # Without ramps it is 1.8.
    if n_levels == 100_000:
        assert len(pickle.dumps(model)) < 1.2 * n_levels * 100 * rows.dtype.itemsize


@pytest.mark.parametrize("n_columns", [250, 270])
def test_the_column_that_matters_keeps_its_ramps_among_many(n_columns):
    rows = np.random.default_rng(0).normal(size=(3000, n_columns))
    y = np.sin(2 * rows[:, 100])
    assert (
        MLPRegressorASVRG(random_state=0).fit(rows[:2000], y[:2000]).score(rows[2000:], y[2000:])
        > 0.8
    )


def test_a_stream_goes_on_beside_many_levels_and_learns_new_ones():
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(4000, 2))
    rows, levels = beside_levels(numbers, 300)
    y, new = np.sin(3 * numbers[:, 0]) + 2 * (levels % 2), levels >= 280
    model = pickle.loads(pickle.dumps(MLPRegressorASVRG(random_state=0).fit(rows[~new], y[~new])))
    before = model.predict(rows)
    model.set_params(step_size=1e-12).partial_fit(rows[:50], y[:50])
    assert_allclose(model.predict(rows), before, atol=1e-4)
    for _ in range(20):
        model.set_params(step_size="auto").partial_fit(rows, y)
    assert mean_squared_error(y[new], model.predict(rows[new])) < 0.2
    assert mean_squared_error(y[new], before[new]) > 0.8


@pytest.mark.parametrize("n_rows", [600, 3000])
@pytest.mark.parametrize("tail", ["lognormal", "pareto", "losses"])
def test_a_sum_of_skewed_amounts_is_followed_into_its_tails(tail, n_rows):
    rng, shape = np.random.default_rng(1), (n_rows + 3000, 4)
    rows = rng.pareto(1.8, shape) if tail == "pareto" else rng.lognormal(0, 1.5, shape)
    rows = -rows if tail == "losses" else rows
    y = rows @ [1, 2, 3, 4] + rng.normal(size=len(rows))
    model = MLPRegressorASVRG(random_state=0).fit(rows[:n_rows], y[:n_rows])
    assert mean_squared_error(y[n_rows:], model.predict(rows[n_rows:])) < 1.5**2


@pytest.mark.parametrize("sentinel", [-9999, 99999])
def test_sentinels_in_training_leave_the_other_rows_their_line(sentinel):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(4000, 4))
    y = rows @ [1, 2, 3, 4] + rng.normal(size=4000)
    rows[::200, 0] = sentinel
    model = MLPRegressorASVRG(random_state=0).fit(rows[:2000], y[:2000])
    assert mean_squared_error(y[2000:], model.predict(rows[2000:])) < 1.2


@every_network
@pytest.mark.parametrize("labels", [Y, Y > 0, np.c_[Y > 0, Y > 1]], ids=["three", "two", "several"])
def test_the_merged_network_is_what_was_validated(kind, labels):
    model = kind(random_state=0, max_iter=5)
    fit(model, X[:200], labels[:200], X_val=X[200:], y_val=labels[200:])
    assert model.score(X[200:], labels[200:]) == pytest.approx(model.best_validation_score_)
    assert_allclose(answers(model.to_sklearn(), X), answers(model, X), atol=1e-10)
    assert b"sklearn_asvrg" not in pickle.dumps(vars(model))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_sentinel_cannot_blow_up_a_prediction(dtype):
    model = MLPRegressorASVRG(random_state=0).fit(X.astype(dtype), SCORES)
    sentinels = X[0] + 99999 * np.vstack([np.eye(5), -np.eye(5)])
    assert np.abs(model.predict(sentinels.astype(dtype))).max() < 3 * np.abs(SCORES).max()


def test_a_sparse_table_gives_the_dense_ones_model():
    dense, sparse = (
        fit(MLPRegressorASVRG(random_state=0, max_iter=2), rows, SCORES)
        for rows in (X, sp.csr_array(X))
    )
    assert_allclose(sparse.predict(X), dense.predict(X), atol=1e-4)


@pytest.mark.parametrize(
    ("rows", "parameters"),
    [
        (np.random.default_rng(0).integers(4, size=(6000, 700)), {}),
        (X[:60], {"early_stopping": False}),
        (X[:60], {"activation": "tanh"}),
    ],
    ids=["pixels", "no early stopping", "tanh"],
)
def test_other_fits_get_a_hundred_units(rows, parameters):
    model = fit(MLPClassifierASVRG(max_iter=1, **parameters), rows, np.resize(Y, rows.shape[0]))
    assert [len(intercept) for intercept in model.intercepts_] == [100, 3]


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize("hidden", ["auto", 50])
def test_a_loop_of_warm_fits_is_guarded_like_one_long_fit(kind, hidden):
    rows, scores = mixed(2000)
    y = scores + np.random.default_rng(1).logistic(size=2000) > 0
    long = kind(hidden, random_state=0, warm_start=True).fit(rows[:200], y[:200])
    looped = kind(hidden, random_state=0, warm_start=True, max_iter=1)
    for _ in range(20):
        fit(looped, rows[:200], y[:200])
    losses = [log_loss(y[200:], model.predict_proba(rows[200:])) for model in (looped, long)]
    assert losses[0] < 1.07 * losses[1]  # The loop has no patience for a step that gains nothing.


def test_partial_fit_goes_on_from_a_tables_model():
    rows, y = mixed(3000)
    model = MLPRegressorASVRG(random_state=0).fit(rows[:100], y[:100])
    before, shapes = model.score(rows[2000:], y[2000:]), [coef.shape for coef in model.coefs_]
    model = pickle.loads(pickle.dumps(model))
    for chunk in np.split(np.arange(2000), 10):
        model.partial_fit(rows[chunk], y[chunk])
    assert model.score(rows[2000:], y[2000:]) > before + 0.03
    assert [coef.shape for coef in model.coefs_] == shapes


def test_a_tables_weights_that_were_changed_by_hand_are_the_start():
    model = MLPRegressorASVRG(random_state=0).fit(X, SCORES)
    model.intercepts_[-1] += 5
    moved = model.predict(X)
    assert_allclose(
        model.set_params(step_size=1e-12).partial_fit(X, SCORES).predict(X), moved, atol=0.5
    )


@pytest.mark.parametrize("hidden", ["auto", 50])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_a_seed_repeats_on_several_threads(hidden, container):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(6000, 40)) * (rng.random((6000, 40)) < np.geomspace(1, 0.01, 40))
    model = MLPClassifierASVRG(hidden, random_state=0, max_iter=4, n_jobs=4)
    first, second = (fit(model, container(rows), rows[:, 0] > 0).coefs_ for _ in range(2))
    assert_array_equal(first[-1], second[-1])
