"""The logistic loss against NumPy, and its derivatives against finite differences."""

import numpy as np
import pytest
import scipy.sparse as sp
from logistic_reference import objective, table
from scipy.special import softmax

from sklearn_asvrg._objectives.linear import LinearObjective
from sklearn_asvrg.linear_model._responses import logistic_loss

SLOTS = np.array([2, 0], np.int64)


@pytest.fixture(params=[(2, np.asarray), (2, sp.csr_array), (3, np.asarray), (11, sp.csr_array)])
def case(request):
    """Return an objective with two directions, the loss in NumPy, the point and the directions."""
    n_classes, container = request.param
    (X, y), rng = table(700, 6, n_classes), np.random.default_rng(0)
    weights, n_outputs = rng.random(len(y)), 1 if n_classes == 2 else n_classes

    def loss(point):
        point = point.reshape(-1, n_outputs)
        return objective(X, y, np.inf, point[:-1].T, point[-1], weights)

    ours = LinearObjective([container(X)], logistic_loss(n_outputs), y, weights, 2)
    point, *directions = rng.normal(size=(3, 7 * n_outputs))
    assert ours.move_to(point) == pytest.approx(loss(point), rel=1e-13)
    ours.reserve_directions(3)
    for slot, direction in zip(SLOTS, directions, strict=True):
        ours.add_direction(slot, direction)
    return ours, loss, point, np.array(directions)


def test_gradient(case):
    ours, loss, point, _ = case
    expected = [(loss(point + h) - loss(point - h)) / 2e-5 for h in 1e-5 * np.eye(len(point))]
    np.testing.assert_allclose(np.hstack(ours.gradient()), [loss(point), *expected], atol=1e-6)


def test_curvature_and_slopes(case):
    ours, loss, point, directions = case
    h = 1e-4 * directions

    def slopes(at):
        return np.array([(loss(at + v) - loss(at - v)) / 2e-4 for v in h])

    hessian = [(slopes(point + v) - slopes(point - v)) / 2e-4 for v in h]
    expected = np.vstack([np.tril(hessian), slopes(point)])
    np.testing.assert_allclose(np.vstack(ours.curvature(SLOTS)), expected, rtol=1e-4)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("spread", [0, 1], ids=["the same margins", "any margins"])
def test_the_columns_moments_weigh_each_row_by_its_curvature(container, spread):
    (X, y), rng = table(200, 6, 4), np.random.default_rng(0)
    weights = rng.random(len(y)) * (np.arange(len(y)) % 3)
    point, origin = rng.normal(size=(7, 4)), rng.normal(size=6)
    point[:-1] *= spread
    ours = LinearObjective([container(X)], logistic_loss(4), y, weights, 2)
    ours.move_to(point.ravel())
    sums, squares = ours.column_moments(np.arange(6), origin)
    p = softmax(X @ point[:-1] + point[-1], axis=1)
    curvatures = weights[:, np.newaxis] * p * (1 - p)
    np.testing.assert_allclose(sums, np.vstack([X.T @ curvatures, curvatures.sum(axis=0)]))
    np.testing.assert_allclose(squares[:-1], np.square(X - origin).T @ curvatures)


@pytest.mark.parametrize("length", [0.1, 3, 1e3])
def test_a_step_changes_the_loss_as_foretold(case, length):
    ours, loss, point, directions = case
    step = length * np.array([1, -0.5])
    after = loss(point + step @ directions)
    assert ours.change(SLOTS, step) == pytest.approx(after - loss(point), rel=1e-10)
    ours.advance(SLOTS, step, 1)
    assert ours.gradient().loss == pytest.approx(after, rel=1e-12)


def test_a_tiny_change_keeps_its_digits(case):
    ours, _, _, directions = case
    slope = ours.gradient().gradient @ directions[0]
    assert ours.change(SLOTS, np.array([1e-18, 0])) == pytest.approx(1e-18 * slope, 1e-9, 0)
