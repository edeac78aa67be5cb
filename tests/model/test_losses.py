"""Each loss against finite differences, and against the kernels' fused forms."""

import numpy as np
import pytest
from network_reference import make_problem
from numpy.testing import assert_allclose

from sklearn_asvrg._kernels.loss.row_losses import RowLosses
from sklearn_asvrg._model.losses import LOSSES
from sklearn_asvrg.linear_model._responses import logistic_loss

every_loss = pytest.mark.parametrize("output", LOSSES)


@every_loss
def test_the_hessian_is_the_second_difference_of_the_value(output):
    loss, targets, h = LOSSES[output], make_problem(output=output).targets, 1e-3
    z, u, v = np.random.default_rng(0).normal(size=(3, len(targets), 3))
    corners = [
        a * b * loss.value(z + h * (a * u + b * v), targets) for a in (1, -1) for b in (1, -1)
    ]
    assert_allclose(
        (u * loss.hessian_times(z, v)).sum(axis=1), sum(corners) / (2 * h) ** 2, 1e-4, 1e-4
    )


@every_loss
def test_the_network_kernel_has_the_same_value(output):
    problem = make_problem(output=output)
    objective, x = problem.objective, problem.parameters
    values = LOSSES[output].value(objective.raw_outputs(x), problem.targets)
    assert objective.loss(x) == pytest.approx(problem.weights @ values, rel=1e-12)


@pytest.mark.parametrize("scale", [1, 1e3])
@pytest.mark.parametrize(("output", "n_outputs"), [("logistic", 1), ("softmax", 4)])
def test_the_linear_kernel_has_the_same_value_and_curvature(output, n_outputs, scale):
    rng, loss = np.random.default_rng(0), LOSSES[output]
    labels, weights = rng.integers(max(n_outputs, 2), size=50, dtype=np.int32), rng.random(50)
    z, u = rng.normal(size=(2, 50, n_outputs))
    fused = RowLosses(logistic_loss(n_outputs), labels, weights, 1)
    fused.margins[:] = scale * z.T
    assert fused.update() == pytest.approx(weights @ loss.value(scale * z, labels[:, None]))
    curvature = fused.curvature(np.ascontiguousarray([u.T]), np.array([0]))[0, 0]
    expected = weights @ (u * loss.hessian_times(scale * z, u)).sum(axis=1)
    assert curvature == pytest.approx(expected, abs=1e-10)
