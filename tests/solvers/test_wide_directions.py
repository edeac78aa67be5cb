"""On wide, sparse data the default is the paper's method until a preconditioner pays."""

from unittest.mock import patch

import numpy as np
import pytest
from logistic_reference import clicks

from sklearn_asvrg import LogisticRegressionCommDir

X, y = clicks(6000, 30_000)


def objectives(C, directions, weights=None):
    model = LogisticRegressionCommDir(C=C, directions=directions, fit_intercept=False, n_jobs=1)
    with patch(
        "sklearn_asvrg._solvers.linear.route.dual_caps", return_value=None
    ):  # as on a cluster
        return model.fit(X, y, weights).history_["objective"]


def test_an_easy_fit_takes_the_papers_steps():
    np.testing.assert_array_equal(objectives(1e-3, "auto"), objectives(1e-3, "bfgs"))


def test_without_an_intercept_the_gradient_vanishes_and_the_fit_ends_on_arrival():
    values = objectives(1e-3, "auto")
    assert values[-3] > (1 + 1e-6) * values[-1]


def test_a_slow_fit_takes_far_fewer():
    ours, published = objectives(10, "auto"), objectives(10, "bfgs")
    assert ours[-1] == pytest.approx(published[-1], rel=1e-6)
    assert len(ours) < len(published) / 2


def test_the_weights_unit_changes_no_step():
    scaled = objectives(10 * 2**12, "auto", np.full(len(y), 2.0**-12))
    np.testing.assert_allclose(scaled[:15], objectives(10, "auto")[:15], rtol=1e-8)
