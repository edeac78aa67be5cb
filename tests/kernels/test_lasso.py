"""The active-set lasso against its optimality conditions."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from strategies import generators, sizes

from sklearn_asvrg._kernels.linalg.lasso import Lasso


@given(sizes(150), st.sampled_from([0.5, 3]), st.sampled_from([np.inf, 0.3]), generators)
def test_a_series_of_problems_with_one_hessian(size, rows_per_column, reach, rng):
    scales = 10 ** rng.uniform(-3, 3, size)
    A = rng.normal(size=(1 + int(rows_per_column * size), size)) * scales
    hessian = A.T @ A + np.diag(1e-6 * scales**2)
    lasso, thresholds = Lasso(np.tril(hessian)), scales * rng.choice([0, 1, 3, 3], size)
    for _ in range(3):
        slopes = A.T @ rng.normal(size=len(A))
        point, step = rng.normal(size=size) * rng.integers(2, size=size) / scales, np.zeros(size)
        least, most = -reach / scales, reach / scales
        for _ in range(20):  # Each call stops once it has most of the gain.
            lasso.improve(step, slopes.copy(), thresholds, point, least, most)
        left, signs = slopes + hessian @ step, np.sign(point + step)
        upward = left + np.where(signs < 0, -thresholds, thresholds)
        downward = -left + np.where(signs > 0, -thresholds, thresholds)
        errors = -np.minimum(np.where(step < most, upward, 0), np.where(step > least, downward, 0))
        assert ((least <= step) & (step <= most)).all()
        assert (errors <= 1e-7 * scales).all()
