"""A fitted logistic model: its attributes and its predictions, whichever method trained it."""

import warnings
from copy import copy
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from scipy.special import log_expit, log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._estimator.estimator import Estimator
from .._estimator.frames.stock import with_columns_of
from .._estimator.inputs import check_coefficients, check_rows
from .._estimator.lazy import blockwise
from .._estimator.parameters import BOOLEAN, CLASS_WEIGHT, COMMON_RULES, number, one_of
from .._estimator.scoring import Classifier
from .._kernels.linear.probabilities import probabilities
from .._model.losses import ABSENT
from .._model.margins import linear_margins
from .._runtime.threads import thread_count
from .._runtime.work import LOSS_WORK
from .._solvers.linear.problem import LinearProblem
from .._solvers.linear.solver import Solution, objective_at
from ._problem import Problem, logistic_loss

# scikit-learn 1.10 replaces C by alpha = 1 / C.
STOCK_HAS_ALPHA = "alpha" in LogisticRegression().get_params()

C_RULE = number("a number above 0, or numpy.inf for no penalty", lambda value: value > 0)
LINEAR_RULES = COMMON_RULES | {
    "fit_intercept": BOOLEAN,
    "class_weight": CLASS_WEIGHT,
    "engine": one_of("auto", "mpi"),
}


@np.errstate(divide="ignore")
def reciprocal(values: Any) -> Any:
    """Turn alpha into C, or C into alpha."""
    return 1 / np.asarray(values, float)


def model_attributes(point: np.ndarray, present: np.ndarray, dtype: np.dtype) -> dict[str, Any]:
    """Return `coef_` and `intercept_` from a solver's point, which covers the `present` classes."""
    point = point.reshape(-1, 1 if len(present) == 2 else present.sum())
    if not present.all():
        solved, point = point, np.zeros((len(point), len(present)))
        point[:, present], point[:, ~present] = solved, solved.mean(axis=1, keepdims=True)
        point[-1, ~present] += ABSENT  # below the mean of the others' margins, in every row
    with np.errstate(over="ignore"):
        coef, intercept = point[:-1].astype(dtype, copy=False).T, point[-1].astype(dtype)
    if dtype != point.dtype and not (np.isfinite(coef).all() and np.isfinite(intercept).all()):
        raise ValueError("The weights overflow float32, as X is so small. Pass X as float64.")
    return {"coef_": coef, "intercept_": intercept}


