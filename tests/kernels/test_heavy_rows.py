"""The rows of most curvature, against their definition in NumPy."""

import numpy as np
from hypothesis import given
from strategies import generators, sizes, thread_counts

from sklearn_asvrg._kernels.linear.heavy_rows import gather


@given(sizes(60), sizes(12), sizes(4), thread_counts, generators)
def test_each_output_gets_its_heaviest_rows_centred(n, d, k, n_threads, rng):
    X, means, curvatures = rng.normal(size=(n, d)), rng.normal(size=(k, d)), rng.random((k, n))
    weighted, rank = np.sqrt(curvatures)[:, :, None] * (X - means[:, None]), rng.integers(1, n + 1)
    gathered = gather(X, curvatures, means, rank, n_threads)
    for U, rows, order in zip(gathered, weighted, np.argsort(-curvatures), strict=True):
        np.testing.assert_allclose(U.T @ U, rows[order[:rank]].T @ rows[order[:rank]], atol=1e-3)
