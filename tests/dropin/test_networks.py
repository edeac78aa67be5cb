"""A drop-in network's parameter does what scikit-learn says of it, or the parent's `fit` runs."""

import itertools
import logging
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss, mean_squared_error

from sklearn_asvrg._solvers.svrg.solver import ASVRG
from sklearn_asvrg.dropin import MLPClassifier, MLPRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 5))
VALUES = X[:, 0] + np.sin(2 * X[:, 1]) + 0.3 * RNG.normal(size=300)
LABELS = VALUES > 0


def classifier(**parameters):
    return MLPClassifier(**{"hidden_layer_sizes": 8, "random_state": 0} | parameters)


def regressor(**parameters):
    return MLPRegressor(**{"hidden_layer_sizes": 8, "random_state": 0} | parameters)


def stock(model):
    return model._parent(**model.get_params())


def is_ours(model):
    return hasattr(model, "history_")


def assert_same_weights(model, reference):
    assert not is_ours(model)
    for coef, expected in zip(model.coefs_, reference.coefs_, strict=True):
        assert_array_equal(coef, expected)


STEERING = [
    {"solver": "sgd"},
    {"learning_rate_init": 1e-10},
    {"beta_1": 0.5},
    {"beta_2": 0.9},
    {"epsilon": 1.0},
    {"shuffle": False},
]


@pytest.mark.parametrize("setting", [*STEERING, {"tol": 0.01}, {"n_iter_no_change": 2}], ids=str)
def test_the_parent_fits_where_a_script_steers_its_solver(setting, caplog):
    model = classifier(max_iter=8, **setting)
    with caplog.at_level(logging.INFO, "sklearn_asvrg"):
        assert_same_weights(model.fit(X, LABELS), stock(model).fit(X, LABELS))
    [(name, value)] = setting.items()
    assert caplog.messages == [f"MLPClassifier runs scikit-learn's own fit, as {name} is {value!r}"]


@pytest.mark.parametrize("setting", STEERING, ids=str)
def test_the_parent_streams_where_a_script_steers_its_solver(setting):
    model = regressor(**setting)
    reference = stock(model)
    for each in model, reference, model, reference:
        each.partial_fit(X, VALUES)
    assert_same_weights(model, reference)


@pytest.mark.parametrize(
    ("solver", "unused"),
    [
        ("adam", {"learning_rate": "adaptive", "power_t": 1, "momentum": 0, "max_fun": 1}),
        ("adam", {"nesterovs_momentum": False, "validation_fraction": 0.5}),
        ("lbfgs", {"learning_rate_init": 1, "shuffle": False, "beta_1": 0, "batch_size": 3}),
        ("lbfgs", {"early_stopping": True, "n_iter_no_change": 1}),
    ],
)
def test_what_the_solver_does_not_use_changes_nothing(solver, unused):
    plain, model = (regressor(solver=solver, **each).fit(X, VALUES) for each in ({}, unused))
    assert is_ours(model)
    assert_array_equal(model.predict(X), plain.predict(X))


def test_a_minibatch_has_the_given_size():
    with mock.patch.object(ASVRG, "epochs", autospec=True, side_effect=ASVRG.epochs) as epochs:
        assert is_ours(classifier(batch_size=7).fit(X, LABELS))
    assert {call.args[0].schedule.batch_size for call in epochs.call_args_list} == {7}


def test_a_network_with_a_strong_penalty_reaches_the_parents_objective():
    rows, digits = load_digits(return_X_y=True)
    rows, digits, model = rows[:400] / 16, digits[:400], classifier(alpha=3, max_iter=500)

    def objective(fitted):
        squares = sum(np.sum(coef**2) for coef in fitted.fit(rows, digits).coefs_)
        return log_loss(digits, fitted.predict_proba(rows)) + 3 * squares / 400

    assert objective(model) < 1.03 * objective(stock(model))
    assert is_ours(model) and model.loss_ == pytest.approx(objective(model), rel=1e-4)


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
@pytest.mark.parametrize("n_outputs", [1, 3])
def test_the_loss_is_the_one_that_the_parent_reports(solver, n_outputs):
    targets = 50 * np.c_[VALUES, X[:, 2:4]][:, :n_outputs].squeeze()
    # The curve is the folds' mean, and networks of a few units end far from each other.
    model = regressor(hidden_layer_sizes=50, solver=solver, alpha=10).fit(X, targets)
    squares = sum(np.sum(coef**2) for coef in model.coefs_)
    penalty = 10 * squares / (200 if solver == "adam" else len(X))
    expected = (mean_squared_error(targets, model.predict(X)) + penalty) / 2
    assert is_ours(model) and model.loss_ == pytest.approx(expected, rel=1e-4)
    assert model.loss_curve_[-1] == pytest.approx(expected, rel=0.2)


@pytest.mark.parametrize("setting", [{}, {"early_stopping": True}, {"solver": "lbfgs"}], ids=str)
def test_rows_are_counted_as_the_parent_counts_them(setting):
    model = classifier(max_iter=3, warm_start=True, **setting)
    reference = stock(model).fit(X[:295], LABELS[:295])
    assert is_ours(model.fit(X[:295], LABELS[:295]))
    assert (model.n_iter_, model.t_) == (reference.n_iter_, reference.t_)


