"""From y to the targets that a solver sees, and from its last layer to the model's."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from .._data.labels import distinct_labels, numbers_among
from .losses import ABSENT, LOSSES

# Targets whose variance is under this fraction of their mean square differ by rounding alone.
MIN_RELATIVE_VARIANCE = 1e-12


class Constant(NamedTuple):
    """The best model that ignores X."""

    outputs: np.ndarray  # the solver's raw ones
    loss: float
    variance: float  # of the targets, on average over the outputs


class Output(ABC):
    """The model's raw outputs `kept` are the solver's times `scale`, plus `shift`."""

    def __init__(self, activation: str, n_outputs: int) -> None:
        self.activation, self.n_outputs, self.kept = activation, n_outputs, np.arange(n_outputs)
        self.scale, self.shift = np.ones(n_outputs), np.zeros(n_outputs)
        self.spreads = np.ones(n_outputs)  # of the solver's targets, where outputs share a scale
        self.unit = 1.0  # the user's loss over the solver's
        self.loss = LOSSES[activation]
        self.numeric = activation in ("identity", "exp")

    @abstractmethod
    def encode(self, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the 2D targets, and the weights with any class's factor."""

    # The next three are terms of sums over the workers, on all of which the weights sum to 1.

    def mean(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the prediction of the best model that ignores X."""
        return weights @ targets

    def constant_loss(self, raw: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> float:
        """Return the loss of the same raw outputs in every row."""
        return float(weights @ self.loss.value(raw[np.newaxis], targets))

    @abstractmethod
    def tally(self, raw: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return what `score` needs, from the solver's raw outputs."""

    def score(self, tally: np.ndarray) -> float:
        """Return what the estimator's `score` would."""
        return float(tally[0])

    @abstractmethod
    def link(self, mean: np.ndarray, least: float) -> np.ndarray:
        """Return the raw outputs that predict this mean. `least` keeps a logarithm finite."""

    def variance(self, mean: np.ndarray, baseline: float) -> float:
        """Return the targets' variance, on average over the outputs."""
        return max(float(mean @ (1 - mean)) / len(mean), 0.0)

    def dispersion(self, loss: float) -> float:
        """A row's loss over this is its negative log-likelihood, where the mean is `loss`."""
        return 1.0

    def strata(self, targets: np.ndarray) -> np.ndarray:
        """Return the group of each row, for a split that keeps their proportions."""
        return np.zeros(len(targets), int)

    def to_model(self, coef: np.ndarray, intercept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        all_coef = np.zeros((len(coef), self.n_outputs), coef.dtype)
        all_intercept = np.full(self.n_outputs, ABSENT, coef.dtype)
        all_coef[:, self.kept] = coef * self.scale[self.kept]
        all_intercept[self.kept] = intercept * self.scale[self.kept] + self.shift[self.kept]
        return all_coef, all_intercept

    def from_model(self, coef: np.ndarray, intercept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not self.numeric and (low := intercept <= ABSENT / 2).any():
            # A class that had no weight starts afresh.
            intercept = np.where(low & ~coef.any(axis=0), 0, intercept)
        return (coef / self.scale)[:, self.kept], ((intercept - self.shift) / self.scale)[self.kept]

    def model_outputs(self, raw: np.ndarray) -> np.ndarray:
        """Return one row of the solver's raw outputs as the model's."""
        return self.to_model(np.empty((0, len(raw))), raw)[1]

    def solver_outputs(self, raw: np.ndarray) -> np.ndarray:
        """Undo `model_outputs`."""
        return self.from_model(np.empty((0, len(raw))), raw)[1]


class Classes(Output):
    """One class for each row. `factors` weigh each one's rows, and are 0 if it has no weight."""

    def __init__(self, classes: np.ndarray, factors: np.ndarray) -> None:
        binary = len(classes) == 2
        super().__init__("logistic" if binary else "softmax", 1 if binary else len(classes))
        self.classes, self.factors, self.numbers = classes, factors, numbers_among(factors > 0)
        if not binary:
            self.kept = factors.nonzero()[0]

    def encode(self, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        own, positions = distinct_labels(y.ravel())
        places = {label: place for place, label in enumerate(self.classes.tolist())}
        own_places = [places.get(label) for label in own.tolist()]
        if y.ndim != 1 or None in own_places:
            raise ValueError(f"y has labels that are not among the classes {self.classes}.")
        labels = np.array(own_places, int)[positions]
        return self.numbers[labels, None], weights * self.factors[labels]

    def mean(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.bincount(targets[:, 0], weights, max(len(self.kept), 2))

    def link(self, mean: np.ndarray, least: float) -> np.ndarray:
        logs = np.log(np.maximum(mean, least))
        return np.diff(logs) if self.n_outputs == 1 else logs - logs.sum() / len(logs)

    def tally(self, raw: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        predicted = raw[:, 0] > 0 if self.n_outputs == 1 else raw.argmax(axis=1)
        return np.array([weights @ (predicted == targets[:, 0])])

    def strata(self, targets: np.ndarray) -> np.ndarray:
        return targets[:, 0]


class Labels(Output):
    """Any number of labels for each row."""

    def __init__(self, n_labels: int) -> None:
        super().__init__("logistic", n_labels)

    def encode(self, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if y.shape[1:] != (self.n_outputs,) or not np.isin(y, (0, 1)).all():
            raise ValueError(f"A multilabel y must have {self.n_outputs} columns of 0 and 1.")
        return y.astype(bool), weights

    def link(self, mean: np.ndarray, least: float) -> np.ndarray:
        return np.log(mean.clip(least) / (1 - mean).clip(least))

    def tally(self, raw: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.array([weights @ ((raw > 0) == targets).all(axis=1)])


class Values(Output):
    """Regression on targets of the given means and variances, which the solver sees near 1.

    Outputs that share a scale keep their weights in the loss. Otherwise they count equally.
    """

    def __init__(self, loss: str, mean: np.ndarray, variance: np.ndarray, scaling: str | None):
        super().__init__("exp" if loss == "poisson" else "identity", len(mean))
        self.offset, self.size = np.zeros(len(mean)), np.ones(len(mean))
        self.centre = mean
        if scaling is None:
            return
        sizes = mean if loss == "poisson" else np.sqrt(variance)
        sizes = np.where(sizes > 0, sizes, np.where(mean != 0, np.abs(mean), 1))
        self.unit = float(np.mean(sizes if loss == "poisson" else sizes**2))
        if scaling == "shared":
            if loss != "poisson":
                self.spreads = sizes / self.unit**0.5
            sizes = np.full(len(mean), self.unit if loss == "poisson" else self.unit**0.5)
        self.size = sizes
        if loss == "poisson":
            self.shift = np.log(sizes)
        else:
            self.offset, self.shift, self.scale = mean, mean, sizes

    def encode(self, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        y = np.c_[y]
        if y.shape[1] != self.n_outputs:
            raise ValueError(f"y has {y.shape[1]} outputs, but the model has {self.n_outputs}.")
        if self.activation == "exp" and (y < 0).any():
            raise ValueError('loss="poisson" needs a y with no negative values.')
        return np.where(weights[:, None] > 0, (y - self.offset) / self.size, 0), weights

    def link(self, mean: np.ndarray, least: float) -> np.ndarray:
        return np.log(np.where(mean > 0, mean, least)) if self.activation == "exp" else mean

    def variance(self, mean: np.ndarray, baseline: float) -> float:
        return self.dispersion(baseline)

    def dispersion(self, loss: float) -> float:
        return 2 * max(loss, 0) / self.n_outputs

    def tally(self, raw: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        predicted = np.exp(raw) if self.activation == "exp" else raw
        deviations = targets - (self.centre - self.offset) / self.size  # so that no sum cancels
        return weights @ np.stack([deviations, deviations**2, (targets - predicted) ** 2])

    def score(self, tally: np.ndarray) -> float:
        mean, square, error = tally
        varies = (variance := square - mean**2) > MIN_RELATIVE_VARIANCE * square
        return float(np.where(varies, 1 - error / np.where(varies, variance, 1), error == 0).mean())
