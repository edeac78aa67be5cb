"""How many tasks the dual stage makes."""

import numpy as np
import pytest
from logistic_reference import clicks

from sklearn_asvrg import LogisticRegressionCommDir
from sklearn_asvrg._solvers.linear import route
from sklearn_asvrg._solvers.linear.dual.capping import tasks_pay


def most_tasks(batch_rows, work_per_row):
    return max(n for n in range(1, 65) if n == 1 or tasks_pay(n, batch_rows, work_per_row))


def test_longer_rows_and_larger_batches_get_more_tasks():
    assert most_tasks(4, 10) == 1
    assert 1 < most_tasks(300, 15) < most_tasks(300, 150) < most_tasks(3000, 150) < 64
    assert most_tasks(3, 1e6) == 3


@pytest.mark.parametrize("n_jobs", [3, 64])
def test_spare_threads_change_neither_the_route_nor_much_the_epochs(n_jobs, monkeypatch):
    (X, y), chosen, choose = clicks(40_000, 20_000), [], route.choose_caps

    def recorded(*arguments):
        chosen.append(choose(*arguments))
        return chosen[-1]

    monkeypatch.setattr(route, "choose_caps", recorded)
    one, many, again = (LogisticRegressionCommDir(n_jobs=n).fit(X, y) for n in (1, n_jobs, n_jobs))
    assert set(many.history_["stage"]) == {"dual"}
    assert chosen[1].n_tasks < 8
    assert many.n_iter_ <= 1.2 * one.n_iter_
    np.testing.assert_array_equal(many.coef_, again.coef_)
