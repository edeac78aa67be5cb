"""At the ends of the floating-point range a fit gives a sound model, or names the cause."""

import numpy as np
import pytest
from every_estimator import answers, every_estimator, fit, make
from logistic_reference import table

X, y = table(80, 4, 3)


@every_estimator
@pytest.mark.parametrize("light", [1e-60, 1e-320])
def test_a_row_of_almost_no_weight(kind, light):
    weights = np.r_[light, np.ones(79)]
    model, without = (fit(make(kind, max_iter=30), X, y, w) for w in (weights, weights.round()))
    np.testing.assert_allclose(answers(model, X), answers(without, X), atol=0.02)


@every_estimator
def test_weights_whose_sum_overflows(kind):
    with pytest.raises(ValueError, match="sample_weight overflows"):
        make(kind).fit(X, y, np.full(80, 1e308))


@every_estimator
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-42, 1), (1e37, 1), (1, 1e50)])
def test_a_float32_model_is_finite_or_refused(kind, x_unit, y_unit):
    rows = (X * x_unit).astype(np.float32)
    targets = y * (y_unit if "Regressor" in kind.__name__ else 1)
    try:
        model = fit(make(kind, max_iter=10), rows, targets)
    except ValueError as error:
        assert "overflow" in str(error)
    else:
        assert np.isfinite(answers(model, rows)).all()
