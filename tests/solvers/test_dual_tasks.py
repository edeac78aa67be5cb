"""How the dual stage divides an epoch among threads, and what that does to a fit."""

import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from logistic_reference import clicks
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from sklearn_asvrg import LinearRegressorCommDir, LinearSVCCommDir, LogisticRegressionCommDir
from sklearn_asvrg._objectives.dual import ColumnSizes, Division, Dual
from sklearn_asvrg._solvers.linear import route
from sklearn_asvrg._solvers.linear.dual import capping
from sklearn_asvrg._solvers.linear.dual.tasks import divide

N_ROWS = 10**6


def division(batch_rows, work_per_row, width, n_outputs=1, n_threads=64):
    shape = work_per_row, N_ROWS, width, n_outputs
    sizes = ColumnSizes(*np.zeros((3, 0)), 1, 1, 1, 1, True, *shape)
    return divide(sizes, 1, n_threads, lambda _: batch_rows)


@pytest.fixture
def chosen(monkeypatch):
    """The caps of each fit."""
    choices, choose = [], route.choose_caps

    def recorded(*arguments):
        choices.append(choose(*arguments))
        return choices[-1]

    monkeypatch.setattr(route, "choose_caps", recorded)
    return choices


def test_longer_rows_and_larger_batches_get_more_tasks():
    def n_tasks(batch_rows, work_per_row):
        return division(batch_rows, work_per_row, 10**10).n_tasks

    assert n_tasks(4, 10) == 1
    assert 1 < n_tasks(300, 15) < n_tasks(300, 150) <= n_tasks(3000, 150) < 64
    assert n_tasks(3, 1e6) == 3


def test_copies_need_one_output_and_many_values_for_each_column():
    tall, square, wide = (division(300, 30, N_ROWS * ratio).n_copies for ratio in (0.01, 2, 30))
    assert tall > square > wide == 1
    assert division(300, 30, 1000, n_outputs=3).n_copies == 1
    assert all(division(300, 30, 1000, n_threads=n).n_threads <= n for n in range(1, 65))


def test_copies_take_only_a_part_of_the_memory(monkeypatch):
    plenty = division(300, 30, 1000).n_copies
    monkeypatch.setattr("sklearn_asvrg._runtime.memory.memory_limit", lambda: 12 * 8 * 1000)
    monkeypatch.setattr("sklearn_asvrg._runtime.memory.NEGLIGIBLE_BYTES", 0)
    assert plenty > division(300, 30, 1000).n_copies == 3


def test_a_stiff_fit_keeps_one_copy(chosen):
    X, y = clicks(150_000, 20_000)
    uneven = np.random.default_rng(0).lognormal(0, 3, len(y))
    for C, weights in (1, None), (1e4, None), (1, uneven):
        with pytest.warns(ConvergenceWarning):
            LogisticRegressionCommDir(C=C, n_jobs=8, max_iter=1).fit(X, y, weights)
    assert [caps.division.n_copies > 1 for caps in chosen] == [True, False, False]


@pytest.mark.parametrize("n_jobs", [3, 64])
def test_spare_threads_change_neither_the_route_nor_much_the_epochs(n_jobs, chosen):
    X, y = clicks(40_000, 20_000)
    one, many, again = (LogisticRegressionCommDir(n_jobs=n).fit(X, y) for n in (1, n_jobs, n_jobs))
    assert set(many.history_["stage"]) == {"dual"}
    assert chosen[1].division.n_threads < 16
    assert many.n_iter_ <= 1.2 * one.n_iter_
    np.testing.assert_array_equal(many.coef_, again.coef_)


@pytest.mark.parametrize("n_copies", [2, 8])
@pytest.mark.parametrize(
    "model",
    [LogisticRegressionCommDir(), LinearSVCCommDir(C=0.1), LinearRegressorCommDir(C=0.1)],
    ids=repr,
)
def test_copies_reach_the_optimum_where_rows_and_columns_repeat(model, n_copies, monkeypatch):
    """Each copy corrects all of a repeated row's error, so their plain sum would diverge."""
    X, y = clicks(2500, 5000, per_row=6)
    X, y = sp.bmat([[X] * 3] * 8, "csr"), np.tile(y, 8)
    one = clone(model).set_params(n_jobs=1).fit(X, y)
    monkeypatch.setattr(capping, "divide", lambda *_: Division(n_copies, 2))
    many = clone(model).fit(X, y)
    assert set(many.history_["stage"]) == {"dual"}
    assert np.max(many.n_iter_) <= (1 + n_copies / 4) * np.max(one.n_iter_)
    assert many.history_["objective"][-1] == pytest.approx(one.history_["objective"][-1])
    many.set_params(C=1.1 * model.C, warm_start=True).fit(X, y)
    one.set_params(C=1.1 * model.C).fit(X, y)
    assert many.history_["objective"][-1] == pytest.approx(one.history_["objective"][-1])


