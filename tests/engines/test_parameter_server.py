import os
import signal
import threading
import time
from functools import cache, partial

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.datasets import load_digits, make_friedman1
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from split_problems import make_rows

from sklearn_asvrg import (
    LogisticRegressionASVRG,
    MLPClassifierASVRG,
    MLPClassifierCommDir,
    MLPRegressorASVRG,
)

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
THIRDS = np.array_split(np.arange(len(y)), 3)
BY_CLASS = np.array_split(np.argsort(y, kind="stable"), 3)
ON_RANKS = {"engine": "mpi", "update": "atom", "random_state": 0}
# Over seeds the accuracy on the 450 test rows has a spread of about 0.005.
CHANCE = 0.02


def fit_all(job, estimator, shards, slow=None, before_step=lambda: time.sleep(0.002), **options):
    """Return each rank's model or error. Rank `slow` calls `before_step` for each update."""

    def fit(rank):
        from sklearn_asvrg._objectives.network.minibatches import MinibatchObjective

        step = MinibatchObjective.step
        if rank == slow:
            MinibatchObjective.step = lambda *args: (before_step(), step(*args))
        try:
            return estimator.fit(*shards[rank], **{k: v[rank] for k, v in options.items()})
        finally:
            MinibatchObjective.step = step

    return job.attempt(fit)


def common_model(models):
    for model in models:
        if isinstance(model, Exception):
            raise model
        for own, first in zip(model.coefs_, models[0].coefs_, strict=True):
            np.testing.assert_array_equal(own, first)
    return models[0]


@cache
def one_process():
    return MLPClassifierASVRG(early_stopping=False, random_state=0).fit(X, y)


@pytest.mark.parametrize(
    ("parts", "slow"),
    [
        (THIRDS, None),
        (BY_CLASS, None),
        (BY_CLASS, 0),
        (BY_CLASS, 2),
        (np.split(np.argsort(y), [0, 130]), None),
    ],
    ids=["mixed", "sorted", "slow server", "slow worker", "empty server and a small shard"],
)
def test_three_ranks_reach_the_accuracy_of_one_process(ranks, parts, slow):
    shards = [(X[part], y[part]) for part in parts]
    estimator = MLPClassifierASVRG(early_stopping=False, **ON_RANKS)
    model = common_model(fit_all(ranks(3), estimator, shards, slow))
    assert model.score(X_test, y_test) >= one_process().score(X_test, y_test) - CHANCE
    assert model.loss_ <= 1.5 * one_process().loss_
    assert 0 < model.history_["mean_delay"].mean() <= 2


def test_the_others_go_on_while_one_rank_computes(ranks):
    shards = [(X[part], y[part]) for part in THIRDS]
    estimator = MLPClassifierASVRG(8, tol=1e9, n_iter_no_change=1, **ON_RANKS)
    models = fit_all(ranks(3), estimator, shards, 1, lambda: time.sleep(0.05))
    assert common_model(models).history_["max_delay"].max() > 10


@pytest.mark.parametrize("variance_reduction", [True, False])
def test_a_slow_rank_does_not_move_the_fixed_point(ranks, variance_reduction):
    """Each rank's rows have a slope of their own, so any bias toward the fast ones shows."""
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(900, 3))
    targets = np.repeat([0.0, 0.0, 3.0], 300) * rows[:, 0] + rows[:, 1]
    shards = list(zip(np.split(rows, 3), np.split(targets, 3), strict=True))
    estimator = MLPRegressorASVRG((), alpha=0, variance_reduction=variance_reduction, **ON_RANKS)
    estimator.set_params(step_size=0.02, preconditioner=None, tol=1e9, n_iter_no_change=12)
    estimator.set_params(step_decay=0 if variance_reduction else 0.3)
    model = common_model(fit_all(ranks(3), estimator, shards, 2))
    exact = Ridge(alpha=0).fit(rows, targets).coef_
    tolerance = 0.02 if variance_reduction else 0.2
    np.testing.assert_allclose(model.coefs_[0][:, 0], exact, atol=tolerance)


def test_one_rank_is_a_local_fit(ranks):
    estimator = MLPClassifierASVRG(8, n_jobs=1, **ON_RANKS)
    [model] = fit_all(ranks(1), estimator, [(X, y)])
    np.testing.assert_allclose(
        model.loss_curve_, clone(estimator).set_params(engine="auto").fit(X, y).loss_curve_, 0.05
    )


def test_the_regressor_on_rows_sorted_by_their_target(ranks):
    rows, targets = make_friedman1(1500, random_state=0)
    rows, targets = rows[np.argsort(targets)], 1e4 + np.sort(targets)
    shards = list(zip(np.split(rows, 3), np.split(targets, 3), strict=True))
    model = common_model(fit_all(ranks(3), MLPRegressorASVRG(**ON_RANKS), shards))
    assert model.score(rows, targets) > 0.95


