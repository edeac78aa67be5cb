"""Coordinate descent on a copy of sparse columns, against a dense Hessian."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from sklearn_asvrg._data.sparse import SparseMatrix
from sklearn_asvrg._kernels.linear.coordinates import Coordinates

VALUES = {
    "ones": np.ones_like,
    "thirds": lambda values: np.ones_like(values) / 3,
    "float32": np.float32,
    "float64": np.asarray,
}
N_BLOCK = 8


class Model:
    """The kernel on all but two of X's columns, beside the same quadratic in NumPy."""

    def __init__(self, values="float64", fit_intercept=True, n_rows=60, n_threads=1):
        rng = np.random.default_rng(0)
        is_stored = rng.random((n_rows, 14)) < np.r_[1, 0, np.linspace(0.9, 0.1, 12)]
        X = sp.csr_array(is_stored * rng.normal(size=is_stored.shape))
        X.data = VALUES[values](X.data)
        copy = SparseMatrix([X[:25], X[25:]], n_threads).column_major(np.arange(12))
        curvatures, n = rng.random(n_rows) / n_rows, 13
        self.point = np.clip(rng.normal(size=n), -1, 1) * (rng.random(n) < 0.6)
        self.slopes, self.l1 = rng.normal(size=n) / 5, np.r_[np.full(n - 1, 0.1), 0]
        self.bound, ridge = np.r_[np.ones(n - 1), np.inf], np.full(n, 0.05)
        terms = np.c_[self.point, self.slopes, self.l1, ridge, -self.bound, self.bound]
        self.kernel = Coordinates(copy, copy.order, N_BLOCK, curvatures, terms, fit_intercept, 0, 3)
        rows = np.c_[X.toarray()[:, copy.order], np.ones(n_rows)]
        self.hessian = rows.T @ (curvatures[:, None] * rows) + np.diag(ridge)

    @property
    def gradient(self):
        return self.slopes + self.hessian @ self.kernel.step

    @property
    def value(self):
        step = self.kernel.step
        return (self.slopes + self.gradient) @ step / 2 + self.l1 @ abs(self.point + step)

    def cycle(self):
        self.kernel.begin_cycle()
        self.kernel.sweep(True, True)
        self.kernel.end_cycle()


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("values", VALUES)
def test_sweeps_reach_the_minimum(values, fit_intercept):
    model = Model(values, fit_intercept)
    for _ in range(500):
        model.cycle()
    weights = model.point + model.kernel.step
    pulls = weights - model.gradient
    nearest = np.clip(pulls - np.clip(pulls, -model.l1, model.l1), -model.bound, model.bound)
    assert_allclose(weights, nearest if fit_intercept else np.r_[nearest[:-1], model.point[-1]])
    assert (weights == 0).any()


@pytest.mark.parametrize(("n_rows", "n_threads"), [(60, 1), (60_001, 3)])
def test_trials_change_the_quadratic_as_they_say(n_rows, n_threads):
    model = Model(n_rows=n_rows, n_threads=n_threads)
    kernel, rng = model.kernel, np.random.default_rng(1)
    for _ in range(5):
        model.cycle()
        before, signs = model.value, np.sign(model.point + kernel.step)
        slope, curvature = kernel.try_in_subspace(rng.normal(size=len(kernel.subspace()[1])) * 9)
        kernel.take_trial(1, True)
        assert model.value - before == pytest.approx(slope + curvature / 2)
        weights = model.point + kernel.step
        assert (signs * weights >= 0)[:-1].all() and (abs(weights) <= model.bound + 1e-15).all()

    assert_allclose(kernel.block_slopes(), model.gradient[np.r_[:N_BLOCK, -1]])
    before, (slope, curvature) = model.value, kernel.try_in_block(rng.normal(size=N_BLOCK + 1))
    kernel.take_trial(1, False)
    assert model.value - before == pytest.approx(slope + curvature / 2)


def test_the_subspace_has_the_free_part_of_the_last_move():
    model = Model()
    model.cycle()
    weights = model.point + model.kernel.step
    move = model.kernel.step * ((weights != 0) & (abs(weights) < model.bound))
    hessian, slopes = model.kernel.subspace()
    assert_allclose(hessian, [[move @ model.hessian @ move]])
    assert_allclose(slopes, [move @ (model.gradient + model.l1 * np.sign(weights))])
