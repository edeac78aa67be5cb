"""The solver's vector operations, small systems and scans against NumPy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from strategies import float_types, generators, sizes, thread_counts

from sklearn_asvrg._kernels.linalg import cholesky, vectors
from sklearn_asvrg._kernels.linear import preconditioning
from sklearn_asvrg._kernels.matrix import checks

lengths = given(sizes(1200), st.integers(0, 3), thread_counts, generators)


def assert_close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-11, atol=1e-11)


@lengths
def test_add_scaled(n, n_free, n_threads, rng):
    target, source = rng.normal(size=n + n_free), rng.normal(size=n)
    expected = np.r_[target[:n] + 0.3 * source, target[n:]]
    norm = vectors.add_scaled(target, source, 0.3, n_threads)
    assert_close(target, expected)
    assert_close([norm, vectors.squared_norm(target, n_threads)], expected @ expected)


@lengths
def test_put_rows(n, width, n_threads, rng):
    source, rows = rng.normal(size=(n, width + 1)), rng.permutation(2 * n)[:n]
    out, expected = np.ones((2, 2 * n, width + 1))
    vectors.put_rows(source, rows, out, n_threads)
    expected[rows] = source
    np.testing.assert_array_equal(out, expected)


@given(sizes(1200), st.sampled_from([0, 1e-50, 3e38, -4e38, np.nan]), thread_counts, generators)
def test_round_to_float32(n, extreme, n_threads, rng):
    vector, out = rng.permutation(np.append(rng.normal(size=n), extreme)), np.empty(n + 1, "f4")
    assert vectors.round_to_float32(vector, out, n_threads) == (abs(extreme) <= 3e38)
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(out, vector.astype("f4"))


@lengths
def test_inner_products(n, n_free, n_threads, rng):
    basis, (gradient, weights) = rng.normal(size=(4, n + n_free)), rng.normal(size=(2, n + n_free))
    chosen = basis[slots := rng.permutation(4)[:3]]
    expected = chosen @ gradient, chosen[:, :n] @ weights[:n], chosen[:, :n] @ chosen[0, :n]
    assert_close(vectors.inner_products(basis, slots, gradient, weights[:n], n_threads), expected)


@lengths
def test_take_step(n, n_free, n_threads, rng):
    basis, position = rng.normal(size=(4, n + n_free)), rng.normal(size=n + n_free)
    slots, step, into = rng.permutation(4)[:3], rng.normal(size=3), rng.integers(-1, 4)
    moved, kept = position + step @ basis[slots], basis.copy()
    kept[np.arange(4) == into] = step @ basis[slots]
    vectors.take_step(basis, slots, step, into, position, n_threads)
    assert_close(position, moved)
    assert_close(basis, kept)


@given(sizes(600), sizes(20), thread_counts, generators)
def test_precondition(n, width, n_threads, rng):
    gradient, means = rng.normal(size=(2, n + 1, width))
    variances, columns = 1 + rng.random((n + 1, width)), np.unique(rng.integers(n, size=5))
    solved = rng.normal(size=(width, len(columns)))
    centred = gradient[:-1] - means[:-1] * gradient[-1]
    weights = centred / (variances[:-1] + 0.5)
    weights[columns] = solved.T
    intercepts = gradient[-1] / variances[-1] - (means[:-1] * weights).sum(axis=0)
    weights -= (width > 1) * weights.mean(axis=1, keepdims=True)
    arguments = gradient, means, variances, 0.5, columns, solved, (out := np.empty_like(means))
    preconditioning.precondition(*arguments, True, n_threads)
    assert_close(out, np.vstack([weights, intercepts - (width > 1) * intercepts.mean()]))


@given(st.integers(2, 6), generators)
def test_a_preconditioned_gradient_descends_whatever_the_classes_means(width, rng):
    gradient, means = rng.normal(size=(2, 4, width)) * [[[1]], [[100]]]
    gradient -= gradient.mean(axis=1, keepdims=True)
    variances = rng.lognormal(0, 3, means.shape)
    solved = (gradient[:1] - means[:1] * gradient[-1]) / variances[:1]
    arguments = gradient, means, variances, 1e-3, np.arange(1), solved.T.copy()
    preconditioning.precondition(*arguments, out := np.empty_like(means), True, 1)
    assert np.vdot(gradient, out) > 0


@given(st.integers(1, 9), generators)
def test_a_dependent_unknown_gets_nothing(size, rng):
    A = rng.normal(size=(30, size)) * 10 ** rng.uniform(-8, 8, size)
    A, b = np.column_stack([A, A[:, 0] / 3, np.zeros(30)]), rng.normal(size=30)
    x = cholesky.solve_independent(np.tril(A.T @ A), A.T @ b)
    assert not x[size:].any()
    basis = np.linalg.qr(A[:, :size]).Q
    assert_close(A @ x, basis @ (basis.T @ b))


@given(
    st.sampled_from([1, 9, 2**15, 2**15 + 1, 100_000]), st.sampled_from([0, 0.5, 1]), float_types,
    st.sampled_from([np.int32, np.int64]), thread_counts,
)  # fmt: skip
def test_the_scans_find_one_bad_entry(n, where, float_type, index_type, n_threads):
    values, indices = np.full(n, np.finfo(float_type).max), np.full(n, 6, index_type)
    assert checks.all_finite(values, n_threads)
    assert checks.all_below(indices, 7, n_threads)
    at = int(where * (n - 1))
    for values[at], indices[at] in [(np.nan, -1), (np.inf, 7), (-np.inf, np.iinfo(index_type).min)]:
        assert not checks.all_finite(values, n_threads)
        assert not checks.all_below(indices, 7, n_threads)
