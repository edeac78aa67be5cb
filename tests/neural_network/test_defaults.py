"""With default settings a network does the obvious thing on awkward data."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_diabetes, load_digits, make_friedman1, make_moons
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import train_test_split

from sklearn_asvrg import MLPClassifierASVRG, MLPRegressorASVRG

DIGITS = load_digits(return_X_y=True)


def held_out(model, X, y):
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
    return model.fit(X_train, y_train).score(X_test, y_test)


def classifier(**parameters):
    return MLPClassifierASVRG(**{"random_state": 0} | parameters)


def normal(n_rows, n_columns=4):
    return np.random.default_rng(1).normal(size=(n_rows, n_columns))


@pytest.mark.parametrize("update", ["wild", "atom"])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("n_jobs", [1, 2, 16])
def test_digits(update, container, n_jobs):
    model = classifier(update=update, n_jobs=n_jobs)
    assert held_out(model, container(DIGITS[0]), DIGITS[1]) > 0.955


@pytest.mark.parametrize(
    "parameters",
    [
        {"activation": "identity"},
        {"activation": "logistic"},
        {"activation": "tanh"},
        {"hidden_layer_sizes": (50,) * 6},
        {"variance_reduction": False},
        {"preconditioner": None},
        {"step_size": 50.0},
    ],
    ids=str,
)
def test_digits_with_one_setting_changed(parameters):
    assert held_out(classifier(**parameters), *DIGITS) > 0.94


@pytest.mark.parametrize("activation", ["logistic", "tanh", "relu"])
def test_moons_need_the_hidden_layer(activation):
    assert (
        held_out(classifier(activation=activation), *make_moons(1000, noise=0.1, random_state=0))
        > 0.98
    )


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_table_of_timestamps_tiny_values_flags_and_constants(container, dtype):
    Z = normal(3000)
    flag = Z[:, 2] > 1.7
    X = np.column_stack([1.7e9 + 1e5 * Z[:, 0], 1e-9 * Z[:, 1], 1e6 * flag, np.full(3000, 3e12)])
    y = (Z[:, 0] + Z[:, 1] > 0) ^ flag
    assert held_out(classifier(), container(X.astype(dtype)), y) > 0.97


@pytest.mark.parametrize("outlier", [1e4, 1e9])
def test_an_outlying_row_does_not_flatten_the_columns(outlier):
    X = normal(4000)
    y = X[:, 0] > X[:, 1]
    X[0] = outlier
    assert classifier().fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) > 0.95


def test_a_flag_with_jitter_is_still_a_flag():
    X = normal(2000)
    flag = X[:, 0] > 1
    y = flag | (X[:, 1] > 0)
    X[:, 0] = flag + 1e-9 * X[:, 2]
    assert held_out(classifier(), X, y) > 0.97


def test_skewed_columns_are_resolved_where_the_rows_are():
    Z = normal(4000)
    assert held_out(classifier(), np.exp(2 * Z), Z @ [1, -1, 1, -1] > 0) > 0.94


def test_rare_columns_are_learnt():
    rng = np.random.default_rng(0)
    words = rng.integers(0, 1000, (6000, 3))
    X = sp.csr_array((np.ones(words.size), words.ravel(), 3 * np.arange(6001)), (6000, 10**5))
    assert held_out(classifier(hidden_layer_sizes=20), X, (words % 2).sum(axis=1) > 1) > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_early_stopping_on_rare_positives(seed):
    X = normal(2000)
    model = classifier(early_stopping=True, random_state=seed).fit(X, X[:, 0] > 2)
    assert roc_auc_score(X[:, 0] > 2, model.decision_function(X)) > 0.98


def test_balanced_class_weights_find_a_rare_class_that_overlaps():
    y = np.arange(8000) % 20 == 0
    X = normal(8000, 2) + y[:, None]
    predicted = classifier(class_weight="balanced").fit(X[:4000], y[:4000]).predict(X[4000:])
    assert balanced_accuracy_score(y[4000:], predicted) > 0.68


def test_a_warm_start_learns_new_labels():
    X = normal(2000)
    model = classifier(warm_start=True).fit(X, X[:, 0] > 0)
    assert model.fit(X, X[:, 1] > 0).score(X, X[:, 1] > 0) > 0.97


def test_rows_without_weight_have_no_say():
    X, y = np.tile(normal(2), (500, 1)), np.r_[0, 1, np.tile([1, 0], 499)]
    model = classifier().fit(X, y, sample_weight=np.arange(1000) < 2)
    assert model.predict(X[:2]).tolist() == [0, 1]


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_regression_targets_need_no_scaling(unit):
    X, y = make_friedman1(1500, noise=0.5, random_state=0)
    assert held_out(MLPRegressorASVRG(random_state=0), X, unit * (y + 1000)) > 0.95


def test_the_penalty_of_a_regression_follows_its_noise():
    model, x = MLPRegressorASVRG(random_state=0), np.linspace(-4, 4, 400)
    assert held_out(model, x[:, None], np.sin(x)) > 0.97
    assert held_out(model, *load_diabetes(return_X_y=True)) > 0.2


@pytest.mark.parametrize(("hidden", "activation"), [(100, "relu"), ((30, 30), "tanh")])
def test_given_layers_follow_a_clean_curve_to_its_ends(hidden, activation):
    x = np.random.default_rng(0).uniform(0, 20, 600)
    model = MLPRegressorASVRG(hidden, activation, random_state=0)
    assert held_out(model, x[:, None], np.cos(x)) > 0.98
