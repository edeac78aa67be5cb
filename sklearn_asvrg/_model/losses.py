"""Each loss as a function of raw outputs z, which have a row for each row of X.

Training passes use the kernels' fused forms of these, and the tests compare the two.
"""

from typing import Protocol

import numpy as np
from scipy.special import expit, kl_div

# The raw output of a class that has no weight. Its probability is under 1e-43.
ABSENT = -100.0
# A predicted count that underflows is taken as this, so that its logarithm is finite.
MIN_COUNT = 1e-300


class Loss(Protocol):
    def value(self, z: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return each row's loss."""

    def hessian_times(self, z: np.ndarray, change: np.ndarray) -> np.ndarray:
        """Multiply each row of `change` by the loss's Hessian in that row's z."""


class Logistic:
    """log(1 + exp(-z)) where the target is 1, and log(1 + exp(z)) where it is 0."""

    def value(self, z: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.logaddexp(0, np.where(targets, -z, z)).sum(axis=1)

    def hessian_times(self, z: np.ndarray, change: np.ndarray) -> np.ndarray:
        return expit(z) * expit(-z) * change


class Softmax:
    """log(sum(exp(z))) - z[y], where a row's one target is its class y."""

    def value(self, z: np.ndarray, targets: np.ndarray) -> np.ndarray:
        shifted = z - z.max(axis=1, keepdims=True)
        return np.log(np.exp(shifted).sum(axis=1)) - shifted[np.arange(len(z)), targets[:, 0]]

    def hessian_times(self, z: np.ndarray, change: np.ndarray) -> np.ndarray:
        p = np.exp(z - z.max(axis=1, keepdims=True))
        p /= p.sum(axis=1, keepdims=True)
        return p * (change - (p * change).sum(axis=1, keepdims=True))


class Squared:
    """(z - y)^2 / 2"""

    def value(self, z: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return ((z - targets) ** 2).sum(axis=1) / 2

    def hessian_times(self, z: np.ndarray, change: np.ndarray) -> np.ndarray:
        return change


class Poisson:
    """Half the deviance of the mean m = exp(z): y log(y / m) - y + m."""

    def value(self, z: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return kl_div(targets, np.exp(z).clip(MIN_COUNT)).sum(axis=1)

    def hessian_times(self, z: np.ndarray, change: np.ndarray) -> np.ndarray:
        return np.exp(z) * change


# By the output's activation, as scikit-learn's `out_activation_` names it.
LOSSES: dict[str, Loss] = {
    "logistic": Logistic(),
    "softmax": Softmax(),
    "identity": Squared(),
    "exp": Poisson(),
}
