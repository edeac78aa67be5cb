"""Hypothesis chooses a case's form, and a seeded generator fills it with numbers."""

import numpy as np
import scipy.sparse as sp
from hypothesis import strategies as st

generators = st.integers(0, 2**32).map(np.random.default_rng)
float_types = st.sampled_from([np.float64, np.float32])
thread_counts = st.sampled_from([1, 2, 3, 7])
layouts = st.sampled_from(["C", "F", "strided", "csr", "csr64", "messy"])
sparse_layouts = st.sampled_from(["csr", "csr64", "messy"])


def sizes(most):
    """Half of them lie beside a multiple of a vector's, a tile's or a block's length."""
    edges = [n + step for n in (8, 16, 64, 96, 192, 256, 512) for step in (-1, 0, 1)]
    return st.integers(1, most) | st.sampled_from([1, 2, *(n for n in edges if n <= most)])


def store(values, layout, rng):
    """Return the same matrix in another layout, and read-only."""
    if layout in ("C", "F", "strided"):
        X = values.repeat(2, axis=1)[:, ::2] if layout == "strided" else values.copy(layout)
        X.flags.writeable = False
        return X
    X = sp.csr_array(values)
    if layout == "csr64":
        X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    if layout == "messy":  # Each value is stored as two halves, anywhere in its row.
        order = np.lexsort([rng.random(2 * X.nnz), X.tocoo().row.repeat(2)]) // 2
        X = sp.csr_array((X.data[order] / 2, X.indices[order], 2 * X.indptr), X.shape)
    for array in (X.data, X.indices, X.indptr):
        array.flags.writeable = False
    return X


@st.composite
def matrices(draw, layouts=layouts, scales=(1, 1e-12, 1e12)):
    """A matrix as it is stored, and its values as a float64 array."""
    rng, shape = draw(generators), (draw(sizes(300)), draw(sizes(70)))
    values = np.ones(shape) if draw(st.booleans()) else rng.normal(size=shape)
    values *= rng.random(shape) < draw(st.sampled_from([0.3, 1, 0.03, 0]))
    values = (values * draw(st.sampled_from(scales))).astype(draw(float_types))
    return store(values, draw(layouts), rng), values.astype(float)


def some_weights(rng, shape):
    """Weights over six orders of magnitude, of which a fifth are 0, but never the first."""
    weights = 10 ** rng.uniform(-3, 3, shape) * (rng.random(shape) < 0.8)
    weights.flat[:1] = 1
    return weights


def assert_sum_close(actual, expected, size):
    """`size` is the sum of the terms' sizes, which bounds the rounding."""
    np.testing.assert_array_less(np.abs(actual - expected), 1e-13 * size + 1e-100)
