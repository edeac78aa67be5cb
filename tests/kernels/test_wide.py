"""Products with wide matrices against NumPy."""

import numpy as np
from hypothesis import given
from numpy.testing import assert_allclose
from scipy.linalg import solve_triangular
from strategies import float_types, generators, sizes, thread_counts

from sklearn_asvrg._kernels.linalg import wide
from sklearn_asvrg._kernels.linalg.cholesky import whiten


@given(sizes(4), sizes(9), sizes(80), float_types, thread_counts, generators)
def test_products(n_matrices, rank, n_columns, dtype, n_threads, rng):
    V = rng.normal(size=(n_matrices, rank, n_columns)).astype(dtype)
    x, amounts = (rng.normal(size=(n_matrices, n)).astype(dtype) for n in (n_columns, rank))
    close = {"atol": 1e4 * np.finfo(dtype).eps}
    assert_allclose(wide.column_squares(V, n_threads), (V**2).sum(axis=1), **close)
    assert_allclose(wide.times(V, x, n_threads), np.einsum("krj,kj->kr", V, x), **close)
    expected = x - np.einsum("krj,kr->kj", V, amounts)
    wide.subtract_rows(V, amounts, x, n_threads)
    assert_allclose(x, expected, **close)
    scales = rng.random(x.shape).astype(dtype)
    scaled = V * scales[:, np.newaxis]
    products = wide.scaled_row_products(V, scales, n_threads)
    assert_allclose(V, scaled)
    assert_allclose(products, np.tril(scaled @ scaled.swapaxes(1, 2)), **close)


@given(sizes(9), sizes(80), thread_counts, generators)
def test_threads_whiten_their_own_vectors(rank, n_vectors, n_threads, rng):
    root, vectors = rng.normal(size=(rank, rank)), rng.normal(size=(rank, n_vectors))
    matrix = root @ root.T + np.eye(rank)
    expected = solve_triangular(np.linalg.cholesky(matrix), vectors, lower=True)
    assert_allclose(whiten(matrix, matrix.diagonal(), vectors, n_threads), expected, atol=1e-10)
