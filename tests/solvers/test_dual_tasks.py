"""How many tasks the dual stage makes, and how large a batch it gives them."""

import numpy as np
import pytest
import scipy.sparse as sp
from logistic_reference import clicks

from sklearn_asvrg import LinearSVCCommDir, LogisticRegressionCommDir
from sklearn_asvrg._objectives.dual import ColumnSizes
from sklearn_asvrg._solvers.linear import route
from sklearn_asvrg._solvers.linear.dual.tasks import divide


def division(batch_rows, work_per_row, can_be_dealt=False):
    sizes = ColumnSizes(*np.zeros((3, 0)), 1, 1, 1, True, work_per_row, 10**6, can_be_dealt)
    return divide(sizes, 64, lambda _: batch_rows)


def most_tasks(*arguments):
    return division(*arguments).n_tasks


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
    assert most_tasks(4, 10) == 1
    assert 1 < most_tasks(300, 15) < most_tasks(300, 150) < most_tasks(3000, 150) < 64
    assert most_tasks(3, 1e6) == 3


def test_tasks_deal_where_they_are_many_and_the_rows_short():
    assert division(1500, 15, True).deals
    assert most_tasks(1500, 15, True) > 2 * most_tasks(1500, 15, False)
    assert not division(200, 15, True).deals
    assert not division(200, 1500, True).deals


@pytest.mark.parametrize("n_jobs", [3, 64])
def test_spare_threads_change_neither_the_route_nor_much_the_epochs(n_jobs, chosen):
    X, y = clicks(40_000, 20_000)
    one, many, again = (LogisticRegressionCommDir(n_jobs=n).fit(X, y) for n in (1, n_jobs, n_jobs))
    assert set(many.history_["stage"]) == {"dual"}
    assert chosen[1].n_tasks < 16
    assert many.n_iter_ <= 1.2 * one.n_iter_
    np.testing.assert_array_equal(many.coef_, again.coef_)


@pytest.mark.parametrize(
    ("estimator", "C"), [(LogisticRegressionCommDir, 0.25), (LinearSVCCommDir, 0.03)]
)
def test_columns_that_vary_together_get_a_smaller_batch(estimator, C, chosen):
    """Copies of a column add no more to the mean row than other columns of its frequency do."""
    (X, y), rng = clicks(30_000, 20_000, per_row=4), np.random.default_rng(0)
    shuffled = [X[rng.permutation(len(y))] for _ in range(7)]
    for others in shuffled, [X] * 7:
        wide = sp.hstack([X, *others], "csr")
        one, many = (estimator(C=C, n_jobs=n).fit(wide, y) for n in (1, 16))
        assert set(many.history_["stage"]) == {"dual"}
        assert many.n_iter_ <= 1.2 * one.n_iter_
        assert many.history_["objective"][-1] == pytest.approx(one.history_["objective"][-1])
    alone, apart, _, together = (caps.batch * caps.n_tasks for caps in chosen)
    assert apart > 2 * max(alone, together)
    assert chosen[1].deals
