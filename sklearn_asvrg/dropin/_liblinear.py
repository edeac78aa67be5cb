"""LIBLINEAR's objective, for `LinearSVC` and for logistic regression with that solver.

It differs from ours in two ways. The intercept is the penalised weight of a constant column, whose
value is `intercept_scaling`. And where each class is fitted against the rest, a class's weight
counts only in its own problem.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn import svm

from .._estimator.inputs import read_rows
from .._estimator.labels import agree_on_classes, class_factors
from .._estimator.shards import Shard, Shards
from ..linear_model import LinearSVCCommDir
from ..linear_model._model import ReadTargets
from ..linear_model._responses import Labels, LossOf, OneClass
from ..linear_model._terms import Terms
from ._causes import FallBack
from ._linear import LinearClassifierDropIn, LinearStandIn
from ._stand_in import StandIn


class PenalisedIntercept(LinearStandIn):
    """A mixin. Under a ridge the intercept b costs (b / scaling)^2 / 2."""

    @property
    def _scaling(self) -> float:
        scaling = self.model.intercept_scaling
        return 1.0 if scaling == "deprecated" else float(scaling)

    def _penalty_terms(self) -> Terms:
        return Terms(intercept_factor=self._scaling**-2)


class Liblinear(PenalisedIntercept):
    """A mixin for one fit. Our L1 penalty leaves the intercept out, so X gets the column itself."""

    coef_: np.ndarray
    intercept_: Any
    fit_intercept: bool
    l1_ratio: float

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        fit = super().fit  # type: ignore[misc]
        if not (self.fit_intercept and self.l1_ratio):
            fit(X, y, sample_weight, **params)
        else:
            rows, y = read_rows(self, X, y)
            names = vars(self).keys() & {"n_features_in_", "feature_names_in_"}
            columns = {name: vars(self).pop(name) for name in names}
            self.fit_intercept, scaling = False, self._scaling
            fit(_with_constant(rows.numbers, scaling), y, sample_weight, **params)
            self.coef_, self.intercept_ = self.coef_[:, :-1], scaling * self.coef_[:, -1]
            vars(self).update(columns)
        self.coef_, self.intercept_ = np.asarray(self.coef_, float), self.intercept_.astype(float)
        return self


def _with_constant(X: Any, value: float) -> Any:
    column = np.full((X.shape[0], 1), value, X.dtype)
    if sp.issparse(X):
        return sp.hstack([X, sp.csr_array(column)], format="csr")
    return np.hstack([X, column])


class _WeightedClass(OneClass):
    """One class against the rest, with a `factor` on its own rows."""

    def __init__(self, loss_of: LossOf, totals: np.ndarray, label: int, factor: float) -> None:
        weighted = totals.copy()
        weighted[label] *= factor
        # As in LIBLINEAR, a class whose factor is 0 keeps the intercept that its problem gives.
        super().__init__(loss_of, weighted, label, may_come=True)
        self.factor = factor

    def row_weights(self, shard: Shard) -> np.ndarray:
        return np.where(self.targets(shard.y), self.factor * shard.weights, shard.weights)


@dataclass(frozen=True)
class _WeightedLabels(Labels):
    factors: np.ndarray = field(kw_only=True)

    def responses(self, totals: np.ndarray, every_output: bool = False) -> Sequence[OneClass]:
        factors = enumerate(self.factors)
        return [_WeightedClass(self.loss_of, totals, label, factor) for label, factor in factors]


class _Fit(Liblinear, LinearSVCCommDir, shown_as="LinearSVC"):  # type: ignore[misc]
    def _read_targets(self, shards: Shards) -> ReadTargets:
        rows, classes, totals = agree_on_classes(shards.rows, None)
        if len(classes) > 2 and not totals.all():
            raise FallBack("a class has no weight")
        if self.class_weight is None:
            return rows, self._labels(classes), totals
        if len(classes) == 2:
            return super()._read_targets(shards)
        factors = class_factors(self.class_weight, classes, totals)
        return rows, _WeightedLabels(classes, self._loss_of, True, factors=factors), totals


class LinearSVC(LinearClassifierDropIn, svm.LinearSVC):
    """`sklearn.svm.LinearSVC`, fitted by `LinearSVCCommDir`.

    It has the parameters, attributes and methods of the installed scikit-learn's class.
    """

    _parent = svm.LinearSVC

    @wraps(_parent.fit, assigned=["__doc__"])
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._fit_by(self._fit_classes, "fit", X, y, sample_weight)

    def _parents_solver(self) -> str:
        return "liblinear"

    def _unmet_parameter(self, method: str, X: Any) -> str | None:
        if self.loss != "squared_hinge" or self.multi_class != "ovr":
            return f"loss={self.loss!r} with multi_class={self.multi_class!r} is not smooth"
        if self.penalty == "l1" and self.dual not in ("auto", False):
            return "penalty='l1' has no dual form"
        return None

    def _fit_classes(self, X: Any, y: Any, sample_weight: Any) -> StandIn:
        l1_ratio = float(self.penalty == "l1")
        ours = self._configure(_Fit(C=self.C, l1_ratio=l1_ratio, class_weight=self.class_weight))
        self._run(ours, "fit", X, y, sample_weight)
        self._adopt(ours)
        if not self.fit_intercept:
            self.intercept_ = 0.0
        self.n_iter_ = int(ours.n_iter_.max())
        return ours