class LinearClassifier(Classifier, Estimator):
    classes_: np.ndarray
    coef_: Any
    intercept_: np.ndarray
    n_iter_: np.ndarray

    _loss_of = staticmethod(logistic_loss)

    @blockwise
    def decision_function(self, X: Any) -> np.ndarray:
        """Return the margins: the log-odds of `classes_[1]`, or a column for each of more classes.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
        """
        margins = self._margins(X)
        return margins[:, 0] if margins.shape[1] == 1 else margins

    @blockwise
    def predict(self, X: Any) -> np.ndarray:
        """Return the likeliest class of each row of X."""
        margins = self._margins(X)
        binary = margins.shape[1] == 1
        return self.classes_.take(margins[:, 0] > 0 if binary else margins.argmax(axis=1))

    @blockwise
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probabilities of `classes_`, with shape (n_samples, n_classes)."""
        margins = np.ascontiguousarray(self._margins(X))
        return probabilities(margins, thread_count(self.n_jobs, LOSS_WORK * margins.size))

    @blockwise
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the logarithms of `predict_proba`. They stay finite far from the boundary."""
        margins = self._margins(X)
        if margins.shape[1] == 1:
            return log_expit(np.hstack([-margins, margins]))
        return log_softmax(margins, axis=1)

    def sparsify(self) -> Self:
        """Store `coef_` as a CSR matrix, which is smaller if most columns were never used."""
        check_is_fitted(self, "coef_")
        self.coef_ = sp.csr_array(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array, as a fit does."""
        check_is_fitted(self, "coef_")
        self.coef_ = self._dense_coef()
        return self

    def to_sklearn(self) -> LogisticRegression | Pipeline:
        """Return the same model as a fitted `sklearn.linear_model.LogisticRegression`.

        If X had categories, it is the last step of a `Pipeline` that encodes them.
        """
        check_is_fitted(self, "coef_")
        return with_columns_of(self, self._stock_model())

    def _stock_model(self) -> LogisticRegression:
        """Return scikit-learn's model of the encoded matrix."""
        model = self._unfitted_stock()
        model.coef_, model.n_iter_ = self._dense_coef().copy(), np.array([np.max(self.n_iter_)])
        for name in ("intercept_", "classes_"):
            if hasattr(self, name):
                setattr(model, name, copy(getattr(self, name)))
        return model

    def _unfitted_stock(self) -> LogisticRegression:
        l1_ratio = getattr(self, "l1_ratio_", None)
        return self._stock_with(self._fitted_C(), self.l1_ratio if l1_ratio is None else l1_ratio)

    def _stock_with(self, C: float, l1_ratio: float) -> LogisticRegression:
        penalty: dict[str, Any] = {"alpha": float(reciprocal(C))} if STOCK_HAS_ALPHA else {"C": C}
        if l1_ratio:  # Only this solver takes every ratio in every version.
            penalty |= {"l1_ratio": l1_ratio, "solver": "saga"}
        return LogisticRegression(
            fit_intercept=self.fit_intercept, class_weight=self.class_weight, **penalty
        )

    def _fitted_C(self) -> float:
        return self.C

    def _keep(self, problem: Problem, posed: LinearProblem, solution: Solution) -> None:
        """Set the model's attributes. They take X's type, unless rounding would undo the fit."""
        point, gap, dtype = solution.point, solution.gap, problem.dtype
        model, reached = model_attributes(point, problem.present, dtype), gap.at(solution.objective)
        if dtype == np.float32:
            rounded = gap.at(objective_at(posed, point.astype(dtype).astype(float)))
            if rounded <= max(gap.tol, np.finfo(dtype).eps) or reached > gap.tol:
                reached = rounded
            else:
                model = model_attributes(point, problem.present, point.dtype)
        self.__dict__.update(model, dual_gap_=float(reached))

    def _warn_unless_solved(self, solution: Solution, C: float, steps: str) -> None:
        gap = solution.gap.at(solution.objective)
        if solution.stopped or (gap <= solution.gap.tol and not solution.gap.unbounded):
            return
        if solution.gap.unbounded:
            message = (
                "found no finite optimum: with C=inf, some classes are separable from the others, "
                "at least in part. It stopped at finite weights. Choose a finite C."
            )
        else:
            cause = (
                "Raise max_iter" if solution.n_iter == self.max_iter else "Rounding allows no more"
            )
            message = (
                f"did not converge at C={C:g}: after {solution.n_iter} {steps} the relative gap "
                f"may be {gap:.1e}, above tol={self.tol:g}. {cause}."
            )
        warnings.warn(f"{type(self).__name__} {message}", ConvergenceWarning, stacklevel=6)

    def _dense_coef(self) -> np.ndarray:
        return self.coef_.toarray() if sp.issparse(self.coef_) else self.coef_

    def _margins(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "coef_")
        margins = linear_margins(check_rows(self, X), self.coef_, self.n_jobs)
        margins += self.intercept_
        return margins

    def _continues(self) -> bool:
        """Tell whether X must have the last fit's columns. Coefficients set by hand name none."""
        has_model = getattr(self, "coef_", None) is not None
        return self.warm_start and has_model and hasattr(self, "n_features_in_")

    def _warm_point(self, classes: np.ndarray, present: np.ndarray) -> np.ndarray | None:
        """Return the model as a solver's point, if `warm_start` asks for it. X is checked first."""
        if not self._continues():
            return None
        if not np.array_equal(classes, getattr(self, "classes_", classes)):
            raise ValueError(
                f"warm_start needs the classes of the last fit, {self.classes_}, "
                f"but y has {classes}."
            )
        return self._point(present)

    def _point(self, present: np.ndarray) -> np.ndarray:
        n_outputs = 1 if len(present) == 2 else len(present)
        coef = np.atleast_2d(check_coefficients(self.coef_, "coef_"))
        intercept = check_coefficients(getattr(self, "intercept_", 0), "intercept_")
        if coef.shape != (shape := (n_outputs, self._n_encoded)):
            raise ValueError(f"coef_ has shape {coef.shape}, but warm_start needs {shape} here.")
        if intercept.shape not in ((), shape[:1]):
            raise ValueError(
                f"intercept_ has shape {intercept.shape}, but warm_start needs {shape[:1]} here."
            )
        point = np.vstack([coef.T, np.full(n_outputs, intercept * self.fit_intercept)], dtype=float)
        return (point[:, present] if n_outputs > 1 else point).ravel()
