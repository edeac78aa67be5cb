import numpy as np
import pytest
import scipy.sparse as sp
from network_reference import lbfgs_objective
from sklearn.base import clone
from sklearn.metrics import log_loss
from split_problems import CASES, AtIteration, kill_a_host, lazy, make_rows

from sklearn_asvrg import MLPClassifierCommDir

NAMES = ["unscaled, weighted", "sparse, an empty shard", "strings, an empty shard"]
X, y = make_rows(3)


def network(**parameters):
    parameters = {"early_stopping": False} | parameters
    return MLPClassifierCommDir((12,), "tanh", alpha=3.0, random_state=0, **parameters)


def assert_as_good_as_one_process(model, rows, labels, weights=None):
    objective = lbfgs_objective(model, rows, labels, weights)
    assert model.loss_ == pytest.approx(objective, rel=1e-5)
    assert (np.diff(model.loss_curve_) <= 0).all()
    local = clone(model).set_params(engine="auto").set_callbacks().fit(rows, labels, weights)
    assert objective < 1.07 * local.loss_  # Seeds end in minima that are 7% apart.


@pytest.mark.parametrize("directions", ["auto", "gauss-newton"])
@pytest.mark.parametrize("name", NAMES)
def test_every_rank_gets_the_network_of_all_rows(ranks, name, directions):
    case, model = CASES[name], network(engine="mpi", directions=directions)
    shards = [case.rows(part) for part in case.parts(3)]
    first, *others = ranks(3).run(lambda rank: model.fit(*shards[rank]))
    assert_as_good_as_one_process(first, case.X, case.y, case.weights)
    for other in others:
        np.testing.assert_array_equal(other.coefs_[0], first.coefs_[0])


def test_ranks_stop_early_on_all_their_validation_rows(ranks):
    model, watched = network(engine="mpi", early_stopping=True), [slice(400, 600), slice(0)]

    def fit(rank):
        own, held = slice(200 * rank, 200 * rank + 200), watched[rank]
        return model.fit(X[own], y[own], X_val=X[held], y_val=y[held])

    for fitted in ranks(2).run(fit):
        loss = log_loss(y[400:], fitted.predict_proba(X[400:]))
        assert loss == pytest.approx(fitted.history_["validation_loss"].min())


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_dask_workers_fit_the_network_of_all_rows(client, container):
    model = network(tol=1e-2).fit(lazy(container(X), 200), lazy(y, 250))
    assert_as_good_as_one_process(model, X, y)
    np.testing.assert_array_equal(model.predict(lazy(X, 200)).compute(), model.predict(X))


def test_a_fit_that_loses_a_dask_worker_goes_on(client):
    model = network(early_stopping=True, tol=1e-2, n_iter_no_change=4)
    model.set_callbacks(AtIteration(2, lambda: kill_a_host(client)))
    before = set(client.nthreads())
    model.fit(lazy(X, 200), lazy(y, 250))
    assert before - set(client.nthreads())
    assert (np.diff(model.loss_curve_) < 0).all()
    assert model.loss_ < 1.1 * network().fit(X, y).loss_
