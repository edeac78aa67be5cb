"""Many labels: a y of 0 and 1 with a column for each label. Each is a problem of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import column_or_1d

from .._estimator.labels import ClassWeight, LabelledShard, class_factors
from .._estimator.shards import Shard, Shards
from .._model.losses import ABSENT
from ._responses import Classes, LossOf, Targets

SIDES = np.arange(2)  # the classes of each label


class Label(Classes):
    """One column of y. Its rows of 0 and of 1 have these `totals`, and class `factors`."""

    def __init__(
        self, loss_of: LossOf, totals: np.ndarray, factors: np.ndarray, column: int
    ) -> None:
        super().__init__(loss_of, totals * factors, np.ones(2, bool))
        self.outputs, self.factors = np.array([column]), factors

    def own_y(self, y: Any) -> np.ndarray:
        if y.ndim == 1:
            return y
        column, values = self.outputs[0], np.zeros(y.shape[0], np.int8)
        values[y.indices[y.indptr[column] : y.indptr[column + 1]]] = 1
        return values

    def targets(self, y: Any) -> np.ndarray:
        return self.own_y(y)

    def row_weights(self, shard: Shard) -> np.ndarray:
        if (self.factors == 1).all():
            return shard.weights
        return shard.weights * self.factors[self.targets(shard.y)]

    def best_intercepts(self) -> np.ndarray:
        if self.has_optimum:
            return super().best_intercepts()
        return np.array([-ABSENT if self.totals[1] else ABSENT])

    @property
    def is_constant(self) -> bool:
        return not self.has_optimum


@dataclass(frozen=True)
class Indicators(Targets):
    """y is a CSC matrix that stores the ones. Totals are two rows: the weights of 0 and of 1."""

    n_labels: int
    loss_of: LossOf
    class_weight: ClassWeight
    is_sparse: bool  # whether the user's y was

    @property
    def width(self) -> int:
        return self.n_labels

    @property
    def classes(self) -> np.ndarray:
        return np.arange(self.n_labels)

    def totals(self, y: Any, weights: np.ndarray) -> np.ndarray:
        """A label that every row of some weight has must leave exactly 0, whatever the rounding."""
        ones, is_weighted = y.T @ weights, 1.0 * (weights > 0)
        has_zeros = y.T @ is_weighted < is_weighted.sum()
        least = weights.min(where=weights > 0, initial=np.inf)
        return np.array([np.where(has_zeros, np.maximum(weights.sum() - ones, least), 0), ones])

    def responses(self, totals: np.ndarray, every_output: bool = False) -> Sequence[Label]:
        return [
            Label(self.loss_of, sides, class_factors(self.class_weight, SIDES, sides), column)
            for column, sides in enumerate(totals.T)
        ]

    def can_be_fitted(self, totals: np.ndarray) -> bool:
        return bool(totals.any())


def has_labels(shards: Shards) -> bool:
    return bool(shards.y_shape) and shards.y_shape[0] > 1


# The rest runs on each worker.


def with_flat_y(shard: Shard) -> Shard:
    """A y of one column holds classes, as in scikit-learn, which warns of it."""
    y: Any = shard.y
    return replace(shard, y=column_or_1d(y.toarray() if sp.issparse(y) else y, warn=True))


def has_sparse_y(shard: Shard) -> bool:
    return sp.issparse(shard.y)


def with_indicators(shard: Shard) -> LabelledShard:
    y: Any = shard.y
    if sp.issparse(y):
        y = sp.csc_array(y, copy=True)
        y.sum_duplicates()
    values = y.data if sp.issparse(y) else y
    if values.dtype.kind not in "biuf" or np.count_nonzero(values) > np.count_nonzero(values == 1):
        raise ValueError(
            f"y has {y.shape[1]} columns, so it must be a multilabel matrix of 0 and 1. For "
            "several targets with other classes, use scikit-learn's MultiOutputClassifier."
        )
    return LabelledShard.of(shard, sp.csc_array(y == 1), shard.weights)


def label_totals(shard: Shard, targets: Indicators) -> np.ndarray:
    return targets.totals(shard.y, shard.weights)
