"""The regressors whose alpha weighs against the mean loss: the elastic net and the log links."""

from functools import wraps
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import linear_model

from .._estimator.shards import Shards
from ..linear_model import LinearRegressorCommDir
from ..linear_model._fit import Course
from ..linear_model._model import ReadTargets, reciprocal
from ._linear import LinearDropIn, LinearStandIn
from ._stand_in import StandIn


def flatten_one_target(ours: Any) -> None:
    """Give a least-squares model the shapes that the parents have."""
    if ours.coef_.shape[:-1] == (1,):
        ours.coef_ = ours.coef_[0]
    if not ours.fit_intercept:
        ours.intercept_ = 0.0


class _Fit(LinearStandIn, LinearRegressorCommDir):
    """`gaps` has each target's duality gap, in the parent's objective."""

    def _read_targets(self, shards: Shards) -> ReadTargets:
        read = super()._read_targets(shards)
        self.C = float(reciprocal(self.model.alpha * self._weight))
        return read

    def _keep(self, course: Course) -> None:
        super()._keep(course)
        self.gaps = np.multiply(course.gaps, course.objectives) / self._weight


class _LeastSquares(_Fit, shown_as="ElasticNet"):
    pass


class _OneTarget(_Fit, shown_as="TweedieRegressor"):
    def _input_options(self) -> dict[str, Any]:
        return {}


class RegressorDropIn(LinearDropIn):
    def _decision_function(self, X: Any) -> Any:
        margins = self._own_margins(X)
        return super()._decision_function(X) if margins is None else margins

    def _refused_targets(self, y: np.ndarray, continues: bool) -> str | None:
        if continues and np.size(self.coef_) != self.n_features_in_ * y[:1].size:
            return "the earlier fit had another number of targets"
        return None


class ElasticNet(RegressorDropIn, linear_model.ElasticNet):
    """`sklearn.linear_model.ElasticNet`, fitted by `LinearRegressorCommDir`.

    It has the parameters, attributes and methods of the installed scikit-learn's class.
    """

    _parent: ClassVar[Any] = linear_model.ElasticNet
    _own_state = RegressorDropIn._own_state - {"dual_gap_"}

    @wraps(_parent.fit, assigned=["__doc__"])
    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        return self._fit_by(self._fit_targets, "fit", X, y, sample_weight, check_input=check_input)

    def _parents_solver(self) -> str:
        return "coordinate descent"

    def _check_parameters(self, X: Any, **metadata: Any) -> None:
        super()._check_parameters(X)  # Under `check_input=False` the parent would not stop at X.

    def _unmet_parameter(self, method: str, X: Any) -> str | None:
        if isinstance(self.alpha, int | float) and self.alpha == 0:
            return "alpha is 0, of which it warns"
        if not isinstance(self.precompute, bool | np.bool_):
            return "precompute is a Gram matrix"
        if self.path is not self._parent.path:
            return "path is overridden"
        return None

    def _fit_targets(self, X: Any, y: Any, sample_weight: Any, check_input: bool) -> StandIn:
        bounds = (0, None) if self.positive else None
        ours = self._configure(_LeastSquares(l1_ratio=self.l1_ratio, bounds=bounds))
        self._run(ours, "fit", X, y, sample_weight)
        flatten_one_target(ours)
        self._adopt(ours)
        self.n_iter_, self.dual_gap_ = ours.n_iter_.tolist(), ours.gaps.astype(self.coef_.dtype)
        if self.coef_.ndim == 1:
            [self.n_iter_], [self.dual_gap_] = self.n_iter_, self.dual_gap_
        return ours


class Lasso(linear_model.Lasso, ElasticNet):
    """`sklearn.linear_model.Lasso`, fitted by `LinearRegressorCommDir`.

    It has the parameters, attributes and methods of the installed scikit-learn's class.
    """

    _parent = linear_model.Lasso


class _Deviance(RegressorDropIn):
    _power: Any  # of the mean, with which the variance goes

    @wraps(linear_model.TweedieRegressor.fit, assigned=["__doc__"])
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._fit_by(self._fit_target, "fit", X, y, sample_weight)

    def _linear_predictor(self, X: Any) -> Any:
        margins = self._own_margins(X)
        return super()._linear_predictor(X) if margins is None else margins

    def _unmet_parameter(self, method: str, X: Any) -> str | None:
        return None if isinstance(self.solver, str) else "solver is a class"

    def _refused_targets(self, y: np.ndarray, continues: bool) -> str | None:
        if y[:1].size > 1:
            return "y has several columns"
        if not self._get_loss().in_y_true_range(y):
            return "y is out of the loss's range"
        if self._power and not y.any():
            return "y is 0 in every row"
        return None

    def _fit_target(self, X: Any, y: Any, sample_weight: Any) -> StandIn:
        ours = _OneTarget(l1_ratio=getattr(self, "l1_ratio", 0.0))
        if self._power:
            ours.loss, ours.power = "tweedie", self._power
        self._run(self._configure(ours), "fit", X, y, sample_weight)
        flatten_one_target(ours)
        self._adopt(ours)
        self.n_iter_, self._base_loss = int(ours.n_iter_[0]), self._get_loss()
        return ours


class PoissonRegressor(_Deviance, linear_model.PoissonRegressor):
    """`sklearn.linear_model.PoissonRegressor`, fitted by `LinearRegressorCommDir`.

    It has the parameters, attributes and methods of the installed scikit-learn's class.
    """

    _parent, _power = linear_model.PoissonRegressor, 1.0


class GammaRegressor(_Deviance, linear_model.GammaRegressor):
    """`sklearn.linear_model.GammaRegressor`, fitted by `LinearRegressorCommDir`.

    It has the parameters, attributes and methods of the installed scikit-learn's class.
    """

    _parent, _power = linear_model.GammaRegressor, 2.0


class TweedieRegressor(_Deviance, linear_model.TweedieRegressor):
    """`sklearn.linear_model.TweedieRegressor`, fitted by `LinearRegressorCommDir`.

    It has the parameters, attributes and methods of the installed scikit-learn's class.
    """

    _parent = linear_model.TweedieRegressor

    @property
    def _power(self) -> float:
        return self.power

    def _unmet_parameter(self, method: str, X: Any) -> str | None:
        is_least_squares = self.power == 0 and self.link != "log"
        has_log_link = (
            isinstance(self.power, int | float) and 1 <= self.power <= 2 and self.link != "identity"
        )
        if not (is_least_squares or has_log_link):
            return f"power={self.power!r} with link={self.link!r} is not a convex loss of ours"
        return super()._unmet_parameter(method, X)
