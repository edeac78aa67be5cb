"""What y asks of a linear model, as one problem or several.

A model has one output or more. A `Response` is what one problem fits: all the outputs of a logistic
model together, one class against the rest, or one target of a regression. `Targets` says what y
holds, and splits the model into its responses. Both kinds of object travel to the workers.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.labels import numbers_among
from .._estimator.shards import Shard
from .._kernels.linalg.vectors import round_to_float32
from .._kernels.loss.deviance import SquaredError, Tweedie
from .._kernels.loss.hinge import SquaredHinge
from .._kernels.loss.logistic import LogLoss
from .._kernels.loss.row_losses import Loss
from .._kernels.loss.softmax import Softmax
from .._model.losses import ABSENT
from .._solvers.linear.certificate import ROUNDING

# It gives the loss for so many outputs. It must pickle, as each worker calls it.
LossOf = Callable[[int], Loss]


def logistic_loss(n_outputs: int) -> Loss:
    return LogLoss() if n_outputs == 1 else Softmax(n_outputs)


def hinge_loss(n_outputs: int) -> Loss:
    return SquaredHinge()


def mean_at(power: float, margins: np.ndarray) -> np.ndarray:
    """The inverse link of a regression whose variance goes with this power of its mean."""
    return np.exp(margins) if power else margins


class Response(ABC):
    outputs: np.ndarray  # those of the model's that the problem solves for
    weight: float  # of all the rows
    has_optimum: bool  # whether a free intercept has a finite one

    @abstractmethod
    def loss(self) -> Loss: ...

    @abstractmethod
    def targets(self, y: np.ndarray) -> np.ndarray:
        """Return the loss's target for each row."""

    @abstractmethod
    def best_intercepts(self) -> np.ndarray:
        """Return the best model that ignores X."""

    @property
    def n_outputs(self) -> int:
        return len(self.outputs)

    @property
    def is_constant(self) -> bool:
        """Whether it is a label that no row has, or that all have."""
        return False

    @property
    def negligible_loss(self) -> float:
        """What the margins' rounding alone would leave of the loss of a constant y."""
        return 0.0

    def own_y(self, y: Any) -> np.ndarray:
        """Return as much of y as `targets` and the scorers need."""
        return y

    def row_weights(self, shard: Shard) -> np.ndarray:
        return shard.weights

    def offsets(self, offsets: np.ndarray | None) -> np.ndarray | None:
        """Return a column of the user's offsets for each of `outputs`."""
        if offsets is None or offsets.shape[1] == 1:
            return offsets
        return offsets[:, self.outputs]

    def part(self, model: np.ndarray) -> np.ndarray:
        """Return a solver's point, from an array with a column for each of the model's outputs."""
        if self.n_outputs < model.shape[1]:
            model = model[:, self.outputs]
        return model.ravel()

    def columns(self, point: np.ndarray) -> np.ndarray:
        """Return this response's columns of the model, from a solver's point."""
        return point.reshape(-1, self.n_outputs)


class Classes(Response):
    """All the `present` classes together. `totals` is each class's weight."""

    def __init__(self, loss_of: LossOf, totals: np.ndarray, present: np.ndarray) -> None:
        self.loss_of, self.totals, self.present = loss_of, totals, present
        self.outputs = np.flatnonzero(present) if len(present) > 2 else np.zeros(1, int)
        self.weight, self.has_optimum = float(totals.sum()), bool(totals[present].all())

    def loss(self) -> Loss:
        return self.loss_of(self.n_outputs)

    def targets(self, y: np.ndarray) -> np.ndarray:
        return y if self.present.all() else numbers_among(self.present)[y]

    def best_intercepts(self) -> np.ndarray:
        totals = self.totals[self.present]
        return self.loss().best_intercepts(np.arange(len(totals)), totals)

    def columns(self, point: np.ndarray) -> np.ndarray:
        """A class that is not present lies far below the mean of the others, in every row."""
        solved, present = super().columns(point), self.present
        if present.all():
            return solved
        model = np.zeros((len(solved), len(present)), solved.dtype)
        model[:, present], model[:, ~present] = solved, solved.mean(axis=1, keepdims=True)
        model[-1, ~present] += ABSENT
        return model