FIT_WITH_COPIES = """
import hashlib
from logistic_reference import clicks
from sklearn_asvrg import LogisticRegressionCommDir
from sklearn_asvrg._objectives.dual import Division
from sklearn_asvrg._solvers.linear.dual import capping

capping.divide = lambda *_: Division(3, 2)
model = LogisticRegressionCommDir(n_jobs=1).fit(*clicks(5000, 5000))
assert set(model.history_["stage"]) == {"dual"}
print(hashlib.sha256(model.coef_).hexdigest())
"""


def test_copies_give_one_result_however_few_threads_are_granted():
    def digest(limit):
        environment = os.environ | {
            "OMP_THREAD_LIMIT": limit,
            "PYTHONPATH": os.pathsep.join(sys.path),
        }
        command = [sys.executable, "-c", FIT_WITH_COPIES]
        return subprocess.run(command, env=environment, check=True, capture_output=True).stdout

    assert digest("3") == digest("6")


def test_epochs_that_diverge_begin_again_once_with_a_smaller_batch():
    """Many of these rows have next to no norm, and the noise keeps them all inside the margin."""
    rng, n_rows, n_columns = np.random.default_rng(0), 20_000, 20_000
    columns = (n_columns * rng.random(3 * n_rows) ** 3).astype(int)
    values = 0.2 * rng.lognormal(size=3 * n_rows)
    X = sp.csr_array((values, columns, 3 * np.arange(n_rows + 1)), (n_rows, n_columns))
    signs = np.sign(X @ rng.normal(size=n_columns) + rng.logistic(size=n_rows) - 1)
    model = LinearSVCCommDir(n_jobs=1).fit(X, signs)
    assert set(model.history_["stage"]) == {"dual"} and model.n_iter_ < 30
    [weights] = model.coef_
    shortfalls = np.maximum(1 - signs * model.decision_function(X), 0)
    gradient = weights - 2 * X.T @ (signs * shortfalls)
    assert gradient @ gradient / 2 < 1e-5 * (shortfalls @ shortfalls + weights @ weights / 2)


def understate_curvature(monkeypatch, factor):
    """As a sample does that misses the stiff rows, so that Newton's moves overshoot."""
    responses = Dual.responses
    monkeypatch.setattr(Dual, "responses", lambda *args: responses(*args) / factor)


def test_newtons_moves_are_shortened_once_they_overshoot(monkeypatch):
    X, y = clicks(20_000, 5000)
    usual = LinearRegressorCommDir(n_jobs=1).fit(X, 1.0 * y)
    understate_curvature(monkeypatch, 100)
    model = clone(usual).fit(X, 1.0 * y)
    assert set(model.history_["stage"]) == {"dual"} and model.n_iter_ < 2 * usual.n_iter_


def test_a_fit_that_ends_on_a_diverged_epoch_is_no_worse_than_a_constant(monkeypatch):
    X, y = clicks(20_000, 5000)
    understate_curvature(monkeypatch, 1e4)
    stages = LinearRegressorCommDir(n_jobs=1).fit(X, 1.0 * y).history_["stage"]
    assert stages[-1] == "commdir"
    with pytest.warns(ConvergenceWarning):
        model = LinearRegressorCommDir(n_jobs=1, max_iter=sum(stages == "dual")).fit(X, 1.0 * y)
    assert model.score(X, y) > -1e-9


def test_rare_raw_columns_cost_few_more_epochs():
    """A sample that is sized for the frequent columns would have a handful of their rows."""
    ratios = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        X = sp.random_array((1500, 3000), density=20 / 3000, format="csr", rng=rng).sign() / 4.5
        amounts = rng.normal(size=(1500, 3))
        y = (X @ rng.normal(size=(3000, 3)) + amounts).argmax(axis=1)
        with_raw = sp.hstack([X, 100 * amounts * (rng.random((1500, 3)) < 0.02)], "csr")
        model = LogisticRegressionCommDir(C=0.1, n_jobs=1)
        ratios.append(model.fit(with_raw, y).n_iter_ / model.fit(X, y).n_iter_)
    assert max(ratios) < 2
