"""Each factor of the Hessian against its definition in NumPy."""

import numpy as np
import pytest
from logistic_reference import logits, table
from numpy.testing import assert_allclose
from scipy.special import softmax

from sklearn_asvrg import LogisticRegressionCommDir
from sklearn_asvrg._solvers.linear.curvature import low_rank
from sklearn_asvrg._solvers.linear.curvature.preconditioner import ClassBlocks
from sklearn_asvrg.linear_model._problem import open_task

N_ROWS, N_COLUMNS = 40, 6


@pytest.fixture(params=[2, 3])
def case(request):
    """Return a `Hessian` at a random point, a gradient, X with its ones, and the probabilities."""
    (X, y), rng, settings = (
        table(N_ROWS, N_COLUMNS, request.param),
        np.random.default_rng(0),
        LogisticRegressionCommDir(),
    )
    X = X + 3
    with open_task(settings, X, y, None, None, reset=True) as task:
        problem = task.problem(*task.responses, l1=False).under(2.0, 0.0, settings)
    point, gradient = rng.normal(size=(2, N_COLUMNS + 1, problem.n_outputs)) / 5
    problem.objective.move_to(point.ravel())
    p = softmax(logits(X, point[:-1].T, point[-1]), axis=1)[:, -problem.n_outputs :]
    return problem.hessian(), centred(gradient), np.c_[X, np.ones(N_ROWS)], p


def centred(vector):
    return vector - vector.mean(axis=1, keepdims=True) if vector.shape[1] > 1 else vector


RIDGE = np.diag(np.r_[np.full(N_COLUMNS, 0.5), 0])
EVERY_FACTOR = {
    "blocks": lambda h, m: ClassBlocks(h, m, h.every_column, np.inf, 1),
    "pivots": lambda h, m: low_rank.from_pivots(h, m, h.every_column),
    "heavy rows": lambda h, m: low_rank.from_heavy_rows(h, m, N_ROWS, 0),
}


@pytest.mark.parametrize("name", EVERY_FACTOR)
def test_a_full_factor_inverts_each_outputs_hessian(name, case):
    hessian, gradient, A, p = case
    EVERY_FACTOR[name](hessian, hessian.moments()).solve(gradient, out := np.empty_like(gradient))
    pairs = zip((p * (1 - p)).T, gradient.T, strict=True)
    expected = np.transpose([np.linalg.solve(A.T * d @ A + RIDGE, g) for d, g in pairs])
    assert_allclose(out, centred(expected), atol=2e-3 if name == "heavy rows" else 1e-7)


def test_the_coupled_block_takes_newtons_step(case):
    hessian, gradient, A, p = case
    step = hessian.newton(hessian.every_column, hessian.moments()).solve(gradient)
    shifts = A @ step
    changes = p * (shifts - (p * shifts).sum(axis=1, keepdims=True))
    assert_allclose(A.T @ changes + RIDGE @ step, gradient, atol=1e-10)
