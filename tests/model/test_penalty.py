"""The penalties, which call kernels, against their formulas and finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime

from sklearn_asvrg._model.penalty import Penalty
from sklearn_asvrg._runtime.columns import Columns

POINT, GRADIENT, *BASIS = np.random.default_rng(0).normal(size=(6, 12))
UNEVEN = np.arange(11.0) % 4


def penalty_of(n_columns, n_outputs=1, **terms):
    return Penalty(Columns(np.ones(n_columns + 1)), n_outputs, **terms)


every_penalty = pytest.mark.parametrize(
    ("penalty", "ridges"),
    [
        (penalty_of(5, 2, l2=0.3), np.r_[np.full(10, 0.3), 0, 0]),
        (penalty_of(11, l2=UNEVEN[:, None], intercept_l2=2.0), np.r_[UNEVEN, 2]),
    ],
    ids=["plain", "uneven"],
)


@every_penalty
def test_value_and_gradient(penalty, ridges):
    assert penalty.value(POINT) == pytest.approx(ridges @ POINT**2 / 2)
    expected = GRADIENT + approx_fprime(POINT, penalty.value)
    norm = penalty.add_gradient(POINT, total := GRADIENT.copy())
    assert_allclose(total, expected, atol=1e-5)
    assert norm == pytest.approx(np.linalg.norm(total))


@every_penalty
def test_products_with_directions(penalty, ridges):
    basis, slots = np.array(BASIS), np.array([2, 0, 3])
    products = penalty.products(basis, slots, POINT, GRADIENT)
    assert_allclose(products.slopes, basis[slots] @ GRADIENT)
    assert_allclose(products.penalty_slopes, basis[slots] @ (ridges * POINT))
    assert_allclose(products.penalty_curvatures, basis[slots] @ (ridges * basis[2]))


@pytest.mark.parametrize(
    "terms", [{}, {"centre": 0.5}, {"l1": 0.4}, {"l1": 0.4, "centre": 2.0, "upper": 1.0}], ids=str
)
def test_the_dual_bound_is_the_least_of_the_tilted_penalty(terms):
    penalty, products = penalty_of(11, l2=0.3, intercept_l2=2.0, **terms), GRADIENT[:, None]
    w = np.minimum(np.linspace(-20, 20, 400_001), penalty.upper)
    tilted = penalty.l1 * abs(w) + 0.3 * (w - penalty.centre) ** 2 / 2 + products[:-1] * w
    expected = 1000 + tilted.min(axis=1).sum() - GRADIENT[-1] ** 2 / 4
    bound = penalty.dual_bound(1000, products.copy(), POINT[:, None], None).bound
    assert bound == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("n_threads", [1, 3])
def test_a_long_lasso_scales_its_dual_point_by_the_largest_pull(n_threads):
    products = np.random.default_rng(0).normal(size=(20_001, 2))
    products[-1], noise = 0, np.full(20_000, 0.25)
    penalty = penalty_of(20_000, 2, l1=2.0, n_threads=n_threads)
    bound = penalty.dual_bound(1000, products.copy(), np.zeros_like(products), noise).bound
    assert bound == pytest.approx(1000 * 2 / (abs(products).max() - 0.25))


@pytest.mark.parametrize("n_threads", [1, 3])
@pytest.mark.parametrize("terms", [{}, {"lower": 0.0}, {"l2": 2.0, "centre": 0.3}], ids=str)
def test_pulls_on_weights_at_zero(terms, n_threads):
    rng = np.random.default_rng(0)
    products, l1 = rng.normal(size=(20_001, 2)), 2 * rng.random((20_000, 1))
    penalty = penalty_of(20_000, 2, l1=l1, n_threads=n_threads, **terms)
    pulls = penalty.l2 * penalty.centre - products[:-1]
    sizes = (np.maximum(pulls, 0) if penalty.is_bounded else abs(pulls)).max(axis=1)
    assert_allclose(penalty.shrinkage.pulls_from_zero(products), sizes - l1[:, 0], atol=1e-14)
    assert (penalty.shrinkage.is_pulled(products, 0.9) == (sizes > 0.9 * l1[:, 0])).all()


@pytest.mark.parametrize("ridge", [0, 0.3, 30])
@pytest.mark.parametrize("n_classes", [3, 4])
def test_no_other_shift_of_the_classes_has_a_lower_elastic_net(n_classes, ridge):
    rng, penalty = np.random.default_rng(0), penalty_of(49, n_classes, l1=1.0, l2=ridge)
    start = rng.normal(1, size=(50, n_classes)) * rng.integers(2, size=(50, n_classes))
    penalty.level_classes(point := start.copy())
    np.testing.assert_allclose(np.diff(point), np.diff(start), atol=1e-14)
    shifted = point[:-1] + np.linspace(-1, 1, 201)[:, None, None]
    values = (abs(shifted) + ridge * shifted**2 / 2).sum(axis=2)
    assert (values >= values[100] - 1e-12).all()
