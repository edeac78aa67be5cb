"""The dense and sparse passes over X against NumPy, in one kernel call and in many."""

from itertools import pairwise
from unittest.mock import patch

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from strategies import assert_sum_close, generators, matrices, sizes, some_weights, thread_counts

from sklearn_asvrg._data.dense import DenseMatrix
from sklearn_asvrg._data.sparse import SparseMatrix
from sklearn_asvrg._runtime import work

calls = st.sampled_from([2**30, 12800]).map(lambda n: patch.object(work, "WORK_PER_CALL", n))


@st.composite
def in_blocks(draw):
    X, values = draw(matrices())
    cuts = sorted(draw(st.sets(st.integers(0, len(values)), max_size=2)) - {0, len(values)})
    bounds = pairwise([0, *cuts, len(values)])
    return [X[first:last] for first, last in bounds] if cuts else [X], values


cases = given(in_blocks(), sizes(20), thread_counts, st.booleans(), calls, generators)


def as_matrix(blocks, *arguments):
    return (SparseMatrix if sp.issparse(blocks[0]) else DenseMatrix)(blocks, *arguments)


def with_ones(values):
    return np.column_stack([values, np.ones(len(values))])


def prepare(case, n_threads, drop_unused):
    """Return the matrix, the values of the columns that it keeps, and where it stores one."""
    blocks, values = case
    matrix, sparse = as_matrix(blocks, n_threads), sp.issparse(blocks[0])
    if sparse and drop_unused and values.any():
        matrix.keep_columns(kept := np.flatnonzero(values.any(axis=0)))
        values = values[:, kept]
    return matrix, values, (values != 0) | (not sparse)


@cases
def test_products(case, n_outputs, n_threads, drop_unused, calls, rng):
    with calls:
        matrix, values, _ = prepare(case, n_threads, drop_unused)
        A = with_ones(values)
        for _ in range(2):  # The second round finds what the first left in the buffers.
            weights = rng.normal(size=(A.shape[1], n_outputs))
            matrix.product(weights, margins := np.full((n_outputs, len(A)), np.nan))
            assert_sum_close(margins.T, A @ weights, abs(A) @ abs(weights))
            factors = rng.normal(size=margins.shape) * some_weights(rng, margins.shape)
            matrix.transposed_product(factors, sums := np.full_like(weights, np.nan))
            assert_sum_close(sums.T, factors @ A, abs(factors) @ abs(A))


@cases
def test_moments(case, n_outputs, n_threads, drop_unused, calls, rng):
    with calls:
        matrix, values, stored = prepare(case, n_threads, drop_unused)
        factors = some_weights(rng, (n_outputs, len(values)))
        for origin in (np.zeros(values.shape[1]), values.mean(axis=0)):
            expected = factors @ with_ones(stored * (values - origin) ** 2)
            sums, squares = matrix.moments(factors, origin)
            assert_sum_close(sums.T, factors @ with_ones(values), factors @ with_ones(abs(values)))
            assert_sum_close(squares.T, expected, expected)


@cases
def test_gram(case, n_outputs, n_threads, drop_unused, calls, rng):
    with calls:
        matrix, values, stored = prepare(case, n_threads, drop_unused)
        columns = np.unique(rng.integers(values.shape[1], size=12))
        factors, origin = some_weights(rng, (n_outputs, len(values))), values.mean(axis=0)
        A = with_ones((stored * (values - origin))[:, columns])
        blocks = matrix.gram(factors, np.zeros(n_outputs), columns, origin[columns])
    for block, weights in zip(blocks, factors, strict=True):
        assert_sum_close(np.tril(block), np.tril(A.T * weights @ A), abs(A.T) * weights @ abs(A))


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("shuffled", [False, True])
def test_hashed_columns_are_numbered_anew_and_X_is_left_alone(index_type, shuffled):
    rng = np.random.default_rng(0)
    X = sp.random_array((40, 5000), density=0.002, format="csr", rng=rng)
    X.indices, X.indptr = X.indices.astype(index_type), X.indptr.astype(index_type)
    matrix, values, kept = SparseMatrix([X], 2), X.toarray(), np.unique(X.indices).astype(np.int64)
    for columns in (rng.permutation(kept) if shuffled else kept, None):
        matrix.keep_columns(columns)
        A = with_ones(values if columns is None else values[:, columns])
        assert matrix.width == A.shape[1] - 1
        weights, factors = rng.normal(size=(A.shape[1], 1)), rng.normal(size=(1, 40))
        matrix.product(weights, margins := np.empty_like(factors))
        matrix.transposed_product(factors, sums := np.empty_like(weights))
        np.testing.assert_allclose(margins.T, A @ weights)
        np.testing.assert_allclose(sums.T, factors @ A)
    np.testing.assert_array_equal(X.toarray(), values)


