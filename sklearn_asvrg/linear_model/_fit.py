"""A fit by L-CommDir, of any loss: for one penalty, and as a chunk of a stream."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from .._engines.communicator import communicator_of
from .._engines.local import Local
from .._estimator.estimator import fitting
from .._estimator.parameters import POSITIVE, integer, list_of, number, one_of
from .._estimator.reporting import Reporter
from .._runtime.memory import require_memory
from .._solvers.commdir.directions import DEFAULT_MEMORY
from .._solvers.linear.gap import Gap
from .._solvers.linear.solver import Solution, solve
from .._solvers.progress import Progress
from ._many import Many
from ._model import C_RULE, LINEAR_RULES, LinearModel, as_stored
from ._path import RegularizationPath, default_Cs, solve_path
from ._problem import Problem, Task, check_offsets, constant_solution, is_softmax, open_task
from ._responses import Response, in_type
from ._stream import chunk_problem, has_model, stream_state
from ._summary import summary_of
from ._terms import TERM_RULES, Terms, terms_of

L1_RULE = number("a number from 0 to 1", lambda value: 0 <= value <= 1)
CS_RULE = integer(1) | list_of(C_RULE, "numbers above 0")
EPS_RULE = number("a number above 0 and below 1", lambda value: 0 < value < 1)
COMMDIR_RULES = {
    **LINEAR_RULES,
    **TERM_RULES,
    "l1_ratio": L1_RULE,
    "directions": one_of(*DEFAULT_MEMORY),
    "memory": one_of(None) | integer(1),
}
ONE_PENALTY_RULES = COMMDIR_RULES | {"C": C_RULE, "half_life": one_of(None) | POSITIVE}


class Course:
    """The responses of one call, and what is known of them so far."""

    def __init__(
        self,
        reporter: Reporter,
        C: float,
        task: Task,
        responses: Sequence[Response],
        start: np.ndarray | None,
    ) -> None:
        self.reporter, self.targets, self.responses = reporter, task.targets, responses
        self.units = C if np.isfinite(C) else 1  # The solver's objective is the user's over C.
        self.start, count = start, len(responses)
        self.model = np.empty(0)  # a column for each output
        if count > 1:
            shape, dtype = (task.shards.n_features + 1, count), task.shards.dtype
            require_memory(math.prod(shape) * dtype.itemsize, f"{math.prod(shape):,} weights")
            self.model = np.zeros(shape, dtype)
        self.is_done, self.n_iter = np.zeros(count, bool), np.zeros(count, np.int32)
        self.gaps, self.objectives = np.zeros(count), np.zeros(count)  # in the solver's units
        self.unsolved: Solution | None = None  # the first, which a warning describes
        self.stopped = False

    def observe(
        self, position: int, as_stored: Callable[[np.ndarray], np.ndarray], progress: Progress
    ) -> bool:
        """Report an iteration. Once a callback asks for a stop, each response takes only one."""

        def model() -> dict[str, Any]:
            return self._attributes_with(position, as_stored(progress.point().copy()))

        self.stopped |= self.reporter.step(self.entry(position, progress), model)
        return self.stopped

    def entry(self, position: int, progress: Progress) -> dict[str, Any]:
        """Return a row of `history_`."""
        entry = {
            "stage": progress.stage,
            "objective": self.units * progress.objective,
            "gradient_norm": self.units * progress.gradient_norm,
            "gap": progress.gap,
            "passes": progress.passes,
        }
        if len(self.responses) > 1:
            entry["output"] = position
        return entry

    def add(self, position: int, solution: Solution, point: np.ndarray, gap: float) -> None:
        columns = self.responses[position].columns(point)
        if len(self.responses) == 1:
            self.model = columns
        else:
            self.model = self.model.astype(np.result_type(self.model, columns), copy=False)
            self.model[:, position] = columns[:, 0]
        self.is_done[position], self.n_iter[position] = True, solution.n_iter
        self.gaps[position], self.objectives[position] = gap, solution.objective
        if self.unsolved is None and not solution.is_solved:
            self.unsolved = solution

    def attributes(self) -> dict[str, Any]:
        return self.targets.attributes(self.model) | {"dual_gap_": float(self.gaps.max())}

    def _attributes_with(self, position: int, point: np.ndarray) -> dict[str, Any]:
        """The responses still to come have their start."""
        model = columns = self.responses[position].columns(point)
        if len(self.responses) > 1:
            model = np.where(self.is_done, self.model, 0 if self.start is None else self.start)
            model[:, position] = columns[:, 0]
        return self.targets.attributes(model)


class CommDirModel(LinearModel):
    """What a fit for one penalty and a search among penalties share."""

    # A pickle of 0.2.0 has neither.
    penalty_factor: Any = None
    bounds: Any = None
    _takes_labels = True
    __metadata_request__fit: ClassVar = {"offset": True}
    __metadata_request__score: ClassVar = {"offset": True}

    @property
    def penalty(self) -> str:
        """The kind of penalty: "l1", "l2" or "elasticnet". Set it through `l1_ratio`.

        `SelectFromModel` reads it, and keeps the nonzero weights of an "l1" model.
        """
        l1_ratio = getattr(self, "l1_ratio_", self.l1_ratio)
        if l1_ratio == 1:
            return "l1"
        return "l2" if l1_ratio == 0 else "elasticnet"

    def summary(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        robust: bool = False,
    ) -> Any:
        """Return a table of the coefficients, with their standard errors. It needs pandas.

        With ``C=numpy.inf`` these are the errors of maximum likelihood. Under a ridge they are the
        spread of the posterior, with the ridge as a Gaussian prior: they ignore the bias that it
        causes, so the p-values are no classical tests. An L1 penalty is refused, and so is a weight
        that rests on a bound.

        Parameters
        ----------
        X, y, sample_weight, offset : array-like
            What the model was fitted on. A row with a weight of 2 counts as two observations.
        robust : bool, default=False
            Whether to use White's sandwich (HC0), which holds if the loss misjudges the variance
            of y. The squared hinge is no likelihood, so it always uses the sandwich.

        Returns
        -------
        pandas.DataFrame
            A row for the intercept and then for each encoded column, within each class or target
            if there are several. Its columns are "coef", "std_err", "z", "p_value", and the
            "lower" and "upper" ends of a 95% interval. All but "coef" are NaN where the rows do not
            identify a coefficient, or equal bounds fix it.
        """
        return summary_of(self, X, y, sample_weight, offset, robust)

    def _penalty_terms(self) -> Terms:
        return terms_of(self)

    def _gap(self, problem: Problem) -> Gap:
        return Gap(self.tol, negligible=problem.response.negligible_loss)

    def _reporter(self, X: Any, y: Any, sample_weight: Any, params: dict[str, Any]) -> Reporter:
        """Only a logistic model of classes is one problem, with at most `max_iter` iterations."""
        shape = np.shape(y[:1]) if isinstance(y, list | tuple) else getattr(y, "shape", ())
        most = self.max_iter if hasattr(self, "predict_proba") and len(shape) < 2 else None
        return Reporter(self, X, y, sample_weight, most, params)

    def _fit_task(
        self, task: Task, C: float, l1_ratio: float, start: np.ndarray | None, reporter: Reporter
    ) -> np.ndarray:
        """Set the model's attributes, and return the iterations that each response took."""
        course = Course(reporter, C, task, task.responses, start)
        positions, dtype = [], task.shards.dtype
        for position, response in enumerate(task.responses):
            if solution := constant_solution(response, self):
                course.add(
                    position, solution, in_type(solution.whole_point(self._n_encoded), dtype), 0
                )
            else:
                positions.append(position)

        if len(positions) > 1 and isinstance(task.rows, Local) and not reporter.has_callbacks:
            for solved in Many(task, C, l1_ratio, start, self).solve(positions):
                course.add(solved.position, solved.solution, *solved.stored)
                for progress in solved.history:
                    reporter.record(course.entry(solved.position, progress))
        else:
            for position in positions:
                problem = task.problem(task.responses[position], bool(l1_ratio))
                posed = problem.under(C, l1_ratio, self)
                own_start = problem.start_from(start)
                observe = partial(course.observe, position, problem.shown)
                solution = solve(posed, own_start, self._gap(problem), self.max_iter, observe)
                course.add(position, solution, *as_stored(problem, posed, solution))
        if course.unsolved:
            self._warn_unless_solved(course.unsolved, C, "iterations")
        self._keep(course)
        return course.n_iter

    def _keep(self, course: Course) -> None:
        self.__dict__.update(course.attributes())


