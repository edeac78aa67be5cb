"""The vectorised exp, expm1 and log1p, to the last digits, as the kernels compile them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from sklearn_asvrg._kernels.linear.probabilities import probabilities
from sklearn_asvrg._kernels.loss.logistic import LogLoss
from sklearn_asvrg._kernels.loss.row_losses import RowLosses
from sklearn_asvrg._kernels.loss.softmax import Softmax

DIGITS = 6 * np.finfo(float).eps
SMALL = np.geomspace(1e-100, 1, 300)


def one_row(margin):
    loss = RowLosses(LogLoss(), np.zeros(1), np.ones(1), 1)
    loss.margins[:] = margin
    return loss, loss.update()


def test_exp():
    seams = (np.arange(430) + 0.5) * np.log(2)  # where the reduced argument is largest
    x = np.r_[0, SMALL, np.linspace(0, 300, 100_001), seams, np.nextafter(seams, 0)]
    assert_allclose(probabilities(np.c_[x], 1), np.c_[expit(-x), expit(x)], DIGITS)


def test_exp_saturates_and_keeps_nan():
    answer = probabilities(np.c_[[301, 1e308, np.inf, np.nan]], 1)
    assert_allclose(answer, [[np.exp(-300), 1]] * 3 + [[np.nan] * 2], DIGITS)


def test_log1p():
    x = np.r_[np.linspace(-300, 40, 700), np.linspace(-3, 3, 700)]
    assert_allclose([one_row(margin)[1] for margin in x], np.logaddexp(0, x), DIGITS)


@pytest.mark.parametrize(("kind", "digits"), [(Softmax(2), DIGITS), (LogLoss(), 1e-12)])
def test_the_change_of_a_loss_keeps_its_digits(kind, digits):
    """Softmax has it from expm1, and a scalar loss from a quadrature."""
    x, loss = np.r_[SMALL, -SMALL, np.linspace(-10, 10, 500)], RowLosses(kind, [0], np.ones(1), 1)
    loss.margins[:], direction = 0, np.zeros((1, kind.n_outputs, 1))
    direction[0, -1] = 1
    loss.update()
    changes = [loss.change(direction, np.zeros(1, np.int64), step) for step in np.c_[x]]
    assert_allclose(changes, np.log1p(np.expm1(x) / 2), digits)