@pytest.mark.parametrize(("tol", "patience"), [(1e-4, 10), (1e-4, 2), (0.5, 4)])
def test_early_stopping_follows_the_validation_score(tol, patience):
    model = regressor(early_stopping=True, tol=tol, n_iter_no_change=patience).fit(X, VALUES)
    scores = np.array(model.validation_scores_)
    gained = np.r_[True, scores[1:] >= np.maximum.accumulate(scores)[:-1] + tol]
    assert is_ours(model) and model.n_iter_ == np.flatnonzero(gained)[-1] + patience + 2
    assert model.best_validation_score_ == pytest.approx(scores.max())


def test_a_full_batch_fit_heeds_its_limits():
    def iterations(**setting):
        return regressor(solver="lbfgs", **setting).fit(X, VALUES).n_iter_

    assert iterations(tol=0.1) < iterations() < iterations(tol=1e-7)
    assert iterations(max_iter=4) == iterations(max_fun=4) == 4


def test_a_truth_table_is_learnt_although_nothing_generalises(caplog):
    bits = np.array(list(itertools.product([0.0, 1], repeat=5)))
    model, parity = classifier(hidden_layer_sizes=100, max_iter=1500), bits.sum(axis=1) % 2
    with caplog.at_level(logging.INFO, "sklearn_asvrg"):
        assert model.fit(bits, parity).score(bits, parity) == 1
    assert "nothing generalises" in caplog.text


def test_a_constant_target_leaves_nothing_to_train_on_for():
    assert regressor().fit(X, np.full(len(X), 3.0)).predict(X) == pytest.approx(3)


def test_targets_of_unlike_scales_are_the_parents():
    model, targets = regressor(max_iter=5), np.c_[30 * VALUES, X[:, 2]]
    assert_same_weights(model.fit(X, targets), stock(model).fit(X, targets))


def test_a_small_target_in_a_stream_is_not_drowned():
    model = regressor(hidden_layer_sizes=50)
    for _ in range(10):
        model.partial_fit(X, np.c_[100 * VALUES, X[:, 2]])
    assert is_ours(model) and mean_squared_error(X[:, 2], model.predict(X)[:, 1]) < 0.3


def test_a_loop_of_warm_fits_never_stalls():
    model, before = classifier(max_iter=1, warm_start=True), None
    for _ in range(25):
        now = model.fit(X, LABELS).predict_proba(X)
        assert not np.array_equal(now, before)
        before = now
    assert model.t_ == 25 * len(X) and len(model.loss_curve_) == 25


def test_the_parent_goes_on_with_its_own_network():
    model = regressor(solver="sgd", max_iter=3)
    reference = stock(model)
    for each in model, reference:
        each.fit(X, VALUES).set_params(solver="adam").partial_fit(X, VALUES)
        each.set_params(warm_start=True).fit(X, VALUES)
    assert_same_weights(model, reference)
    model.set_params(warm_start=False).fit(X, VALUES)
    assert is_ours(model) and not hasattr(model, "_optimizer")
    assert_array_equal(model.predict(X), clone(model).fit(X, VALUES).predict(X))


def test_the_parent_fine_tunes_our_network():
    model = regressor().fit(X, VALUES)
    before = model.predict(X)
    model.set_params(learning_rate_init=1e-10).partial_fit(X, -VALUES)
    assert not is_ours(model) and model.predict(X) == pytest.approx(before, abs=1e-6)


@pytest.mark.parametrize("solvers", [("adam", "lbfgs"), ("lbfgs", "adam")])
def test_a_warm_start_may_change_the_solver(solvers):
    model = regressor(warm_start=True, max_iter=2)
    first, second = (model.set_params(solver=each).fit(X, VALUES).loss_ for each in solvers)
    assert is_ours(model) and second < first


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_subclass_keeps_its_hooks(method):
    class Dead(MLPRegressor):
        def _init_coef(self, fan_in, fan_out, dtype):
            return np.zeros((fan_in, fan_out), dtype), np.zeros(fan_out, dtype)

    class Helped(MLPRegressor):
        def _helper(self):
            return None

    assert not getattr(Dead(max_iter=2), method)(X, VALUES).coefs_[0].any()
    assert is_ours(getattr(Helped(max_iter=2, random_state=0), method)(X, VALUES))


@pytest.mark.parametrize("early_stopping", [False, True])
@pytest.mark.parametrize("n_epochs", [0, 2])
def test_ctrl_c_keeps_the_network(early_stopping, n_epochs):
    def interrupted(solver, start, epochs=ASVRG.epochs):
        yield from itertools.islice(epochs(solver, start), n_epochs)
        raise KeyboardInterrupt

    model = regressor(early_stopping=early_stopping)
    with mock.patch.object(ASVRG, "epochs", interrupted), pytest.warns(match="interrupted by user"):
        model.fit(X, VALUES)
    assert model.n_iter_ == n_epochs
    assert model.score(X, VALUES) > (0.6 if n_epochs else -1)


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_warnings_and_progress_name_the_users_class_and_line(solver, capsys):
    class Mine(MLPClassifier):
        pass

    with pytest.warns(ConvergenceWarning, match=r"iterations \(1\).*Mine's max_iter") as caught:
        Mine(solver=solver, max_iter=1, verbose=True, random_state=0).fit(X, LABELS)
    assert [each.filename for each in caught] == [__file__]
    assert capsys.readouterr().out.startswith("[Mine] 1:")