class OnePenalty(CommDirModel):
    half_life: float | None = None  # in a pickle of 0.1.0

    @fitting
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Fit the model. If that fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array or frame} of shape (n_samples, n_features)
            The rows. The floats of a contiguous array or a CSR matrix are not copied, but for the
            nonzeros of an array that has few.
        y : array-like of shape (n_samples,), or (n_samples, n_outputs)
            Their classes or amounts. Least squares takes several targets, and a classifier takes a
            dense or sparse matrix of 0 and 1 with a column for each of many labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights. A weight of 2 is the same as a repeated row.
        offset : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
            A fixed part of each row's margin, such as the logarithm of its exposure. A softmax
            needs a column for each class.
        **params : dict
            Metadata for callbacks, such as a `ScoringMonitor`'s `X_val` and `y_val`.

        Returns
        -------
        self
        """
        reporter = self._reporter(X, y, sample_weight, params)
        with open_task(self, X, y, sample_weight, offset, reset=not self._continues()) as task:
            start = communicator_of(self.engine).first(self._start(task.targets))
            self.n_iter_ = self._fit_task(task, float(self.C), self.l1_ratio, start, reporter)
        self._stream = {"unmeasured": task.responses[0].weight}
        self._offset_width = task.shards.offset_width
        self.history_ = reporter.finish()
        return self

    def path(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        *,
        Cs: int | ArrayLike = 100,
        eps: float = 1e-3,
    ) -> RegularizationPath:
        """Fit a model for each of many values of C, all to `tol`. The estimator does not change.

        `verbose` prints the progress. Callbacks are not called.

        Parameters
        ----------
        X, y, sample_weight, offset : array-like
            As in `fit`.
        Cs : int or list of float, default=100
            The values, or how many to spread evenly in the logarithm. Those begin where the first
            weight leaves 0, which with no L1 term is taken to be at ``l1_ratio=0.001``.
        eps : float, default=1e-3
            Where a number of values ends: at this fraction of the penalty at which the first
            weight of a lasso leaves 0.

        Returns
        -------
        RegularizationPath
        """
        for name, value, rule in (("Cs", Cs, CS_RULE), ("eps", eps, EPS_RULE)):
            if not rule.allows(value):
                raise ValueError(f"{name} must be {rule.description}, got {value!r}.")
        blank = type(self)(**self.get_params(deep=False))
        return blank._solve_path(X, y, sample_weight, offset, Cs, eps)

    @fitting
    def _solve_path(
        self, X: Any, y: Any, sample_weight: Any, offset: Any, Cs: Any, eps: float
    ) -> RegularizationPath:
        reporter = self._reporter(X, y, sample_weight, {})
        with open_task(self, X, y, sample_weight, offset, reset=True) as task:
            self._learn_targets(task.targets, continues=False)
            if isinstance(Cs, Integral):
                Cs = default_Cs(task, int(Cs), eps, self)
            return solve_path(task, np.array(Cs, float), self, reporter)

    def _add_chunk(self, task: Task, reporter: Reporter) -> Self:
        """Go on with a stream. A later chunk that has no weight has nothing to add."""
        responses = task.targets.responses(task.totals, every_output=True)
        check_offsets(task.shards.offset_width, task.targets.width, is_softmax(responses[0]))
        is_fitted = has_model(self)
        if not responses[0].weight:
            if not is_fitted:
                raise ValueError("The weights are all zero: at least one weight must be non-zero.")
            reporter.finish()
            return self
        self._learn_targets(task.targets, is_fitted)
        start = self._model(task.targets.width) if is_fitted else None
        course, posteriors = Course(reporter, self.C, task, responses, start), []
        for position, response in enumerate(responses):
            chunk = chunk_problem(self, task, response, position, len(responses), start)
            solution = chunk.solve(self, partial(course.observe, position, chunk.moved))
            point, posterior = chunk.conclude(solution.whole_point(chunk.columns.n_features))
            course.add(position, solution, point, float(solution.gap.at(solution.objective)))
            posteriors.append(posterior)
        if course.unsolved:
            self._warn_unless_solved(course.unsolved, self.C, "iterations")
        self.__dict__.update(course.attributes(), _stream=stream_state(posteriors))
        self.n_iter_, self._offset_width = course.n_iter, task.shards.offset_width
        self.history_ = reporter.finish()
        return self
