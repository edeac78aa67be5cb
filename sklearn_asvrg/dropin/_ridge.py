"""Least squares under a ridge, from scikit-learn's parameters and to its attributes."""

import math
from functools import wraps
from numbers import Real
from typing import Any, Self

import scipy.sparse as sp
from sklearn import linear_model

from .._estimator.shards import Shards
from ..linear_model import LinearRegressorCommDir
from ..linear_model._model import ReadTargets
from ._causes import FallBack
from ._linear import LEAST_TOL, LinearClassifierDropIn, LinearDropIn, LinearStandIn
from ._regression import RegressorDropIn, flatten_one_target
from ._stand_in import StandIn

DIRECT_SOLVERS = "cholesky", "svd"
# A direct solver's cost goes with the shorter side of X, and ours with the number of targets. Up to
# this length for each target, the direct one is as quick.
MAX_DIRECT_SIDE = 1000


def _is_direct_as_quick(solver: str, shape: tuple[int, ...], n_targets: int) -> bool:
    return solver in DIRECT_SOLVERS and min(shape, default=0) <= MAX_DIRECT_SIDE * n_targets


class _Fit(LinearStandIn, LinearRegressorCommDir, shown_as="Ridge"):
    def _read_targets(self, shards: Shards) -> ReadTargets:
        shape, n_targets = (shards.n_rows, shards.n_features), math.prod(shards.y_shape)
        if _is_direct_as_quick(self.model.solver_, shape, n_targets):
            raise FallBack("its direct solver is as quick, with so many targets")
        return super()._read_targets(shards)


class _Ridge(LinearDropIn):
    solver_: str

    def _resolved_solver(self, X: Any) -> str:
        """Return the solver that the parent would run."""
        if self.positive:
            return "lbfgs"
        if not sp.issparse(X):
            return "cholesky" if self.solver == "auto" else self.solver
        if self.solver == "auto" or (self.solver == "sag" and self.fit_intercept):
            return "sparse_cg"
        return self.solver

    def _unmet_parameter(self, method: str, X: Any) -> str | None:
        if not isinstance(self.alpha, Real):
            return "each target has its own alpha"
        if self.alpha == 0:
            return "alpha is 0, where it picks the shortest of the optima"
        if self.solver != "auto" and self.positive != (self.solver == "lbfgs"):
            return "only solver='lbfgs' goes with positive=True"
        is_dense_only = self.solver in DIRECT_SOLVERS or (
            self.solver == "saga" and self.fit_intercept
        )
        if sp.issparse(X) and is_dense_only:
            return f"X is sparse, and solver is {self.solver!r}"
        if _is_direct_as_quick(self._resolved_solver(X), getattr(X, "shape", ()), n_targets=1):
            return "its direct solver is as quick"
        return None

    def _solve(self, X: Any, y: Any, sample_weight: Any) -> Any:
        self.solver_ = self._resolved_solver(X)
        bounds = (0, None) if self.positive else None
        ours = self._configure(_Fit(C=1 / float(self.alpha), bounds=bounds))
        if self.solver_ in DIRECT_SOLVERS:  # Those have no tolerance, and no iterations.
            ours.tol, ours.max_iter = LEAST_TOL, _Fit().max_iter
        self._run(ours, "fit", X, y, sample_weight)
        flatten_one_target(ours)
        if self.solver_ not in ("lsqr", "sag", "saga"):
            ours.n_iter_ = None
        return ours


class Ridge(_Ridge, RegressorDropIn, linear_model.Ridge):
    """`sklearn.linear_model.Ridge`, fitted by `LinearRegressorCommDir`.

    It has the parameters, attributes and methods of the installed scikit-learn's class.
    """

    _parent = linear_model.Ridge

    @wraps(_parent.fit, assigned=["__doc__"])
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._fit_by(self._fit_targets, "fit", X, y, sample_weight)

    def _fit_targets(self, X: Any, y: Any, sample_weight: Any) -> StandIn:
        self._adopt(ours := self._solve(X, y, sample_weight))
        return ours


class RidgeClassifier(_Ridge, LinearClassifierDropIn, linear_model.RidgeClassifier):
    """`sklearn.linear_model.RidgeClassifier`, fitted by `LinearRegressorCommDir`.

    It has the parameters, attributes and methods of the installed scikit-learn's class.
    """

    _parent = linear_model.RidgeClassifier

    @wraps(_parent.fit, assigned=["__doc__"])
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._fit_by(self._fit_signs, "fit", X, y, sample_weight)

    def _fit_signs(self, X: Any, y: Any, sample_weight: Any) -> StandIn:
        X, _, weights, signs = self._prepare_data(X, y, sample_weight, "auto")
        ours = self._solve(X, signs, weights)
        for name in ("coef_", "intercept_", "n_iter_", "history_"):
            setattr(self, name, getattr(ours, name))
        return ours
