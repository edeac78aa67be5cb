"""From a fit's arguments to the rows behind an engine."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base.inputs import check_rows, check_weights
from .._base.labels import check_class_totals, class_factors, encode_labels
from .._engines.local import Engine, LocalEngine
from .._objectives.logistic import LogisticObjective


@dataclass
class Problem:
    """A class with no weight has no finite optimum, so the objective leaves it out."""

    engine: Engine
    classes: np.ndarray
    totals: np.ndarray  # each class's weight
    dtype: np.dtype

    @property
    def present(self) -> np.ndarray:
        return self.totals > 0

    @property
    def n_outputs(self) -> int:
        return count_outputs(self.present)


def count_outputs(present: np.ndarray) -> int:
    return 1 if len(present) == 2 else int(present.sum())


def pose_problem(estimator: Any, X: Any, y: Any, sample_weight: Any) -> Problem:
    X, y = check_rows(estimator, X, y)
    weights = check_weights(sample_weight, len(y))
    classes, labels = encode_labels(y)
    totals = np.bincount(labels, weights, len(classes))
    if estimator.class_weight is not None:
        factors = class_factors(estimator.class_weight, classes, totals)
        weights, totals = weights * factors[labels], totals * factors
    check_class_totals(classes, totals)
    present = totals > 0
    if not present.all():
        labels = np.maximum(np.cumsum(present, dtype=np.int32) - 1, 0)[labels]
    objective = LogisticObjective(X, labels, weights, count_outputs(present), estimator.n_jobs)
    return Problem(LocalEngine(objective), classes, totals, X.dtype)