class OneClass(Classes):
    """One class against the rest."""

    def __init__(
        self, loss_of: LossOf, totals: np.ndarray, label: int, may_come: bool = False
    ) -> None:
        """A class with no weight `may_come` in a stream's later chunks."""
        self.may_come = may_come
        sides = np.array([totals.sum() - totals[label], totals[label]])
        super().__init__(loss_of, sides, np.ones(2, bool))
        self.outputs = np.array([label])

    def targets(self, y: np.ndarray) -> np.ndarray:
        return y == self.outputs[0]

    def columns(self, point: np.ndarray) -> np.ndarray:
        """A class with no weight must lose even where all the others' margins are low."""
        model = super().columns(point)
        if not (self.totals[1] or self.may_come):
            model = model.copy()
            model[-1] = ABSENT
        return model


class Amount(Response):
    """One column of a regression's y. Its variance goes with this `power` of its mean."""

    def __init__(self, power: float, column: int, weight: float, mean: float) -> None:
        self.power, self.outputs, self.weight, self.mean = power, np.array([column]), weight, mean
        self.has_optimum = weight > 0 and (power == 0 or mean > 0)

    @property
    def negligible_loss(self) -> float:
        if not self.has_optimum:
            return 0.0
        margin, curvature = float(self.mean), 1.0
        if self.power:
            margin, curvature = max(abs(math.log(margin)), 1), margin ** (2 - self.power)
        error = ROUNDING * margin
        return self.weight * curvature * error * error / 2

    def loss(self) -> Loss:
        return Tweedie(self.power) if self.power else SquaredError()

    def targets(self, y: np.ndarray) -> np.ndarray:
        return y[:, self.outputs[0]]

    def best_intercepts(self) -> np.ndarray:
        return self.loss().best_intercepts(np.array([self.mean]), np.ones(1))


class Targets(ABC):
    @property
    @abstractmethod
    def width(self) -> int:
        """How many outputs the model has."""

    @abstractmethod
    def totals(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the sums over some rows from which the responses are made."""

    @abstractmethod
    def responses(self, totals: np.ndarray, every_output: bool = False) -> Sequence[Response]:
        """A class with no weight is left out where it can be, unless `every_output` is wanted."""

    @abstractmethod
    def can_be_fitted(self, totals: np.ndarray) -> bool: ...

    def attributes(self, model: np.ndarray) -> dict[str, Any]:
        """Return `coef_` and `intercept_`, from an array of shape (n_encoded + 1, width)."""
        return {"coef_": model[:-1].T, "intercept_": model[-1].copy()}


@dataclass(frozen=True)
class Labels(Targets):
    """y holds positions among `classes`. Totals are each class's weight."""

    classes: np.ndarray
    loss_of: LossOf
    one_against_rest: bool = False

    @property
    def width(self) -> int:
        return 1 if len(self.classes) == 2 else len(self.classes)

    def totals(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.bincount(y, weights, len(self.classes))

    def responses(self, totals: np.ndarray, every_output: bool = False) -> Sequence[Classes]:
        if self.one_against_rest and self.width > 1:
            return [OneClass(self.loss_of, totals, k, every_output) for k in range(self.width)]
        return [Classes(self.loss_of, totals, (totals > 0) | every_output)]

    def can_be_fitted(self, totals: np.ndarray) -> bool:
        return bool(np.count_nonzero(totals) > 1)


@dataclass(frozen=True)
class Amounts(Targets):
    """y has a column for each target. Totals are the rows' weight, and each column's sum."""

    power: float
    y_shape: tuple[int, ...]  # of one row's y, as the user gave it

    @property
    def width(self) -> int:
        return self.y_shape[0] if self.y_shape else 1

    def totals(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.append(weights.sum(), weights @ y)

    def responses(self, totals: np.ndarray, every_output: bool = False) -> Sequence[Amount]:
        weight, means = float(totals[0]), totals[1:] / (totals[0] or 1)
        return [Amount(self.power, column, weight, mean) for column, mean in enumerate(means)]

    def can_be_fitted(self, totals: np.ndarray) -> bool:
        return all(response.has_optimum for response in self.responses(totals))

    def attributes(self, model: np.ndarray) -> dict[str, Any]:
        if self.y_shape:
            return super().attributes(model)
        return {"coef_": model[:-1, 0], "intercept_": model[-1, 0]}


def in_type(point: np.ndarray, dtype: np.dtype, n_threads: int = 1) -> np.ndarray:
    if dtype != np.float32 or point.dtype == dtype:
        return point.astype(dtype, copy=False)
    rounded = np.empty(point.shape, dtype)
    if not round_to_float32(point.ravel(), rounded.reshape(-1), n_threads):
        raise ValueError("The weights overflow float32, as X is so small. Pass X as float64.")
    return rounded
