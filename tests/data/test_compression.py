"""A dense X that is mostly zeros is fitted through a CSR copy."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from logistic_reference import clicks
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from strategies import float_types, generators, thread_counts

from sklearn_asvrg import LogisticRegressionCommDir, LogisticRegressionCommDirCV
from sklearn_asvrg._data import compression
from sklearn_asvrg._data.compression import compressed
from sklearn_asvrg._solvers.linear.route import most_nonzeros_to_compress

SPARSE, y = clicks(3000, 200, per_row=8)
X = SPARSE.toarray()


@given(
    st.sampled_from([(1, 600_000), (513, 1025), (5001, 110)]), st.sampled_from("CF"), float_types,
    thread_counts, generators,
)  # fmt: skip
def test_the_copy_is_scipys(shape, order, dtype, n_threads, rng):
    expected = sp.random_array(shape, density=0.02, dtype=dtype, format="csr", random_state=rng)
    copy = compressed(expected.toarray(order), 2 * expected.nnz, n_threads)
    for name in "indptr", "indices", "data":
        assert_array_equal(getattr(copy, name), getattr(expected, name))
    assert copy.dtype == dtype


def test_no_copy_is_made_that_is_large_or_slower(monkeypatch):
    def copy(X, n_outputs=1):
        return compressed(X, most_nonzeros_to_compress(X, n_outputs), 1)

    assert copy(X) is not None
    assert copy(X, 200) is None
    assert copy(X * 0) is None
    assert copy(X + (np.arange(len(X)) % 7 == 0)[:, np.newaxis]) is None
    monkeypatch.setattr(compression, "memory_limit", lambda: 10 * SPARSE.data.nbytes)
    assert copy(X) is None


def test_the_fit_is_that_of_the_sparse_matrix():
    model = LogisticRegressionCommDir().fit(X, y)
    assert_array_equal(model.coef_, LogisticRegressionCommDir().fit(SPARSE, y).coef_)
    exact = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert_allclose(model.coef_, exact.coef_, atol=1e-4)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_scorer_still_gets_dense_rows(n_jobs):
    def scoring(model, rows, labels):
        assert isinstance(rows, np.ndarray)
        return model.score(rows, labels)

    options = {"Cs": 3, "cv": 2, "n_jobs": n_jobs}
    search = LogisticRegressionCommDirCV(**options, scoring=scoring).fit(X, y)
    expected = LogisticRegressionCommDirCV(**options, scoring="accuracy").fit(SPARSE, y)
    assert_array_equal(search.scores_, expected.scores_)
