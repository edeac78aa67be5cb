"""A fitted linear model: its attributes and its margins, whichever loss and method trained it."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from .._engines.interface import Sharded
from .._estimator.estimator import Estimator
from .._estimator.frames.stock import with_columns_of
from .._estimator.inputs import check_coefficients, check_offset, check_rows
from .._estimator.labels import LabelledShard
from .._estimator.parameters import BOOLEAN, COMMON_RULES, number, one_of
from .._estimator.shards import Shards
from .._model.margins import linear_margins
from .._solvers.linear.problem import LinearProblem
from .._solvers.linear.solver import Solution, objective_at
from ._problem import Problem, check_offsets
from ._responses import Targets, in_type
from ._terms import Terms

C_RULE = number("a number above 0, or numpy.inf for no penalty", lambda value: value > 0)
LINEAR_RULES = COMMON_RULES | {"fit_intercept": BOOLEAN, "engine": one_of("auto", "mpi")}

ReadTargets = tuple[Sharded[LabelledShard], Targets, np.ndarray]


class Stored(NamedTuple):
    """A solution as the model keeps it."""

    point: np.ndarray
    gap: float


@np.errstate(divide="ignore")
def reciprocal(values: Any) -> Any:
    """Turn alpha into C, or C into alpha."""
    return 1 / np.asarray(values, float)


def as_stored(problem: Problem, posed: LinearProblem, solution: Solution) -> Stored:
    """The point takes X's type, unless rounding would undo the fit or cross a bound."""
    gap, terms, n_threads = solution.gap, problem.task.terms, posed.penalty.n_threads

    def whole(own: Solution) -> np.ndarray:
        point = own.whole_point(problem.columns.n_features, n_threads)
        terms.clip(point, problem.n_outputs)
        return point

    reached = gap.at(solution.objective)
    if problem.dtype == np.float32:
        rounded = replace(solution, point=in_type(solution.point, problem.dtype, n_threads))
        after = gap.at(objective_at(posed, rounded.own_point(problem.columns)))
        is_as_good = after <= max(gap.tol, float(np.finfo(np.float32).eps)) or reached > gap.tol
        point = whole(rounded)
        is_allowed = not terms.is_bounded or terms.allow(point.astype(float), problem.n_outputs)
        if is_as_good and is_allowed:
            return Stored(point, float(after))
    return Stored(whole(solution), float(reached))


def add_offset(margins: np.ndarray, offset: Any, softmax: bool) -> np.ndarray:
    if (offsets := check_offset(offset, len(margins))) is None:
        return margins
    check_offsets(offsets.shape[1], margins.shape[1], softmax)
    return margins + offsets


class LinearModel(Estimator):
    coef_: Any
    intercept_: Any
    n_iter_: np.ndarray
    _offset_width = 0  # the columns of the last fit's offset

    _takes_labels: ClassVar[bool] = False  # whether a classifier's y may have a column for each
    # Why an unpenalised fit can have no finite optimum.
    _cause_of_no_optimum: ClassVar[str]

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

    def to_sklearn(self) -> Any:
        """Return the same model as a fitted estimator of scikit-learn's, which takes no offset.

        If X had categories, it is the last step of a `Pipeline` that encodes them.
        """
        check_is_fitted(self, "coef_")
        return with_columns_of(self, self._stock_model())

    # What each kind of model defines.

    def _read_targets(self, shards: Shards) -> ReadTargets:
        """Return the rows with their y read, what it holds, and its totals."""
        raise NotImplementedError

    def _learn_targets(self, targets: Targets, continues: bool) -> None:
        """Set what a fit learns of y. One that `continues` needs what the last fit had."""

    def _stock_with(self, C: float, l1_ratio: float) -> Any:
        """Return scikit-learn's nearest estimator with this penalty, unfitted."""
        raise NotImplementedError

    def _stock_model(self) -> Any:
        """Return scikit-learn's model of the encoded matrix."""
        raise NotImplementedError

    def _from_margins(self) -> Callable[[np.ndarray, Any], np.ndarray]:
        """Return `predict` as a function of the margins and an offset. It holds no weights."""
        raise NotImplementedError

    # What they share.

    def _input_options(self) -> dict[str, Any]:
        """Return those of `read_rows`."""
        return {}

    def _penalty_terms(self) -> Terms:
        return Terms()

    def _fitted_penalty(self) -> tuple[float, float]:
        """Return C and the L1 ratio."""
        return self.C, self.l1_ratio

    def _unfitted_stock(self) -> Any:
        return self._stock_with(*self._fitted_penalty())

    def _warn_unless_solved(self, solution: Solution, C: float, steps: str) -> None:
        gap = solution.gap.at(solution.objective)
        if solution.stopped or solution.is_solved:
            return
        if solution.gap.unbounded:
            where, remedy = "with C=inf", "Choose a finite C."
            if np.isfinite(C):
                where, remedy = "on unpenalised columns", "Give those a penalty_factor above 0."
            message = (
                f"found no finite optimum: {where}, {self._cause_of_no_optimum}. "
                f"It stopped at finite weights. {remedy}"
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
        """Return a column for each output."""
        check_is_fitted(self, "coef_")
        coef = self.coef_ if self.coef_.ndim == 2 else self.coef_.reshape(1, -1)
        margins = linear_margins(check_rows(self, X), coef, self.n_jobs)
        margins += self.intercept_
        return margins

    def _margins_with(self, X: Any, offset: Any) -> np.ndarray:
        return add_offset(self._margins(X), offset, softmax=False)

    def _require_offset(self, offset: Any) -> None:
        """A search gives `fit` its offset unasked, but not `score`, and would choose wrongly."""
        if self._offset_width and offset is None:
            raise ValueError(
                f"{type(self).__name__} was fitted with an offset, so score needs one too. Pass "
                "offset=0 if these rows have none. In a search or in cross-validation, call "
                "sklearn.set_config(enable_metadata_routing=True), which passes it on."
            )

    def _continues(self) -> bool:
        """Tell whether X must have the last fit's columns. Coefficients set by hand name none."""
        has_model = getattr(self, "coef_", None) is not None
        return self.warm_start and has_model and hasattr(self, "n_features_in_")

    def _start(self, targets: Targets) -> np.ndarray | None:
        """Learn the targets, and return the last model if `warm_start` asks for it."""
        self._learn_targets(targets, continues := self._continues())
        return self._model(targets.width) if continues else None

    def _model(self, n_outputs: int) -> np.ndarray:
        """Return the weights with the intercepts below them, in a new array of float64."""
        coef = np.atleast_2d(check_coefficients(self.coef_, "coef_"))
        intercept = check_coefficients(getattr(self, "intercept_", 0), "intercept_")
        if coef.shape != (shape := (n_outputs, self._n_encoded)):
            raise ValueError(f"coef_ has shape {coef.shape}, but this X and y need {shape}.")
        if intercept.shape not in ((), shape[:1]):
            raise ValueError(
                f"intercept_ has shape {intercept.shape}, but this y needs {shape[:1]}."
            )
        model = np.empty((self._n_encoded + 1, n_outputs))
        model[:-1], model[-1] = coef.T, intercept * self.fit_intercept
        return model