def test_sparse_rows_with_string_labels_and_weights(ranks):
    rows, labels = make_rows(3, sparse=True)
    labels, weights = np.array(["a", "bb", "ccc"])[labels], 1.0 + np.arange(600) % 3
    shards = [(rows[part], labels[part], weights[part]) for part in np.split(np.argsort(labels), 3)]
    estimator = MLPClassifierASVRG(16, class_weight="balanced", **ON_RANKS)
    model = common_model(fit_all(ranks(3), estimator, shards))
    local = clone(estimator).set_params(engine="auto").fit(rows, labels, weights)
    assert model.loss_ <= 1.2 * local.loss_
    assert model.score(rows, labels) >= local.score(rows, labels) - CHANCE


def test_the_validation_rows_of_all_ranks_count(ranks):
    shards = [(X[part], y[part]) for part in BY_CLASS]
    parts = np.split(np.argsort(y_test), [0, 100])
    given = {"X_val": [sp.csr_array(X_test[part]) for part in parts]}
    given["y_val"] = [y_test[part] for part in parts]
    estimator = MLPClassifierASVRG(32, early_stopping=True, **ON_RANKS)
    model = common_model(fit_all(ranks(3), estimator, shards, **given))
    assert model.best_validation_score_ == pytest.approx(model.score(X_test, y_test))
    loss = log_loss(y_test, model.predict_proba(X_test))
    assert model.history_["validation_loss"].min() == pytest.approx(loss, rel=1e-3)
    assert common_model(fit_all(ranks(3), estimator, shards)).best_validation_score_ > 0.9


def test_partial_fit_and_a_warm_start_continue(ranks):
    shards = [(X[part], y[part]) for part in THIRDS]

    def job(rank):
        model = MLPClassifierASVRG(32, warm_start=True, **ON_RANKS).set_params(random_state=rank)
        for _ in range(2):
            model.partial_fit(*shards[rank], classes=range(10))
        # Early stopping may keep the start, which has seen the rows that it would hold out.
        return model.set_params(early_stopping=False).fit(*shards[rank])

    model = common_model(ranks(3).attempt(job))
    assert len(model.loss_curve_) == 2 + model.n_iter_
    assert model.score(X_test, y_test) > 0.94


@pytest.mark.parametrize("rank", [0, 1])
def test_a_failure_within_an_epoch_raises_on_all(ranks, rank):
    for error in fit_all(
        ranks(3), MLPClassifierASVRG(**ON_RANKS), [(X, y)] * 3, rank, lambda: 1 / 0
    ):
        assert f"On rank {rank}: ZeroDivisionError" in str(error)


@pytest.mark.parametrize(
    ("parameters", "shard", "options", "message"),
    [
        ({"update": "wild"}, (X, y), {}, 'needs update="atom"'),
        ({}, (X + np.inf, y), {}, "On rank 1: Input X contains infinity"),
        ({}, (X[:, 1:], y), {}, "63 features on rank 1"),
        ({}, (X, np.eye(10)[y]), {}, "y has other columns on rank 1"),
        ({"early_stopping": True}, (X, y), {"X_val": [X, None], "y_val": [y, None]}, "all must"),
    ],
)
def test_refusals_reach_every_rank(ranks, parameters, shard, options, message):
    estimator = MLPClassifierASVRG(**ON_RANKS | parameters)
    for error in fit_all(ranks(2), estimator, [(X, y), shard], **options):
        assert isinstance(error, ValueError)
        assert message in str(error)


@pytest.mark.parametrize("sparse", [False, True])
def test_logistic_regression_reaches_the_optimum(ranks, sparse):
    rows, labels = make_rows(3, sparse=sparse)
    shards = [(rows[part], labels[part]) for part in np.split(np.argsort(labels), [0, 250])]
    estimator = LogisticRegressionASVRG(C=0.1, tol=1e-6, **ON_RANKS)
    first, *others = fit_all(ranks(3), estimator, shards)
    exact = LogisticRegression(C=0.1, solver="newton-cg", tol=1e-10).fit(rows, labels)
    np.testing.assert_allclose(first.predict_proba(rows), exact.predict_proba(rows), atol=5e-3)
    for model in others:
        np.testing.assert_array_equal(model.coef_, first.coef_)


@pytest.mark.parametrize("kind", [MLPClassifierASVRG, MLPClassifierCommDir])
@pytest.mark.parametrize("victim", [0, 1])
def test_ctrl_c_on_one_rank_ends_the_fit_on_all(ranks, kind, victim):
    """Rank 2 is late, so that the first signal finds the victim waiting within an exchange."""
    update = {"update": "atom"} if kind is MLPClassifierASVRG else {}
    estimator = kind(300, engine="mpi", tol=0, max_iter=10**6, n_iter_no_change=np.inf, **update)

    def job(seconds, rank):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if rank == victim:
            threading.Timer(seconds, os.kill, [os.getpid(), signal.SIGINT]).start()
        time.sleep(0.3 * (rank == 2))
        try:
            estimator.fit(X, y)
        except (KeyboardInterrupt, RuntimeError) as error:
            return repr(error), hasattr(estimator, "coefs_")

    ranks(3).run(lambda rank: MLPClassifierCommDir(2, engine="mpi", tol=1e9).fit(X, y))
    for seconds in (0.15, 0.45):
        for message, fitted in ranks(3).run(partial(job, seconds)):
            assert "KeyboardInterrupt" in message
            assert not fitted