@given(in_blocks(), thread_counts)
def test_column_counts(case, n_threads):
    matrix, _, stored = prepare(case, n_threads, False)
    np.testing.assert_array_equal(matrix.held_counts.whole(), with_ones(stored).sum(axis=0))


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_blocks_do_not_change_the_sample(container):
    X = np.random.default_rng(0).random((600, 2))
    arguments = np.ones((1, 600)), np.full(1, 4.0), np.arange(2), np.zeros(2)
    whole, cut = (
        as_matrix([container(block) for block in np.split(X, n)], 1).gram(*arguments)
        for n in (1, 20)
    )
    np.testing.assert_allclose(np.tril(cut), np.tril(whole))


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_a_sampled_gram_is_unbiased(container):
    rng = np.random.default_rng(0)
    X, factors = 1 + rng.random((40_000, 2)), rng.exponential(size=(1, 40_000))
    [block] = as_matrix([container(X)], 2).gram(factors, np.full(1, 4.0), np.arange(2), 0 * X[0])
    exact = np.tril(with_ones(X).T * factors @ with_ones(X))
    assert 1e-6 < abs(np.tril(block) - exact).max() / exact.max() < 0.03


@pytest.mark.parametrize("shape", [(2**31, 1), (1, 2**31)])
def test_a_side_that_overflows_the_integers_of_blas_is_refused(shape):
    with pytest.raises(ValueError, match="at most 2147483646"):
        as_matrix([np.broadcast_to(np.float32(1), shape)], 1)


@given(in_blocks(), sizes(10), thread_counts, st.sampled_from([0.1, 0.9]), generators)
def test_a_subset_of_the_columns(case, n_outputs, n_threads, fraction, rng):
    matrix, values, _ = prepare(case, n_threads, True)
    columns = np.flatnonzero(rng.random(matrix.n_columns) < fraction)
    subset, A = matrix.subset(columns), with_ones(values[:, columns])
    weights, factors = rng.normal(size=(A.shape[1], n_outputs)), rng.random((n_outputs, len(A)))
    subset.product(weights, margins := np.empty_like(factors))
    subset.transposed_product(factors, sums := np.empty_like(weights))
    np.testing.assert_allclose(margins, (A @ weights).T, atol=1e-12 * abs(A).sum())
    np.testing.assert_allclose(sums, A.T @ factors.T, atol=1e-12 * abs(A).sum())


@given(sizes(600), sizes(9), sizes(5), st.sampled_from("CF"), thread_counts, generators)
def test_products_in_float32(n_rows, n_columns, n_outputs, order, n_threads, rng):
    X = np.asarray(rng.normal(size=(n_rows, n_columns)), rng.choice(["f4", "f8"]), order)
    passes, A = DenseMatrix(np.array_split(X, 2), n_threads).in_float32(), with_ones(X)
    weights, factors = rng.normal(size=(n_columns + 1, n_outputs)), rng.random((n_outputs, n_rows))
    passes.product(weights, margins := np.empty_like(factors))
    passes.transposed_product(factors, sums := np.empty_like(weights))
    np.testing.assert_allclose(margins, (A @ weights).T, atol=1e-5)
    np.testing.assert_allclose(sums, A.T @ factors.T, atol=1e-4)
    origin, columns = rng.normal(size=n_columns), np.arange(n_columns)
    A = with_ones(X - origin)
    np.testing.assert_allclose(passes.moments(factors, origin)[1], (factors @ A**2).T, rtol=1e-5)
    blocks = passes.gram(factors, np.zeros(n_outputs), columns, origin)
    for block, weights in zip(blocks, factors, strict=True):
        np.testing.assert_allclose(np.tril(block), np.tril(A.T * weights @ A), atol=1e-5 * n_rows)


@pytest.mark.parametrize("n_outputs", [1, 3])
@pytest.mark.parametrize("n_threads", [2, 3, 16])
def test_the_tasks_of_a_wide_matrix_share_their_sums(n_threads, n_outputs):
    rng = np.random.default_rng(0)
    X = sp.random_array((30, 40_000), density=0.01, format="csr", rng=rng)
    matrix, factors = SparseMatrix([X[:9], X[9:]], n_threads), rng.normal(size=(n_outputs, 30))
    assert matrix._packing(n_outputs).sums.shape[0] == (n_outputs > 1)  # or else in place
    assert len(matrix._packing(n_outputs).ranges) == n_threads + 1
    whole = with_ones(X.toarray())
    expected = whole.T @ factors.T, (whole**2).T @ factors.T
    np.testing.assert_allclose(matrix.moments(factors, np.zeros(40_000)), expected, atol=1e-12)


@pytest.mark.parametrize("n_threads", [1, 2, 3])
def test_counts_that_wrap_their_bytes(n_threads):
    counts = np.array([0, 1, 255, 256, 0, 510, 511, 512, 768, 1536])
    X = sp.csr_array(1.0 * (np.arange(1536)[:, np.newaxis] < counts))
    held, found, _ = SparseMatrix([X], n_threads).held_counts
    np.testing.assert_array_equal(held, np.flatnonzero(counts))
    np.testing.assert_array_equal(found, [*counts[held], 1536])
