"""The blocked factorisation against NumPy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_asvrg._kernels.linalg.cholesky import Cholesky
from sklearn_asvrg._runtime.threads import serial_blas


@serial_blas()
def factored(matrix, n_threads):
    factor = np.tril(matrix)
    return factor, Cholesky(factor[np.newaxis], matrix.diagonal()[np.newaxis], n_threads)


@pytest.mark.parametrize("size", [1, 95, 96, 97, 192, 500])
def test_the_factor_is_numpys_on_any_number_of_threads(size):
    rng = np.random.default_rng(size)
    X = rng.normal(size=(2 * size, size)) * rng.lognormal(0, 3, size)
    factor, found = factored(matrix := X.T @ X, 3)
    expected = np.linalg.cholesky(matrix * np.outer(found.scales, found.scales))
    assert_allclose(np.tril(factor), expected, atol=1e-12)
    assert_array_equal(factor, factored(matrix, 1)[0])


def test_a_singular_system_is_solved_within_its_range():
    X = np.random.default_rng(0).normal(size=(300, 450))
    matrix = X.T @ X
    solution = (target := matrix @ np.ones(450)).copy()
    factored(matrix, 2)[1].solve(solution[np.newaxis])
    assert_allclose(matrix @ solution, target, atol=1e-6)


@pytest.mark.parametrize("n_threads", [1, 3])
def test_a_stack_is_solved_with_the_given_diagonals(n_threads):
    rng = np.random.default_rng(0)
    A, targets = rng.normal(size=(5, 30, 20)), rng.normal(size=(5, 20))
    matrices, solutions = A.mT @ A + 2 * np.eye(20), targets.copy()
    Cholesky(np.tril(A.mT @ A), matrices.diagonal(axis1=1, axis2=2), n_threads).solve(solutions)
    assert_allclose(np.einsum("kab,kb->ka", matrices, solutions), targets, atol=1e-12)
