"""What the linear drop-in classes share: how a fit ends, how it warns, and their margins."""

from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from .._model.activations import linear_map
from .._runtime.threads import serial_blas
from .._solvers.linear.solver import Solution
from ._base import DropIn
from ._causes import FallBack
from ._stand_in import StandIn

# Rounding lets no smaller gap be proven.
LEAST_TOL = 1e-12

# Programs filter a parent's warning by its first words.
SAG_OPENING = "The max_iter was reached which means the coef_ did not converge"
OPENINGS = {
    "sag": SAG_OPENING,
    "saga": SAG_OPENING,
    "liblinear": "Liblinear failed to converge, increase the number of iterations",
    "coordinate descent": "Objective did not converge",
}


def relative_gap(tol: float) -> float:
    """Return the gap that stands for a parent's `tol`, which bounds a gradient or a step.

    Near the optimum a gap goes with the square of those. The default, 1e-4, gives our own 1e-6.
    """
    return max(min(tol, 100 * tol**2), LEAST_TOL)


class LinearStandIn(StandIn):
    """A mixin for an estimator that L-CommDir fits."""

    max_iter: int
    _cause_of_no_optimum: Any

    def _warn_unless_solved(self, solution: Solution, C: float, steps: str) -> None:
        """Note the drop-in's warning. Where rounding ends a fit, the parent gives none either."""
        model, name = self.model, type(self.model).__name__
        if solution.stopped:
            return
        is_short = solution.gap.at(solution.objective) > max(model.tol, solution.gap.tol)
        if solution.n_iter >= self.max_iter and is_short:
            solver = model._parents_solver()
            if model._counts_newtons_iterations():
                raise FallBack(f"max_iter={model.max_iter} is enough only for Newton's iterations")
            opening = OPENINGS.get(solver, f"{solver} failed to converge")
            message = (
                f"{opening}: {name} did not reach tol={model.tol:g} in max_iter={self.max_iter} "
                "iterations. Increase max_iter."
            )
        elif solution.gap.unbounded:
            message = (
                f"{name} has no penalty, and {self._cause_of_no_optimum}. So there is no finite "
                "optimum, and the fit stopped at finite weights."
            )
        else:
            return
        self.warnings.append(ConvergenceWarning(message))


class LinearDropIn(DropIn):
    coef_: Any
    intercept_: Any

    def _parents_solver(self) -> str:
        return vars(self).get("solver_") or self.solver

    def _counts_newtons_iterations(self) -> bool:
        """Tell whether each of the parent's `max_iter` iterations is worth many of ours."""
        return self._parents_solver().startswith("newton")

    def _configure(self, ours: Any) -> Any:
        """Give the stand-in the parameters that mean the same in every linear model."""
        ours.tol, ours.fit_intercept = relative_gap(self.tol), self.fit_intercept
        if self.max_iter is not None:
            ours.max_iter = self.max_iter
        for name in vars(self).keys() & vars(ours).keys() & {"verbose", "n_jobs", "warm_start"}:
            setattr(ours, name, getattr(self, name))
        return ours.standing_in_for(self)

    def _own_margins(self, X: Any) -> np.ndarray | None:
        """Return X coef' + intercept, or None if the parent has to multiply."""
        check_is_fitted(self)
        coef = self.coef_
        if not self._multiplies(X, [np.atleast_2d(coef) if type(coef) is np.ndarray else coef]):
            return None
        X = self._validated(X)
        with serial_blas():
            margins = linear_map(X, np.atleast_2d(coef).T, None)
        return (margins if coef.ndim == 2 else margins[:, 0]) + self.intercept_


class LinearClassifierDropIn(LinearDropIn):
    def decision_function(self, X: Any) -> Any:
        """Return the margins: those of `classes_[1]`, or a column for each of more classes."""
        if (margins := self._own_margins(X)) is None:
            return super().decision_function(X)
        return margins[:, 0] if margins.shape[1:] == (1,) else margins
