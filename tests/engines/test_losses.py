"""Every loss and option gives on several workers what it gives in one process."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from loss_reference import model_for, targets
from numpy.testing import assert_allclose
from sklearn.base import clone
from split_problems import lazy

from sklearn_asvrg import LinearRegressorCommDirCV

RNG = np.random.default_rng(0)
X, OFFSET, WEIGHTS = RNG.normal(size=(300, 4)), RNG.normal(size=300), RNG.integers(1, 4, 300)
OPTIONS = {"tol": 1e-10, "penalty_factor": [0, 1, 30, 1]}


def y_of(loss):
    y = targets(loss, X[:, 0] + OFFSET, np.random.default_rng(1))
    if loss == "squared_hinge":
        return y + (X[:, 1] > 1)
    return np.c_[y, X[:, 1]] if loss == "squared_error" else y


@pytest.mark.parametrize("loss", ["squared_hinge", "squared_error", "tweedie"])
def test_on_mpi_with_an_empty_rank(ranks, loss):
    columns, model = (X, y_of(loss), WEIGHTS, OFFSET), model_for(loss, **OPTIONS)
    shards = [[each[rows] for each in columns] for rows in np.split(np.arange(300), [120, 120])]
    spread = clone(model).set_params(engine="mpi")
    for found in ranks(3).run(lambda rank: spread.fit(*shards[rank]).summary(*shards[rank])):
        assert_allclose(found, model.fit(*columns).summary(*columns), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("bounds", [None, (0.01, 0.3)])
def test_a_wide_model_on_mpi_has_each_columns_own_terms(ranks, bounds):
    wide = sp.random_array((300, 40_000), density=3e-4, format="csr", rng=0)
    factors, y = np.random.default_rng(0).uniform(0.2, 5, 40_000), y_of("poisson")
    model = model_for("poisson", penalty_factor=factors, bounds=bounds, tol=1e-9)
    spread, shards = clone(model).set_params(engine="mpi"), [(wide[k::2], y[k::2]) for k in (0, 1)]
    for found in ranks(2).run(lambda rank: spread.fit(*shards[rank]).coef_):
        assert_allclose(found, model.fit(wide, y).coef_, atol=1e-3)


@pytest.mark.parametrize("loss", ["squared_hinge", "squared_error", "tweedie"])
def test_on_dask(client, loss):
    y, model = y_of(loss), model_for(loss, **OPTIONS)
    columns = lazy(X, 80), lazy(y, 70), WEIGHTS, lazy(OFFSET, 110)
    found = clone(model).fit(*columns)
    assert_allclose(found.coef_, model.fit(X, y, WEIGHTS, OFFSET).coef_, atol=1e-4)
    assert_allclose(found.predict(columns[0], OFFSET).compute(), found.predict(X, OFFSET))
    assert found.score(*columns) == pytest.approx(found.score(X, y, WEIGHTS, OFFSET))
    assert_allclose(found.summary(*columns), found.summary(X, y, WEIGHTS, OFFSET))


def test_a_search_on_a_dask_frame_with_exposures(client):
    frame = pd.DataFrame(X, columns=list("abcd")).assign(y=y_of("poisson"), offset=OFFSET)
    rows = dd.from_pandas(frame, 3)
    search = LinearRegressorCommDirCV(loss="poisson", Cs=[1e-4, 1], cv=2)
    search.fit(rows[list("abcd")], rows["y"], offset=rows["offset"])
    expected = model_for("poisson").fit(X, frame["y"], offset=OFFSET).predict(X, OFFSET)
    found = search.predict(rows[list("abcd")], offset=rows["offset"])
    assert_allclose(found.compute(), expected, rtol=1e-3)
    with pytest.raises(ValueError, match="offset must have the same rows"):
        search.predict(rows[list("abcd")], offset=OFFSET)


def test_a_path_on_mpi_and_dask(ranks, client):
    y, model = y_of("poisson"), model_for("poisson", l1_ratio=1, **OPTIONS)
    columns, spread = (X, y, WEIGHTS, OFFSET), clone(model).set_params(engine="mpi")
    shards = [[each[rows] for each in columns] for rows in np.split(np.arange(300), [120, 120])]
    expected = model.path(*columns, Cs=30, eps=0.01).coefs.toarray()
    paths = ranks(3).run(lambda rank: spread.path(*shards[rank], Cs=30, eps=0.01))
    for path in [*paths, model.path(lazy(X, 80), *columns[1:], Cs=30, eps=0.01)]:
        assert_allclose(path.coefs.toarray(), expected, atol=1e-4)


def test_many_labels_on_mpi_and_dask(ranks, client):
    Y = np.c_[X[:, :2] + OFFSET[:, None] > 0, np.zeros(300, bool), np.arange(300) < 120]
    model = model_for("logistic", tol=1e-10, class_weight="balanced")
    spread, parts = clone(model).set_params(engine="mpi"), np.split(np.arange(300), [120, 120])
    shards = [(X[rows], sp.csr_array(Y[rows])) for rows in parts]
    expected = model.fit(X, Y).decision_function(X)
    on_dask = clone(model).fit(lazy(X, 80), lazy(Y, 70))
    for found in [*ranks(3).run(lambda rank: spread.fit(*shards[rank])), on_dask]:
        assert_allclose(found.decision_function(X), expected, atol=1e-3)
    assert_allclose(on_dask.predict(lazy(X, 80)).compute(), expected > 0)
    assert on_dask.score(lazy(X, 80), lazy(Y, 70)) == model.score(X, Y)
